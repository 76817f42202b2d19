// The parts of the web platform that script plugins have, as tellin.d.ts describes them.

import { perform } from "./calls.js";
import { lazily } from "./host.js";

/** @typedef {[string, string][]} Pairs */
/** @typedef {Iterable<readonly [string, unknown]> | Record<string, unknown>} PairsInit */

/** Calls a WIT import, or one of the runtime's parsers.
 * @type {(name: string, ...args: unknown[]) => any} */
let native;

/** @param {ArrayBuffer | ArrayBufferView} data */
function bytesOf(data) {
  if (!ArrayBuffer.isView(data)) return new Uint8Array(data);
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

class TextEncoder {
  encoding = "utf-8";

  /** @returns {Uint8Array} */
  encode(text = "") {
    return native("text.encode", String(text));
  }
}

class TextDecoder {
  encoding = "utf-8";
  /** The start of a character that the last streamed chunk cut off. */
  #pending = new Uint8Array();
  #atStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError(`Only UTF-8 can be decoded, not ${label}.`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {ArrayBuffer | ArrayBufferView} data */
  decode(data = new Uint8Array(), { stream = false } = {}) {
    const bytes = new Uint8Array(this.#pending.length + data.byteLength);
    bytes.set(this.#pending);
    bytes.set(bytesOf(data), this.#pending.length);
    const whole = bytes.subarray(0, bytes.length - (stream ? unfinished(bytes) : 0));
    this.#pending = bytes.slice(whole.length);
    if (this.fatal && !native("text.isUtf8", whole)) throw new TypeError("The data is not UTF-8.");
    /** @type {string} */
    const text = native("text.decode", whole);
    const hasBom = this.#atStart && !this.ignoreBOM && text.startsWith("\ufeff");
    this.#atStart = !stream || (this.#atStart && !text);
    return hasBom ? text.slice(1) : text;
  }
}

/** How many bytes at the end begin a character without completing it. @param {Uint8Array} bytes */
function unfinished(bytes) {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    const leadingOnes = Math.clz32(~bytes[bytes.length - count] << 24);
    if (leadingOnes !== 1) return leadingOnes > count ? count : 0;
  }
  return 0;
}

/** What `URLSearchParams` and `Headers` share: an ordered list of names and values. */
class PairList {
  /** @type {Pairs} */
  #pairs = [];

  /** @param {PairsInit} init */
  constructor(init = {}) {
    const pairs = Symbol.iterator in init ? [...init] : Object.entries(init);
    this.#pairs = pairs.map(([name, value]) => [this._key(name), String(value)]);
  }

  /** @param {string} name */
  _key(name) {
    return String(name);
  }

  /** @param {Pairs} pairs */
  _replace(pairs) {
    this.#pairs = pairs;
  }

  /** @param {string} name */
  getAll(name) {
    return this.#pairs.filter(([key]) => key === this._key(name)).map(([, value]) => value);
  }

  /** @param {string} name */
  has(name) {
    return this.getAll(name).length > 0;
  }

  /** @param {string} name @param {unknown} value */
  append(name, value) {
    this.#pairs.push([this._key(name), String(value)]);
    this._replace(this.#pairs);
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    const key = this._key(name);
    const first = this.#pairs.findIndex(([other]) => other === key);
    const rest = this.#pairs.filter(([other]) => other !== key);
    this._replace(rest.toSpliced(first < 0 ? rest.length : first, 0, [key, String(value)]));
  }

  /** @param {string} name */
  delete(name) {
    this._replace(this.#pairs.filter(([key]) => key !== this._key(name)));
  }

  entries() {
    return this.#pairs.values().map((pair) => /** @type {[string, string]} */ ([...pair]));
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  /** @param {(value: string, name: string) => void} visit */
  forEach(visit) {
    for (const [name, value] of this) visit(value, name);
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

class Headers extends PairList {
  /** @param {string} name */
  _key(name) {
    return String(name).toLowerCase();
  }

  /** @param {string} name */
  get(name) {
    return this.has(name) ? this.getAll(name).join(", ") : null;
  }
}

class URLSearchParams extends PairList {
  /** Writes a change back to the URL that owns the list.
   * @type {((query: string) => void) | undefined} */
  _onChange;

  /** @param {string | PairsInit} init */
  constructor(init = "") {
    super(typeof init === "string" ? native("form.parse", init.replace(/^\?/, "")) : init);
  }

  /** @param {Pairs} pairs */
  _replace(pairs) {
    super._replace(pairs);
    this._onChange?.(String(this));
  }

  get size() {
    return [...this].length;
  }

  /** @param {string} name */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  sort() {
    this._replace([...this].sort(([a], [b]) => Number(a > b) - Number(a < b)));
  }

  /** @returns {string} */
  toString() {
    return native("form.encode", [...this]);
  }
}

class URL {
  /** @type {Record<string, string>} */
  #parts = {};
  #query = new URLSearchParams();

  static {
    const names = "href protocol username password host hostname port pathname search hash";
    for (const name of names.split(" ")) {
      Object.defineProperty(this.prototype, name, {
        /** @this {URL} */
        get() {
          return this.#parts[name];
        },
        /** @this {URL} @param {unknown} value */
        set(value) {
          this.#adopt(native("url.set", this.#parts.href, name, String(value)), value);
        },
      });
    }
  }

  /** @param {unknown} url @param {unknown} [base] */
  constructor(url, base) {
    this.#adopt(native("url.parse", String(url), base?.toString()), url);
  }

  /** @param {unknown} url @param {unknown} [base] */
  static canParse(url, base) {
    return native("url.parse", String(url), base?.toString()) !== undefined;
  }

  /** @param {Pairs | undefined} parts @param {unknown} input */
  #adopt(parts, input) {
    if (!parts) throw new TypeError(`Invalid URL: ${input}`);
    this.#parts = Object.fromEntries(parts);
    this.#query._onChange = undefined;
    this.#query._replace(native("form.parse", this.#parts.search.slice(1)));
    this.#query._onChange = (query) => {
      this.#parts = Object.fromEntries(native("url.set", this.#parts.href, "search", query));
    };
  }

  get origin() {
    return this.#parts.origin;
  }

  get searchParams() {
    return this.#query;
  }

  toString() {
    return this.#parts.href;
  }

  toJSON() {
    return this.#parts.href;
  }
}

class AbortSignal {
  aborted = false;
  /** @type {unknown} */
  reason;
  /** @type {Set<() => void>} */
  #listeners = new Set();

  /** @param {number} ms */
  static timeout(ms) {
    const signal = new AbortSignal();
    const reason = Object.assign(new Error(`It took more than ${ms} ms.`), {
      name: "TimeoutError",
    });
    setTimeout(() => signal._abort(reason), ms);
    return signal;
  }

  /** @param {string} _type @param {() => void} listener */
  addEventListener(_type, listener) {
    this.#listeners.add(listener);
  }

  /** @param {string} _type @param {() => void} listener */
  removeEventListener(_type, listener) {
    this.#listeners.delete(listener);
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }

  /** @param {unknown} reason */
  _abort(reason) {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason;
    for (const listener of this.#listeners) listener();
  }
}

class AbortController {
  signal = new AbortSignal();

  /** @param {unknown} [reason] */
  abort(reason = Object.assign(new Error("It was aborted."), { name: "AbortError" })) {
    this.signal._abort(reason);
  }
}

class Response {
  /** @param {import("./pipes.js").Reader} body @param {{status: number, url: string, headers: Pairs}} head */
  constructor(body, { status, url, headers }) {
    this.body = body;
    this.status = status;
    this.ok = status >= 200 && status < 300;
    this.url = url;
    this.headers = new Headers(headers);
  }

  /** @returns {Promise<Uint8Array>} */
  bytes() {
    return lazily("pipes").gather(this.body);
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  text() {
    return this.body.text();
  }

  async json() {
    return JSON.parse(await this.text());
  }
}

/**
 * @param {string | URL} url
 * @param {{method?: string, headers?: PairsInit, signal?: AbortSignal,
 *   body?: string | URLSearchParams | ArrayBuffer | ArrayBufferView | null}} options
 */
async function fetch(url, { method = "GET", headers, body, signal } = {}) {
  const sent = new Headers(headers);
  const isBinary = body instanceof ArrayBuffer || ArrayBuffer.isView(body);
  if (body != null && !isBinary && !sent.has("content-type")) {
    const type =
      body instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
    sent.set("content-type", `${type};charset=UTF-8`);
  }
  const request = {
    method: method.toUpperCase(),
    url: String(url),
    headers: [...sent],
    body: isBinary ? bytesOf(body) : body?.toString(),
  };
  const head = await perform("http.open", [request], signal);
  return new Response(lazily("pipes").readerOf(head.body, signal), head);
}

const crypto = {
  /** @template {ArrayBufferView} T @param {T} array */
  getRandomValues(array) {
    const bytes = bytesOf(array);
    for (let at = 0; at < bytes.length; at += 8) {
      bytes.set(native("host.random").subarray(0, bytes.length - at), at);
    }
    return array;
  },

  randomUUID() {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
};

/** @param {typeof native} bridge */
export default function install(bridge) {
  native = bridge;
  return {
    AbortController,
    AbortSignal,
    Headers,
    TextDecoder,
    TextEncoder,
    URL,
    URLSearchParams,
    crypto,
    fetch,
  };
}
