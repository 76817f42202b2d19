// A program that runs beside the plugin, as Node's `ChildProcess`.

import { abortError, coded } from "../node-support.js";
import { Buffer, asBuffer, encoded } from "../node/buffer.js";
import EventEmitter from "../node/events.js";
import os from "../node/os.js";
import process from "../node/process.js";
import Stream from "../node/stream.js";
import { spawn } from "../pipes.js";
import { commandFailed, launchError, stdioOf } from "./launch.js";

/** @import {Launch} from "./launch.js" */

/** A plugin is not told real process ids. These begin above any that Linux gives. */
let lastPid = 2 ** 22;
/** @type {Map<number, ChildProcess>} */
const running = new Map();

/** `process.kill`, which reaches only the plugin's own programs.
 * @param {number} pid @param {string | number} [signal] */
export function kill(pid, signal) {
  const child = running.get(Math.abs(pid));
  if (child) return child.kill(signal);
  if (Math.abs(pid) > 2 ** 22) throw coded(new Error("kill ESRCH"), "ESRCH");
  throw coded(new Error("A plugin can signal only the programs that it started."), "EPERM");
}

class ChildProcess extends EventEmitter {
  /** @type {number | null} */
  exitCode = null;
  /** @type {string | null} */
  signalCode = null;
  killed = false;
  connected = false;
  pid = /** @type {number | undefined} */ (undefined);
  /** @type {ReturnType<typeof spawn> | undefined} */
  #program;

  /** @param {Launch} launch */
  constructor(launch) {
    super();
    const { program, args, options } = launch;
    this.spawnfile = program;
    this.spawnargs = [program, ...args];
    try {
      this.#program = spawn(program, args, { cwd: options.cwd, env: options.env });
      this.pid = ++lastPid;
      running.set(lastPid, this);
      process.nextTick(() => this.emit("spawn"));
    } catch (error) {
      process.nextTick(() => this.emit("error", launchError(error, "spawn", launch)));
    }
    const streams = [this.#input(), this.#output("stdout"), this.#output("stderr")];
    this.stdio = streams.map((stream, fd) => {
      const use = stdioOf(options, fd);
      if (use === "pipe") return stream;
      if (fd === 0) stream.end();
      else if (use === "inherit") stream.on("data", process.stdout.write);
      else stream.resume();
      return null;
    });
    [this.stdin, this.stdout, this.stderr] = this.stdio;
    void this.#follow(streams, options);
  }

  #input() {
    const pipe = this.#program?.stdin;
    /** @param {Promise<unknown> | undefined} work @param {Callback} done */
    const report = (work, done) =>
      Promise.resolve(work).then(
        () => done(),
        (error) => done(coded(error, "EPIPE")),
      );
    /** @type {Record<string, Callback>} */
    const methods = {
      write: (chunk, _encoding, done) => void report(pipe?.write(chunk), done),
      final: (done) => void report(pipe?.close(), done),
      destroy: (error, done) => done(error, pipe?.close()),
    };
    return new Stream.Writable(methods);
  }

  /** @param {"stdout" | "stderr"} name */
  #output(name) {
    const pipe = this.#program?.[name];
    const stream = new Stream.Readable({
      read: async () => {
        // A read fails when the user cancels the call that it is for.
        const chunk = await pipe?.read().catch(() => void (stream.destroyed || this.kill()));
        stream.push(chunk ? asBuffer(chunk) : null);
      },
      /** @param {unknown} error @param {Callback} done */
      destroy: (error, done) => done(error, pipe?.close()),
    });
    return stream;
  }

  /** Emits `exit` and `close`. @param {any[]} streams @param {Launch["options"]} options */
  async #follow([input, ...outputs], { timeout, signal }) {
    const closed = outputs.map((stream) => new Promise((resolve) => stream.once("close", resolve)));
    const timer = timeout ? setTimeout(() => this.kill(), timeout) : undefined;
    const abort = () => this.kill() && this.emit("error", abortError(signal));
    const listening = signal && EventEmitter.addAbortListener(signal, abort);

    // Node gives -2 for a program that did not start.
    const status = (await this.#program?.exited.catch(() => 128 + 9)) ?? -2;
    clearTimeout(timer);
    listening?.[Symbol.dispose]();
    input.destroy();
    const signals = Object.entries(os.constants.signals);
    const fatal = signals.find(([, number]) => this.killed && status === 128 + number);
    this.signalCode = fatal?.[0] ?? null;
    this.exitCode = fatal ? null : status;
    if (running.delete(this.pid ?? 0))
      process.nextTick(() => this.emit("exit", this.exitCode, this.signalCode));

    // What nobody reads is thrown away, or `close` would never come.
    await new Promise((resolve) => setTimeout(resolve));
    for (const stream of outputs) if (stream.readableFlowing === null) stream.resume();
    await Promise.all(closed);
    this.emit("close", this.exitCode, this.signalCode);
  }

  /** Any signal but 0 ends it: TERM, and then KILL. @param {string | number} [signal] */
  kill(signal) {
    const isRunning = running.has(this.pid ?? 0);
    if (isRunning && signal !== 0) {
      this.killed = true;
      this.#program?.kill();
    }
    return isRunning;
  }

  /** No program keeps tellin from exiting. */
  ref() {}

  unref() {}
}

/** @param {Launch} launch */
export const start = (launch) => new ChildProcess(launch);

/** Starts a program, and gives its callback all of its output. @param {Launch} launch */
export function collect(launch) {
  const { encoding = "utf8", maxBuffer = 1 << 20, command } = launch.options;
  const child = start({ ...launch, options: { ...launch.options, stdio: "pipe" } });
  /** @type {Error | undefined} */
  let failure;
  const outputs = /** @type {const} */ (["stdout", "stderr"]).map((name) => {
    /** @type {Uint8Array[]} */
    const chunks = [];
    let room = maxBuffer;
    if (Buffer.isEncoding(encoding)) child[name].setEncoding(encoding);
    child[name].on("data", (/** @type {string | Uint8Array} */ data) => {
      const chunk = Buffer.from(data, encoding);
      if (room > 0) chunks.push(chunk.subarray(0, room));
      if ((room -= chunk.length) >= 0) return;
      const overflow = new RangeError(`${name} maxBuffer length exceeded`);
      failure ??= coded(overflow, "ERR_CHILD_PROCESS_STDIO_MAXBUFFER");
      child.kill();
    });
    return chunks;
  });
  child.on("error", (/** @type {Error} */ error) => (failure ??= error));
  child.on("close", (/** @type {number | null} */ code, /** @type {string | null} */ signal) => {
    const [stdout, stderr] = outputs.map((chunks) => encoded(Buffer.concat(chunks), encoding));
    if (code !== 0)
      failure ??= commandFailed(launch, stderr, { code, signal, killed: child.killed });
    launch.done?.(failure ? Object.assign(failure, { cmd: command }) : null, stdout, stderr);
  });
  return child;
}
