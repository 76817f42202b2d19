// The `Tellin` object of tellin.d.ts, and what a plugin registers through it.

import { perform } from "./calls.js";
import { isLoading, lazily, native } from "./host.js";
import { missedHandlers, subscribe } from "./subscribers.js";
import { sleep } from "./timers.js";
import { callIn, contentOut, eventIn, messageIn, messageOut, outputIn, textual } from "./values.js";

/** @typedef {import("./host.js").Handler} Handler */

/** @type {Map<string, {run: Handler, complete?: Handler}>} */
export const commands = new Map();
/** @type {Map<string, Handler>} */
export const tools = new Map();
/** Each one's source of headers. @type {Map<string, Handler>} */
export const providers = new Map();
/** By the name of the registration. @type {Record<string, Handler[]>} */
export const hooks = {};

/** @param {unknown} handler */
function checkRegistration(handler) {
  if (!isLoading) throw new Error("Register while the plugin loads, not in a handler.");
  checkHandler(handler);
}

/** @param {unknown} handler */
function checkHandler(handler) {
  if (typeof handler !== "function") throw new TypeError("The last argument must be a function.");
}

/** Describes a tool or a command to the host, which can be done at any time.
 * @param {unknown} handler @param {() => void} describe */
function offer(handler, describe) {
  checkHandler(handler);
  if (!isLoading) native("offers.begin");
  describe();
  if (!isLoading) native("offers.commit");
}

/** @param {string} name */
const dialog =
  (name) =>
  (/** @type {unknown[]} */ ...given) =>
    lazily("dialogs")[name](...given);

/** @param {string} name @param {boolean} tellHost */
const hook =
  (name, tellHost = true) =>
  (/** @type {Handler} */ handler) => {
    checkRegistration(handler);
    if (tellHost && !hooks[name]) native(`register.${name}`);
    (hooks[name] ??= []).push(handler);
  };

/** TypeBox's schemas are JSON Schema already. zod's are not. @param {any} schema */
const isLibrarySchema = (schema) => Boolean(schema?.["~standard"] ?? schema?.safeParse);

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

/** @type {Tellin.Files | undefined} */
let files;

