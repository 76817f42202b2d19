import assert from "node:assert/strict";
import * as node from "node:crypto";

const starts = { md5: "90015098", sha1: "a9993e36", sha256: "ba7816bf", sha512: "ddaf35a1" };
for (const [name, start] of Object.entries(starts)) {
  const hash = node.createHash(name).update("a").update(Buffer.from("b")).update("63", "hex");
  assert.equal(hash.copy().digest("hex").slice(0, 8), start);
  assert.equal(hash.digest().readUInt32BE(), parseInt(start, 16));
  assert.throws(() => hash.digest(), { code: "ERR_CRYPTO_HASH_FINALIZED" });
}
assert.throws(() => node.createHash("nothing"), /not supported/);

// RFC 4231, cases 2 and 6, and RFC 6070.
const mac = node.createHmac("sha256", "Jefe").update("what do ya want for nothing?").digest();
assert.match(mac.toString("hex"), /^5bdcc146bf60754e/);
const long = node.createHmac("sha384", Buffer.alloc(131, 0xaa));
long.update("Test Using Larger Than Block-Size Key - Hash Key First");
assert.match(long.digest("hex"), /^4ece084485813e90/);
const salt = "saltSALTsaltSALTsaltSALTsaltSALTsalt";
assert.equal(
  node.pbkdf2Sync("passwordPASSWORDpassword", salt, 4096, 25, "sha1").toString("hex"),
  "3d2eec4fe41c849b80c8d83662c0e44a8b291a964cf2f07038",
);

const digest = await crypto.subtle.digest("SHA-256", Buffer.from("abc"));
assert.match(Buffer.from(digest).toString("hex"), /^ba7816bf.{56}$/);
const algorithm = { name: "HMAC", hash: "SHA-256" };
const key = await crypto.subtle.importKey("raw", Buffer.from("Jefe"), algorithm, false, ["verify"]);
assert(await crypto.subtle.verify("HMAC", key, mac, Buffer.from("what do ya want for nothing?")));
assert(!(await crypto.subtle.verify("HMAC", key, mac, Buffer.from("something else"))));
await assert.rejects(crypto.subtle.sign("HMAC", key, mac), { name: "InvalidAccessError" });

assert.notDeepEqual(node.randomBytes(20), node.randomBytes(20));
assert.match(node.randomUUID(), /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
const drawn = new Set(Array.from({ length: 200 }, () => node.randomInt(3, 6)));
assert.deepEqual(drawn, new Set([3, 4, 5]));
assert(node.timingSafeEqual(mac, Buffer.from(mac)) && !node.timingSafeEqual(mac, Buffer.alloc(32)));
