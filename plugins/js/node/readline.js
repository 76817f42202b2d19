// `node:readline`, for the lines of a stream. A plugin has no terminal to ask questions on.

import { TextDecoder } from "../web/text.js";
import EventEmitter from "./events.js";

class Interface extends EventEmitter {
  #decoder = new TextDecoder();
  /** The line so far. */
  #rest = "";
  /** A line feed that comes next belongs to the last line's end. */
  #afterReturn = false;
  closed = false;

  /** @param {any} options A stream, or `{ input }`. */
  constructor(options) {
    super();
    this.input = options.input ?? options;
    this.input.on("data", this.#receive).on("end", this.#finish).on("error", this.#fail);
  }

  #receive = (/** @type {string | Uint8Array} */ data) => {
    let text = typeof data === "string" ? data : this.#decoder.decode(data, { stream: true });
    if (this.#afterReturn && text.startsWith("\n")) text = text.slice(1);
    this.#afterReturn = text.endsWith("\r");
    const lines = text.split(/\r\n?|\n/);
    lines[0] = this.#rest + lines[0];
    this.#rest = lines.pop() ?? "";
    for (const line of lines) this.emit("line", line);
  };

  #finish = () => {
    if (this.#rest) this.emit("line", this.#rest);
    this.close();
  };

  #fail = (/** @type {unknown} */ error) => this.emit("error", error);

  pause() {
    this.input.pause();
    return this;
  }

  resume() {
    this.input.resume();
    return this;
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.input.off("data", this.#receive).off("end", this.#finish).off("error", this.#fail).pause();
    this.emit("close");
  }

  async *[Symbol.asyncIterator]() {
    if (this.closed) return;
    for await (const [line] of EventEmitter.on(this, "line", { close: ["close"] })) yield line;
  }
}

export default {
  Interface,
  createInterface: (/** @type {unknown} */ options) => new Interface(options),
};
