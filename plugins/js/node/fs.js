// `node:fs`.

import { Dirent, Stats, constants } from "../fs/entries.js";
import { operations } from "../fs/operations.js";
import { exists } from "../fs/paths.js";
import { lazily } from "../host.js";
import { lacking, withCallback } from "../node-support.js";
import promises from "./fs/promises.js";

/** @type {Record<string, any>} */
const fs = {
  ...lacking("fs", "unwatchFile watch watchFile"),
  Dirent,
  Stats,
  constants,
  promises,
  existsSync: exists,
  /** @param {string} place @param {Callback} done */
  exists: (place, done) => queueMicrotask(() => done(exists(place))),
  /** @param {unknown[]} args */
  createReadStream: (...args) => lazily("fs/streams").createReadStream(...args),
  /** @param {unknown[]} args */
  createWriteStream: (...args) => lazily("fs/streams").createWriteStream(...args),
};

for (const [name, operation] of Object.entries(operations)) {
  fs[`${name}Sync`] = operation;
  fs[name] = withCallback(operation);
}
// These two give their callback the buffer as well.
for (const name of ["read", "write"]) {
  const plain = fs[name];
  fs[name] = (/** @type {any[]} */ ...args) => {
    const done = args.pop();
    plain(...args, (/** @type {unknown} */ error, count = 0) => done(error, count, args[1]));
  };
}
fs.realpath.native = fs.realpath;
fs.realpathSync.native = fs.realpathSync;

export default fs;
