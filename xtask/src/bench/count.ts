// Reads every delta, and offers a tool under the plugin's own name.
export const permissions = { session: true };

export default function (t: Tellin) {
  let count: number = 0;
  t.on("assistant/chunk", (event) => void (count += event.data.delta?.length ?? 0));
  const spec = { description: "Count the answer", parameters: { type: "object" } };
  t.tool(t.name, spec, () => `${count} characters seen`);
}
