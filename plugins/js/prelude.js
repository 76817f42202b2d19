// What the runtime component evaluates first. It calls the default export once, and then the
// handlers that this returns, one for each of the WIT's exports.

import "./globals.js";
import { begin, drain, forget, here } from "./calls.js";
import { awaited, background, replies } from "./handlers.js";
import { explain, isLoading, native, unhandled } from "./host.js";
import { arm } from "./timers.js";

/** @typedef {import("./host.js").Handler} Handler */
/** @typedef {{value: unknown} | {error: unknown}} Outcome */

/** Gives the host the answer that was put off.
 * @param {number} call @param {string} name @param {Outcome} outcome */
function answer(call, name, outcome) {
  forget(call);
  try {
    if ("error" in outcome) throw outcome.error;
    const reply = replies[name];
    native(
      "calls.answer",
      call,
      reply && outcome.value != null ? { [reply]: outcome.value } : outcome.value,
    );
  } catch (error) {
    native("calls.fail", call, explain(error));
  }
}

/** Runs a handler as far as it gets, and puts its answer off if that is not to its end.
 * @param {string} name @param {unknown[]} args */
function respond(name, args) {
  const call = here();
  /** @type {Outcome | undefined} */
  let outcome;
  let settle = (/** @type {Outcome} */ early) => void (outcome = early);
  awaited[name](...args).then(
    (value) => settle({ value }),
    (error) => settle({ error }),
  );
  drain();
  if (!outcome) {
    if (isLoading) throw new Error("It awaits something while it loads. Do that in onStart.");
    native("calls.later");
    settle = (late) => void answer(call, name, late);
    return undefined;
  }
  forget(call);
  if ("error" in outcome) throw outcome.error;
  return /** @type {any} */ (outcome).value;
}

/** Wraps a handler with what every entry needs. @param {string} name */
function exported(name) {
  const handler = background[name];
  return (/** @type {unknown[]} */ ...args) => {
    let result, failure;
    begin();
    try {
      try {
        if (name in background) handler(...args);
        else result = respond(name, args);
      } finally {
        drain();
        arm();
      }
    } catch (error) {
      failure = explain(error);
    }
    if (unhandled.size) {
      const [first] = [...unhandled.values()].map(explain);
      if (name in background) failure ??= first;
      unhandled.clear();
    }
    if (failure !== undefined) throw failure;
    return result;
  };
}

export default function install() {
  const names = [...Object.keys(awaited), ...Object.keys(background)];
  return {
    ...Object.fromEntries(names.map((name) => [name, exported(name)])),
    /** @param {unknown} promise @param {unknown} reason @param {boolean} handled */
    rejection: (promise, reason, handled) =>
      handled ? unhandled.delete(promise) : unhandled.set(promise, reason),
  };
}
