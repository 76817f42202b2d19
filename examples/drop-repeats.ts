// Context pruning: once the model has made the same call again, the older result is dropped.
//
//   [plugins.drop-repeats.settings]
//   batch_tokens = 20000
export default function (t: Tellin) {
  t.beforeStep(() => {
    const results = t.session.results();
    const key = ({ call }: Tellin.OldResult) => JSON.stringify([call.name, call.input]);
    const latest = new Map(results.map((result) => [key(result), result]));
    const stale = results.filter((old) => old.tokens > 100 && latest.get(key(old)) !== old);

    // Each replacement costs the prompt cache, so wait until there is enough to gain.
    const tokens = stale.reduce((sum, result) => sum + result.tokens, 0);
    if (tokens < (t.settings.batch_tokens ?? 20_000)) return;
    t.session.replaceResults(
      stale.map(({ seq, path }) => ({
        seq,
        text: `[The same call was made again later.${path ? ` This result is at ${path}` : ""}]`,
      })),
    );
  });
}
