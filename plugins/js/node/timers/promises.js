// `node:timers/promises`.

import { abortError } from "../../node-support.js";

/** @typedef {{signal?: AbortSignal}} Options */

/** @param {number} [ms] @param {unknown} [value] @param {Options} options */
function sleep(ms, value, { signal } = {}) {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw abortError(signal);
    const abort = () => {
      clearTimeout(timer);
      reject(signal && abortError(signal));
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    }, ms);
    signal?.addEventListener("abort", abort);
  });
}

export default {
  setTimeout: sleep,
  /** @param {unknown} [value] @param {Options} [options] */
  setImmediate: (value, options) => sleep(0, value, options),
  /** @param {number} [ms] @param {unknown} [value] @param {Options} [options] */
  async *setInterval(ms, value, options) {
    for (;;) yield await sleep(ms, value, options);
  },
};
