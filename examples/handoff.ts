// /handoff has a model turn the conversation into a prompt, lets you edit it, and starts a fresh
// session with it. /handoff back returns to the session that it came from.
export const permissions: Tellin.Permissions = { session: true, model: true, agent: true };

export default function (t: Tellin) {
  const spec = { description: "Carry the work on in a fresh session", hint: "[goal | back]" };

  t.command("handoff", spec, async (args) => {
    if (args === "back") {
      const id = t.state.get<string>("origin");
      return id ? t.session.resume(id) : "There is no handoff yet.";
    }
    const goal = args || (await t.ui.input("What should the next session do?"));
    if (!goal) return "No goal, so no handoff.";
    const reply = await t.model.complete({
      messages: t.session.messages(),
      prompt: `Write a self-contained prompt for a new session whose goal is: ${goal}`,
    });
    const { id, interactive } = t.session.info();
    const prompt = interactive ? await t.ui.editor("The first prompt", reply.text) : reply.text;
    if (!prompt) return "No handoff.";
    t.state.set("origin", id);
    t.session.new({ name: goal.slice(0, 100), prompt });
  });
}
