// The plugin of an isolated instance: it runs one piece of code, which can only call tools.

import { endLoading, inspect } from "./host.js";

const MAX_OUTPUT = 100_000;
/** What is kept of a flood, to show what it was. */
const FLOOD_SAMPLE = 2000;
/** Calls that are handed to the host at once. More would only wait there, and count as tasks. */
const MAX_STARTED = 64;
/** The lines that the constructor puts before a function's body. */
const HEADER_LINES = 2;

const AsyncFunction = /** @type {FunctionConstructor} */ (async function () {}.constructor);

/** Wraps `run` so that only so many of its calls are under way.
 * @param {(name: string, input: unknown) => Promise<string>} run @returns {typeof run} */
function limited(run) {
  let free = MAX_STARTED;
  /** @type {((value?: unknown) => void)[]} */
  const waiting = [];
  return async (name, input) => {
    if (free-- <= 0) await new Promise((resolve) => waiting.push(resolve));
    try {
      return await run(name, input);
    } finally {
      free++;
      waiting.shift()?.();
    }
  };
}

/** @param {unknown} error */
function describe(error) {
  if (error === null) return "It ran out of memory.";
  if (!(error instanceof Error)) return inspect(error);
  const line = Number(String(error.stack).match(/<input>:(\d+)/)?.[1]) - HEADER_LINES;
  return `${error.name === "Error" ? error.message : error}${line > 0 ? ` (line ${line})` : ""}`;
}

/** @param {Tellin} t */
export default function (t) {
  t.tool("run", { description: "" }, async ({ code, tools: names }) => {
    endLoading();
    let output = "";
    let calls = 0;
    const log = (/** @type {unknown[]} */ ...values) => {
      output += `${values.map(inspect).join(" ")}\n`;
      if (output.length <= MAX_OUTPUT) return;
      output = output.slice(0, FLOOD_SAMPLE);
      throw new Error("It printed too much. Print only what you need.");
    };
    const run = limited(async (name, input) => {
      calls++;
      const { text, isError } = await t.tools.call(name, input);
      if (isError) throw new Error(`${name}: ${text}`);
      return text;
    });
    /** @type {typeof run} */
    const call = (name, input) => {
      // By the time that it fails, the stack no longer has the script's line.
      const { stack } = new Error();
      return run(name, input).catch((error) => Promise.reject(Object.assign(error, { stack })));
    };
    const callers = names.map((/** @type {string} */ name) => [name, call.bind(null, name)]);
    const tools = new Proxy(Object.fromEntries(callers), {
      get: (known, name) =>
        known[String(name)] ??
        (typeof name === "string" && name !== "then" && name !== "toJSON"
          ? call.bind(null, name)
          : undefined),
    });
    const console = { log, info: log, debug: log, warn: log, error: log };
    Object.assign(globalThis, { console, tools });
    let isError = false;
    try {
      const value = await AsyncFunction(code)();
      if (value !== undefined) output += inspect(value);
    } catch (error) {
      output = `The script failed: ${describe(error)}${output && `\nIt had printed:\n${output}`}`;
      isError = true;
    }
    const content = output.trimEnd() || "The script returned and logged nothing.";
    return { content, isError, status: `${calls} ${calls === 1 ? "call" : "calls"}` };
  });
}
