// `node:process`. Its environment is the variables that the plugin was granted.

import { lazily, native } from "../host.js";
import { coded, facts, lacking } from "../node-support.js";
import EventEmitter from "./events.js";

/** The release of Node whose modules these follow. */
const NODE = "22.0.0";
/** Node's names, where they differ from the host's. @type {Record<string, string>} */
const NAMES = { macos: "darwin", x86_64: "x64", aarch64: "arm64" };

/** Standard output goes to the plugin's log. @param {number} fd */
const output = (fd) =>
  Object.assign(new EventEmitter(), {
    fd,
    isTTY: false,
    writable: true,
    /** @param {string | Uint8Array} data @param {unknown[]} rest */
    write(data, ...rest) {
      const text = typeof data === "string" ? data : native("text.decode", data);
      native("host.log", "info", text.replace(/\n$/, ""));
      const done = rest.at(-1);
      if (typeof done === "function") queueMicrotask(() => done());
      return true;
    },
  });

const nanoseconds = () => Math.round(performance.now() * 1e6);

/** @param {[seconds: number, nanoseconds: number]} since */
function hrtime(since = [0, 0]) {
  const elapsed = nanoseconds() - since[0] * 1e9 - since[1];
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}

export const process = Object.assign(new EventEmitter(), {
  [Symbol.toStringTag]: "process",
  ...lacking("process", "abort chdir"),
  arch: NAMES[facts.arch] ?? facts.arch,
  platform: NAMES[facts.os] ?? facts.os,
  pid: Number(facts.pid),
  title: "tellin",
  version: `v${NODE}`,
  versions: { node: NODE },
  argv: ["node", native("script.place", native("script.entry"))[0]],
  execArgv: [],
  execPath: "node",
  env: Object.fromEntries(native("environment.variables")),
  stdout: output(1),
  stderr: output(2),
  cwd: () => facts.workspace,
  hrtime: Object.assign(hrtime, { bigint: () => BigInt(nanoseconds()) }),
  uptime: () => performance.now() / 1000,
  /** @param {Callback} callback @param {unknown[]} args */
  nextTick: (callback, ...args) => void Promise.resolve().then(() => callback(...args)),
  /** @param {unknown} warning */
  emitWarning: (warning) => native("host.log", "warning", String(warning)),
  /** @param {number} pid @param {string | number} [signal] */
  kill: (pid, signal) => lazily("child/live").kill(pid, signal),
  exit(code = 0) {
    const why = `A plugin cannot end tellin, as process.exit(${code}) would. Return or throw.`;
    throw coded(new Error(why), "ENOSYS");
  },
  /** @param {string} name */
  getBuiltinModule: (name) => lazily("node/module").builtin(name),
});

export default process;
