import assert from "node:assert/strict";
import { Readable, Stream, Transform, Writable, promises } from "node:stream";
import { buffer, text } from "node:stream/consumers";

const written = [];
await promises.pipeline(
  Readable.from(["a", "b"]),
  new Transform({ transform: (chunk, _, done) => done(null, String(chunk).toUpperCase()) }),
  new Writable({ write: (chunk, _, done) => done(void written.push(String(chunk))) }),
);
assert.deepEqual(written, ["A", "B"]);
assert(Readable.from([]) instanceof Stream);

const halves = () =>
  ReadableStream.from(["é\ud83d", "\ude00"]).pipeThrough(new TextEncoderStream());
assert.equal(await text(Readable.fromWeb(halves())), "é😀");
const bytes = [...(await buffer(halves()))].map((byte) => Uint8Array.of(byte));
const decoded = Readable.toWeb(Readable.from(bytes)).pipeThrough(new TextDecoderStream());
assert.equal(await text(decoded), "é😀");

for (const [label, data, expected] of [
  ["utf-16le", [0xff, 0xfe, 0x3d, 0xd8, 0x00, 0xde, 0x61, 0], "😀a"],
  ["latin1", [0xe9], "é"],
  ["shift_jis", [0x8e, 0x52, 0x90, 0xec], "山川"],
]) {
  const decoder = new TextDecoder(label);
  const pieces = data.map((byte) => decoder.decode(Uint8Array.of(byte), { stream: true }));
  assert.equal(pieces.join("") + decoder.decode(), expected);
}
assert.throws(() => new TextDecoder("klingon"), RangeError);
assert.deepEqual(
  { ...new TextEncoder().encodeInto("aé😀", new Uint8Array(5)) },
  { read: 2, written: 3 },
);
