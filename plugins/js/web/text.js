// `TextEncoder` and `TextDecoder`.

import { native } from "../host.js";
import { bytesOf, concat, fitting, tag, utf8 } from "./bytes.js";

export class TextEncoder {
  encoding = "utf-8";

  encode(text = "") {
    return utf8(String(text));
  }

  /** @param {string} text @param {Uint8Array} target */
  encodeInto(text, target) {
    const bytes = fitting(this.encode(text), target.length);
    target.set(bytes);
    return { read: native("text.decode", bytes).length, written: bytes.length };
  }
}

export class TextDecoder {
  /** The start of a character that the last streamed chunk cut off. @type {Uint8Array} */
  #pending = new Uint8Array();
  #atStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    /** @type {string} */
    this.encoding = label === "utf-8" ? label : native("codecs.encoding", String(label));
    if (!this.encoding) throw new RangeError(`There is no text encoding named ${label}.`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {ArrayBuffer | ArrayBufferView} data @returns {string} */
  decode(data = new Uint8Array(), { stream = false } = {}) {
    const bytes = this.#pending.length ? concat([this.#pending, bytesOf(data)]) : bytesOf(data);
    const whole = bytes.subarray(0, bytes.length - (stream ? this.#unfinished(bytes) : 0));
    this.#pending = bytes.slice(whole.length);
    const text = this.#text(whole, this.fatal);
    if (text === undefined) throw new TypeError(`The data is not ${this.encoding.toUpperCase()}.`);
    const hasBom = this.#atStart && !this.ignoreBOM && text.startsWith("\ufeff");
    this.#atStart = !stream || (this.#atStart && !text);
    return hasBom ? text.slice(1) : text;
  }

  /** @param {Uint8Array} bytes @param {boolean} fatal @returns {string | undefined} */
  #text(bytes, fatal) {
    if (this.encoding !== "utf-8") return native("codecs.decode", this.encoding, bytes, fatal);
    return fatal && !native("text.isUtf8", bytes) ? undefined : native("text.decode", bytes);
  }

  /** How many bytes at the end begin a character without completing it. @param {Uint8Array} bytes */
  #unfinished(bytes) {
    const most = Math.min(3, bytes.length);
    if (this.encoding !== "utf-8") {
      for (let count = 0; count <= most; count++) {
        const text = this.#text(bytes.subarray(0, bytes.length - count), false);
        if (!text?.endsWith("\ufffd")) return count;
      }
      return 0;
    }
    for (let count = 1; count <= most; count++) {
      const leadingOnes = Math.clz32(~bytes[bytes.length - count] << 24);
      if (leadingOnes !== 1) return leadingOnes > count ? count : 0;
    }
    return 0;
  }
}

tag(TextEncoder, TextDecoder);
