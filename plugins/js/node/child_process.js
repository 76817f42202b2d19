// `node:child_process`. A command line is run by `sh`, so that is the program to ask for.

import { launchOf } from "../child/launch.js";
import { lazily } from "../host.js";
import { lacking } from "../node-support.js";

const SHELL = { shell: true };

/** @param {string} module @param {string} name @param {object} [defaults]
 * @returns {(file: string, ...rest: unknown[]) => any} */
const runner =
  (module, name, defaults) =>
  (file, ...rest) =>
    lazily(`child/${module}`)[name](launchOf(file, rest, defaults));

/** Gives `exec` or `execFile` the form that `util.promisify` takes. @param {Callback} run */
function promisifiable(run) {
  /** @param {unknown[]} args */
  function promised(...args) {
    const { promise, resolve, reject } = Promise.withResolvers();
    /** @type {Callback} */
    const done = (error, stdout, stderr) =>
      error ? reject(Object.assign(error, { stdout, stderr })) : resolve({ stdout, stderr });
    return Object.assign(promise, { child: run(...args, done) });
  }
  return Object.assign(run, { [Symbol.for("nodejs.util.promisify.custom")]: promised });
}

export default {
  ...lacking("child_process", "ChildProcess fork"),
  spawn: runner("live", "start"),
  exec: promisifiable(runner("live", "collect", SHELL)),
  execFile: promisifiable(runner("live", "collect")),
  spawnSync: runner("sync", "run"),
  execSync: runner("sync", "outputOf", SHELL),
  execFileSync: runner("sync", "outputOf"),
};
