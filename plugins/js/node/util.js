// `node:util`. `inspect` and `format` are Node's own code, which is large, and so is loaded late.

import { lazily } from "../host.js";
import { lacking, withCallback } from "../node-support.js";
import { TextDecoder, TextEncoder } from "../web/text.js";
import types from "./util/types.js";

function library() {
  // It copies what `Atomics` has while it loads, and QuickJS has none here.
  const isLacking = !("Atomics" in globalThis);
  if (isLacking) Reflect.set(globalThis, "Atomics", {});
  const loaded = lazily("libraries/inspect").default;
  if (isLacking) Reflect.deleteProperty(globalThis, "Atomics");
  return loaded;
}

/** @param {string} name @returns {Callback} */
const late =
  (name) =>
  (...args) =>
    library()[name](...args);

const inspect = Object.assign(late("inspect"), {
  custom: Symbol.for("nodejs.util.inspect.custom"),
});
for (const name of ["colors", "defaultOptions", "styles"]) {
  Object.defineProperty(inspect, name, { get: () => library().inspect[name] });
}

/** @param {any} original @returns {Callback} */
function promisify(original) {
  if (typeof original !== "function") throw new TypeError("Only a function can be promisified.");
  /** @this {unknown} @param {unknown[]} args */
  function promised(...args) {
    return new Promise((resolve, reject) => {
      /** @param {unknown} error @param {unknown} value */
      const done = (error, value) => (error ? reject(error) : resolve(value));
      original.call(this, ...args, done);
    });
  }
  if (original === setTimeout) return lazily("node/timers/promises").default.setTimeout;
  return original[promisify.custom] ?? promised;
}
promisify.custom = Symbol.for("nodejs.util.promisify.custom");

/** @param {Callback} original @param {string} message */
function deprecate(original, message) {
  let hasWarned = false;
  /** @this {unknown} @param {unknown[]} args @returns {unknown} */
  function deprecated(...args) {
    if (!hasWarned) console.warn(message);
    hasWarned = true;
    return new.target ? Reflect.construct(original, args, new.target) : original.apply(this, args);
  }
  return Object.assign(deprecated, { prototype: original.prototype });
}

const debuglog = () => Object.assign(() => {}, { enabled: false });

export default {
  ...lacking("util", "parseArgs"),
  TextDecoder,
  TextEncoder,
  types,
  inspect,
  format: late("format"),
  formatWithOptions: late("formatWithOptions"),
  stripVTControlCharacters: late("stripVTControlCharacters"),
  promisify,
  deprecate,
  debuglog,
  debug: debuglog,
  isArray: Array.isArray,
  /** @param {Callback} original */
  callbackify: (original) =>
    /** @this {unknown} @param {unknown[]} args */
    function (...args) {
      withCallback(original.bind(this))(...args);
    },
  /** @param {Function} child @param {Function} parent */
  inherits(child, parent) {
    Object.defineProperty(child, "super_", { value: parent, writable: true, configurable: true });
    Object.setPrototypeOf(child.prototype, parent.prototype);
  },
  /** @param {unknown} a @param {unknown} b */
  isDeepStrictEqual: (a, b) => lazily("equality").isDeepEqual(a, b, true),
  /** As in Node without a terminal, the text stays plain. @param {unknown} _style @param {string} text */
  styleText: (_style, text) => text,
  toUSVString: (/** @type {unknown} */ text) => String(text).toWellFormed(),
};
