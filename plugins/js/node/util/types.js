// `node:util/types`.

/** @param {unknown} value */
const tagOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** @param {string[]} tags */
const is =
  (...tags) =>
  (/** @type {unknown} */ value) =>
    Object(value) === value && tags.includes(tagOf(value));

const NAMED_AS_TAGGED = `ArrayBuffer BigInt64Array BigUint64Array DataView Date Float32Array
  Float64Array Int16Array Int32Array Int8Array Map Promise RegExp Set SharedArrayBuffer Uint16Array
  Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakSet`.split(/\s+/);
const BOXES = ["BigInt", "Boolean", "Number", "String", "Symbol"];

/** @type {Record<string, (value: unknown) => boolean>} */
const types = {
  ...Object.fromEntries(NAMED_AS_TAGGED.map((tag) => [`is${tag}`, is(tag)])),
  ...Object.fromEntries(BOXES.map((tag) => [`is${tag}Object`, is(tag)])),
  isAnyArrayBuffer: is("ArrayBuffer", "SharedArrayBuffer"),
  isArgumentsObject: is("Arguments"),
  isArrayBufferView: ArrayBuffer.isView,
  isAsyncFunction: is("AsyncFunction", "AsyncGeneratorFunction"),
  isBoxedPrimitive: is(...BOXES),
  isGeneratorFunction: is("GeneratorFunction", "AsyncGeneratorFunction"),
  isGeneratorObject: is("Generator", "AsyncGenerator"),
  isNativeError: Error.isError,
  isTypedArray: (value) => ArrayBuffer.isView(value) && !(value instanceof DataView),
};

export default types;
