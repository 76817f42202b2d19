// The operations of `node:fs` on paths, in their synchronous form, over the `files` import.

import { lazily, native } from "../host.js";
import { coded, systemError } from "../node-support.js";
import { encoded, toBytes } from "../node/buffer.js";
import path from "../node/path.js";
import { Dirent, Stats, constants } from "./entries.js";

/** @typedef {string | URL | Uint8Array} Place */
/** @typedef {Record<string, any>} Options */

/** @param {Place} place @returns {string} */
export function pathOf(place) {
  if (typeof place === "string") return place;
  if (place instanceof Uint8Array) return native("text.decode", place);
  if (place?.href) return lazily("node/url").default.fileURLToPath(place);
  const why = `A path must be a string, a Buffer or a URL, not ${typeof place}.`;
  throw coded(new TypeError(why), "ERR_INVALID_ARG_TYPE");
}

/** Calls an import of `files`. @param {string} name @param {string} syscall Its name in an error.
 * @param {Place} place @param {unknown[]} args */
export function call(name, syscall, place, ...args) {
  const where = pathOf(place);
  try {
    if (!where) throw coded(new Error("The path is empty."), "not-found");
    return native(`files.${name}`, where, ...args);
  } catch (error) {
    throw systemError(error, syscall, where);
  }
}

/** @param {string} code @param {string} why @param {string} syscall @param {Place} place */
export const failure = (code, why, syscall, place) =>
  coded(new Error(`${code}: ${why}, ${syscall} '${pathOf(place)}'`), code, {
    syscall,
    path: pathOf(place),
  });

/** Options may be given as just their encoding. @param {Options | string | null} [given]
 * @returns {Options} */
export const optionsOf = (given) =>
  typeof given === "string" ? { encoding: given } : (given ?? {});

/** @param {string} syscall @param {boolean} follows */
const statter =
  (syscall, follows) =>
  (/** @type {Place} */ place, { throwIfNoEntry = true } = {}) => {
    try {
      return new Stats(call("stat", syscall, place, follows));
    } catch (error) {
      if (throwIfNoEntry || /** @type {any} */ (error).code !== "ENOENT") throw error;
    }
  };

export const stat = statter("stat", true);
export const lstat = statter("lstat", false);

/** @param {Place} place */
export function exists(place) {
  try {
    return Boolean(stat(place));
  } catch {
    return false;
  }
}

/** @param {Place} place */
export function access(place, mode = constants.F_OK) {
  // The owner's bits. Whether the grant covers a change shows only when it is made.
  if (mode & ~(call("stat", "access", place, true).mode >> 6)) {
    throw failure("EACCES", "permission denied", "access", place);
  }
}

/** @param {Place} place @param {Options | string} [options] */
export const readFile = (place, options) =>
  encoded(call("read", "open", place), optionsOf(options).encoding);

/** A mode may be written as a string of octal digits. @param {number | string} mode */
const bitsOf = (mode) => (typeof mode === "string" ? parseInt(mode, 8) : mode);

/** @param {Place} place @param {unknown} data @param {Options | string} [options] */
export function writeFile(place, data, options) {
  const { encoding, flag = "w", mode = 0o666 } = optionsOf(options);
  const bytes = toBytes(data, encoding);
  let name = flag.includes("x") ? "create" : flag.includes("a") ? "append" : "write";
  // It is made private while it is empty. Writing it anew shuts out whoever opened it meanwhile.
  if ((bitsOf(mode) & 0o044) !== 0o044 && !exists(place)) {
    call(name, "open", place, new Uint8Array());
    call("narrowMode", "open", place, bitsOf(mode));
    name = "write";
  }
  call(name, "open", place, bytes);
}

/** @param {Place} place @param {unknown} data @param {Options | string} [options] */
export const appendFile = (place, data, options) =>
  writeFile(place, data, { flag: "a", ...optionsOf(options) });

/** @param {Place} place */
export function truncate(place, length = 0) {
  const kept = new Uint8Array(length);
  kept.set(call("readPart", "open", place, 0, length));
  writeFile(place, kept);
}

