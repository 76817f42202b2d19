// A tool that ends the turn: the model hands in a verdict, and no request is spent on a last word.
export default function (t: Tellin) {
  const parameters = {
    type: "object",
    properties: { approve: { type: "boolean" }, reason: { type: "string" } },
    required: ["approve", "reason"],
  };
  const spec = { description: "Give your final verdict on a change", parameters, readOnly: true };

  t.tool("verdict", spec, ({ approve, reason }: { approve: boolean; reason: string }) => ({
    content: "Recorded.",
    card: { markdown: `**${approve ? "Approved" : "Rejected"}:** ${reason}` },
    endTurn: true,
  }));
}
