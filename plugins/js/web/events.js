// Events, and the signals that cancel work.

import { tag } from "./bytes.js";

export class Event {
  /** @type {EventTarget | null} */
  target = null;
  /** @type {EventTarget | null} */
  currentTarget = null;
  defaultPrevented = false;
  timeStamp = performance.now();
  _isStopped = false;

  /** @param {string} type */
  constructor(type, { bubbles = false, cancelable = false } = {}) {
    this.type = String(type);
    this.bubbles = bubbles;
    this.cancelable = cancelable;
  }

  preventDefault() {
    this.defaultPrevented ||= this.cancelable;
  }

  /** No target has a parent, so an event never propagates. */
  stopPropagation() {}

  stopImmediatePropagation() {
    this._isStopped = true;
  }
}

export class CustomEvent extends Event {
  /** @param {string} type @param {CustomEventInit} options */
  constructor(type, options = {}) {
    super(type, options);
    this.detail = options.detail ?? null;
  }
}

/** @typedef {Callback | {handleEvent: Callback}} Listener */

export class EventTarget {
  /** For each type, its listeners and whether each is for one event only.
   * @type {Map<string, Map<Listener, boolean>>} */
  #listeners = new Map();

  /** @param {string} type @param {Listener | null} listener
   * @param {{once?: boolean, signal?: AbortSignal}} [options] */
  addEventListener(type, listener, options) {
    const listeners = this.#listeners.get(type) ?? new Map();
    if (!listener || listeners.has(listener) || options?.signal?.aborted) return;
    this.#listeners.set(type, listeners.set(listener, Boolean(options?.once)));
    options?.signal?.addEventListener("abort", () => this.removeEventListener(type, listener));
  }

  /** @param {string} type @param {Listener} listener */
  removeEventListener(type, listener) {
    this.#listeners.get(type)?.delete(listener);
  }

  /** @param {Event} event */
  dispatchEvent(event) {
    const listeners = this.#listeners.get(event.type) ?? new Map();
    event.target = event.currentTarget = this;
    for (const [listener, once] of Array.from(listeners)) {
      if (event._isStopped || !listeners.has(listener)) continue;
      if (once) listeners.delete(listener);
      try {
        if (typeof listener === "function") listener.call(this, event);
        else listener.handleEvent(event);
      } catch (error) {
        // It is reported as any stray failure is, and the other listeners still run.
        void Promise.reject(error);
      }
    }
    event.currentTarget = null;
    return !event.defaultPrevented;
  }
}

export class AbortSignal extends EventTarget {
  aborted = false;
  /** @type {unknown} */
  reason;
  /** @type {Callback | null} */
  onabort = null;

  constructor() {
    super();
    this.addEventListener("abort", (event) => this.onabort?.(event));
  }

  /** @param {unknown} [reason] */
  static abort(reason) {
    return abort(new AbortSignal(), reason);
  }

  /** @param {number} ms */
  static timeout(ms) {
    const signal = new AbortSignal();
    const expire = () =>
      abort(signal, new DOMException("The operation timed out.", "TimeoutError"));
    setTimeout(expire, ms);
    return Object.assign(signal, { _timeoutMs: ms });
  }

  /** @param {Iterable<AbortSignal>} sources */
  static any(sources) {
    const signal = new AbortSignal();
    for (const source of sources) {
      if (source.aborted) return abort(signal, source.reason);
      source.addEventListener("abort", () => abort(signal, source.reason), { signal });
    }
    return signal;
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }
}

/** @param {AbortSignal} signal @param {unknown} reason */
function abort(signal, reason = new DOMException("This operation was aborted", "AbortError")) {
  if (!signal.aborted) {
    signal.aborted = true;
    signal.reason = reason;
    signal.dispatchEvent(new Event("abort"));
  }
  return signal;
}

export class AbortController {
  signal = new AbortSignal();

  /** @param {unknown} [reason] */
  abort(reason) {
    abort(this.signal, reason);
  }
}

tag(Event, CustomEvent, EventTarget, AbortSignal, AbortController);
