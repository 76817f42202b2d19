// What a script plugin sees: the `Tellin` object of tellin.d.ts, and the globals. The runtime
// component calls the default export once, and then the handlers that it returns, one for each
// of the WIT's exports.

/** @typedef {(name: string, ...args: unknown[]) => any} Native */
/** @typedef {(...args: any[]) => any} Handler */

/** Calls a WIT import by name. @type {Native} */
let native;

// Errors

/** Failures that no caller is waiting for. @type {Map<unknown, unknown>} */
const unhandled = new Map();

/** One line for the user, with the plugin's file and line. The stack goes to the log.
 * @param {unknown} error */
function explain(error) {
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
  const hint = text.includes("Could not find export") ? ". A type needs `import type`." : "";
  return `${text}${hint}${place ? ` (${place})` : ""}`;
}

/** Runs a handler that nothing awaits, as far as it can get without a timer.
 * @param {Handler} handler @param {unknown} [argument] */
function detach(handler, argument) {
  try {
    if (handler(argument) instanceof Promise) native("script.runJobs");
  } catch (error) {
    unhandled.set({}, error);
  }
}

/** @param {unknown} value @returns {string} */
function inspect(value) {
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

// Timers. The host holds one for each session, for the earliest of that session's, so that a timer
// fires in the session in which it was set.

const MAX_TIMERS = 1000;
/** @type {Map<number, {due: number, period?: number, run: () => void, slot?: number}>} */
const timers = new Map();
let lastTimer = 0;
/** The id of each session's host timer. @type {Map<string, number>} */
const slots = new Map();
/** The time for which each host timer is set. @type {Map<number | undefined, number>} */
const armed = new Map();
/** The current call's slot, once it is known. @type {number | undefined} */
let slot;

function currentSlot() {
  if (slot === undefined && !isLoading) {
    const { id } = native("session.info");
    if (!slots.has(id)) slots.set(id, slots.size);
    slot = slots.get(id);
  }
  return slot;
}

/** @param {boolean} repeat */
function scheduler(repeat) {
  /** @param {Handler} handler @param {unknown[]} args */
  return (handler, ms = 0, ...args) => {
    if (typeof handler !== "function") throw new TypeError("A timer needs a function.");
    if (timers.size >= MAX_TIMERS) throw new RangeError(`A plugin may have ${MAX_TIMERS} timers.`);
    const delay = Math.max(Number(ms) || 0, 0);
    const period = repeat ? Math.max(delay, 1) : undefined;
    const run = () => handler(...args);
    timers.set(++lastTimer, { due: Date.now() + delay, period, run, slot: currentSlot() });
    return lastTimer;
  };
}

/** The current session's timers, soonest first. One that was set while loading joins them. */
function ownTimers() {
  const own = currentSlot();
  const found = [...timers].filter(([, timer]) => (timer.slot ??= own) === own);
  return found.sort(([, a], [, b]) => a.due - b.due);
}

function fireDueTimers() {
  const now = Date.now();
  for (const [id, timer] of ownTimers()) {
    if (timer.due > now || !timers.has(id)) continue;
    if (timer.period) timer.due = now + timer.period;
    else timers.delete(id);
    detach(timer.run);
    native("script.runJobs");
  }
}

function armHostTimer() {
  if (!timers.size && !armed.size) return;
  const due = ownTimers()[0]?.[1].due;
  if (due === armed.get(slot)) return;
  if (due === undefined) {
    native("clock.clearTimer", slot);
    armed.delete(slot);
  } else {
    native("clock.setTimer", slot, due - Date.now(), false);
    armed.set(slot, due);
  }
}

/** The value of a promise. Nothing can enter a suspended plugin, so only timers can bring it on.
 * @param {any} promise */
function settle(promise) {
  if (typeof promise?.then !== "function") return promise;
  /** @type {{value: unknown} | {error: unknown} | undefined} */
  let outcome;
  Promise.resolve(promise).then(
    (value) => (outcome = { value }),
    (error) => (outcome = { error }),
  );
  native("script.runJobs");
  while (!outcome) {
    const [next] = ownTimers();
    if (!next) throw new Error("It awaits a promise that nothing can settle in this call.");
    native("clock.sleep", next[1].due - Date.now());
    fireDueTimers();
  }
  if ("error" in outcome) throw outcome.error;
  return /** @type {any} */ (outcome.value);
}

// Values, between their form in tellin.d.ts and in the WIT

/** Text, as content or as a card. @param {any} value */
const textual = (value) => (typeof value === "string" ? { text: value } : value);
/** @param {any} value */
const contentOut = (value) => [value ?? []].flat().map(textual);
/** @param {any} choice */
const choiceOut = (choice) => ({ detail: "", ...(choice?.label ? choice : { label: choice }) });
/** @param {any[]} content */
const textOf = (content) =>
  content.flatMap((part) => part.text ?? part.other?.text ?? []).join("\n\n");
/** @param {any} call */
const callIn = (call) => ({ ...call, input: JSON.parse(call.input) });
/** @param {any} event */
const eventIn = ({ seq, time, kind, data }) => ({ seq, time, type: kind, data: JSON.parse(data) });
/** @param {any} message */
const messageIn = (message) => ({
  ...message,
  text: textOf(message.content),
  calls: message.calls.map(callIn),
});
/** @param {any} message */
const messageOut = ({ role, content, calls = [], answers }) => ({
  role,
  content: contentOut(content),
  calls: calls.map((/** @type {any} */ call) => ({ ...call, input: JSON.stringify(call.input) })),
  answers,
});
/** @param {any} result */
function commandOut(result) {
  const card = textual(result);
  const kinds = ["text", "markdown", "diff", "table", "other"];
  if (card == null || kinds.some((kind) => card[kind] !== undefined)) return card;
  throw new TypeError("A command returns a string, a card such as { markdown }, or nothing.");
}
/** @param {any} output */
function outputOut(output) {
  const full = typeof output === "string" || output == null ? { content: output ?? "" } : output;
  const { content, isError = false, card, status } = full;
  if (content === undefined) throw new TypeError("A tool returns a string or { content }.");
  return { content: contentOut(content), isError, card: textual(card), status };
}

// The `Tellin` object

let isLoading = true;
/** @type {Map<string, {run: Handler, complete?: Handler}>} */
const commands = new Map();
/** @type {Map<string, Handler>} */
const tools = new Map();
/** @type {[pattern: string, Handler][]} */
const subscribers = [];
/** What `matching` gave for each kind so far. @type {Record<string, Handler[]>} */
const subscribersOf = {};
/** By the name of the registration. @type {Record<string, Handler[]>} */
const hooks = {};

/** @param {string} kind */
const matching = (kind) =>
  subscribers
    .filter(([it]) => (it.endsWith("*") ? kind.startsWith(it.slice(0, -1)) : kind === it))
    .map(([, handler]) => handler);

/** @param {unknown} handler */
function checkRegistration(handler) {
  if (!isLoading) throw new Error("Register while the plugin loads, not in a handler.");
  if (typeof handler !== "function") throw new TypeError("The last argument must be a function.");
}

/** @param {string} name @param {boolean} tellHost */
const hook =
  (name, tellHost = true) =>
  (/** @type {Handler} */ handler) => {
    checkRegistration(handler);
    if (tellHost && !hooks[name]) native(`register.${name}`);
    (hooks[name] ??= []).push(handler);
  };

/** @param {string | undefined} json */
const parsed = (json) => (json === undefined ? undefined : JSON.parse(json));

/** @param {"plugin" | "session"} scope @returns {Tellin.State} */
const state = (scope) => ({
  get(key) {
    return parsed(native("state.get", scope, key));
  },
  update(key, change) {
    for (;;) {
      const old = native("state.get", scope, key);
      const value = change(parsed(old));
      if (native("state.swap", scope, key, old, JSON.stringify(value))) return value;
    }
  },
  set: (key, value) => native("state.set", scope, key, JSON.stringify(value)),
  delete: (key) => native("state.set", scope, key),
  keys: () => native("state.keys", scope),
});

/** Compiled on first use. @type {Tellin.Files | undefined} */
let files;

/** @returns {Tellin} */
const api = () => ({
  name: native("host.name"),
  settings: JSON.parse(native("host.settings")),
  cancelled: () => native("host.cancelled"),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),

  command(name, spec, run) {
    checkRegistration(run);
    native("register.command", { ...spec, name });
    commands.set(name, { run, complete: spec.complete });
  },
  tool(name, spec, run) {
    const { description, parameters = { type: "object" }, readOnly = false, kind, subject } = spec;
    checkRegistration(run);
    native("register.tool", {
      name,
      description,
      parameters: JSON.stringify(parameters),
      readOnly,
    });
    if (kind || subject) {
      native("register.toolSubject", name, kind ?? "other", [subject ?? []].flat());
    }
    tools.set(name, run);
  },
  on(pattern, handler) {
    checkRegistration(handler);
    native("register.subscribe", pattern);
    subscribers.push([pattern, handler]);
  },
  onStart: hook("start", false),
  onMissed: hook("missed", false),
  guard: hook("guard"),
  transformInput: hook("inputTransform"),
  transformResult: hook("resultTransform"),
  promptSection: hook("promptSection"),
  summarizer: hook("summarizer"),

  ui: {
    notice: (text, level = "info") => native("ui.notice", level, text),
    show: (title, card) => native("ui.show", title, textual(card)),
    panel: (key, card) => native("ui.panel", key, textual(card)),
    footer: (key, text) => native("ui.footer", key, text),
    progress: (text) => native("ui.progress", text),
    select: async (title, choices) => choices[native("ui.select", title, choices.map(choiceOut))],
    confirm: async (title, ...detail) => native("ui.confirm", title, detail.map(textual)),
    input: async (title) => native("ui.input", title),
  },
  state: state("plugin"),
  session: {
    state: state("session"),
    info: () => native("session.info"),
    messages: () => native("session.messages").map(messageIn),
    *events(...patterns) {
      for (let start = 0; ;) {
        const page = native("session.events", patterns.length ? patterns : ["*"], start);
        if (!page.length) return;
        start = page.at(-1).seq + 1;
        yield* page.map(eventIn);
      }
    },
  },
  agent: {
    send: (content, delivery = "steer") => native("agent.send", contentOut(content), delivery),
    compact: (keep) => native("agent.compact", keep),
    cancel: () => native("agent.cancel"),
    setDraft: (text) => native("agent.setDraft", text),
    setModel: (name) => native("agent.setModel", name),
    tools: () => native("agent.tools"),
    setActiveTools: (names) => native("agent.setActiveTools", names),
  },
  model: {
    async complete({ model, system = "", messages = [], prompt }) {
      const all =
        prompt === undefined ? messages : [...messages, { role: "user", content: prompt }];
      return native("model.complete", { model, system, messages: all.map(messageOut) });
    },
  },
  get files() {
    return (files ??= native("script.require", "tellin:files").default(native));
  },
  env: Object.fromEntries(native("environment.variables")),
  async exec(program, args = [], options = {}) {
    const { exitCode, stdout, stderr } = native("exec.run", { ...options, program, args });
    return {
      exitCode,
      stdout: native("text.decode", stdout),
      stderr: native("text.decode", stderr),
    };
  },
});