/** @param {Place} place @param {Options | string} [options] @returns {any[]} */
export function readdir(place, options) {
  const { withFileTypes, recursive } = optionsOf(options);
  const root = pathOf(place);
  const found = [];
  const folders = [""];
  for (const folder of folders) {
    const parent = folder ? path.join(root, folder) : root;
    for (const { name, kind } of call("list", "scandir", parent)) {
      const relative = folder ? `${folder}/${name}` : name;
      found.push(withFileTypes ? new Dirent(name, kind, parent) : relative);
      if (recursive && kind === "folder") folders.push(relative);
    }
  }
  return found;
}

/** @param {Place} place @param {Options | number} [options] */
export function mkdir(place, options) {
  const { recursive, mode = 0o777 } =
    typeof options === "object" ? (options ?? {}) : { mode: options };
  const isPrivate = (bitsOf(mode) & 0o055) !== 0o055 && !exists(place);
  call("makeFolder", "mkdir", place, Boolean(recursive));
  try {
    if (isPrivate) call("narrowMode", "mkdir", place, bitsOf(mode));
  } catch (error) {
    // A folder on the way to a grant can be made, but not changed.
    if (/** @type {any} */ (error).code !== "EACCES") throw error;
  }
}

/** @param {Place} prefix */
export function mkdtemp(prefix) {
  const folder = pathOf(prefix) + crypto.getRandomValues(new Uint8Array(3)).toHex();
  mkdir(folder, 0o700);
  return folder;
}

/** @param {Place} place */
export function rm(place, { recursive = false, force = false } = {}) {
  const found = lstat(place, { throwIfNoEntry: !force });
  if (found?.isDirectory() && !recursive)
    throw failure("ERR_FS_EISDIR", "it is a folder", "rm", place);
  if (found) call("remove", "rm", place, recursive);
}

/** @param {Place} place */
export function rmdir(place, { recursive = false } = {}) {
  if (!lstat(place)?.isDirectory()) throw failure("ENOTDIR", "it is no folder", "rmdir", place);
  call("remove", "rmdir", place, recursive);
}

/** @param {Place} place */
export function unlink(place) {
  if (lstat(place)?.isDirectory()) throw failure("EISDIR", "it is a folder", "unlink", place);
  call("remove", "unlink", place, false);
}

/** @param {Place} from @param {Place} to */
export const rename = (from, to) => call("rename", "rename", from, pathOf(to));

/** @param {Place} from @param {Place} to */
export function copyFile(from, to, mode = 0) {
  const flag = mode & constants.COPYFILE_EXCL ? "wx" : "w";
  writeFile(to, readFile(from), { flag, mode: call("stat", "copyfile", from, true).mode });
}

/** Links are followed, as a plugin cannot make one.
 * @param {Place} source @param {Place} target @param {Options} options */
export function cp(source, target, options = {}) {
  const { recursive, force = true, errorOnExist, filter } = options;
  const from = pathOf(source);
  const to = pathOf(target);
  if (filter && !filter(from, to)) return;
  if (!stat(from)?.isDirectory()) {
    if (force || errorOnExist || !exists(to))
      copyFile(from, to, force ? 0 : constants.COPYFILE_EXCL);
    return;
  }
  if (!recursive) throw failure("ERR_FS_EISDIR", "it is a folder", "cp", from);
  if (`${path.resolve(to)}/`.startsWith(`${path.resolve(from)}/`)) {
    throw failure("ERR_FS_CP_EINVAL", "a folder cannot be copied into itself", "cp", to);
  }
  mkdir(to, { recursive });
  for (const name of readdir(from)) cp(path.join(from, name), path.join(to, name), options);
}

/** @param {Place} place @returns {string} */
export const realpath = (place) => call("realPath", "realpath", place);

/** @param {Place} place @returns {string} */
export const readlink = (place) => call("readLink", "readlink", place);

/** A plugin can only take permissions from others. In its data folder the rest makes no difference.
 * @param {Place} place @param {number | string} mode */
export function chmod(place, mode) {
  const differences = () => (call("stat", "chmod", place, true).mode ^ bitsOf(mode)) & 0o777;
  if (differences()) call("narrowMode", "chmod", place, bitsOf(mode));
  if (differences() && !`${realpath(place)}/`.startsWith(`${native("files.dataFolder")}/`)) {
    throw failure("ENOSYS", "a plugin can only take permissions from others", "chmod", place);
  }
}
