// A result transform: hides what looks like an access token before the model or the log sees it.
const TOKEN = /\b(sk-|ghp_|github_pat_|AKIA)[\w-]{16,}/g;

export default function (t: Tellin) {
  t.transformResult((result) => {
    const text = result.text.replace(TOKEN, "[redacted]");
    if (text !== result.text) return text;
  });
}
