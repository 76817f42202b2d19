// Completes "#" in a prompt with the places of the project's TODO comments, and /todos lists them.
export const permissions: Tellin.Permissions = { exec: ["git"] };

export default function (t: Tellin) {
  async function marks(typed: string) {
    const { stdout } = await t.exec("git", ["grep", "-nI", "TODO"]);
    const all = [...stdout.matchAll(/^(\S+?:\d+):.*TODO:?(.*)/gm)].map(([, at, what]) => `#${at}${what}`);
    return all.filter((mark) => mark.includes(typed.replace("#", "")));
  }

  const spec = { description: "List the TODO comments", sign: "#", complete: marks } as const;
  t.command("todos", spec, async (word) => (await marks(word)).join("\n") || "There are none.");
}
