import assert from "node:assert/strict";
import fs from "node:fs";
import { open, readFile, rm, stat } from "node:fs/promises";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

const root = fs.mkdtempSync("fs-");
const file = `${root}/a/b/c.txt`;
fs.mkdirSync(`${root}/a/b`, { recursive: true });
fs.writeFileSync(file, "é\r\n");
fs.appendFileSync(file, "74776f", "hex");
assert.equal(fs.readFileSync(pathToFileURL(file), "utf8"), "é\r\ntwo");
assert.deepEqual(await readFile(file), Buffer.from("é\r\ntwo"));
assert.equal(await promisify(fs.readFile)(file, { encoding: "base64" }), "w6kNCnR3bw==");
const found = await stat(file);
assert(found.isFile() && !found.isDirectory() && found.size === 7 && found.mtime.getTime() > 0);
assert.equal(fs.realpathSync(file), `${process.cwd()}/${file}`);
assert(fs.existsSync(file) && !fs.existsSync(`${root}/none`) && !fs.existsSync(""));
assert.equal(fs.statSync(`${root}/none`, { throwIfNoEntry: false }), undefined);

fs.cpSync(`${root}/a`, `${root}/copy`, { recursive: true });
fs.renameSync(`${root}/copy/b/c.txt`, `${root}/copy/d.txt`);
fs.rmdirSync(`${root}/copy/b`);
const names = fs.readdirSync(root, { recursive: true }).sort();
assert.deepEqual(names, ["a", "a/b", "a/b/c.txt", "copy", "copy/d.txt"]);
const [entry] = fs.readdirSync(`${root}/a`, { withFileTypes: true });
assert(entry.name === "b" && entry.isDirectory());

for (const [code, attempt] of [
  ["ENOENT", () => fs.readFileSync(`${root}/none`)],
  ["ENOENT", () => fs.openSync(`${root}/none`, "r")],
  ["ENOENT", () => fs.rmSync(`${root}/none`)],
  ["EISDIR", () => fs.readFileSync(root)],
  ["ENOTDIR", () => fs.readdirSync(file)],
  ["ENOTDIR", () => fs.rmdirSync(file)],
  ["ENOTEMPTY", () => fs.rmdirSync(root)],
  ["EEXIST", () => fs.mkdirSync(root)],
  ["EEXIST", () => fs.writeFileSync(file, "", { flag: "wx" })],
  ["EEXIST", () => fs.copyFileSync(`${root}/copy/d.txt`, file, fs.constants.COPYFILE_EXCL)],
  ["EACCES", () => fs.accessSync(file, fs.constants.X_OK)],
  ["EBADF", () => fs.writeSync(fs.openSync(file, "r"), "x")],
  ["ERR_FS_EISDIR", () => fs.rmSync(root)],
]) {
  assert.throws(attempt, { code }, String(attempt));
}
assert.equal(
  await new Promise((done) => fs.stat(`${root}/none`, ({ code }) => done(code))),
  "ENOENT",
);

const handle = await open(`${root}/handle`, "w+");
await handle.write("abcdef");
await handle.write(Buffer.from("-XY-"), 1, 2, 1);
await handle.write("g");
const { bytesRead, buffer } = await handle.read(Buffer.alloc(9, "."), 1, 8, 2);
assert.deepEqual([bytesRead, buffer.toString()], [5, ".Ydefg..."]);
await handle.truncate(2);
await handle.close();
assert.equal(fs.readFileSync(`${root}/handle`, "utf8"), "aX");

const piped = `${root}/piped`;
await pipeline(
  fs.createReadStream(file, { highWaterMark: 1, end: 5 }),
  fs.createWriteStream(piped),
);
const lines = [];
const input = fs.createReadStream(piped, { highWaterMark: 1 });
for await (const line of createInterface({ input, crlfDelay: Infinity })) lines.push(line);
assert.deepEqual(lines, ["é", "tw"]);
await assert.rejects(fs.createReadStream(`${root}/none`).toArray(), { code: "ENOENT" });

assert.match(fs.readFileSync(new URL("../package.json", import.meta.url), "utf8"), /"scripts"/);
await rm(root, { recursive: true });
await rm(root, { force: true });
assert(!fs.existsSync(root));
