import assert from "node:assert/strict";
import { exec, execFile, execFileSync, execSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

const FAILS = "echo out; echo err >&2; exit 3";

assert.deepEqual(execFileSync("cat", { input: "é" }), Buffer.from("é"));
mkdirSync("inner", { recursive: true });
const options = {
  cwd: `${process.cwd()}/inner`,
  env: { ...process.env, A: "1" },
  encoding: "utf8",
};
assert.match(execSync('echo "$A $PWD"', options), /^1 .*\/inner\n$/);
assert.throws(() => execSync(FAILS, { stdio: "pipe" }), {
  status: 3,
  message: /^Command failed: echo.*\nerr/,
});
const ran = spawnSync("sh", ["-c", FAILS], { encoding: "utf8" });
assert.deepEqual([ran.status, ran.signal, ran.stdout, ran.stderr], [3, null, "out\n", "err\n"]);
assert.equal(spawnSync("no-such-program").error.code, "ENOENT");
assert.equal(spawnSync("sh", ["-c", "exec sleep 60"], { timeout: 50 }).error.code, "ETIMEDOUT");

assert.deepEqual({ ...(await promisify(exec)("echo a | tr a b")) }, { stdout: "b\n", stderr: "" });
await assert.rejects(promisify(execFile)("sh", ["-c", FAILS]), {
  code: 3,
  stdout: "out\n",
  stderr: "err\n",
});
await assert.rejects(promisify(exec)("exec sleep 60", { timeout: 50 }), {
  killed: true,
  signal: "SIGTERM",
});
await assert.rejects(promisify(exec)("exec yes", { maxBuffer: 10 }), {
  code: "ERR_CHILD_PROCESS_STDIO_MAXBUFFER",
});
await assert.rejects(promisify(execFile)("no-such-program"), { code: "ENOENT" });

const cat = spawn("cat");
const lines = createInterface({ input: cat.stdout })[Symbol.asyncIterator]();
for (const word of ["one", "two"]) {
  cat.stdin.write(`${word}\n`);
  assert.equal((await lines.next()).value, word);
}
cat.stdin.end();
assert.deepEqual(await once(cat, "close"), [0, null]);

const unread = spawn("sh", ["-c", FAILS], { stdio: ["ignore", "ignore", "pipe"] });
assert.deepEqual([unread.stdin, unread.stdout], [null, null]);
assert.deepEqual(await Promise.all([text(unread.stderr), once(unread, "close")]), [
  "err\n",
  [3, null],
]);
assert.deepEqual(await once(spawn("sh", ["-c", FAILS]), "close"), [3, null]);

const killed = spawn("cat");
await once(killed, "spawn");
assert(killed.kill() && killed.killed);
assert.deepEqual(await once(killed, "exit"), [null, "SIGTERM"]);
const controller = new AbortController();
const aborted = spawn("cat", { signal: controller.signal });
const ending = once(aborted, "exit");
controller.abort();
await assert.rejects(ending, { name: "AbortError" });
