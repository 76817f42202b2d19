// The model may not stop while the project's check fails, and you are asked before you leave a
// session in that state. A slow check needs a longer timeout_ms under [plugins.keep-green].
//
//   [plugins.keep-green.settings]
//   check = ["make", "test"]
const checkOf = (settings: Tellin["settings"]): string[] => settings.check ?? ["make", "test"];

export const permissions = (settings: Tellin["settings"]): Tellin.Permissions => ({
  exec: [checkOf(settings)[0]],
});

export default function (t: Tellin) {
  const [program, ...args] = checkOf(t.settings);

  async function failure() {
    const { exitCode, stdout, stderr } = await t.exec(program, args);
    return exitCode === 0 ? undefined : `The check fails:\n${(stdout + stderr).slice(-2000)}`;
  }

  t.beforeStop(({ rounds }) => (rounds < 3 ? failure() : undefined));

  t.beforeSwitch(async () => {
    const output = await failure();
    if (output && !(await t.ui.confirm("Leave this session anyway?", output))) {
      return { refuse: "The check fails." };
    }
  });
}
