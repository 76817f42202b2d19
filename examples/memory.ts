// Memory across sessions, for each project. A prompt that begins with "remember:" is kept and not
// sent. When a session closes, a model notes what it taught. A new session starts with all notes.
export const permissions: Tellin.Permissions = { model: true };

const MOST_NOTES = 50;

export default function (t: Tellin) {
  const project = () => t.session.info().workspace;
  const notes = () => t.state.get<string[]>(project()) ?? [];
  const keep = (...more: string[]) =>
    t.state.update<string[]>(project(), (old = []) =>
      [...new Set([...old, ...more])].slice(-MOST_NOTES),
    );

  t.beforePrompt(({ text, plugin }) => {
    const note = plugin ? undefined : /^remember:\s*(.+)/is.exec(text)?.[1];
    if (note) {
      keep(note);
      return { handled: true };
    }
    t.session.state.set("hasNews", true);
    const known = notes();
    if (!known.length || t.session.state.get("isTold")) return;
    t.session.state.set("isTold", true);
    return { context: `Notes from earlier sessions:\n- ${known.join("\n- ")}` };
  });

  // A summary may leave the notes out.
  t.on("compact/summary", () => t.session.state.delete("isTold"));

  t.beforeClose(async () => {
    if (!t.session.state.get("hasNews")) return;
    const { text } = await t.model.complete({
      messages: t.session.messages(),
      prompt: "List up to three new, lasting facts about this project, each on a line after '- '.",
    });
    keep(...[...text.matchAll(/^- (.+)/gm)].map(([, fact]) => fact));
    t.session.state.delete("hasNews");
  });

  t.command("memory", { description: "Show the notes on this project", hint: "[clear]" }, (args) => {
    if (args === "clear") t.state.delete(project());
    return notes().join("\n") || "There are no notes.";
  });
}
