// `node:events`: the library, and what Node has gained since.

import EventEmitter from "tellin:libraries/events";
import { abortError } from "../node-support.js";

/** Listens to an emitter or an `EventTarget`, and gives a function that stops that.
 * @param {any} source @param {string | symbol} name @param {Callback} listener */
function listen(source, name, listener) {
  if (!source) return () => {};
  (source.on ?? source.addEventListener).call(source, name, listener);
  return () => (source.off ?? source.removeEventListener).call(source, name, listener);
}

/** @param {any} source @param {string | symbol} name
 * @param {{signal?: AbortSignal, close?: string[]}} options */
function on(source, name, { signal, close = [] } = {}) {
  if (signal?.aborted) throw abortError(signal);
  /** @type {unknown[][]} */
  const waiting = [];
  /** @type {{error?: unknown} | undefined} */
  let ending;
  let arrival = Promise.withResolvers();
  const wake = () => arrival.resolve(undefined);
  /** @param {{error?: unknown}} how */
  function end(how) {
    ending ??= how;
    for (const stop of stops) stop();
    wake();
  }
  const stops = [
    listen(source, name, (...args) => waiting.push(args) && wake()),
    listen(name !== "error" && source.on && source, "error", (error) => end({ error })),
    listen(signal, "abort", () => signal && end({ error: abortError(signal) })),
    ...close.map((event) => listen(source, event, () => end({}))),
  ];
  const iterator = {
    async next() {
      while (!waiting.length && !ending) {
        await arrival.promise;
        arrival = Promise.withResolvers();
      }
      if (waiting.length) return { done: false, value: waiting.shift() };
      if (ending && "error" in ending) throw ending.error;
      return { done: true, value: undefined };
    },
    async return() {
      end({});
      return { done: true, value: undefined };
    },
    [Symbol.asyncIterator]: () => iterator,
  };
  return iterator;
}

/** @param {any} source @param {string | symbol} name @param {{signal?: AbortSignal}} [options] */
async function once(source, name, options) {
  const events = on(source, name, options);
  return (await events.next().finally(events.return)).value;
}

export default Object.assign(EventEmitter, {
  on,
  once,
  /** @param {AbortSignal} signal @param {Callback} listener */
  addAbortListener(signal, listener) {
    if (signal.aborted) queueMicrotask(listener);
    return { [Symbol.dispose]: listen(signal, "abort", listener) };
  },
  /** @param {any} emitter @param {string} name */
  getEventListeners: (emitter, name) => emitter.listeners(name),
  /** @param {number} most @param {any[]} sources */
  setMaxListeners(most, ...sources) {
    if (!sources.length) EventEmitter.defaultMaxListeners = most;
    for (const source of sources) source.setMaxListeners?.(most);
  },
});
