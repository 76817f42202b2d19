// Timers. One task of the host's waits for the earliest, and each runs for the call that set it.

import { abandon, cancellation, enter, here, soon, whenCancelled, whenReady } from "./calls.js";
import { isLoading, native } from "./host.js";

const MAX_TIMERS = 1000;
/** One that was set while loading has no call yet.
 * @type {Map<number, {due: number, period?: number, run: () => void, call?: number}>} */
const timers = new Map();
let lastTimer = 0;
let hasChanged = false;
/** @type {{due: number, task: number} | undefined} */
let armed;

/** Node's handle on a timer, which also serves as the number that the web's is. */
class Timeout {
  #id = ++lastTimer;
  #delay;
  #timer;
  #hasRef = true;
  #isCleared = false;

  /** @param {number} delay @param {{period?: number, run: () => void, call?: number}} timer */
  constructor(delay, timer) {
    this.#delay = delay;
    this.#timer = timer;
  }

  refresh() {
    if (!this.#isCleared) timers.set(this.#id, { ...this.#timer, due: Date.now() + this.#delay });
    hasChanged = true;
    return this;
  }

  close() {
    this.#isCleared = true;
    clearTimer(this.#id);
    return this;
  }

  /** No timer keeps tellin from exiting, so this is only remembered. */
  unref() {
    this.#hasRef = false;
    return this;
  }

  ref() {
    this.#hasRef = true;
    return this;
  }

  hasRef() {
    return this.#hasRef;
  }

  toJSON() {
    return this.#id;
  }

  [Symbol.toPrimitive]() {
    return this.#id;
  }
}

/** @param {boolean} repeat */
function scheduler(repeat) {
  /** @param {import("./host.js").Handler} handler @param {unknown[]} args */
  return (handler, ms = 0, ...args) => {
    if (typeof handler !== "function") throw new TypeError("A timer needs a function.");
    if (timers.size >= MAX_TIMERS) throw new RangeError(`A plugin may have ${MAX_TIMERS} timers.`);
    const delay = Math.max(Number(ms) || 0, 0);
    const period = repeat ? Math.max(delay, 1) : undefined;
    const run = () => handler(...args);
    const call = isLoading ? undefined : here();
    return new Timeout(delay, { period, run, call }).refresh();
  };
}

export const setTimeout = scheduler(false);
export const setInterval = scheduler(true);

/** @param {Timeout | number} [timer] */
export function clearTimer(timer) {
  if (timer instanceof Timeout) timer.close();
  else if (timers.delete(Number(timer))) hasChanged = true;
}

/** Unlike a timer, it ends when the user cancels. @param {number} ms @returns {Promise<void>} */
export const sleep = (ms) =>
  new Promise((resolve, reject) => {
    if (native("host.cancelled")) throw cancellation();
    const timer = setTimeout(() => resolve(stop()), ms);
    const stop = whenCancelled(here(), (error) => {
      clearTimer(timer);
      reject(error);
    });
  });

function fireDue() {
  const now = Date.now();
  const due = [...timers].filter(([, timer]) => timer.due <= now);
  for (const [id, timer] of due.sort(([, a], [, b]) => a.due - b.due)) {
    soon(timer.call ?? here(), () => {
      if (!timers.has(id)) return;
      if (timer.period) timer.due = now + timer.period;
      else timers.delete(id);
      timer.run();
    });
  }
}

/** Has the host wait for the earliest timer. */
export function arm() {
  if (!hasChanged || isLoading) return;
  hasChanged = false;
  let first;
  for (const timer of timers.values()) {
    timer.call ??= here();
    if (!first || timer.due < first.due) first = timer;
  }
  if (first?.due === armed?.due) return;
  if (armed) abandon(armed.task);
  armed = undefined;
  if (!first) return;
  enter(first.call ?? here());
  const task = native("clock.startSleep", first.due - Date.now());
  armed = { due: first.due, task };
  whenReady(task, () => {
    abandon(task);
    armed = undefined;
    hasChanged = true;
    fireDue();
  });
}
