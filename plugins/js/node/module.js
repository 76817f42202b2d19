// `node:module`.

import { ROOT, createRequire } from "../commonjs.js";
import { lazily, native } from "../host.js";
import url from "./url.js";

/** One of Node's modules, if scripts have it. @param {string} name */
export function builtin(name) {
  return isBuiltin(name) ? lazily(`node/${name.replace(/^node:/, "")}`).default : undefined;
}

/** @param {string} name */
function isBuiltin(name) {
  try {
    return native("script.resolve", "", name, true).startsWith("node:");
  } catch {
    return false;
  }
}

const builtinModules = `assert buffer child_process console constants crypto events fs module os
  path perf_hooks process querystring readline stream string_decoder timers tty url util`.split(
  /\s+/,
);

export default {
  builtinModules,
  isBuiltin,
  /** @param {string | URL} place A module's path or URL. */
  createRequire(place) {
    const path = String(place).startsWith("file:") ? url.fileURLToPath(place) : String(place);
    return createRequire(path.startsWith(ROOT) ? path.slice(ROOT.length) : "");
  },
};
