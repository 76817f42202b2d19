// hello.ts: drop it into the plugins folder
export const permissions = { session: true, exec: ["git"] };

export default function (t: Tellin) {
  t.command("hello", { description: "Greet someone" }, (args) => `Hello, ${args}`);
  t.tool("branch", { description: "Current branch", parameters: { type: "object" } },
    async () => (await t.exec("git", ["branch", "--show-current"])).stdout);
  t.on("turn/end", (event) => t.ui.notice(`Turn ${event.data.turn} is done`));
  t.guard((call) => call.input.path?.endsWith(".env") ? { deny: "It holds secrets" } : undefined);
}
