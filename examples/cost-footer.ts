// Shows what the latest turn cost in the footer, and each turn's cost on /costs. Usage is not
// conversation content, so this needs no permission.
export default function (t: Tellin) {
  // One instance serves every session, so a variable holds a value for each.
  const before = new Map<string, number>();
  const spent = () => t.session.info().usage.cost ?? 0;

  t.onStart(() => before.set(t.session.info().id, spent()));
  t.on("turn/end", ({ data }) => {
    const { id, usage } = t.session.info();
    const added = spent() - (before.get(id) ?? 0);
    const cost = usage.cost === undefined ? "unknown" : `$${added.toFixed(4)}`;
    before.set(id, spent());
    t.session.state.set(String(data.turn), cost);
    t.ui.footer("cost", `last turn ${cost}`);
  });

  t.command("costs", { description: "Show what each turn cost" }, () => {
    const turns = t.session.state.keys().sort((a, b) => Number(a) - Number(b));
    const rows = turns.map((turn) => [turn, t.session.state.get(turn)]);
    return { table: { header: ["Turn", "Cost"], rows } };
  });
}
