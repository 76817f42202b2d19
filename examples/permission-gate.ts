// Asks before a shell command that looks destructive. It catches slips: a command can always be
// spelled another way, and it is the sandbox that confines it.
const RISKS: [RegExp, string][] = [
  [/\brm\b.*\s(-\w*r|--recursive)/i, "It deletes a folder"],
  [/\bgit\b.*\bpush\b.*\s(--force|-f\b)/, "It rewrites a remote branch"],
  [/\bgit\b.*\b(reset\s+--hard|clean)\b/, "It discards uncommitted work"],
  [/\bsudo\b/, "It runs as root"],
];

export default function (t: Tellin) {
  t.guard((call) => {
    if (call.name !== "bash") return;
    const risk = RISKS.find(([pattern]) => pattern.test(call.input.command));
    if (risk) return { ask: risk[1] };
  });
}
