// CommonJS: `require`, and what an ES module sees when it imports such a module.

import { lazily, native } from "./host.js";

/** @typedef {{id: string, filename: string, exports: any, loaded: boolean}} Module */

/** By absolute path, as `require.cache` is. @type {Record<string, Module>} */
const cache = Object.create(null);

/** The plugin's folder, with a slash at its end. @type {string} */
export const ROOT = native("script.place", "")[0];

/** @param {string} name */
const pathOf = (name) =>
  name.startsWith("node:") || name.startsWith("tellin:") ? name : ROOT + name;

/** @param {string} name @param {Function | string} [body] What `script.commonJs` gives. */
function load(name, body) {
  if (name.startsWith("node:absent:")) return lazily("absent").standIn(name.split(":")[2]);
  if (name.startsWith("node:")) return lazily(`node/${name.slice(5)}`).default;
  const filename = pathOf(name);
  if (filename in cache) return cache[filename].exports;
  body ??= native("script.commonJs", name);
  const require = createRequire(name);
  const path = filename.slice(0, filename.lastIndexOf("/"));
  /** @type {Module & Record<string, unknown>} */
  const module = { id: filename, filename, path, exports: {}, loaded: false, require, paths: [] };
  // A module in a cycle is given the exports so far.
  cache[filename] = module;
  try {
    if (body === undefined) module.exports = required(native("script.require", name));
    else if (typeof body === "string") module.exports = parseJson(name, body);
    else body.call(module.exports, module.exports, require, module, filename, path);
  } catch (error) {
    delete cache[filename];
    throw error;
  }
  module.loaded = true;
  return module.exports;
}

/** An ES module as Node gives it to `require`. @param {Record<string, unknown>} namespace */
function required(namespace) {
  if ("module.exports" in namespace) return namespace["module.exports"];
  if (!("default" in namespace)) return namespace;
  return Object.defineProperty({ ...namespace }, "__esModule", { value: true });
}

/** @param {string} name @param {string} text */
function parseJson(name, text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new SyntaxError(`${name} is not JSON: ${/** @type {Error} */ (error).message}`);
  }
}

/** @param {string} importer A module's name. */
export function createRequire(importer) {
  const resolve = (/** @type {string} */ specifier) =>
    native("script.resolve", importer, specifier, true);
  return Object.assign((/** @type {string} */ specifier) => load(resolve(specifier)), {
    resolve: (/** @type {string} */ specifier) => pathOf(resolve(specifier)),
    cache,
  });
}

/** The source of an ES module that exports what this module does, and the values that it reads
 * from `import.meta`. @param {string} name @param {Function | string} [body] */
export function facade(name, body) {
  const exports = load(name, body);
  const hasNames = Object(exports) === exports && !Array.isArray(exports);
  const names = hasNames ? Object.keys(exports).filter((key) => key !== "default") : [];
  // A plugin that was compiled to CommonJS means `exports.default`, though Node would not take it.
  const isCompiledEntry = exports?.__esModule && name === native("script.entry");
  const values = [isCompiledEntry ? exports.default : exports];
  for (const key of names) {
    try {
      values.push(exports[key]);
    } catch {
      // As in Node, a getter that throws spoils only its own name.
      values.push(undefined);
    }
  }
  const locals = values.map((_, index) => `_${index}`);
  const list = ["default", ...names].map((key, index) => `_${index} as ${JSON.stringify(key)}`);
  return { source: `const [${locals}] = import.meta.values; export { ${list} };`, values };
}
