// Runs pnpm where the model wrote npm. Guards and approvals see the command as changed.
export default function (t: Tellin) {
  t.transformCall(({ name, input }) => {
    if (name !== "bash") return;
    return { ...input, command: input.command.replace(/(^|[;&|]\s*)npm(?=\s)/g, "$1pnpm") };
  });
}
