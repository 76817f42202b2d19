// Web search, by Brave's API. tellin adds the key from BRAVE_API_KEY to each request for this one
// host, so neither the plugin nor the model ever sees it.
//
//   [plugins.web-search.settings]
//   api = "https://search.example.com"   # a gateway with the same API
const api = (settings: Tellin["settings"]): string => settings.api ?? "https://api.search.brave.com";

type Hit = { title: string; url: string; description?: string };

export function permissions(settings: Tellin["settings"]): Tellin.Permissions {
  const { host } = new URL(api(settings));
  return { secrets: [{ host, header: "X-Subscription-Token", variable: "BRAVE_API_KEY" }] };
}

export default function (t: Tellin) {
  t.tool("web_search", {
    description: "Search the web. Gives each hit's title, address and a few lines",
    parameters: {
      type: "object",
      properties: {
        query: { type: "string", minLength: 1, maxLength: 400 },
        count: { type: "integer", minimum: 1, maximum: 20, description: "5 by default" },
      },
      required: ["query"],
    },
    readOnly: true,
  }, async ({ query, count = 5 }: { query: string; count?: number }) => {
    const search = new URLSearchParams({ q: query, count: `${count}`, text_decorations: "false" });
    const response = await fetch(`${api(t.settings)}/res/v1/web/search?${search}`, {
      headers: { Accept: "application/json" },
    });
    if (!response.ok) {
      throw new Error(`The search answered ${response.status}. Check BRAVE_API_KEY and its quota.`);
    }
    const hits: Hit[] = (await response.json()).web?.results ?? [];
    const texts = hits.map((hit) => `${hit.title}\n${hit.url}\n${hit.description ?? ""}`.trimEnd());
    return { content: texts.join("\n\n") || "Nothing was found.", status: `${hits.length} found` };
  });
}
