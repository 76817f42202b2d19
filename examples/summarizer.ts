// Replaces compaction's summary step with a prompt of your own, on a cheaper model if you like.
//
//   [plugins.summarizer.settings]
//   model = "local/qwen3"
export const permissions: Tellin.Permissions = { model: true };

export default function (t: Tellin) {
  t.summarizer(async (messages, keep) => {
    const reply = await t.model.complete({
      model: t.settings.model,
      system: "You write terse notes from which a coding agent resumes its work.",
      messages,
      prompt: `Write them under the headings Goal, Done and Next. ${keep ? `Keep: ${keep}` : ""}`,
    });
    return reply.text;
  });
}