/** @param {Record<string, unknown>} permissions */
function request(permissions) {
  const [flags, lists] = [
    ["session", "agent", "model"],
    ["read", "write", "http", "exec", "env", "secrets"],
  ];
  for (const [name, value] of Object.entries(permissions)) {
    if (flags.includes(name) && typeof value === "boolean") {
      if (value) native(`permissions.${name}`);
    } else if (lists.includes(name) && Array.isArray(value)) {
      for (const item of value) {
        if (name === "secrets") native("permissions.secret", { prefix: "", ...item });
        else native(`permissions.${name}`, item);
      }
    } else {
      const form = `${flags.join(", ")} are true or false; ${lists.join(", ")} are arrays`;
      throw new Error(`Correct permissions.${name}: ${form}.`);
    }
  }
}

function defineGlobals() {
  /** @param {string} level */
  const log =
    (level) =>
    (/** @type {unknown[]} */ ...values) =>
      native("host.log", level, values.map(inspect).join(" "));
  const clear = (/** @type {number} */ id) => void timers.delete(id);
  const info = log("info");
  Object.assign(globalThis, {
    console: { log: info, info, debug: info, warn: log("warning"), error: log("error") },
    setTimeout: scheduler(false),
    setInterval: scheduler(true),
    clearTimeout: clear,
    clearInterval: clear,
  });

  // Most plugins use none of these, so they are compiled on first use.
  /** @type {Record<string, unknown> | undefined} */
  let web;
  const names = "AbortSignal Headers TextDecoder TextEncoder URL URLSearchParams crypto fetch";
  for (const name of names.split(" ")) {
    Object.defineProperty(globalThis, name, {
      configurable: true,
      get: () => (web ??= native("script.require", "tellin:web").default(native))?.[name],
      set(value) {
        Object.defineProperty(globalThis, name, { value, writable: true });
      },
    });
  }
}

