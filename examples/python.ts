// A `python` tool whose variables last from call to call. One interpreter stays alive, in the
// sandbox and unable to write, and another is started if it ends.
export const permissions: Tellin.Permissions = { exec: ["python3"] };

// Takes code and gives what it printed, each as a line of JSON.
const LOOP = `
import contextlib, io, json, sys, traceback
names = {}
for line in sys.stdin:
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            exec(json.loads(line), names)
        except Exception:
            traceback.print_exc()
    print(json.dumps(printed.getvalue()), flush=True)
`;

export default function (t: Tellin) {
  let live: { program: Tellin.Program; answers: AsyncIterator<string> } | undefined;
  const parameters = { type: "object", properties: { code: { type: "string" } }, required: ["code"] };

  t.tool("python", { description: "Run Python code. Variables are kept.", parameters }, async ({ code }, { signal }) => {
    if (!live) {
      const program = t.spawn("python3", ["-c", LOOP], { readOnly: true });
      live = { program, answers: program.stdout.lines()[Symbol.asyncIterator]() };
    }
    const { program, answers } = live;
    signal.addEventListener("abort", () => program.kill());
    try {
      await program.stdin.write(`${JSON.stringify(code)}\n`);
      return JSON.parse((await answers.next()).value) || "It printed nothing.";
    } catch {
      program.kill();
      live = undefined;
      throw new Error("Python has ended, and its variables are gone.");
    }
  });
}
