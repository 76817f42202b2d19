// A tool that calls an HTTP API. tellin adds the token from GITHUB_TOKEN to each request for
// this one host, so the plugin never sees it.
//
//   [plugins.github-issue.settings]
//   api = "https://github.example.com/api/v3"   # for GitHub Enterprise
const api = (settings: Tellin["settings"]): string => settings.api ?? "https://api.github.com";

export function permissions(settings: Tellin["settings"]): Tellin.Permissions {
  const { host } = new URL(api(settings));
  const token = { host, header: "Authorization", prefix: "Bearer ", variable: "GITHUB_TOKEN" };
  return { http: [host], secrets: [token] };
}

export default function (t: Tellin) {
  t.tool("github_issue", {
    description: "Read a GitHub issue",
    parameters: {
      type: "object",
      properties: {
        repo: { type: "string", description: "owner/name", pattern: "^[\\w-]+/[\\w.-]*[\\w-]$" },
        number: { type: "integer" },
      },
      required: ["repo", "number"],
    },
    readOnly: true,
  }, async ({ repo, number }: { repo: string; number: number }) => {
    const get = () => fetch(`${api(t.settings)}/repos/${repo}/issues/${number}`, {
      headers: { "User-Agent": "tellin", "X-Request-Id": crypto.randomUUID() },
    });
    let response = await get();
    if (response.status >= 500) {
      console.warn(`GitHub answered ${response.status}; trying once more`);
      await t.sleep(500);
      response = await get();
    }
    if (!response.ok) throw new Error(`GitHub answered ${response.status}.`);
    const issue = await response.json();
    return { content: `${issue.title}\n\n${issue.body ?? ""}`, status: issue.state };
  });
}
