// Keeps the write and edit tools away from some files and folders, by name. It does not see
// what a shell command writes, or where a link leads.
//
//   [plugins.protected-paths.settings]
//   names = [".env", "vendor"]
export default function (t: Tellin) {
  const names: string[] = t.settings.names ?? [".env", "node_modules"];

  t.guard((call) => {
    if (call.name !== "write" && call.name !== "edit") return;
    const parts = call.input.path.toLowerCase().split("/");
    const name = names.find((name) => parts.includes(name.toLowerCase()));
    if (name) return { deny: `${name} is protected. Ask the user to change it.` };
  });
}
