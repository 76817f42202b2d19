import assert from "node:assert/strict";
import util, { callbackify, format, inspect, promisify, types } from "node:util";

assert.equal(format("%s is %d%%", "a", 5, { b: [1n] }), "a is 5% { b: [ 1n ] }");
const loop = { map: new Map([["k", new Set([null])]]) };
loop.self = loop;
assert.equal(
  inspect(loop),
  "<ref *1> { map: Map(1) { 'k' => Set(1) { null } }, self: [Circular *1] }",
);
assert.equal(
  inspect([Buffer.from("a"), { [inspect.custom]: () => "own" }]),
  "[ <Buffer 61>, own ]",
);
assert.equal(util.stripVTControlCharacters("\x1b[1mbold\x1b[0m"), "bold");

const halve = callbackify(async (number) => number / 2 || Promise.reject(new Error("zero")));
assert.equal(await promisify(halve)(4), 2);
await assert.rejects(promisify(halve)(0), /zero/);
assert.equal(await promisify(setTimeout)(1, "woken"), "woken");

function Old() {}
util.inherits(Old, Map);
assert(Old.prototype instanceof Map);
assert(
  types.isPromise(Promise.resolve()) && types.isUint8Array(Buffer.alloc(0)) && !types.isDate(1),
);
assert(util.isDeepStrictEqual([/a/], [/a/]) && !util.isDeepStrictEqual([/a/], [/a/g]));

const original = { loop, date: new Date(5), bytes: Uint8Array.of(1), error: new RangeError("r") };
const copy = structuredClone(original);
assert.deepEqual(copy, original);
assert(copy.loop !== loop && copy.loop.self === copy.loop);
assert.throws(() => structuredClone(() => {}), { name: "DataCloneError" });
