// The way to the host, and how errors are put to the user.

/** @typedef {(name: string, ...args: unknown[]) => any} Native */
/** @typedef {(...args: any[]) => any} Handler */

/** Calls a WIT import by name. @type {Native} */
export const native = import.meta.native;

/** Until the first `start`, a plugin can only register. */
export let isLoading = true;

export function endLoading() {
  isLoading = false;
}

/** @type {Record<string, any>} */
const loaded = {};

/** One of the runtime's modules that most plugins do not need, compiled on first use.
 * @param {string} name */
export const lazily = (name) => (loaded[name] ??= native("script.require", `tellin:${name}`));

/** Failures that no caller is waiting for. @type {Map<unknown, unknown>} */
export const unhandled = new Map();

/** One line for the user, with the plugin's file and line. The stack goes to the log.
 * @param {unknown} error */
export function explain(error) {
  // QuickJS throws null when it has no room left for an error object.
  if (error === null) return "It ran out of memory.";
  if (!(error instanceof Error)) return inspect(error);
  if ("code" in error && error.code === "cancelled") return error.message;
  const frames = String(error.stack)
    .split("\n")
    .filter((frame) => !frame.includes("tellin:"));
  native("host.log", "error", [String(error), ...frames].join("\n").trimEnd());
  const place = frames.join("\n").match(/([^\s(]+:\d+:\d+)\)?$/m)?.[1];
  const text = error.name === "Error" ? error.message : String(error);
  const remedy = text.includes("in module 'node:")
    ? ". docs/plugin-scripts.md lists what scripts have."
    : ". A type needs `export type`.";
  const hint = text.includes("Could not find export") ? remedy : "";
  return `${text}${hint}${place ? ` (${place})` : ""}`;
}

/** @param {unknown} value @returns {string} */
export function inspect(value) {
  if (value instanceof Error) return `${value}\n${value.stack ?? ""}`.trimEnd();
  if (typeof value !== "object" || value === null) return String(value);
  try {
    return JSON.stringify(value, (_, part) => {
      if (part instanceof Map || part instanceof Set) return [...part];
      return typeof part === "bigint" ? String(part) : part;
    });
  } catch {
    return Object.prototype.toString.call(value);
  }
}
