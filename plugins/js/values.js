// Values, between their form in tellin.d.ts and in the WIT.

/** Text, as content or as a card. @param {any} value */
export const textual = (value) => (typeof value === "string" ? { text: value } : value);
/** @param {any} value */
export const contentOut = (value) => [value ?? []].flat().map(textual);
/** @param {any} choice */
export const choiceOut = (choice) => ({
  detail: "",
  ...(choice?.label ? choice : { label: choice }),
});
/** @param {any[]} content */
export const textOf = (content) =>
  content.flatMap((part) => part.text ?? part.other?.text ?? []).join("\n\n");
/** @param {any} call */
export const callIn = (call) => ({ ...call, input: JSON.parse(call.input) });
/** @param {any} event */
export const eventIn = ({ seq, time, kind, data }) => ({
  seq,
  time,
  type: kind,
  data: JSON.parse(data),
});
/** @param {any} message */
export const messageIn = (message) => ({
  ...message,
  text: textOf(message.content),
  calls: message.calls.map(callIn),
});
/** @param {any} message */
export const messageOut = ({ role, content, calls = [], answers }) => ({
  role,
  content: contentOut(content),
  calls: calls.map((/** @type {any} */ call) => ({ ...call, input: JSON.stringify(call.input) })),
  answers,
});
/** @param {any} result */
export function commandOut(result) {
  const card = textual(result);
  const kinds = ["text", "markdown", "diff", "table", "other"];
  if (card == null || kinds.some((kind) => card[kind] !== undefined)) return card;
  throw new TypeError("A command returns a string, a card such as { markdown }, or nothing.");
}
/** @param {any} output */
export function outputOut(output) {
  const full = typeof output === "string" || output == null ? { content: output ?? "" } : output;
  const { content, isError = false, card, status } = full;
  if (content === undefined) throw new TypeError("A tool returns a string or { content }.");
  return { content: contentOut(content), isError, card: textual(card), status };
}

/** @param {any} output */
export const outputIn = (output) => ({ ...output, text: textOf(output.content) });
