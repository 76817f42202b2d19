// A result transform: hides what looks like an access token in the output of tools and `!` commands.
const TOKEN = /(?<![A-Za-z0-9])(sk-|ghp_|github_pat_|AKIA)[\w-]{16,}/g;

/** The same data, with every text in it cleaned. */
function clean<T>(data: T): T {
  if (typeof data === "string") return data.replace(TOKEN, "[redacted]") as T;
  if (Array.isArray(data)) return data.map(clean) as T;
  if (typeof data !== "object" || data === null || data instanceof Uint8Array) return data;
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, clean(value)])) as T;
}

export default function (t: Tellin) {
  // The card, such as an edit's diff, is logged too.
  t.transformResult(({ content, isError, card, status }) =>
    clean({ content, isError, card, status }),
  );
}
