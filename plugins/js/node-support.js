// What Node's modules here share: their errors, and their three styles of call.

import { native } from "./host.js";

/** What the host says of the machine. @type {Record<string, string>} */
export const facts = Object.fromEntries(native("system.facts"));

/** @template {Error} E @param {E} error @param {string} code @param {object} [details] */
export const coded = (error, code, details) => Object.assign(error, { code }, details);

/** @param {AbortSignal} signal */
export const abortError = (signal) =>
  coded(new Error("The operation was aborted", { cause: signal.reason }), "ABORT_ERR", {
    name: "AbortError",
  });

/** Functions that scripts lack. They can be imported, and say so when they are called.
 * @param {string} module @param {string} names */
export function lacking(module, names) {
  const refusal = (/** @type {string} */ name) =>
    function () {
      const why = `Scripts do not have ${module}.${name}. docs/plugin-scripts.md lists what they have.`;
      throw coded(new Error(why), "ENOSYS");
    };
  return Object.fromEntries(names.split(" ").map((name) => [name, refusal(name)]));
}

/** The form of a function that takes a callback last. @param {Callback} work @returns {Callback} */
export const withCallback =
  (work) =>
  (...args) => {
    const done = args.pop();
    if (typeof done !== "function") {
      throw coded(new TypeError("The last argument must be a callback."), "ERR_INVALID_ARG_TYPE");
    }
    Promise.try(work, ...args).then((value) => done(null, value), done);
  };

/** The codes of the system's errors for those of the host. @type {Record<string, string>} */
const SYSTEM_CODES = {
  "cannot-move": "EXDEV",
  denied: "EACCES",
  exists: "EEXIST",
  failed: "EIO",
  invalid: "EINVAL",
  "is-folder": "EISDIR",
  limit: "ENOSPC",
  "not-empty": "ENOTEMPTY",
  "not-folder": "ENOTDIR",
  "not-found": "ENOENT",
};

/** Gives an import's error the form of Node's. Its message still says what to do.
 * @param {any} error @param {string} syscall @param {string} path */
export function systemError(error, syscall, path) {
  const code = SYSTEM_CODES[error?.code];
  return code ? coded(error, code, { message: `${code}: ${error.message}`, syscall, path }) : error;
}
