// `node:fs/promises`.

import { constants } from "../../fs/entries.js";
import { operations } from "../../fs/operations.js";
import { lazily } from "../../host.js";
import { lacking } from "../../node-support.js";

/** @type {Record<string, Callback>} */
const promised = {};
for (const [name, operation] of Object.entries(operations)) {
  promised[name] = async (...args) => operation(...args);
}

/** @param {number} fd */
function handleOf(fd) {
  const bound = (/** @type {string} */ name) => promised[name].bind(undefined, fd);
  const streams = () => lazily("fs/streams");
  let isOpen = true;
  async function close() {
    if (isOpen) operations.close(fd);
    isOpen = false;
  }
  /** @type {Record<PropertyKey, Callback>} */
  const methods = {
    close,
    [Symbol.asyncDispose]: close,
    stat: bound("fstat"),
    truncate: bound("ftruncate"),
    sync: bound("fsync"),
    datasync: bound("fsync"),
    readFile: bound("readFile"),
    writeFile: bound("writeFile"),
    appendFile: bound("appendFile"),
    read: async (buffer, ...rest) => ({ bytesRead: operations.read(fd, buffer, ...rest), buffer }),
    write: async (buffer, ...rest) => ({
      bytesWritten: operations.write(fd, buffer, ...rest),
      buffer,
    }),
    createReadStream: (options) =>
      streams().createReadStream("", { ...options, fd, autoClose: false }),
    createWriteStream: (options) =>
      streams().createWriteStream("", { ...options, fd, autoClose: false }),
    readLines: (options) =>
      lazily("node/readline").default.createInterface(methods.createReadStream(options)),
  };
  return { fd, ...methods };
}

export default {
  ...promised,
  ...lacking("fs", "watch"),
  constants,
  /** @param {unknown[]} args */
  open: async (...args) => handleOf(operations.open(...args)),
};
