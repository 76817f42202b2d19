// `node:stream/consumers`.

import { Response } from "../../web/messages.js";
import { asBuffer } from "../buffer.js";

/** @type {Record<string, (stream: AsyncIterable<unknown>) => Promise<unknown>>} */
const consumers = {
  arrayBuffer: (stream) => new Response(stream).arrayBuffer(),
  blob: (stream) => new Response(stream).blob(),
  buffer: (stream) => new Response(stream).bytes().then(asBuffer),
  json: (stream) => new Response(stream).json(),
  text: (stream) => new Response(stream).text(),
};

export default consumers;
