// `node:path`, for POSIX.

import path from "tellin:libraries/path";

export default Object.assign(path, { toNamespacedPath: (/** @type {string} */ name) => name });
