// `Blob`, `File` and `FormData`.

import { lazily } from "../host.js";
import { bytesOf, concat, isBinary, tag, utf8 } from "./bytes.js";
import { PairList } from "./pairs.js";
import { TextDecoder } from "./text.js";

/** A blob's bytes, without waiting. @type {(blob: Blob) => Uint8Array} */
export let contentOf;

export class Blob {
  #bytes;

  static {
    contentOf = (blob) => blob.#bytes;
  }

  /** @param {Iterable<unknown>} parts */
  constructor(parts = [], { type = "" } = {}) {
    /** @param {unknown} part @returns {Uint8Array} */
    const bytes = (part) =>
      part instanceof Blob ? part.#bytes : isBinary(part) ? bytesOf(part) : utf8(String(part));
    this.#bytes = concat(Array.from(parts, bytes));
    this.size = this.#bytes.length;
    this.type = type.toLowerCase();
  }

  /** @param {number} [start] @param {number} [end] @param {string} [type] */
  slice(start, end, type) {
    return new Blob([this.#bytes.subarray(start, end)], { type });
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }

  async text() {
    return new TextDecoder().decode(this.#bytes);
  }

  stream() {
    return lazily("web/streams").ReadableStream.from(this.size ? [this.#bytes.slice()] : []);
  }
}

export class File extends Blob {
  /** @param {Iterable<unknown>} parts @param {string} name @param {FilePropertyBag} options */
  constructor(parts, name, options = {}) {
    super(parts, options);
    this.name = String(name);
    this.lastModified = options.lastModified ?? Date.now();
  }
}

export class FormData extends PairList {
  /** @param {unknown} value @param {string} [filename] */
  _value(value, filename) {
    if (!(value instanceof Blob)) return String(value);
    if (value instanceof File && filename === undefined) return value;
    return new File([value], filename ?? "blob", { type: value.type });
  }
}

/** A form as `multipart/form-data`. @param {FormData} form */
export function encodeForm(form) {
  const boundary = `----form-${crypto.randomUUID()}`;
  const quoted = (/** @type {string} */ name) =>
    `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`;
  const parts = [...form].flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}`;
    if (typeof value === "string")
      return `${head}\r\n\r\n${value.replace(/\r?\n|\r/g, "\r\n")}\r\n`;
    const type = `Content-Type: ${value.type || "application/octet-stream"}`;
    return [`${head}; filename=${quoted(value.name)}\r\n${type}\r\n\r\n`, value, "\r\n"];
  });
  const type = `multipart/form-data; boundary=${boundary}`;
  return new Blob([...parts, `--${boundary}--\r\n`], { type });
}

/** @param {Uint8Array} bytes @param {string} type The `Content-Type`. */
export function decodeForm(bytes, type) {
  if (/^application\/x-www-form-urlencoded/i.test(type)) {
    return new FormData(new URLSearchParams(new TextDecoder().decode(bytes)));
  }
  const boundary = /^multipart\/form-data.*;\s*boundary="?([^";]+)/i.exec(type)?.[1];
  if (!boundary) throw new TypeError(`A body of the type "${type}" is no form.`);
  const { Buffer } = lazily("node/buffer");
  const form = new FormData();
  const parts = `\r\n${Buffer.from(bytes).toString("latin1")}`.split(`\r\n--${boundary}`);
  for (const part of parts.slice(1, -1)) {
    const end = part.indexOf("\r\n\r\n");
    const head = Buffer.from(part.slice(0, end), "latin1").toString();
    const content = Buffer.from(part.slice(end + 4), "latin1");
    const field = (/** @type {string} */ key) =>
      new RegExp(`; *${key}="([^"]*)"`, "i")
        .exec(head)?.[1]
        .replace(/%(22|0D|0A)/g, decodeURIComponent);
    const filename = field("filename");
    const options = { type: /^content-type: *(.*)/im.exec(head)?.[1] };
    const value = filename === undefined ? content : new File([content], filename, options);
    form.append(field("name") ?? "", value);
  }
  return form;
}

tag(Blob, File, FormData);
