// The globals beyond the language's own. Most plugins use few, so each is compiled on first use.

import { lazily, native } from "./host.js";
import { clearTimer, setInterval, setTimeout } from "./timers.js";

/** Defines a global whose value is found when it is read, until a script assigns its own.
 * @param {string} name @param {() => unknown} get */
function defineLazily(name, get) {
  Object.defineProperty(globalThis, name, { configurable: true, get, set: fix.bind(null, name) });
}

/** @param {string} name @param {unknown} value */
function fix(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  return value;
}

const HOMES = {
  "node/buffer": "Buffer",
  "node/process": "process",
  "web/blob": "Blob File FormData",
  "web/clone": "structuredClone",
  "web/console": "console",
  "web/crypto": "crypto",
  "web/events": "AbortController AbortSignal CustomEvent Event EventTarget",
  "web/fetch": "fetch",
  "web/messages": "Headers Request Response",
  "web/streams":
    "ByteLengthQueuingStrategy CountQueuingStrategy ReadableStream ReadableStreamDefaultReader " +
    "TextDecoderStream TextEncoderStream TransformStream WritableStream",
  "web/text": "TextDecoder TextEncoder",
  "web/url": "URL URLSearchParams",
};
for (const [home, names] of Object.entries(HOMES)) {
  for (const name of names.split(" ")) defineLazily(name, () => fix(name, lazily(home)[name]));
}

Object.assign(globalThis, {
  global: globalThis,
  self: globalThis,
  setTimeout,
  setInterval,
  /** @param {Callback} handler @param {unknown[]} args */
  setImmediate: (handler, ...args) => setTimeout(handler, 0, ...args),
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
  clearImmediate: clearTimer,
});

// Other loaders have made authors used to these in an ES module too.
const caller = () => native("script.caller") ?? native("script.entry");
const filename = () => native("script.place", caller())[0];
defineLazily("require", () => lazily("commonjs").createRequire(caller()));
defineLazily("__filename", filename);
defineLazily("__dirname", () => filename().replace(/\/[^/]*$/, ""));

// A stack trace has the lines of the author's TypeScript.
const stack = Object.getOwnPropertyDescriptor(Error.prototype, "stack");
Object.defineProperty(Error.prototype, "stack", {
  get() {
    const frames = stack?.get?.call(this);
    return typeof frames === "string" ? native("script.trace", frames) : frames;
  },
});
