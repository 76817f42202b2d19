// The dialogs of `t.ui`. One with more than its plain form can show is asked as a form.

import { perform } from "./calls.js";
import { choiceOut, textual } from "./values.js";

/** @param {string} name @param {any} field */
function fieldOut(name, { type, label = name, value, choices = [], chosen = [], other = false }) {
  switch (type) {
    case "line":
    case "text":
      return { label, kind: { [type]: value ?? "" } };
    case "toggle":
      return { label, kind: { toggle: value ?? false } };
    case "one":
      return { label, kind: { one: { choices: choices.map(choiceOut), other } } };
    case "many": {
      const marked = chosen.map((/** @type {unknown} */ choice) => choices.indexOf(choice));
      if (marked.includes(-1)) throw new RangeError("What is marked must be among the choices.");
      return { label, kind: { many: { choices: choices.map(choiceOut), chosen: marked } } };
    }
    default:
      throw new TypeError(`A field's type is line, text, toggle, one or many, not ${type}.`);
  }
}

/** @param {any} value @param {unknown[]} [choices] */
const valueIn = (value, choices = []) =>
  value.text ??
  value.flag ??
  value.choices?.map((/** @type {number} */ index) => choices[index]) ??
  choices[value.choice];

/** @param {string} title @param {Record<string, any>} fields
 * @param {Tellin.DialogOptions & { text?: string }} [options] @returns {Promise<any>} */
export async function form(title, fields, { text = "", timeoutMs, signal } = {}) {
  const entries = Object.entries(fields);
  const asked = { title, text, timeoutMs, fields: entries.map(([name, it]) => fieldOut(name, it)) };
  const values = await perform("dialogs.ask", [asked], signal);
  if (!values) return undefined;
  return Object.fromEntries(
    entries.map(([name, field], index) => [name, valueIn(values[index], field.choices)]),
  );
}

/** @param {string} title @param {object} field @param {Tellin.DialogOptions} options */
const single = async (title, field, options) =>
  (await form(title, { only: { ...field, label: "" } }, options))?.only;

/** @param {string} title @param {Tellin.Choice[]} choices @param {Tellin.DialogOptions} [options] */
export async function select(title, choices, options = {}) {
  if (options.timeoutMs !== undefined) return single(title, { type: "one", choices }, options);
  return choices[await perform("ui.select", [title, choices.map(choiceOut)], options.signal)];
}

/** @param {string} title @param {Tellin.Choice[]} choices
 * @param {Tellin.DialogOptions & { chosen?: Tellin.Choice[] }} [options] */
export const multiSelect = (title, choices, options = {}) =>
  single(title, { type: "many", choices, chosen: options.chosen }, options);

/** @param {string} title @param {Tellin.DialogOptions & { value?: string }} [options] */
export const input = (title, options = {}) =>
  options.timeoutMs === undefined && options.value === undefined
    ? perform("ui.input", [title], options.signal)
    : single(title, { type: "line", value: options.value }, options);

/** @param {string} title @param {string} [value] @param {Tellin.DialogOptions} [options] */
export const editor = (title, value, options = {}) =>
  single(title, { type: "text", value }, options);

/** @param {string} title @param {any[]} given */
export async function confirm(title, ...given) {
  const cards = given.map(textual);
  const hasOptions = ["timeoutMs", "signal"].some((key) => key in (cards.at(-1) ?? {}));
  const options = hasOptions ? cards.pop() : {};
  if (options.timeoutMs === undefined) return perform("ui.confirm", [title, cards], options.signal);
  if (cards.some((card) => card.text === undefined)) {
    throw new TypeError("A confirmation with a timeout shows only text.");
  }
  const text = cards.map((card) => card.text).join("\n\n");
  return (await form(title, {}, { ...options, text })) !== undefined;
}
