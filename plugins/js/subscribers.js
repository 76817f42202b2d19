// Subscribers. Each gets its events in order: while one awaits, its next events wait.

import { attempt, here, soon } from "./calls.js";
import { native } from "./host.js";
import { eventIn } from "./values.js";

/** @typedef {import("./host.js").Handler} Handler */
/** `backlog` is there while the handler awaits.
 * @typedef {{pattern: string, handler: Handler, backlog?: [number, unknown][], missed: number}} Subscriber */

const MAX_BACKLOG = 4096;
/** @type {Subscriber[]} */
const subscribers = [];
/** What `matching` gave for each kind so far. @type {Record<string, Subscriber[]>} */
const subscribersOf = {};
/** @type {Handler[]} */
export const missedHandlers = [];

/** @param {string} pattern @param {Handler} handler */
export const subscribe = (pattern, handler) =>
  void subscribers.push({ pattern, handler, missed: 0 });

/** @param {string} kind */
const matching = (kind) =>
  subscribers.filter(({ pattern }) =>
    pattern.endsWith("*") ? kind.startsWith(pattern.slice(0, -1)) : kind === pattern,
  );

/** @param {number} count */
function tellMissed(count) {
  for (const handler of missedHandlers) attempt(() => handler(count));
}

/** Whether the handler is left awaiting. @param {Subscriber} subscriber @param {unknown} event */
function run(subscriber, event) {
  const result = attempt(() => subscriber.handler(event));
  if (!(result instanceof Promise)) return false;
  subscriber.backlog ??= [];
  result.finally(() => goOn(subscriber));
  return true;
}

/** @param {Subscriber} subscriber */
function goOn(subscriber) {
  const next = subscriber.backlog?.shift();
  if (!next) return void (subscriber.backlog = undefined);
  soon(next[0], () => {
    if (subscriber.missed) tellMissed(subscriber.missed);
    subscriber.missed = 0;
    if (!run(subscriber, next[1])) goOn(subscriber);
  });
}

/** @param {any[]} batch @param {number} missed */
export function onEvents(batch, missed) {
  if (missed) tellMissed(missed);
  // Counted loops, as iterators would double the cost of an event.
  for (let index = 0; index < batch.length; index++) {
    const event = eventIn(batch[index]);
    const wanting = (subscribersOf[event.type] ??= matching(event.type));
    for (let next = 0; next < wanting.length; next++) {
      const subscriber = wanting[next];
      if (!subscriber.backlog) {
        if (run(subscriber, event)) native("script.runJobs");
      } else if (subscriber.backlog.push([here(), event]) > MAX_BACKLOG) {
        subscriber.backlog.shift();
        subscriber.missed++;
      }
    }
  }
}
