// Cancels a turn that runs too long.
//
//   [plugins.time-limit.settings]
//   seconds = 300
export const permissions: Tellin.Permissions = { agent: true };

export default function (t: Tellin) {
  const seconds = t.settings.seconds ?? 600;
  // One instance serves every session, so a variable holds a value for each.
  const timers = new Map<string, number>();
  const stop = () => clearTimeout(timers.get(t.session.info().id));

  t.on("turn/start", () => {
    const timer = setTimeout(() => {
      t.agent.cancel();
      t.ui.show("Time limit", { markdown: `The turn was cancelled after **${seconds} s**.` });
    }, seconds * 1000);
    timers.set(t.session.info().id, timer);
  });
  t.on("turn/end", stop);
  // The lost events may include the turn's end.
  t.onMissed(() => t.session.info().busy || stop());
}
