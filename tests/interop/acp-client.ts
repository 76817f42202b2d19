// Drives `tellin acp` with the protocol's own client, which checks each message against its schema.
// The journey that starts this scripts the model and prepares the folder.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import * as acp from "@agentclientprotocol/sdk";

type Kind = acp.SessionUpdate["sessionUpdate"];
type Update<K extends Kind> = Extract<acp.SessionUpdate, { sessionUpdate: K }>;
type Chunk = "user_message_chunk" | "agent_message_chunk" | "agent_thought_chunk";

const tellin: string = process.argv[2] ?? assert.fail("Give the path of tellin.");
const cwd: string = process.cwd();
let updates: acp.SessionUpdate[] = [];
let onUpdate: () => void = () => {};

// The client only logs a notification that fails its schema.
console.error = (...details: unknown[]): never => {
  console.log(...details);
  process.exit(1);
};

function ofKind<K extends Kind>(kind: K): Update<K>[] {
  return updates.filter((update): update is Update<K> => update.sessionUpdate === kind);
}

function text(kind: Chunk): string {
  return ofKind(kind)
    .map(({ content }) => (content.type === "text" ? content.text : ""))
    .join("");
}

function allow({ options }: acp.RequestPermissionRequest): acp.RequestPermissionResponse {
  const option =
    options.find(({ kind }) => kind === "allow_once") ?? assert.fail("No way to allow.");
  return { outcome: { outcome: "selected", optionId: option.optionId } };
}

async function withTellin<T>(work: (agent: acp.ClientContext) => Promise<T>): Promise<T> {
  const child = spawn(tellin, ["acp"], { stdio: ["pipe", "pipe", "inherit"], timeout: 120_000 });
  const input = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
  const exit = once(child, "exit");
  updates = [];
  const result = await acp
    .client({ name: "interop" })
    .onRequest("session/request_permission", ({ params }) => allow(params))
    .onRequest("elicitation/create", () => ({ action: "accept", content: { answer: "0" } }))
    .onNotification("session/update", ({ params }) => {
      updates.push(params.update);
      onUpdate();
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), input), async (agent) => {
      const hello = await agent.request("initialize", {
        protocolVersion: acp.PROTOCOL_VERSION,
        clientCapabilities: { auth: { terminal: true }, elicitation: { form: {} } },
      });
      assert.equal(hello.agentCapabilities?.loadSession, true);
      assert.ok(hello.authMethods?.some((way) => "type" in way && way.type === "terminal"));
      const value = await work(agent);
      child.stdin.end();
      return value;
    });
  assert.deepEqual(await exit, [0, null]);
  return result;
}

async function prompt(
  agent: acp.ClientContext,
  sessionId: string,
  line: string,
): Promise<acp.StopReason> {
  const response = await agent.request("session/prompt", {
    sessionId,
    prompt: [{ type: "text", text: line }],
  });
  return response.stopReason;
}

function assertTheEditIsShown(): void {
  assert.equal(text("agent_thought_chunk"), "Plan");
  assert.match(text("agent_message_chunk"), /^EditingDone/);
  assert.deepEqual(
    ofKind("tool_call")
      .slice(0, 3)
      .map(({ kind }) => kind),
    ["read", "edit", "execute"],
  );
  const ends = ofKind("tool_call_update").filter(({ status }) => status === "completed");
  assert.deepEqual(ends[1]?.content, [
    { type: "diff", path: `${cwd}/a.txt`, oldText: "old\n", newText: "new\n" },
  ]);
  assert.match(JSON.stringify(ends[2]?.content), /shell/);
}

const sessionId: string = await withTellin(async (agent) => {
  const { sessionId: id, configOptions } = await agent.request("session/new", {
    cwd,
    mcpServers: [],
  });
  assert.deepEqual(
    configOptions?.map(({ category }) => category),
    ["mode", "model"],
  );

  assert.equal(await prompt(agent, id, "Change it"), "end_turn");
  assertTheEditIsShown();
  assert.equal(ofKind("usage_update").at(-1)?.size, 128_000);
  assert.ok(
    ofKind("available_commands_update")
      .at(-1)
      ?.availableCommands.some(({ name }) => name === "stats"),
  );

  assert.equal(await prompt(agent, id, "/stats"), "end_turn");
  assert.match(text("agent_message_chunk"), /Model wait/);
  await prompt(agent, id, "/mode");
  assert.equal(ofKind("current_mode_update").at(-1)?.currentModeId, "read-only");
  const set = await agent.request("session/set_config_option", {
    sessionId: id,
    configId: "mode",
    value: "workspace",
  });
  assert.equal(set.configOptions[0]?.currentValue, "workspace");

  const streaming = new Promise<void>((resolve) => {
    onUpdate = (): void => {
      if (text("agent_message_chunk").endsWith("Half")) resolve();
    };
  });
  const turn = prompt(agent, id, "Go on");
  await streaming;
  await agent.notify("session/cancel", { sessionId: id });
  assert.equal(await turn, "cancelled");
  return id;
});

await withTellin(async (agent) => {
  const { sessions } = await agent.request("session/list", { cwd });
  assert.deepEqual(
    sessions.map((session) => session.sessionId),
    [sessionId],
  );
  const files = new URL(
    "../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
    import.meta.url,
  );
  const server: acp.McpServer = {
    name: "files",
    command: process.execPath,
    args: [fileURLToPath(files), cwd],
    env: [],
  };
  await agent.request("session/load", { sessionId, cwd, mcpServers: [server] });
  assertTheEditIsShown();
  assert.match(text("user_message_chunk"), /^Change it.*Go on$/);
  assert.equal(await prompt(agent, sessionId, "Use the editor's server"), "end_turn");
  assert.match(JSON.stringify(ofKind("tool_call_update").at(-1)), /completed.*a\.txt/);
  await agent.request("session/close", { sessionId });
});
