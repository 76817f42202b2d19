// /handoff has a model turn the conversation into a prompt for a fresh session, and leaves it in
// the editor. /handoff last brings it back, in this session or any other.
export const permissions: Tellin.Permissions = { session: true, model: true, agent: true };

export default function (t: Tellin) {
  const spec = { description: "Write a prompt that carries the work on", hint: "[goal | last]" };

  t.command("handoff", spec, async (args) => {
    if (args !== "last") {
      const goal = args || (await t.ui.input("What should the next session do?"));
      if (!goal) return "No goal, so no handoff.";
      const reply = await t.model.complete({
        messages: t.session.messages(),
        prompt: `Write a self-contained prompt for a new session whose goal is: ${goal}`,
      });
      t.state.set("last", reply.text);
    }
    const prompt = t.state.get<string>("last");
    if (!prompt) return "There is no handoff yet.";
    t.agent.setDraft(prompt);
    return "The prompt is in the editor. To start afresh with it: /new, then /handoff last.";
  });
}
