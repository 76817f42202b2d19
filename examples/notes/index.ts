// Notes that outlast a session, in the plugin's private data folder. The first lines of each page
// come from a file of its package, and the author from an environment variable.
export const permissions: Tellin.Permissions = { env: ["USER"] };

export default function (t: Tellin) {
  const { files } = t;
  const page = `${files.dataFolder}/notes.md`;
  const archive = `${files.dataFolder}/archive.md`;

  t.command("note", { description: "Write a note down", hint: "TEXT" }, async (text) => {
    if (!(await files.stat(page))) {
      await files.write(page, await files.read(`${files.packageFolder}/heading.md`));
    }
    await files.append(page, `- ${text} (${t.env.USER ?? "someone"})\n`);
  });

  t.command("notes", { description: "Show the notes", hint: "[archive | old | forget]" }, async (verb) => {
    const file = verb === "old" || verb === "forget" ? archive : page;
    if (!(await files.stat(file))) return "There are none.";
    if (verb === "archive") return files.rename(page, archive);
    if (verb === "forget") return files.remove(archive);
    return files.read(file);
  });
}
