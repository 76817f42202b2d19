// `crypto`: random values, digests and HMAC.

import { native } from "../host.js";
import { bytesOf, concat } from "./bytes.js";

/** Each digest's block size in bytes. @type {Record<string, number>} */
export const DIGESTS = { md5: 64, sha1: 64, sha256: 64, sha384: 128, sha512: 128 };
/** Half of what may be handed to the host at once. */
const MOST_BYTES = 16 << 20;

/** The key in `DIGESTS` for a name such as `SHA-256`. @param {string | {name: string}} algorithm */
export function digestName(algorithm) {
  const given = typeof algorithm === "string" ? algorithm : algorithm.name;
  const name = given.toLowerCase().replace("-", "");
  if (Object.hasOwn(DIGESTS, name)) return name;
  throw unsupported(
    `The digest ${given} is not supported. Use one of ${Object.keys(DIGESTS).join(", ")}.`,
  );
}

/** @param {string} message */
const unsupported = (message) => new DOMException(message, "NotSupportedError");

/** @param {string} name @param {Uint8Array} data @returns {Uint8Array} */
export function digest(name, data) {
  if (data.length > MOST_BYTES) throw new RangeError("At most 16 MB can be hashed.");
  return native("codecs.digest", name, data);
}

/** A function that gives the HMAC of its data. @param {string} name @param {Uint8Array} key */
export function hmac(name, key) {
  const block = new Uint8Array(DIGESTS[name]);
  block.set(key.length > block.length ? digest(name, key) : key);
  const inner = block.map((byte) => byte ^ 0x36);
  const outer = block.map((byte) => byte ^ 0x5c);
  return (/** @type {Uint8Array} */ data) =>
    digest(name, concat([outer, digest(name, concat([inner, data]))]));
}

/** Takes as long wherever they differ. @param {Uint8Array} a @param {Uint8Array} b */
export const areEqual = (a, b) =>
  a.length === b.length && a.reduce((found, byte, at) => found | (byte ^ b[at]), 0) === 0;

/** Each imported key's HMAC. @type {WeakMap<object, (data: Uint8Array) => Uint8Array>} */
const signers = new WeakMap();

/** @param {CryptoKey} key @param {KeyUsage} usage @param {BufferSource} data */
function sign(key, usage, data) {
  const signer = key.usages.includes(usage) && signers.get(key);
  if (!signer) throw new DOMException(`The key is not one to ${usage} with.`, "InvalidAccessError");
  return signer(bytesOf(data));
}

const subtle = {
  /** @param {AlgorithmIdentifier} algorithm @param {BufferSource} data */
  digest: async (algorithm, data) => digest(digestName(algorithm), bytesOf(data)).buffer,

  /** @param {string} format @param {BufferSource} data @param {HmacImportParams} algorithm
   * @param {boolean} extractable @param {KeyUsage[]} usages */
  async importKey(format, data, algorithm, extractable, usages) {
    if (format !== "raw" || algorithm.name?.toUpperCase() !== "HMAC") {
      throw unsupported("Only raw keys for HMAC are supported.");
    }
    const key = { type: "secret", algorithm, extractable, usages };
    signers.set(key, hmac(digestName(algorithm.hash), bytesOf(data)));
    return key;
  },

  /** @param {unknown} _algorithm @param {CryptoKey} key @param {BufferSource} data */
  sign: async (_algorithm, key, data) => sign(key, "sign", data).buffer,

  /** @param {unknown} _algorithm @param {CryptoKey} key @param {BufferSource} signature
   * @param {BufferSource} data */
  verify: async (_algorithm, key, signature, data) =>
    areEqual(sign(key, "verify", data), bytesOf(signature)),
};

export const crypto = {
  subtle,

  /** @template {ArrayBufferView} T @param {T} array */
  getRandomValues(array) {
    const bytes = bytesOf(array);
    for (let at = 0; at < bytes.length; at += 8) {
      bytes.set(native("host.random").subarray(0, bytes.length - at), at);
    }
    return array;
  },

  randomUUID() {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
};