/** @returns {Tellin} */
export const api = () => ({
  name: native("host.name"),
  settings: JSON.parse(native("host.settings")),
  cancelled: () => native("host.cancelled"),
  sleep,

  command(name, spec, run) {
    offer(run, () => {
      native("register.command", { ...spec, name });
      if (spec.sign) native("register.commandSign", name, spec.sign);
    });
    commands.set(name, { run, complete: spec.complete });
  },
  tool(name, spec, run) {
    const { description, parameters = { type: "object" }, readOnly = false, kind, subject } = spec;
    const schemas = isLibrarySchema(parameters) ? lazily("schemas") : undefined;
    offer(run, () => {
      native("register.tool", {
        name,
        description,
        parameters: JSON.stringify(schemas?.jsonSchemaOf(parameters, name) ?? parameters),
        readOnly,
      });
      if (kind || subject) {
        native("register.toolSubject", name, kind ?? "other", [subject ?? []].flat());
      }
      if (spec.delegates) native("register.toolDelegates", name, spec.delegates === "side-by-side");
      if (spec.needsUser) native("register.toolNeedsUser", name);
    });
    tools.set(name, schemas?.parsingFirst(parameters, run) ?? run);
  },
  removeCommand(name) {
    native("offers.removeCommand", name);
    commands.delete(name);
  },
  removeTool(name) {
    native("offers.removeTool", name);
    tools.delete(name);
  },
  provider(name, { baseUrl, protocol = "chat", models = [] }, headers = () => ({})) {
    checkRegistration(headers);
    native("providers.offer", { name, baseUrl, protocol, models });
    providers.set(name, headers);
  },
  on(pattern, handler) {
    checkRegistration(handler);
    native("register.subscribe", pattern);
    subscribe(pattern, handler);
  },
  onStart: hook("start", false),
  onMissed(handler) {
    checkRegistration(handler);
    missedHandlers.push(handler);
  },
  guard: hook("guard"),
  transformInput: hook("inputTransform"),
  transformResult: hook("resultTransform"),
  promptSection: hook("promptSection"),
  summarizer: hook("summarizer"),
  beforePrompt: hook("beforePrompt"),
  beforeStop: hook("beforeStop"),
  beforeSwitch: hook("beforeSwitch"),
  beforeClose: hook("beforeClose"),
  transformCall: hook("callTransform"),
  beforeStep: hook("beforeStep"),

  ui: {
    notice: (text, level = "info") => native("ui.notice", level, text),
    show: (title, card) => native("ui.show", title, textual(card)),
    panel: (key, card) => native("ui.panel", key, textual(card)),
    footer: (key, text) => native("ui.footer", key, text),
    progress: (text) => native("ui.progress", text),
    select: dialog("select"),
    multiSelect: dialog("multiSelect"),
    confirm: dialog("confirm"),
    input: dialog("input"),
    editor: dialog("editor"),
    form: dialog("form"),
    notify: (text) => native("dialogs.notify", text),
  },
  state: state("plugin"),
  session: {
    state: state("session"),
    info: () => native("session.info"),
    details: () => native("sessions.details"),
    context: () => native("sessions.context"),
    setName: (name) => native("sessions.setName", name),
    new: (opening = {}) => native("sessions.open", undefined, opening),
    fork: (opening = {}) => native("sessions.open", { fork: opening.before }, opening),
    resume: (id, opening = {}) => native("sessions.open", { stored: id }, opening),
    reload: () => native("sessions.reload"),
    exit: () => native("sessions.exit"),
    messages: () => native("session.messages").map(messageIn),
    commands: () => native("session.commands"),
    publish: (topic, data) => native("session.publish", topic, JSON.stringify(data) ?? "null"),
    results: () =>
      native("results.old").map((/** @type {any} */ old) => ({ ...old, call: callIn(old.call) })),
    replaceResults: (replacements) => native("results.replace", replacements),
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
    setEffort: (level) => native("sessions.setEffort", level),
    narrowMode: (mode) => native("sessions.narrowMode", mode),
    tools: () => native("agent.tools"),
    setActiveTools: (names) => native("agent.setActiveTools", names),
    spawn: ({ signal, name = "agent", readOnly = false, background = false, ...rest }) =>
      perform("children.child", [{ ...rest, name, readOnly, background }], signal),
    show: (id) => native("children.show", id),
    definitions: () => native("children.definitions"),
    depth: () => native("children.depth"),
  },
  tools: {
    call: async (name, input = {}, { signal } = {}) =>
      outputIn(await perform("toolCalls.call", [name, JSON.stringify(input)], signal)),
    script: async (code, { signal } = {}) =>
      outputIn(await perform("scripts.script", [code], signal)),
  },
  model: {
    aside: (question, { signal } = {}) => perform("model.aside", [question], signal),
    async complete({ model, system = "", messages = [], prompt, signal }) {
      const all =
        prompt === undefined ? messages : [...messages, { role: "user", content: prompt }];
      return perform("model.complete", [{ model, system, messages: all.map(messageOut) }], signal);
    },
  },
  get files() {
    return (files ??= lazily("files").default(native));
  },
  env: Object.fromEntries(native("environment.variables")),
  spawn: (...given) => lazily("pipes").spawn(...given),
  async exec(program, args = [], { env, signal, ...options } = {}) {
    const given = [{ ...options, program, args }, env ? lazily("pipes").variables(env) : []];
    const { exitCode, stdout, stderr } = await perform("exec.run", given, signal);
    return {
      exitCode,
      stdout: native("text.decode", stdout),
      stderr: native("text.decode", stderr),
    };
  },
});

/** @param {Record<string, unknown>} permissions */
export function request(permissions) {
  const [flags, lists] = [
    ["session", "agent", "model", "allowedHosts"],
    ["read", "write", "http", "exec", "env", "secrets"],
  ];
  for (const [name, value] of Object.entries(permissions)) {
    if (flags.includes(name) && typeof value === "boolean") {
      if (value) native(`permissions.${name}`);
    } else if (["cpuMs", "memoryMb"].includes(name) && typeof value === "number") {
      native(`permissions.${name}`, value);
    } else if (lists.includes(name) && Array.isArray(value)) {
      for (const item of value) {
        if (name === "secrets") native("permissions.secret", { prefix: "", ...item });
        else native(`permissions.${name}`, item);
      }
    } else {
      const form = `${flags.join(", ")} are true or false; ${lists.join(", ")} are arrays; cpuMs, memoryMb are numbers`;
      throw new Error(`Correct permissions.${name}: ${form}.`);
    }
  }
}
