// A file as one of Node's streams.

import { Buffer } from "../node/buffer.js";
import Stream from "../node/stream.js";
import { close, open, read, write } from "./descriptors.js";
import { optionsOf } from "./paths.js";

/** @import {Options, Place} from "./paths.js" */

/** Does the work, and tells a stream's callback how that went.
 * @param {() => unknown} work @param {Callback} done */
const attempt = (work, done) => Promise.try(work).then(() => done(), done);

/** What streams in both directions do to open and close their file.
 * @param {Place} path @param {Options} options @param {string} flags */
const lifecycle = (path, { fd, mode, autoClose = true, signal }, flags) => ({
  signal,
  /** @this {any} @param {Callback} done */
  construct(done) {
    attempt(() => {
      Object.assign(this, { path, fd: fd ?? open(path, flags, mode) });
      this.emit("open", this.fd);
      this.emit("ready");
    }, done);
  },
  /** @this {any} @param {unknown} error @param {Callback} done */
  destroy(error, done) {
    attempt(
      () => autoClose && this.fd !== undefined && close(this.fd),
      (/** @type {unknown} */ own) => done(error ?? own),
    );
  },
});

/** @param {Place} path @param {Options | string} [given] */
export function createReadStream(path, given) {
  const options = optionsOf(given);
  const { encoding, flags = "r", highWaterMark = 64 * 1024, end = Infinity } = options;
  let position = options.start ?? 0;
  const stream = new Stream.Readable({
    ...lifecycle(path, options, flags),
    encoding,
    highWaterMark,
    read() {
      const chunk = Buffer.alloc(Math.max(Math.min(highWaterMark, end + 1 - position), 0));
      const length = read(stream.fd, chunk, { position });
      position += length;
      stream.bytesRead += length;
      stream.push(length ? chunk.subarray(0, length) : null);
    },
  });
  return Object.assign(stream, { bytesRead: 0, close: () => stream.destroy() });
}

/** @param {Place} path @param {Options | string} [given] */
export function createWriteStream(path, given) {
  const options = optionsOf(given);
  const { encoding, flags = "w", start } = options;
  const stream = new Stream.Writable({
    ...lifecycle(path, options, flags),
    defaultEncoding: encoding,
    /** @param {{chunk: Uint8Array}[]} chunks @param {Callback} done */
    writev(chunks, done) {
      const bytes = Buffer.concat(chunks.map(({ chunk }) => chunk));
      const position = start === undefined ? undefined : start + stream.bytesWritten;
      attempt(() => (stream.bytesWritten += write(stream.fd, bytes, { position })), done);
    },
  });
  return Object.assign(stream, { bytesWritten: 0, close: stream.end });
}
