// `node:timers`.

import promises from "./timers/promises.js";

const { setImmediate, clearImmediate } = /** @type {any} */ (globalThis);

export default {
  setTimeout,
  setInterval,
  setImmediate,
  clearTimeout,
  clearInterval,
  clearImmediate,
  promises,
};
