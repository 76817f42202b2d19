// The handlers of the WIT's `hooks` and `rewriter`. A plugin may register several of each.

import { hooks } from "./api.js";
import { callIn } from "./values.js";

/** @param {any} prompt */
export async function beforePrompt(prompt) {
  const notes = [];
  for (const receive of hooks.beforePrompt) {
    const reception = await receive(prompt);
    if (reception == null) continue;
    if (typeof reception !== "object" || !("context" in reception || "handled" in reception)) {
      throw new TypeError("beforePrompt returns nothing, { context: text } or { handled: true }.");
    }
    if (reception.handled) return { handled: true };
    if (reception.context) notes.push(reception.context);
  }
  return notes.length ? { text: notes.join("\n\n") } : undefined;
}

/** @param {string} answer @param {number} rounds */
export async function beforeStop(answer, rounds) {
  const prompts = [];
  for (const judge of hooks.beforeStop) {
    const prompt = (await judge({ answer, rounds })) ?? "";
    if (typeof prompt !== "string") throw new TypeError("beforeStop returns nothing or a prompt.");
    prompts.push(prompt);
  }
  return prompts.filter(Boolean).join("\n\n") || undefined;
}

/** @param {any} change */
export async function beforeSwitch(change) {
  for (const judge of hooks.beforeSwitch) {
    const verdict = await judge(change);
    if (verdict == null) continue;
    if (typeof verdict.refuse === "string") return verdict.refuse.trim() || "It gave no reason.";
    throw new TypeError("beforeSwitch returns nothing or { refuse: reason }.");
  }
}

/** They share one deadline, and one's failure must not cost another its cleaning up.
 * @param {boolean} exit */
export async function beforeClose(exit) {
  const outcomes = await Promise.allSettled(hooks.beforeClose.map(async (run) => run({ exit })));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}

/** A handler may also change `input` in place. @param {any} written */
export async function transformCall(written) {
  const call = callIn(written);
  const before = JSON.stringify(call.input);
  for (const edit of hooks.callTransform) call.input = (await edit(call)) ?? call.input;
  const after = JSON.stringify(call.input);
  return after === before ? undefined : after;
}

export async function beforeStep() {
  for (const prepare of hooks.beforeStep) await prepare();
}
