// An input transform: a prompt that starts with "?" asks for a short answer and no changes.
export default function (t: Tellin) {
  t.transformInput((text) => {
    if (text.startsWith("?")) return `Answer briefly, and change nothing: ${text.slice(1).trim()}`;
  });
}
