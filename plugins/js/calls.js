// Promises over the host's tasks, and which of the host's calls the running code is for.

import { native, unhandled } from "./host.js";

/** The call that the imports act for, once that is known. @type {number | undefined} */
let current;
/** What is to run once no promise job is left, each for its call. @type {[number, () => void][]} */
const queue = [];
/** What finishes each task. @type {Map<number, () => void>} */
const finishers = new Map();
/** Who is to hear of each call's cancel. @type {Map<number, Set<(error: Error) => void>>} */
const listeners = new Map();

/** The host has entered the plugin, for a call of its choosing. */
export function begin() {
  current = undefined;
}

/** @returns {number} */
export const here = () => (current ??= native("calls.current"));

/** Has `run`, and the promise jobs that it causes, act for `call`.
 * @param {number} call @param {() => void} run */
export const soon = (call, run) => void queue.push([call, run]);

/** @param {number} call */
export function enter(call) {
  if (call !== here()) native("calls.enter", (current = call));
}

/** Runs something that nothing awaits. @param {() => unknown} run */
export function attempt(run) {
  try {
    return run();
  } catch (error) {
    unhandled.set({}, error);
  }
}

/** Runs all that can run without the host. */
export function drain() {
  native("script.runJobs");
  while (queue.length) {
    for (const [call, run] of queue.splice(0)) {
      enter(call);
      attempt(run);
      native("script.runJobs");
    }
  }
}

/** @param {number} task @param {() => void} finish */
export const whenReady = (task, finish) => void finishers.set(task, finish);

/** @param {number} task */
export function abandon(task) {
  finishers.delete(task);
  native("tasks.cancel", task);
}

/** @param {number} task */
export function onReady(task) {
  const finish = finishers.get(task);
  finishers.delete(task);
  finish?.();
}

/** What the import `finisher` gives for a task.
 * @param {string} finisher @param {number} task @param {AbortSignal | null} [signal]
 * @returns {Promise<any>} */
export function outcome(finisher, task, signal) {
  // By the time that it fails, the stack no longer has the plugin's line.
  const origin = new Error();
  return new Promise((resolve, reject) => {
    const abort = () => {
      abandon(task);
      reject(signal?.reason);
    };
    signal?.addEventListener("abort", abort);
    whenReady(task, () => {
      signal?.removeEventListener("abort", abort);
      try {
        resolve(native(finisher, task));
      } catch (error) {
        reject(Object.assign(/** @type {Error} */ (error), { stack: origin.stack }));
      }
    });
  });
}

/** Starts a slow import, such as `http.fetch`, and finishes it when it is ready.
 * @param {string} name @param {unknown[]} args @param {AbortSignal | null} [signal] */
export async function perform(name, args, signal) {
  signal?.throwIfAborted();
  const [group, verb] = name.split(".");
  const ending = verb[0].toUpperCase() + verb.slice(1);
  return outcome(`${group}.finish${ending}`, native(`${group}.start${ending}`, ...args), signal);
}

export const cancellation = () => Object.assign(new Error("Cancelled"), { code: "cancelled" });

/** Calls `listener` if the user cancels `call`. Gives what takes that back.
 * @param {number} call @param {(error: Error) => void} listener */
export function whenCancelled(call, listener) {
  const own = listeners.get(call) ?? new Set();
  listeners.set(call, own.add(listener));
  return () => void (own.delete(listener) && !own.size && listeners.delete(call));
}

/** @param {number} call */
export function onCancel(call) {
  const own = listeners.get(call) ?? [];
  listeners.delete(call);
  for (const listener of own) attempt(() => listener(cancellation()));
}

/** @param {number} call */
export const forget = (call) => void listeners.delete(call);

/** The second argument of a command's or a tool's handler. */
export class Call {
  #call = here();
  /** @type {AbortSignal | undefined} */
  #signal;

  /** @param {string} [id] */
  constructor(id) {
    this.id = id;
  }

  get signal() {
    if (!this.#signal) {
      const controller = new AbortController();
      this.#signal = controller.signal;
      const outer = here();
      enter(this.#call);
      if (native("host.cancelled")) controller.abort(cancellation());
      else whenCancelled(this.#call, (error) => controller.abort(error));
      enter(outer);
    }
    return this.#signal;
  }

  /** @template T @param {Promise<T>} promise @returns {Promise<T>} */
  follow(promise) {
    return new Promise((resolve, reject) => {
      const stop = whenCancelled(this.#call, reject);
      /** @param {(value: any) => void} settle */
      const back = (settle) => (/** @type {unknown} */ value) => {
        stop();
        soon(this.#call, () => settle(value));
      };
      promise.then(back(resolve), back(reject));
    });
  }
}
