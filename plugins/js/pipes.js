// The host's pipes, and the live programs at their other ends.

import { outcome, perform } from "./calls.js";
import { native } from "./host.js";

/** The most that is gathered in one piece, as for the host's own `fetch` and `exec`. */
const WHOLE_MB = 16;

/** Bytes that come over time. Reads are answered in the order in which they were asked. */
export class Reader {
  #pipe;
  #signal;
  #isOpen = true;
  /** @type {Promise<unknown>} */
  #latest = Promise.resolve();

  /** @param {number} pipe @param {AbortSignal | null} [signal] */
  constructor(pipe, signal) {
    this.#pipe = pipe;
    this.#signal = signal;
  }

  /** The next chunk, or nothing at the end. @returns {Promise<Uint8Array | undefined>} */
  read() {
    const next = this.#latest.then(async () => {
      const chunk = this.#isOpen
        ? await perform("pipes.read", [this.#pipe], this.#signal)
        : undefined;
      if (!chunk) this.#isOpen = false;
      return chunk;
    });
    this.#latest = next.catch(() => this.close());
    return next;
  }

  close() {
    this.#isOpen = false;
    native("pipes.close", this.#pipe);
  }

  async *[Symbol.asyncIterator]() {
    try {
      for (let chunk; (chunk = await this.read());) yield chunk;
    } finally {
      this.close();
    }
  }

  async *lines() {
    const decoder = new TextDecoder();
    let rest = "";
    for await (const chunk of this) {
      const lines = decoder.decode(chunk, { stream: true }).split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines) yield line.endsWith("\r") ? line.slice(0, -1) : line;
    }
    rest += decoder.decode();
    if (rest) yield rest;
  }

  async text() {
    return new TextDecoder().decode(await gather(this));
  }
}

/** @param {AsyncIterable<Uint8Array>} chunks */
export async function gather(chunks) {
  const all = [];
  let size = 0;
  for await (const chunk of chunks) {
    if ((size += chunk.length) > WHOLE_MB << 20) {
      const message = `More than ${WHOLE_MB} MB came. Read it piece by piece.`;
      throw Object.assign(new Error(message), { code: "limit" });
    }
    all.push(chunk);
  }
  const whole = new Uint8Array(size);
  all.reduce((at, chunk) => (whole.set(chunk, at), at + chunk.length), 0);
  return whole;
}

/** Writes go out in order. */
export class Writer {
  #pipe;
  /** @type {Promise<unknown>} */
  #latest = Promise.resolve();

  /** @param {number} pipe */
  constructor(pipe) {
    this.#pipe = pipe;
  }

  /** @param {string | Uint8Array} data @returns {Promise<void>} */
  write(data) {
    const start = () => outcome("tasks.finish", native("pipes.startWrite", this.#pipe, data));
    const written = this.#latest.then(start);
    this.#latest = written.catch(() => {});
    return written;
  }

  async close() {
    await this.#latest;
    native("pipes.close", this.#pipe);
  }
}

/** Closes the pipe of a reader that the plugin has let go of. */
const abandoned = new FinalizationRegistry((pipe) => native("pipes.close", pipe));

/** @param {number} pipe @param {AbortSignal | null} [signal] */
export function readerOf(pipe, signal) {
  const reader = new Reader(pipe, signal);
  abandoned.register(reader, pipe);
  return reader;
}

/** @param {Record<string, unknown>} env */
export const variables = (env = {}) =>
  Object.entries(env).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));

/** @type {Tellin["spawn"]} */
export function spawn(program, args = [], { cwd, env, readOnly = false, signal } = {}) {
  signal?.throwIfAborted();
  const running = native("programs.spawn", { program, args, cwd, env: variables(env), readOnly });
  const stdin = new Writer(running.stdin);
  const kill = () => native("programs.kill", running.exit);
  signal?.addEventListener("abort", kill);
  const exited = outcome("programs.finishExit", running.exit).finally(() => {
    signal?.removeEventListener("abort", kill);
    stdin.close();
  });
  const stdout = new Reader(running.stdout);
  const stderr = new Reader(running.stderr);
  // Not before its end: a program dies of writing to a pipe that is closed.
  exited.then(() => {
    abandoned.register(stdout, running.stdout);
    abandoned.register(stderr, running.stderr);
  });
  return { stdin, stdout, stderr, exited, kill };
}
