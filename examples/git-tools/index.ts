// A tool pack in a folder: read-only git tools, with cards for the user.
import { git } from "./git.ts";

export const permissions: Tellin.Permissions = { exec: ["git"] };

export default function (t: Tellin) {
  t.tool("git_status", { description: "List changed files", readOnly: true }, async () => {
    return (await git(t, "--no-optional-locks", "status", "--short")) || "Nothing has changed.";
  });

  t.tool("git_log", {
    description: "List recent commits",
    parameters: { type: "object", properties: { count: { type: "integer", minimum: 1 } } },
    readOnly: true,
  }, async ({ count = 10 }: { count?: number }) => {
    const log = await git(t, "log", `--max-count=${count}`, "--format=%h%x09%an%x09%s");
    const rows = log.split("\n").map((line) => line.split("\t"));
    return { content: log, card: { table: { header: ["Commit", "Author", "Subject"], rows } } };
  });

  t.tool("git_diff", {
    description: "Show a file's uncommitted changes",
    parameters: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
    readOnly: true,
  }, async ({ path }: { path: string }) => {
    // After "--", a path cannot be taken for an option.
    const diff = await git(t, "diff", "--no-ext-diff", "HEAD", "--", path);
    if (!diff.includes("\n@@")) return diff || `${path} has not changed.`;
    const unified = diff.slice(diff.indexOf("\n@@") + 1);
    return { content: unified, card: { diff: { path, unified } } };
  });
}
