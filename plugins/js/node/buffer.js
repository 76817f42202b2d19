// `node:buffer`. The library does its conversions a character at a time, so they are replaced.

import library from "tellin:libraries/buffer";
import { lazily, native } from "../host.js";
import { bytesOf, fitting, utf8 } from "../web/bytes.js";

export const { Buffer } = library;

/** @typedef {{encode(text: string): Uint8Array, decode(bytes: Uint8Array): string}} Codec */

/** @type {Codec} */
const UTF8 = { encode: utf8, decode: (bytes) => native("text.decode", bytes) };

/** Node takes either alphabet, and skips whatever does not belong. @param {string} text */
function fromBase64(text) {
  const [data] = text.replaceAll("-", "+").replaceAll("_", "/").split("=", 1);
  const clean = data.replace(/[^A-Za-z0-9+/]+/g, "");
  return Uint8Array.fromBase64(clean.length % 4 === 1 ? clean.slice(0, -1) : clean);
}

/** @type {Record<string, Codec>} */
const CODECS = {
  utf8: UTF8,
  "utf-8": UTF8,
  base64: { encode: fromBase64, decode: (bytes) => bytes.toBase64() },
  base64url: {
    encode: fromBase64,
    decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }),
  },
  hex: {
    encode(text) {
      const end = `${text} `.search(/[^\da-f]/i);
      return Uint8Array.fromHex(text.slice(0, end - (end % 2)));
    },
    decode: (bytes) => bytes.toHex(),
  },
};

/** @param {unknown} encoding @returns {Codec | undefined} */
const codecOf = (encoding) =>
  CODECS[typeof encoding === "string" && encoding ? encoding.toLowerCase() : "utf8"];

/** The same memory as a `Buffer`. @param {Uint8Array} bytes */
export const asBuffer = (bytes) => Object.setPrototypeOf(bytesOf(bytes), Buffer.prototype);

/** The bytes of an argument that may be text. @param {any} data @param {string | null} [encoding]
 * @returns {Uint8Array} */
export const toBytes = (data, encoding) =>
  typeof data === "string" ? Buffer.from(data, encoding) : bytesOf(data);

/** A result that is text if an encoding was asked for.
 * @param {Uint8Array} bytes @param {string | null} [encoding] */
export const encoded = (bytes, encoding) =>
  encoding && encoding !== "buffer" ? asBuffer(bytes).toString(encoding) : asBuffer(bytes);

const { from, byteLength, isEncoding } = Buffer;
const { toString, write } = Buffer.prototype;

Object.assign(Buffer, {
  /** @param {unknown} value @param {unknown} encoding @param {number} [length] */
  from(value, encoding, length) {
    const bytes = typeof value === "string" && codecOf(encoding)?.encode(value);
    return bytes ? asBuffer(bytes) : from(value, encoding, length);
  },
  /** @param {unknown} value @param {string} [encoding] */
  byteLength(value, encoding) {
    const bytes = typeof value === "string" && codecOf(encoding)?.encode(value);
    return bytes ? bytes.length : byteLength(value, encoding);
  },
  /** @param {unknown} encoding */
  isEncoding: (encoding) => encoding === "base64url" || isEncoding(encoding),
});

Object.assign(Buffer.prototype, {
  /** @this {Uint8Array} @param {string} [encoding] */
  toString(encoding, start = 0, end = this.length) {
    const part = bytesOf(this).subarray(Math.max(start, 0), Math.max(end, 0));
    return codecOf(encoding)?.decode(part) ?? toString.call(this, encoding, start, end);
  },
  /** @this {Uint8Array} @param {string} text @param {any[]} rest An offset, a length, an encoding. */
  write(text, ...rest) {
    const codec = codecOf(rest.find((it) => typeof it === "string"));
    const [offset = 0, length = Infinity] = rest.filter((it) => typeof it !== "string");
    if (!codec) return write.call(this, text, ...rest);
    const room = Math.min(length, this.length - offset);
    const bytes = codec === UTF8 ? fitting(utf8(text), room) : codec.encode(text).subarray(0, room);
    this.set(bytes, offset);
    return bytes.length;
  },
});

export default {
  ...library,
  atob,
  btoa,
  constants: { MAX_LENGTH: library.kMaxLength, MAX_STRING_LENGTH: 2 ** 30 - 1 },
  isAscii: (/** @type {Uint8Array} */ data) => bytesOf(data).every((byte) => byte < 0x80),
  isUtf8: (/** @type {Uint8Array} */ data) => native("text.isUtf8", bytesOf(data)),
  get Blob() {
    return lazily("web/blob").Blob;
  },
  get File() {
    return lazily("web/blob").File;
  },
};
