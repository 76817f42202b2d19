// `console`, which writes to the plugin's log.

import { lazily, native } from "../host.js";

/** @param {unknown[]} values */
function format(values) {
  const isPlain = values.every((value) => typeof value === "string" && !value.includes("%"));
  return isPlain ? values.join(" ") : lazily("node/util").default.format(...values);
}

let indent = "";
/** @type {Map<string, number>} */
const counts = new Map();
/** @type {Map<string, number>} */
const starts = new Map();

/** @param {string} level @returns {(...values: unknown[]) => void} */
const writer =
  (level) =>
  (...values) =>
    native("host.log", level, indent + format(values));

const info = writer("info");
const error = writer("error");

/** @param {unknown[]} title */
function group(...title) {
  if (title.length) info(...title);
  indent += "  ";
}

function timeLog(label = "default") {
  info(`${label}: ${(performance.now() - (starts.get(label) ?? NaN)).toFixed(3)}ms`);
}

export const console = {
  log: info,
  info,
  debug: info,
  table: (/** @type {unknown} */ rows) => info(rows),
  warn: writer("warning"),
  error,
  /** @param {unknown} value @param {object} [options] */
  dir: (value, options) => info(lazily("node/util").default.inspect(value, options)),
  /** @param {unknown[]} values */
  trace: (...values) => info(`Trace: ${format(values)}\n${new Error().stack}`),
  /** @param {unknown} holds @param {unknown[]} values */
  assert: (holds, ...values) => void (holds || error(`Assertion failed: ${format(values)}`)),
  group,
  groupCollapsed: group,
  groupEnd: () => void (indent = indent.slice(2)),
  count(label = "default") {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    info(`${label}: ${counts.get(label)}`);
  },
  countReset: (label = "default") => void counts.delete(label),
  time: (label = "default") => void starts.set(label, performance.now()),
  timeLog,
  timeEnd(label = "default") {
    timeLog(label);
    starts.delete(label);
  },
};
