// A second compaction trigger: compacts after any turn that leaves the context large. The
// indicator follows the compaction's own events, so it lights just as it does for /compact.
//
//   [plugins.auto-compact.settings]
//   tokens = 50000
export const permissions: Tellin.Permissions = { agent: true };

export default function (t: Tellin) {
  t.on("turn/end", ({ data }) => {
    const isLarge = t.session.info().context > (t.settings.tokens ?? 100_000);
    if (data.outcome !== "completed" || !isLarge) return;
    try {
      t.agent.compact("the files that were changed, and what is left to do");
    } catch (error) {
      // The next turn has begun, or there is nothing to compact: try again after it.
      if (!["busy", "not-found"].includes((error as Tellin.HostError).code)) throw error;
    }
  });
}