// The WIT's exports

/** @type {Record<string, Handler>} */
const handlers = {
  init() {
    const entry = native("script.entry");
    const plugin = settle(import(entry));
    if (typeof plugin.default !== "function") {
      throw new Error(`${entry} needs \`export default function (t) { … }\`.`);
    }
    const [t, { permissions = {} }] = [api(), plugin];
    request(typeof permissions === "function" ? permissions(t.settings) : permissions);
    settle(plugin.default(t));
  },
  start() {
    isLoading = false;
    for (const handler of hooks.start ?? []) settle(handler());
  },
  run: (name, args) => commandOut(settle(commands.get(name)?.run(args))),
  complete: (name, args) => (settle(commands.get(name)?.complete?.(args)) ?? []).map(choiceOut),
  call({ id, name, input }) {
    return outputOut(settle(tools.get(name)?.(JSON.parse(input), { id })));
  },
  onEvents(batch, missed) {
    if (missed) for (const handler of hooks.missed ?? []) detach(handler, missed);
    // Counted loops, as iterators would double the cost of an event.
    for (let index = 0; index < batch.length; index++) {
      const event = eventIn(batch[index]);
      const handlers = (subscribersOf[event.type] ??= matching(event.type));
      for (let next = 0; next < handlers.length; next++) detach(handlers[next], event);
    }
  },
  onTimer(id) {
    slot = id;
    armed.delete(id);
    fireDueTimers();
  },
  check(call, readOnly) {
    let question;
    for (const guard of hooks.guard) {
      const verdict = settle(guard({ ...callIn(call), readOnly }));
      if (verdict == null) continue;
      // Whatever is not clearly a pass or a question must not let the call through.
      if (typeof verdict.deny === "string") return verdict;
      if (typeof verdict.ask !== "string") {
        throw new TypeError("A guard returns nothing, { ask: reason } or { deny: reason }.");
      }
      question ??= { ask: verdict.ask };
    }
    return question;
  },
  input(text) {
    const result = hooks.inputTransform.reduce((text, edit) => settle(edit(text)) ?? text, text);
    return result === text ? undefined : result;
  },
  toolResult(call, output) {
    let changed;
    for (const edit of hooks.resultTransform) {
      const current = changed ?? output;
      const result = settle(edit({ ...current, text: textOf(current.content) }, callIn(call)));
      if (result == null) continue;
      // New text drops the card, which would go on showing the old.
      const { isError, status } = current;
      changed = outputOut(
        typeof result === "string" ? { content: result, isError, status } : result,
      );
    }
    return changed;
  },
  promptSection: () =>
    hooks.promptSection
      .map((write) => settle(write()))
      .filter(Boolean)
      .join("\n\n") || undefined,
  summarize: (messages, keep) =>
    hooks.summarizer.reduce(
      (/** @type {unknown} */ summary, write) =>
        summary ?? settle(write(messages.map(messageIn), keep)),
      undefined,
    ),
};

/** Wraps a handler with what every call needs afterwards. @param {string} name */
function exported(name) {
  const isBackground = name === "onEvents" || name === "onTimer";
  return (/** @type {unknown[]} */ ...args) => {
    let result, failure;
    slot = undefined;
    try {
      try {
        result = handlers[name](...args);
      } finally {
        native("script.runJobs");
        if (!isLoading) armHostTimer();
      }
    } catch (error) {
      failure = explain(error);
    }
    if (unhandled.size) {
      const [first] = [...unhandled.values()].map(explain);
      if (isBackground) failure ??= first;
      unhandled.clear();
    }
    if (failure !== undefined) throw failure;
    return result;
  };
}

/** @param {Native} bridge */
export default function install(bridge) {
  native = bridge;
  defineGlobals();
  return {
    ...Object.fromEntries(Object.keys(handlers).map((name) => [name, exported(name)])),
    /** @param {unknown} promise @param {unknown} reason @param {boolean} handled */
    rejection: (promise, reason, handled) =>
      handled ? unhandled.delete(promise) : unhandled.set(promise, reason),
  };
}
