// `node:crypto`: digests, HMAC, PBKDF2 and random values.

import { coded, lacking, withCallback } from "../node-support.js";
import { bytesOf, concat } from "../web/bytes.js";
import { DIGESTS, areEqual, crypto, digest, digestName, hmac } from "../web/crypto.js";
import { asBuffer, encoded, toBytes } from "./buffer.js";

/** @typedef {string | ArrayBufferView} Data */

class Hash {
  #finish;
  /** @type {Uint8Array[] | undefined} */
  #chunks;

  /** @param {(data: Uint8Array) => Uint8Array} finish @param {Uint8Array[]} chunks */
  constructor(finish, chunks = []) {
    this.#finish = finish;
    this.#chunks = chunks;
  }

  #data() {
    if (this.#chunks) return this.#chunks;
    throw coded(new Error("Digest already called"), "ERR_CRYPTO_HASH_FINALIZED");
  }

  /** @param {Data} data @param {string} [encoding] */
  update(data, encoding) {
    this.#data().push(new Uint8Array(toBytes(data, encoding)));
    return this;
  }

  copy() {
    return new Hash(this.#finish, [...this.#data()]);
  }

  /** @param {string} [encoding] */
  digest(encoding) {
    const data = concat(this.#data());
    this.#chunks = undefined;
    return encoded(this.#finish(data), encoding);
  }
}

/** @param {string} algorithm */
const createHash = (algorithm) => new Hash(digest.bind(undefined, digestName(algorithm)));

/** @param {Data} password @param {Data} salt @param {number} rounds @param {number} length
 * @param {string} algorithm */
function pbkdf2Sync(password, salt, rounds, length, algorithm) {
  const sign = hmac(digestName(algorithm), toBytes(password));
  const key = new Uint8Array(length);
  const index = new DataView(new ArrayBuffer(4));
  for (let at = 0; at < length;) {
    index.setUint32(0, index.getUint32(0) + 1);
    let last = sign(concat([toBytes(salt), bytesOf(index)]));
    const block = last.slice();
    for (let round = 1; round < rounds; round++) {
      last = sign(last);
      for (let byte = 0; byte < block.length; byte++) block[byte] ^= last[byte];
    }
    key.set(block.subarray(0, length - at), at);
    at += block.length;
  }
  return asBuffer(key);
}

/** @param {number} size */
const randomBytes = (size) => asBuffer(crypto.getRandomValues(new Uint8Array(size)));

/** @param {number} first @param {number} [second] */
function randomInt(first, second) {
  const [min, max] = second === undefined ? [0, first] : [first, second];
  const range = max - min;
  if (!Number.isSafeInteger(range) || range <= 0 || range > 2 ** 48) {
    throw coded(
      new RangeError(`There is no random integer from ${min} to ${max}.`),
      "ERR_OUT_OF_RANGE",
    );
  }
  // Draws beyond the last whole multiple of the range would favour small numbers.
  for (;;) {
    const drawn = randomBytes(6).readUIntBE(0, 6);
    if (drawn < 2 ** 48 - (2 ** 48 % range)) return min + (drawn % range);
  }
}

/** @param {ArrayBufferView} target @param {number} [size] */
function randomFillSync(target, offset = 0, size) {
  crypto.getRandomValues(
    bytesOf(target).subarray(offset, size === undefined ? size : offset + size),
  );
  return target;
}

/** @param {Callback} work @returns {Callback} */
const withOptionalCallback =
  (work) =>
  (...args) =>
    (typeof args.at(-1) === "function" ? withCallback(work) : work)(...args);

export default {
  ...lacking(
    "crypto",
    "createCipheriv createDecipheriv createPrivateKey createPublicKey createSecretKey createSign " +
      "createVerify generateKeyPair generateKeyPairSync scrypt scryptSync sign verify",
  ),
  ...crypto,
  webcrypto: crypto,
  Hash,
  createHash,
  /** @param {string} algorithm @param {Data} key */
  createHmac: (algorithm, key) => new Hash(hmac(digestName(algorithm), toBytes(key))),
  /** @param {string} algorithm @param {Data} data */
  hash: (algorithm, data, encoding = "hex") => createHash(algorithm).update(data).digest(encoding),
  getHashes: () => Object.keys(DIGESTS),
  pbkdf2Sync,
  pbkdf2: withCallback(pbkdf2Sync),
  randomBytes: withOptionalCallback(randomBytes),
  randomInt: withOptionalCallback(randomInt),
  randomFillSync,
  randomFill: withCallback(randomFillSync),
  /** @param {ArrayBufferView} a @param {ArrayBufferView} b */
  timingSafeEqual(a, b) {
    if (a.byteLength === b.byteLength) return areEqual(bytesOf(a), bytesOf(b));
    throw coded(
      new RangeError("Both must have the same length."),
      "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH",
    );
  },
};
