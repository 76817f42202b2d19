// Stand-ins for the modules of Node that scripts lack, so that a dependency can import one.

import { lacking } from "./node-support.js";

const HTTP = "Agent ClientRequest IncomingMessage Server ServerResponse createServer get request";
const DNS = "Resolver lookup resolve";

/** What is commonly imported by name. @type {Record<string, string>} */
const NAMES = {
  async_hooks: "AsyncLocalStorage AsyncResource createHook",
  dgram: "createSocket",
  diagnostics_channel: "channel subscribe tracingChannel",
  dns: DNS,
  "dns/promises": DNS,
  http: HTTP,
  http2: "connect createServer",
  https: HTTP,
  net: "Server Socket connect createConnection createServer isIP isIPv4 isIPv6",
  "readline/promises": "createInterface",
  tls: "TLSSocket connect createServer",
  v8: "deserialize serialize",
  vm: "Script createContext runInContext runInNewContext runInThisContext",
  worker_threads: "MessageChannel Worker",
  zlib:
    "brotliDecompress createBrotliDecompress createGunzip createGzip createInflate deflate " +
    "deflateRaw deflateSync gunzip gunzipSync gzip gzipSync inflate inflateRaw inflateSync",
};

/** @type {Record<string, object>} */
const VALUES = { worker_threads: { isMainThread: true, parentPort: null, threadId: 0 } };

/** @param {string} module */
export const standIn = (module) => ({
  ...(module in NAMES && lacking(module, NAMES[module])),
  ...VALUES[module],
});
