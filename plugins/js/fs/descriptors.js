// File descriptors for `node:fs`. The host holds no file open, so each is a path and a position.

import { coded } from "../node-support.js";
import { encoded, toBytes } from "../node/buffer.js";
import { bytesOf } from "../web/bytes.js";
import { constants } from "./entries.js";
import * as paths from "./paths.js";

/** @import {Options, Place} from "./paths.js" */

const { O_RDONLY, O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_APPEND } = constants;

/** @type {Map<number, {path: string, flags: number, position: number}>} */
const files = new Map();
/** After standard input, output and error. */
let lastDescriptor = 2;

/** @param {number} fd @param {number} [wrongMode] How it must not have been opened. */
function fileOf(fd, wrongMode) {
  const file = files.get(fd);
  if (file && (file.flags & (O_WRONLY | O_RDWR)) !== wrongMode) return file;
  throw coded(new Error(`EBADF: the descriptor ${fd} is not open for that`), "EBADF");
}

/** @param {string} letters Such as `r+` or `wx`. */
function flagsOf(letters) {
  const has = (/** @type {string} */ letter) => letters.includes(letter);
  const access = has("+") ? O_RDWR : has("r") ? O_RDONLY : O_WRONLY;
  const start = has("w") ? O_CREAT | O_TRUNC : has("a") ? O_CREAT | O_APPEND : 0;
  return access | start | (has("x") ? O_EXCL : 0);
}

/** @param {Place} place @param {string | number} [how] @param {string | number} [mode] */
export function open(place, how, mode) {
  const flags = typeof how === "number" ? how : flagsOf(how ?? "r");
  if (!(flags & O_CREAT)) paths.call("stat", "open", place, true);
  if (flags & (O_CREAT | O_TRUNC)) {
    const flag = flags & O_EXCL ? "wx" : flags & O_TRUNC ? "w" : "a";
    paths.writeFile(place, "", { flag, mode: mode ?? undefined });
  }
  files.set(++lastDescriptor, { path: paths.pathOf(place), flags, position: 0 });
  return lastDescriptor;
}

/** @param {number} fd */
export function close(fd) {
  fileOf(fd);
  files.delete(fd);
}

/** @param {number} fd */
export const fstat = (fd) => paths.stat(fileOf(fd).path);

/** @param {number} fd @param {number} [length] */
export const ftruncate = (fd, length) => paths.truncate(fileOf(fd, O_RDONLY).path, length);

/** Every write has reached the host already. @param {number} fd */
export const fsync = (fd) => void fileOf(fd);

/** The part of a buffer, and the position, that `read` and `write` are given in either of their forms.
 * @param {ArrayBufferView} buffer @param {any[]} rest @returns {[Uint8Array, number | undefined]} */
function span(buffer, rest) {
  const [offset, length, position] =
    rest[0] && typeof rest[0] === "object"
      ? [rest[0].offset, rest[0].length, rest[0].position]
      : rest;
  const part = bytesOf(buffer)
    .subarray(offset ?? 0)
    .subarray(0, length ?? undefined);
  return [part, position == null || position < 0 ? undefined : Number(position)];
}

/** @param {number} fd @param {ArrayBufferView} buffer @param {unknown[]} rest */
export function read(fd, buffer, ...rest) {
  const file = fileOf(fd, O_WRONLY);
  const [target, position] = span(buffer, rest);
  const bytes = paths.call("readPart", "read", file.path, position ?? file.position, target.length);
  target.set(bytes);
  if (position === undefined) file.position += bytes.length;
  return bytes.length;
}

/** @param {number} fd @param {string | ArrayBufferView} data @param {any[]} rest */
export function write(fd, data, ...rest) {
  const [bytes, position] =
    typeof data === "string" ? span(toBytes(data, rest[1]), [0, null, rest[0]]) : span(data, rest);
  if (fd === 1 || fd === 2) {
    console.log(encoded(bytes, "utf8").trimEnd());
    return bytes.length;
  }
  const file = fileOf(fd, O_RDONLY);
  const at = position ?? file.position;
  if (file.flags & O_APPEND || at === fstat(fd)?.size) {
    paths.appendFile(file.path, bytes);
  } else {
    const old = paths.readFile(file.path);
    const changed = new Uint8Array(Math.max(old.length, at + bytes.length));
    changed.set(old);
    changed.set(bytes, at);
    paths.writeFile(file.path, changed);
  }
  if (position === undefined) file.position += bytes.length;
  return bytes.length;
}

/** @param {Place | number} file @param {Options | string} [options] */
export function readFile(file, options) {
  if (typeof file !== "number") return paths.readFile(file, options);
  const all = new Uint8Array(fstat(file)?.size ?? 0);
  return encoded(all.subarray(0, read(file, all)), paths.optionsOf(options).encoding);
}

/** @param {typeof paths.writeFile} byPath
 * @returns {(file: Place | number, data: unknown, options?: Options | string) => void} */
const orDescriptor = (byPath) => (file, data, options) => {
  if (typeof file !== "number") byPath(file, data, options);
  else write(file, toBytes(data, paths.optionsOf(options).encoding));
};

export const writeFile = orDescriptor(paths.writeFile);
export const appendFile = orDescriptor(paths.appendFile);
