// /toolbelt turns package.json's scripts into tools. Only those that you pick are offered, so the
// others cost no tokens. A desktop notice says when one has finished.
export const permissions: Tellin.Permissions = { read: ["package.json"], exec: ["npm"] };

export default function (t: Tellin) {
  let chosen: string[] = [];
  const toolName = (script: string) => `run_${script.replace(/\W/g, "_")}`;

  t.command("toolbelt", { description: "Choose the scripts that the model may run" }, async () => {
    const { scripts = {} } = JSON.parse(await t.files.read("package.json"));
    const names = Object.keys(scripts);
    if (!names.length) return "package.json has no scripts.";
    const picked = await t.ui.multiSelect("Scripts to offer", names, { chosen, timeoutMs: 60_000 });
    if (!picked) return "Nothing has changed.";

    for (const script of chosen) t.removeTool(toolName(script));
    for (const script of picked) {
      t.tool(toolName(script), { description: `Run \`${scripts[script]}\`` }, async () => {
        const { exitCode, stdout, stderr } = await t.exec("npm", ["run", script]);
        t.ui.notify(`${script} ${exitCode === 0 ? "passed" : "failed"}`);
        return { content: stdout + stderr, isError: exitCode !== 0 };
      });
    }
    chosen = picked;
    return `The model has: ${picked.map(toolName).join(", ") || "none of them"}`;
  });
}
