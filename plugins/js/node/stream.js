// `node:stream`: the library, which is Node's own code, and the bridges to web streams that it lacks.

import Stream from "tellin:libraries/stream";
import { lazily } from "../host.js";

/** @param {AsyncIterable<unknown>} stream @param {object} [options] */
Stream.Readable.fromWeb = (stream, options) =>
  Stream.Readable.from(stream, { objectMode: false, ...options });

/** @param {AsyncIterable<unknown>} stream */
Stream.Readable.toWeb = (stream) => lazily("web/streams").ReadableStream.from(stream);

export default Stream;
