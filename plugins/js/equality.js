// Deep equality, by the rules of Node's `assert`.

import types from "./node/util/types.js";
import { bytesOf } from "./web/bytes.js";

/** @param {any} a @param {any} b @param {boolean} strict
 * @param {[object, object][]} path The pairs being compared, which a cycle comes back to.
 * @returns {boolean} */
export function isDeepEqual(a, b, strict, path = []) {
  if (!isObject(a) || !isObject(b)) {
    // oxlint-disable-next-line eqeqeq
    return Object.is(a, b) || (!strict && !isObject(a) && !isObject(b) && a == b);
  }
  if (a === b || path.some(([left, right]) => left === a && right === b)) return true;
  if (strict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
  if (Object.prototype.toString.call(a) !== Object.prototype.toString.call(b)) return false;

  /** @param {unknown} left @param {unknown} right */
  const same = (left, right) => isDeepEqual(left, right, strict, [...path, [a, b]]);
  /** @param {object} value */
  const keysOf = (value) =>
    (strict ? Reflect.ownKeys(value) : Object.keys(value)).filter((key) =>
      isEnumerable(value, key),
    );
  if (!haveSameContent(a, b, same)) return false;
  const keys = keysOf(a);
  return (
    keys.length === keysOf(b).length &&
    keys.every((key) => isEnumerable(b, key) && same(a[key], b[key]))
  );
}

/** @param {unknown} value @returns {boolean} */
const isObject = (value) => typeof value === "object" && value !== null;
/** @param {object} value @param {PropertyKey} key */
const isEnumerable = (value, key) => Object.prototype.propertyIsEnumerable.call(value, key);

/** Compares what is not among an object's keys.
 * @param {any} a @param {any} b @param {(a: unknown, b: unknown) => boolean} same */
function haveSameContent(a, b, same) {
  if (Array.isArray(a)) return a.length === b.length;
  if (a instanceof Date || types.isBoxedPrimitive(a)) return Object.is(a.valueOf(), b.valueOf());
  if (a instanceof RegExp || a[Symbol.toStringTag] === "URL") return String(a) === String(b);
  if (a instanceof Error)
    return a.name === b.name && a.message === b.message && same(a.cause, b.cause);
  if (a instanceof ArrayBuffer || a instanceof DataView)
    return bytesOf(a).join() === bytesOf(b).join();
  if (!(a instanceof Map || a instanceof Set)) return true;
  const unmatched = [...b];
  const isMatched = (/** @type {unknown} */ entry) => {
    const at = unmatched.findIndex((other) => same(entry, other));
    return at >= 0 && unmatched.splice(at, 1).length > 0;
  };
  return a.size === b.size && [...a].every(isMatched);
}
