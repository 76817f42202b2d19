// `node:querystring`, with its usual separators.

import library from "tellin:libraries/querystring";

const { parse, stringify } = library;

export default {
  parse,
  stringify,
  decode: parse,
  encode: stringify,
  escape: encodeURIComponent,
  unescape: decodeURIComponent,
};
