// Web streams.

import library from "tellin:libraries/web-streams";
import { TextDecoder, TextEncoder } from "./text.js";

export const {
  ByteLengthQueuingStrategy,
  CountQueuingStrategy,
  ReadableStream,
  ReadableStreamDefaultReader,
  TransformStream,
  WritableStream,
} = library;

export class TextDecoderStream extends TransformStream {
  /** @param {string} [label] @param {TextDecoderOptions} [options] */
  constructor(label, options) {
    const decoder = new TextDecoder(label, options);
    /** @param {string} text @param {TransformStreamDefaultController} output */
    const pass = (text, output) => void (text && output.enqueue(text));
    /** @type {Transformer} */
    const transformer = {
      transform: (bytes, output) => pass(decoder.decode(bytes, { stream: true }), output),
      flush: (output) => pass(decoder.decode(), output),
    };
    super(transformer);
    this.encoding = decoder.encoding;
  }
}

export class TextEncoderStream extends TransformStream {
  encoding = "utf-8";

  constructor() {
    const encoder = new TextEncoder();
    /** The first half of a surrogate pair that ended the last chunk. */
    let pending = "";
    /** @type {Transformer} */
    const transformer = {
      transform(chunk, output) {
        const text = pending + chunk;
        pending = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
        const whole = text.slice(0, text.length - pending.length);
        if (whole) output.enqueue(encoder.encode(whole));
      },
      flush: (output) => void (pending && output.enqueue(encoder.encode(pending))),
    };
    super(transformer);
  }
}
