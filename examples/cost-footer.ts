// Shows what the latest turn cost in the footer, and each turn's cost on /costs. Usage is not
// conversation content, so this needs no permission.
export default function (t: Tellin) {
  let before = 0;
  const spent = () => t.session.info().usage.cost ?? 0;

  t.onStart(() => (before = spent()));
  t.on("turn/end", ({ data }) => {
    const known = t.session.info().usage.cost !== undefined;
    const cost = known ? `$${(spent() - before).toFixed(4)}` : "unknown";
    before = spent();
    t.session.state.set(String(data.turn), cost);
    t.ui.footer("cost", `last turn ${cost}`);
  });

  t.command("costs", { description: "Show what each turn cost" }, () => {
    const turns = t.session.state.keys().sort((a, b) => Number(a) - Number(b));
    const rows = turns.map((turn) => [turn, t.session.state.get(turn)]);
    return { table: { header: ["Turn", "Cost"], rows } };
  });
}
