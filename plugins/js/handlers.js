// One handler for each of the WIT's exports.

import { api, commands, hooks, providers, request, tools } from "./api.js";
import { Call, enter, here, onCancel, onReady } from "./calls.js";
import { endLoading, lazily, native } from "./host.js";
import { onEvents } from "./subscribers.js";
import { callIn, choiceOut, commandOut, messageIn, outputIn, outputOut } from "./values.js";

/** @typedef {import("./host.js").Handler} Handler */

/** Those whose errors have no caller to go to. @type {Record<string, Handler>} */
export const background = { onEvents, onTimer() {}, onReady, onCancel };

/** The case of `calls.reply` in which each gives a late answer. A guard's verdict is its own.
 * @type {Record<string, string | undefined>} */
export const replies = {
  run: "card",
  complete: "choices",
  call: "output",
  headers: "headers",
  input: "text",
  toolResult: "output",
  promptSection: "text",
  summarize: "text",
  beforeStop: "text",
  beforeSwitch: "text",
  transformCall: "text",
};

/** @param {string} name @returns {Handler} */
const hooked =
  (name) =>
  (...args) =>
    lazily("hooks")[name](...args);

/** @type {Record<string, (...args: any[]) => Promise<unknown>>} */
export const awaited = {
  async init() {
    const entry = native("script.entry");
    const plugin = await import(entry);
    if (typeof plugin.default !== "function") {
      throw new Error(`${entry} needs \`export default function (t) { … }\`.`);
    }
    const [t, { permissions = {} }] = [api(), plugin];
    request(typeof permissions === "function" ? permissions(t.settings) : permissions);
    await plugin.default(t);
  },
  async start() {
    endLoading();
    for (const handler of hooks.start ?? []) await handler();
  },
  run: async (name, args) => commandOut(await commands.get(name)?.run(args, new Call())),
  complete: async (name, args) =>
    ((await commands.get(name)?.complete?.(args)) ?? []).map(choiceOut),
  async call({ id, name, input }) {
    const call = here();
    const output = await tools.get(name)?.(JSON.parse(input), new Call(id));
    if (output?.endTurn) {
      enter(call);
      native("turn.end");
    }
    return outputOut(output);
  },
  async headers(provider, rejected) {
    const headers = (await providers.get(provider)?.({ rejected })) ?? {};
    return Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  },
  async check(call, readOnly) {
    let question;
    for (const guard of hooks.guard) {
      const verdict = await guard({ ...callIn(call), readOnly });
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
  async input(original) {
    let text = original;
    for (const edit of hooks.inputTransform) text = (await edit(text)) ?? text;
    return text === original ? undefined : text;
  },
  async toolResult(call, output) {
    let changed;
    for (const edit of hooks.resultTransform) {
      const current = changed ?? output;
      const result = await edit(outputIn(current), callIn(call));
      if (result == null) continue;
      // New text drops the card, which would go on showing the old.
      const { isError, status } = current;
      changed = outputOut(
        typeof result === "string" ? { content: result, isError, status } : result,
      );
    }
    return changed;
  },
  async promptSection() {
    const sections = [];
    for (const write of hooks.promptSection) sections.push(await write());
    return sections.filter(Boolean).join("\n\n") || undefined;
  },
  async summarize(messages, keep) {
    let summary;
    for (const write of hooks.summarizer) summary ??= await write(messages.map(messageIn), keep);
    return summary;
  },
  beforePrompt: hooked("beforePrompt"),
  beforeStop: hooked("beforeStop"),
  beforeSwitch: hooked("beforeSwitch"),
  beforeClose: hooked("beforeClose"),
  transformCall: hooked("transformCall"),
  beforeStep: hooked("beforeStep"),
};
