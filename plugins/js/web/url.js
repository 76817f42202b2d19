// `URL` and `URLSearchParams`. The host parses.

import { native } from "../host.js";
import { tag } from "./bytes.js";
import { PairList } from "./pairs.js";

/** @import {Pairs, PairsInit} from "./pairs.js" */

export class URLSearchParams extends PairList {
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

  sort() {
    this._replace([...this].sort(([a], [b]) => Number(a > b) - Number(a < b)));
  }

  /** @returns {string} */
  toString() {
    return native("form.encode", [...this]);
  }
}

export class URL {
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

  /** @param {unknown} url @param {unknown} [base] */
  static parse(url, base) {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  /** @param {Pairs | undefined} parts @param {unknown} input */
  #adopt(parts, input) {
    if (!parts)
      throw Object.assign(new TypeError(`Invalid URL: ${input}`), { code: "ERR_INVALID_URL" });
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

tag(URL, URLSearchParams);
