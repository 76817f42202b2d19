// A model provider whose token expires: `tellin -m gateway/large`. The plugin trades a long-lived
// key, which it never sees, for a token, and renews that in time or when the server refuses it.
type Settings = { baseUrl?: string; tokenUrl?: string };
const tokenUrl = (settings: Settings) => new URL(settings.tokenUrl ?? "https://id.example.com/token");

export const permissions = (settings: Settings): Tellin.Permissions => ({
  secrets: [{ host: tokenUrl(settings).host, header: "X-Api-Key", variable: "GATEWAY_KEY" }],
});

export default function (t: Tellin) {
  const { baseUrl = "https://llm.example.com/v1" }: Settings = t.settings;
  const models = [{ id: "large", contextWindow: 200_000, price: { input: 3, output: 15 } }];
  let token = { value: "", expires: 0 };

  t.provider("gateway", { baseUrl, models }, async ({ rejected }) => {
    if (rejected || Date.now() > token.expires - 60_000) {
      const response = await fetch(tokenUrl(t.settings), { method: "POST" });
      if (!response.ok) throw new Error(`No token (${response.status}). Check GATEWAY_KEY.`);
      const { access_token, expires_in } = await response.json();
      token = { value: access_token, expires: Date.now() + expires_in * 1000 };
    }
    return { Authorization: `Bearer ${token.value}` };
  });
}
