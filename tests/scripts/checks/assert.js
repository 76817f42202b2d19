// The other checks rely on `assert`, so this one does not.

import loose from "node:assert";
import assert from "node:assert/strict";

const cycle = () => {
  const made = { list: [] };
  made.list.push(made);
  return made;
};
const thrower = () => {
  throw Object.assign(new RangeError("far"), { code: 1 });
};

const passing = [
  () => assert(1),
  () => loose.equal(1, "1"),
  () => loose.deepEqual({ a: [1] }, Object.assign(Object.create(null), { a: ["1"] })),
  () => assert.deepEqual(cycle(), cycle()),
  () => assert.deepEqual(new Set([{ a: 1 }, NaN]), new Set([NaN, { a: 1 }])),
  () => assert.notDeepEqual([1], [1, undefined]),
  () => assert.throws(thrower, RangeError),
  () => assert.throws(thrower, { code: 1, message: /^f/ }),
  () => assert.rejects(async () => thrower(), /far/),
];
const failing = [
  () => assert(0),
  () => assert.equal(1, "1"),
  () => assert.equal(0, -0),
  () => assert.deepEqual({ a: [1] }, { a: [2] }),
  () => assert.deepEqual({ a: undefined }, { b: undefined }),
  () => assert.deepEqual({}, Object.create(null)),
  () => assert.deepEqual(new Map([[1, 2]]), new Map([[1, 3]])),
  () => assert.deepEqual(new Date(1), new Date(2)),
  () => assert.deepEqual(Uint8Array.of(1), Uint8Array.of(2)),
  () => assert.match("a", /b/),
  () => assert.throws(() => {}),
  () => assert.throws(thrower, { code: 2 }),
  () => assert.rejects(Promise.resolve()),
];

for (const check of passing) await check();
for (const check of failing) {
  const error = await (async () => check())().catch((thrown) => thrown);
  if (error?.code !== "ERR_ASSERTION") throw new Error(`${check} did not fail`);
}
