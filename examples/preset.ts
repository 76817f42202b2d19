// /preset, or Ctrl+Alt+P, switches the model, the tools and the instructions together.
//
//   [plugins.preset.settings.quick]
//   model = "local/qwen3"
interface Preset {
  model?: string;
  readOnly?: boolean;
  instructions?: string;
}

export const permissions: Tellin.Permissions = { agent: true };

export default function (t: Tellin) {
  const presets: Record<string, Preset> = {
    normal: {},
    review: { readOnly: true, instructions: "Review the code. Report faults; fix nothing." },
    ...t.settings,
  };
  const names = Object.keys(presets);
  const current = () => presets[t.session.state.get("name")] ?? {};

  function apply({ model, readOnly }: Preset) {
    if (model) t.agent.setModel(model);
    const readers = t.agent.tools().filter((tool) => tool.readOnly).map((tool) => tool.name);
    t.agent.setActiveTools(readOnly ? readers : undefined);
  }

  t.command("preset", {
    description: "Switch model, tools and instructions",
    key: "ctrl+alt+p",
    complete: (typed) => names.filter((name) => name.startsWith(typed)),
  }, async (args) => {
    const name = args || (await t.ui.select("Preset", names));
    if (!name) return;
    if (!names.includes(name)) throw new Error(`The presets are ${names.join(", ")}.`);
    apply(presets[name]);
    t.session.state.set("name", name);
    return `The preset is ${name}.`;
  });
  t.promptSection(() => current().instructions);
  t.onStart(() => apply(current()));
}
