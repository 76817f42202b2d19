// `node:url`.

import { lazily } from "../host.js";
import { coded } from "../node-support.js";
import { URL, URLSearchParams } from "../web/url.js";

/** Stands in for the base of a URL that has none. */
const NOWHERE = "relative://nowhere";

/** @param {unknown} location */
function fileURLToPath(location) {
  const url = new URL(location);
  const { protocol, host, pathname } = /** @type {any} */ (url);
  if (protocol !== "file:" || host || /%2f/i.test(pathname)) {
    throw coded(new TypeError(`${url} is no URL of a file.`), "ERR_INVALID_URL_SCHEME");
  }
  return decodeURIComponent(pathname);
}

/** @param {string} path */
function pathToFileURL(path) {
  const absolute = lazily("node/path").default.resolve(path);
  const end = path.endsWith("/") && absolute !== "/" ? "/" : "";
  return new URL(`file://${absolute.replace(/[%\\?#\s]/g, encodeURIComponent)}${end}`);
}

/** The older interface, which also takes a URL without a base. @param {string} text */
function parse(text, parsesQuery = false) {
  const whole = /** @type {any} */ (URL.parse(text));
  const [, path, query, hash] = /^([^?#]*)(\?[^#]*)?(#.*)?$/s.exec(whole?.href ?? text) ?? [];
  const pathname = whole?.pathname ?? path;
  const auth = [whole?.username, whole?.password].filter(Boolean).join(":");
  const rawQuery = query?.slice(1) ?? null;
  return {
    protocol: whole?.protocol ?? null,
    slashes: whole?.href.startsWith(`${whole.protocol}//`) || null,
    auth: decodeURIComponent(auth) || null,
    host: whole?.host ?? null,
    port: whole?.port || null,
    hostname: whole?.hostname ?? null,
    hash: hash ?? null,
    search: query ?? null,
    query: parsesQuery ? lazily("node/querystring").default.parse(rawQuery ?? "") : rawQuery,
    pathname: pathname || null,
    path: pathname + (query ?? "") || null,
    href: whole?.href ?? text,
  };
}

/** @param {any} url A URL, or its parts. */
function format(url) {
  if (typeof url === "string" || url instanceof URL) return String(url);
  /** @param {string} mark @param {string | null} [part] */
  const after = (mark, part) => (!part || part.startsWith(mark) ? (part ?? "") : mark + part);
  const host = url.host ?? (url.hostname ?? "") + after(":", url.port && String(url.port));
  const scheme = url.protocol?.replace(/:?$/, ":") ?? "";
  const authority = host || url.slashes ? `//${url.auth ? `${url.auth}@` : ""}${host}` : "";
  const path = host ? after("/", url.pathname) : (url.pathname ?? "");
  const query = url.search ?? lazily("node/querystring").default.stringify(url.query);
  return scheme + authority + path + after("?", query) + after("#", url.hash);
}

export default {
  URL,
  URLSearchParams,
  fileURLToPath,
  pathToFileURL,
  parse,
  format,
  /** @param {string} from @param {string} to */
  resolve: (from, to) => String(new URL(to, new URL(from, NOWHERE))).replace(NOWHERE, ""),
  /** @param {string} domain */
  domainToASCII: (domain) => /** @type {any} */ (URL.parse(`http://${domain}`))?.hostname ?? "",
};
