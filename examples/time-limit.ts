// Cancels a turn that runs too long.
//
//   [plugins.time-limit.settings]
//   seconds = 300
export const permissions: Tellin.Permissions = { agent: true };

export default function (t: Tellin) {
  const seconds = t.settings.seconds ?? 600;
  let timer: number | undefined;

  t.on("turn/start", () => {
    timer = setTimeout(() => {
      t.agent.cancel();
      t.ui.show("Time limit", { markdown: `The turn was cancelled after **${seconds} s**.` });
    }, seconds * 1000);
  });
  t.on("turn/end", () => clearTimeout(timer));
  // The lost events may include the turn's end.
  t.onMissed(() => t.session.info().busy || clearTimeout(timer));
}
