// Binary data in its several forms.

import { native } from "../host.js";

/** @param {unknown} data @returns {data is ArrayBuffer | ArrayBufferView} */
export const isBinary = (data) => data instanceof ArrayBuffer || ArrayBuffer.isView(data);

/** The same memory as bytes. @param {ArrayBufferLike | ArrayBufferView} data */
export function bytesOf(data) {
  if (ArrayBuffer.isView(data))
    return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (typeof data?.byteLength === "number") return new Uint8Array(data);
  throw new TypeError(`Expected an ArrayBuffer or a view of one, but got ${typeof data}.`);
}

/** @param {Uint8Array[]} chunks */
export function concat(chunks) {
  const whole = new Uint8Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
  let at = 0;
  for (const chunk of chunks) {
    whole.set(chunk, at);
    at += chunk.length;
  }
  return whole;
}

/** @param {string} text @returns {Uint8Array} */
export const utf8 = (text) => native("text.encode", text);

/** As much of UTF-8 as fits, in whole characters. @param {Uint8Array} bytes @param {number} room */
export function fitting(bytes, room) {
  let end = Math.min(bytes.length, room);
  while (end > 0 && (bytes[end] & 0xc0) === 0x80) end--;
  return bytes.subarray(0, end);
}

/** Gives each class the name that `Object.prototype.toString` shows, which libraries go by.
 * @param {Function[]} classes */
export function tag(...classes) {
  for (const { prototype, name } of classes) {
    Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
  }
}
