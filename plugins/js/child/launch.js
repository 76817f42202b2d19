// What the ways to run a program in `node:child_process` share.

import { lazily } from "../host.js";
import { coded, systemError } from "../node-support.js";
import process from "../node/process.js";

/** @typedef {Record<string, any>} Options */
/** @typedef {{program: string, args: string[], options: Options, done?: Callback}} Launch */

/** Sorts out the arguments after a program's name, each of which may be left out.
 * @param {string} file @param {any[]} rest @param {Options} [defaults] @returns {Launch} */
export function launchOf(file, rest, defaults) {
  const args = (rest.find(Array.isArray) ?? []).map(String);
  const given = rest.find((it) => it && typeof it === "object" && !Array.isArray(it));
  const options = { ...defaults, ...given };
  const done = rest.find((it) => typeof it === "function");
  const shell = options.shell || defaults?.shell;
  options.command = [file, ...args].join(" ");
  options.env ??= process.env;
  options.cwd = options.cwd ? lazily("fs/paths").pathOf(options.cwd) : undefined;
  if (!shell) return { program: file, args, options, done };
  const program = shell === true ? "sh" : shell.replace(/^\/bin\//, "");
  return { program, args: ["-c", options.command], options, done };
}

/** What becomes of standard input, output or error. @param {Options} options @param {number} fd */
export const stdioOf = ({ stdio }, fd) => (Array.isArray(stdio) ? stdio[fd] : stdio) ?? "pipe";

/** Why a program did not run to its end, as Node would say it.
 * @param {any} error @param {string} syscall @param {Launch} launch */
export function launchError(error, syscall, { program, args }) {
  error.spawnargs = args;
  // The host has one code for all that goes wrong with a program.
  if (error.code === "failed" && /not on PATH|os error 2\)/.test(error.message))
    error.code = "not-found";
  if (error.code === "failed" && error.message.includes(" timed out "))
    return coded(error, "ETIMEDOUT");
  if (error.code === "limit") return coded(error, "EAGAIN");
  return systemError(error, `${syscall} ${program}`, program);
}

/** @param {Launch} launch @param {unknown} stderr @param {object} details */
export const commandFailed = ({ options }, stderr, details) =>
  Object.assign(new Error(`Command failed: ${options.command}\n${stderr ?? ""}`), details);
