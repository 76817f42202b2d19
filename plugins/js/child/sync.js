// Running a program while the plugin waits.

import { native } from "../host.js";
import { encoded, toBytes } from "../node/buffer.js";
import { variables } from "../pipes.js";
import { commandFailed, launchError, stdioOf } from "./launch.js";

/** @import {Launch} from "./launch.js" */

/** @param {Launch} launch @returns {Record<string, any>} */
export function run(launch) {
  const { program, args, options } = launch;
  const { cwd, env, input, timeout, encoding } = options;
  const stdin = input === undefined ? undefined : toBytes(input);
  let ran;
  try {
    const command = { program, args, cwd, stdin, timeoutMs: timeout || undefined };
    ran = native("exec.finishRun", native("exec.startRun", command, variables(env)));
  } catch (cause) {
    const error = launchError(cause, "spawnSync", launch);
    if (error.code === "cancelled") throw error;
    const signal = error.code === "ETIMEDOUT" ? "SIGTERM" : null;
    return { error, pid: 0, status: null, signal, output: null, stdout: null, stderr: null };
  }
  const [stdout, stderr] = [ran.stdout, ran.stderr].map((bytes, index) => {
    const use = stdioOf(options, index + 1);
    if (use === "inherit" && bytes.length) console.log(encoded(bytes, "utf8").trimEnd());
    return use === "pipe" ? encoded(bytes, encoding) : null;
  });
  const output = [null, stdout, stderr];
  return { pid: 0, status: ran.exitCode, signal: null, output, stdout, stderr };
}

/** Its standard output, unless it fails. @param {Launch} launch */
export function outputOf(launch) {
  const { error, ...result } = run(launch);
  if (error) throw Object.assign(error, result);
  if (result.status !== 0) throw commandFailed(launch, result.stderr, result);
  return result.stdout;
}
