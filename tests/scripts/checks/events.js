import assert from "node:assert/strict";
import EventEmitter, { on, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const emitter = new EventEmitter();
const first = once(emitter, "a");
const all = on(emitter, "a");
emitter.emit("a", 1, 2);
emitter.emit("a", 3);
assert.deepEqual(await first, [1, 2]);
const seen = [];
for await (const [value] of all) if (seen.push(value) === 2) break;
assert.deepEqual([seen, emitter.eventNames()], [[1, 3], []]);

const failed = once(emitter, "a");
emitter.emit("error", new Error("broken"));
await assert.rejects(failed, /broken/);
await assert.rejects(once(emitter, "a", { signal: AbortSignal.abort() }), { name: "AbortError" });

const target = new EventTarget();
const controller = new AbortController();
const heard = [];
target.addEventListener("x", ({ detail }) => heard.push(`once ${detail}`), { once: true });
target.addEventListener("x", { handleEvent: ({ detail }) => heard.push(detail) }, controller);
for (const detail of [1, 2]) target.dispatchEvent(new CustomEvent("x", { detail }));
const either = AbortSignal.any([new AbortController().signal, controller.signal]);
either.onabort = () => heard.push(either.reason);
const nap = sleep(60_000, null, { signal: either });
controller.abort("enough");
target.dispatchEvent(new CustomEvent("x", { detail: 3 }));
assert.deepEqual(heard, ["once 1", 1, 2, "enough"]);
await assert.rejects(nap, { name: "AbortError", cause: "enough" });

const timeout = AbortSignal.timeout(1);
await sleep(60_000, null, { signal: timeout }).catch(() => {});
assert.throws(() => timeout.throwIfAborted(), { name: "TimeoutError" });

const timer = setTimeout(assert.fail, 1).unref();
assert(!timer.hasRef());
clearTimeout(Number(timer));
clearImmediate(setImmediate(assert.fail));
assert.equal(await new Promise((resolve) => setImmediate(resolve, "now")), "now");
assert.equal(await sleep(2, "later"), "later");
