// `Headers`, `Request` and `Response`.

import { Body, copyBody, takeBody } from "./body.js";
import { tag } from "./bytes.js";
import { PairList } from "./pairs.js";

export class Headers extends PairList {
  /** @param {string} name */
  _key(name) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) throw new TypeError(`"${name}" is no header's name.`);
    return String(name).toLowerCase();
  }

  /** @param {unknown} value */
  _value(value) {
    const text = String(value).trim();
    if (/[\r\n]/.test(text)) throw new TypeError("A header's value cannot have a line break.");
    return text;
  }

  /** @param {string} name */
  get(name) {
    return this.has(name) ? this.getAll(name).join(", ") : null;
  }

  getSetCookie() {
    return this.getAll("set-cookie");
  }

  /** Sorted, with one entry for each name, except that cookies stay apart.
   * @returns {IteratorObject<[string, any]>} */
  entries() {
    const names = [...new Set(super.entries().map(([name]) => name))].sort();
    return names.values().flatMap((name) => {
      const values = name === "set-cookie" ? this.getSetCookie() : [this.get(name)];
      return values.map((value) => /** @type {[string, any]} */ ([name, value]));
    });
  }
}

export class Request extends Body {
  /** @param {Request | URL | string} input @param {Record<string, any>} options */
  constructor(input, options = {}) {
    const base = input instanceof Request ? input : undefined;
    const body = options.body ?? (base && takeBody(base));
    super(body, new Headers(options.headers ?? base?.headers));
    /** @type {string} */
    this.url = base?.url ?? new URL(String(input)).href;
    /** @type {string} */
    this.method = String(options.method ?? base?.method ?? "GET").toUpperCase();
    /** @type {string} */
    this.redirect = options.redirect ?? base?.redirect ?? "follow";
    /** @type {AbortSignal} */
    this.signal = options.signal ?? base?.signal ?? new AbortController().signal;
    if (body != null && ["GET", "HEAD"].includes(this.method)) {
      throw new TypeError(`A ${this.method} request cannot have a body.`);
    }
  }

  clone() {
    return new Request(this, { method: this.method, body: copyBody(this) });
  }
}

export class Response extends Body {
  type = "default";
  url = "";
  redirected = false;

  /** @param {unknown} [body] @param {{status?: number, statusText?: string, headers?: any}} options */
  constructor(body, { status = 200, statusText = "", headers } = {}) {
    super(body, new Headers(headers));
    this.status = status;
    this.statusText = statusText;
  }

  /** @param {unknown} value @param {ResponseInit} options */
  static json(value, options = {}) {
    const response = new Response(new TextEncoder().encode(JSON.stringify(value)), options);
    if (!response.headers.has("content-type"))
      response.headers.set("content-type", "application/json");
    return response;
  }

  /** @param {URL | string} url */
  static redirect(url, status = 302) {
    return new Response(null, { status, headers: { location: new URL(url).href } });
  }

  static error() {
    return Object.assign(new Response(null, { status: 0 }), { type: "error" });
  }

  get ok() {
    return this.status >= 200 && this.status < 300;
  }

  clone() {
    const { type, url, redirected } = this;
    return Object.assign(new Response(copyBody(this), this), { type, url, redirected });
  }
}

tag(Headers, Request, Response);
