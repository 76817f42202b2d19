// `node:assert`.

import { isDeepEqual } from "../equality.js";
import util from "./util.js";

/** @typedef {string | Error} Message */

class AssertionError extends Error {
  name = "AssertionError";
  code = "ERR_ASSERTION";

  /** @param {{message?: string, actual?: unknown, expected?: unknown, operator?: string}} failure */
  constructor({ message, actual, expected, operator }) {
    const show = (/** @type {unknown} */ value) => util.inspect(value, { depth: 8 });
    super(message ?? `${operator} failed for ${show(actual)} and ${show(expected)}`);
    Object.assign(this, { actual, expected, operator });
  }
}

/** @param {Message} [message] @param {object} [details] @returns {never} */
function fail(message, details = { message: "Failed" }) {
  if (message instanceof Error) throw message;
  throw new AssertionError(message === undefined ? details : { ...details, message });
}

/** @param {unknown} actual @param {Message} [message] */
function ok(actual, message) {
  if (!actual) fail(message, { actual, expected: true, operator: "ok" });
}

/** A check and its opposite, by their names.
 * @param {string} name @param {string} opposite @param {(actual: any, expected: any) => boolean} holds */
function comparison(name, opposite, holds) {
  /** @param {string} operator @param {boolean} wanted @returns {Callback} */
  const check = (operator, wanted) => (actual, expected, message) => {
    if (holds(actual, expected) !== wanted) fail(message, { actual, expected, operator });
  };
  return { [name]: check(name, true), [opposite]: check(opposite, false) };
}

/** @param {any} error @param {any} expected A class, a check, a pattern or some properties. */
function matches(error, expected) {
  if (expected instanceof RegExp) return expected.test(String(error));
  if (typeof expected === "function") {
    if (expected.prototype && error instanceof expected) return true;
    return expected !== Error && !Error.isPrototypeOf(expected) && expected(error) === true;
  }
  const keys = [
    ...Object.keys(expected),
    ...(expected instanceof Error ? ["name", "message"] : []),
  ];
  return keys.every((key) =>
    expected[key] instanceof RegExp && typeof error?.[key] === "string"
      ? expected[key].test(error[key])
      : isDeepEqual(error?.[key], expected[key], true),
  );
}

/** @param {string} operator @param {{error: unknown} | undefined} thrown
 * @param {unknown} expected @param {Message} [message] */
function checkThrown(operator, thrown, expected, message) {
  const isMessage = typeof expected === "string";
  if (!thrown) fail(isMessage ? expected : message, { message: "Missing expected exception." });
  if (expected && !isMessage && !matches(thrown.error, expected)) {
    fail(message, { actual: thrown.error, expected, operator });
  }
}

/** @param {Callback | Promise<unknown>} work */
const rejection = (work) =>
  Promise.resolve(typeof work === "function" ? work() : work).then(
    () => undefined,
    (error) => ({ error }),
  );

/** @param {Callback} work */
function exception(work) {
  try {
    work();
  } catch (error) {
    return { error };
  }
}

/** @param {{error: unknown} | undefined} thrown */
const checkNotThrown = (thrown) => thrown && fail(`Got unwanted exception: ${thrown.error}`);

/** @param {boolean} strict */
function assertions(strict) {
  /** @type {Record<string, Callback>} */
  const checks = {
    ok,
    fail: (message) => fail(message),
    // oxlint-disable-next-line eqeqeq
    ...comparison("equal", "notEqual", (a, b) => Object.is(a, b) || (!strict && a == b)),
    ...comparison("strictEqual", "notStrictEqual", Object.is),
    ...comparison("deepEqual", "notDeepEqual", (a, b) => isDeepEqual(a, b, strict)),
    ...comparison("deepStrictEqual", "notDeepStrictEqual", (a, b) => isDeepEqual(a, b, true)),
    ...comparison("match", "doesNotMatch", (text, pattern) => pattern.test(text)),
    throws: (work, expected, message) => checkThrown("throws", exception(work), expected, message),
    rejects: async (work, expected, message) =>
      checkThrown("rejects", await rejection(work), expected, message),
    doesNotThrow: (work) => checkNotThrown(exception(work)),
    doesNotReject: async (work) => checkNotThrown(await rejection(work)),
    ifError: (error) => checkNotThrown(error == null ? undefined : { error }),
  };
  return Object.assign(ok.bind(undefined), checks, { AssertionError });
}

export const strict = assertions(true);
Object.assign(strict, { strict });

export default Object.assign(assertions(false), { strict });
