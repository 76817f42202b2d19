// Runs the project's own Prettier, in the sandbox, on each file that the agent changes.
const PRETTIER = "node_modules/.bin/prettier";

export const permissions: Tellin.Permissions = { exec: [PRETTIER] };

export default function (t: Tellin) {
  t.transformResult(async (result, call) => {
    if (result.isError || !["edit", "write"].includes(call.name)) return;
    const args = ["--write", "--list-different", "--ignore-unknown", "--no-color", "--"];
    // A transform that throws withholds the result, so a project without Prettier is no error.
    const ran = await t.exec(PRETTIER, [...args, call.input.path]).catch(console.warn);
    if (!ran || (ran.exitCode === 0 && !ran.stdout)) return;
    const news = ran.exitCode === 0
      ? "Prettier then reformatted it. Read it again before you change it."
      : `Prettier could not format it:\n${ran.stderr.trim()}`;
    return { ...result, content: `${result.text}\n${news}` };
  });
}
