import assert from "node:assert/strict";
import { Buffer as Imported, isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";

assert.equal(Imported, Buffer);
const text = Buffer.from("é😀?>");
assert(text instanceof Uint8Array && Buffer.isBuffer(text.subarray(1)));
assert.deepEqual(
  ["hex", "base64", "base64url", "latin1"].map((encoding) => text.toString(encoding)),
  ["c3a9f09f98803f3e", "w6nwn5iAPz4=", "w6nwn5iAPz4", "Ã©ð\x9f\x98\x80?>"],
);
for (const encoding of ["utf8", "UTF-8", "hex", "base64", "base64url", "latin1", "utf16le"]) {
  assert.deepEqual(Buffer.from(text.toString(encoding), encoding), text, encoding);
}
assert.equal(Buffer.from("YW Jj\nZA", "base64").toString(), "abcd");
assert.deepEqual([...Buffer.from("0a1zff", "hex")], [10]);
assert.equal(text.toString("utf8", 2, 6), "😀");
assert.equal(`${Buffer.from([255, 97])}`, "\ufffda");
assert.equal(Buffer.byteLength("é😀"), 6);
assert.throws(() => text.toString("klingon"), TypeError);

const target = Buffer.alloc(5, ".");
assert.equal(target.write("é😀", 1), 2);
assert.equal(target.write("41", 4, "hex"), 1);
assert.equal(target.toString(), ".é.A");
assert.equal(Buffer.concat([text, target]).indexOf("."), 8);
assert.equal(Buffer.from([1, 2, 3, 4]).readUInt32BE(), 0x01020304);
assert.equal(JSON.stringify(Buffer.from("a")), '{"type":"Buffer","data":[97]}');
assert(isUtf8(text) && !isUtf8(text.subarray(1)));

const decoder = new StringDecoder("utf8");
assert.equal([...text].map((byte) => decoder.write(Buffer.from([byte]))).join(""), "é😀?>");
