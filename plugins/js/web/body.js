// The body of a request or a response. It becomes a stream only if it is asked for as one.

import { lazily } from "../host.js";
import { bytesOf, isBinary, utf8 } from "./bytes.js";
import { TextDecoder } from "./text.js";

/** @typedef {Uint8Array | AsyncIterable<Uint8Array>} Source */

/** The bytes of what was given as a body, and the type that it implies.
 * @param {any} body @returns {[Source | null, string?]} */
function extract(body) {
  if (body == null) return [null];
  if (isBinary(body)) return [bytesOf(body).slice()];
  if (body[Symbol.asyncIterator]) return [body];
  switch (body[Symbol.toStringTag]) {
    case "URLSearchParams":
      return [utf8(String(body)), "application/x-www-form-urlencoded;charset=UTF-8"];
    case "FormData":
      return extract(lazily("web/blob").encodeForm(body));
    case "Blob":
    case "File":
      return [lazily("web/blob").contentOf(body).slice(), body.type];
    default:
      return [utf8(String(body)), "text/plain;charset=UTF-8"];
  }
}

/** One of Node's streams may give text. @param {AsyncIterable<any>} chunks */
async function* asBytes(chunks) {
  for await (const chunk of chunks) yield isBinary(chunk) ? bytesOf(chunk) : utf8(chunk);
}

/** @param {import("../pipes.js").Reader} pipe @returns {UnderlyingDefaultSource} */
const pulling = (pipe) => ({
  async pull(stream) {
    const chunk = await pipe.read();
    if (chunk) stream.enqueue(chunk);
    else stream.close();
  },
  cancel: () => pipe.close(),
});

/** Takes a message's body, which is then used. @type {(message: Body) => Source | null} */
export let takeBody;
/** A body for a clone, which leaves the message its own. @type {(message: Body) => Source | null} */
export let copyBody;

export class Body {
  /** @type {any} */
  #source;
  #isTaken = false;

  static {
    takeBody = (message) => {
      message.#checkUnused();
      message.#isTaken = message.#source !== null;
      return message.#source;
    };
    copyBody = (message) => {
      message.#checkUnused();
      if (!message.#source?.[Symbol.asyncIterator]) return message.#source;
      const [own, copy] = message.body.tee();
      message.#source = own;
      return copy;
    };
  }

  /** @param {unknown} body @param {import("./messages.js").Headers} headers */
  constructor(body, headers) {
    const [source, type] = extract(body);
    if (type && !headers.has("content-type")) headers.set("content-type", type);
    this.#source = source;
    this.headers = headers;
  }

  #checkUnused() {
    if (this.bodyUsed || this.#source?.locked)
      throw new TypeError("The body has been read already.");
  }

  get _hasBody() {
    return this.#source !== null;
  }

  /** @returns {boolean} */
  get bodyUsed() {
    // The library's streams keep the standard's [[disturbed]] under this name.
    return this.#isTaken || this.#source?._disturbed === true;
  }

  /** @returns {any} */
  get body() {
    if (this.#source === null || this.#source.getReader) return this.#source;
    const { ReadableStream } = lazily("web/streams");
    const source = this.#isTaken ? [] : this.#source;
    // A generator that has not started, or that waits for a read, would not pass a cancel on.
    const stream =
      source instanceof lazily("pipes").Reader
        ? new ReadableStream(pulling(source), { highWaterMark: 0 })
        : undefined;
    return (this.#source =
      stream ?? ReadableStream.from(source instanceof Uint8Array ? [source] : source));
  }

  async bytes() {
    const source = takeBody(this) ?? new Uint8Array();
    if (source instanceof Uint8Array) return source;
    return lazily("pipes").gather(asBytes(source));
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    return new TextDecoder().decode(await this.bytes());
  }

  async json() {
    return JSON.parse(await this.text());
  }

  async blob() {
    const type = this.headers.get("content-type") ?? "";
    return new (lazily("web/blob").Blob)([await this.bytes()], { type });
  }

  async formData() {
    return lazily("web/blob").decodeForm(
      await this.bytes(),
      this.headers.get("content-type") ?? "",
    );
  }
}
