// `path`, `url`, `os`, `process` and `module`.

import assert from "node:assert/strict";
import { builtinModules, createRequire, isBuiltin } from "node:module";
import os from "node:os";
import path, { join } from "node:path";
import imported, { cwd } from "node:process";
import querystring from "node:querystring";
import url from "node:url";

assert.equal(join("a//b", "../c", "."), "a/c");
assert.equal(path.resolve("a"), `${cwd()}/a`);
assert.equal(path.relative("/a/b", "/a/c/d"), "../c/d");
assert.equal(path.parse("/a/b.tar.gz").name, "b.tar");

const odd = "/a b/%é#?\\.txt";
assert.equal(url.pathToFileURL(odd).href, "file:///a%20b/%25%C3%A9%23%3F%5C.txt");
assert.equal(url.fileURLToPath(url.pathToFileURL(odd)), odd);
assert.throws(() => url.fileURLToPath("https://example.com/"), { code: "ERR_INVALID_URL_SCHEME" });
assert.throws(() => new URL("no"), { code: "ERR_INVALID_URL" });
assert.match(url.fileURLToPath(import.meta.url), /\/scripts\/checks\/system\.js$/);
const whole = "https://u:p@example.com:81/a?x=1&x=2#h";
const parts = url.parse(whole, true);
assert.deepEqual(
  [parts.auth, parts.port, parts.path, parts.query.x],
  ["u:p", "81", "/a?x=1&x=2", ["1", "2"]],
);
assert.equal(url.format(parts), whole);
assert.deepEqual([url.parse("/a?b").host, url.parse("/a?b").query], [null, "b"]);
assert.equal(url.resolve("/a/b/c", "../d"), "/a/d");
assert.equal(querystring.stringify({ a: ["é", "b c"] }), "a=%C3%A9&a=b%20c");

assert.equal(imported, process);
assert.equal(Object.prototype.toString.call(process), "[object process]");
assert(["linux", "darwin"].includes(process.platform) && os.platform() === process.platform);
assert(["x64", "arm64"].includes(os.arch()) && process.pid > 0);
assert([os.homedir(), os.tmpdir(), cwd()].every(path.isAbsolute));
assert(process.hrtime(process.hrtime())[1] >= 0 && typeof process.hrtime.bigint() === "bigint");
assert.equal(await new Promise((resolve) => process.nextTick(resolve, 5)), 5);

const require = createRequire(import.meta.url);
assert.equal(require("../package.json").name, "scripts");
assert.equal(require("path"), path);
assert.throws(() => require("absent"), { code: "MODULE_NOT_FOUND" });
assert(builtinModules.every(isBuiltin) && isBuiltin("fs/promises") && !isBuiltin("absent"));
