// The types of a tellin script plugin. A plugin is one module:
//
//   export const permissions: Tellin.Permissions = { exec: ["git"] };
//   export default function (t: Tellin) { … }
//
// The default export runs before anything is granted, so it can only register handlers and set
// timers. A call that the host refuses throws a `Tellin.HostError`.
//
// Of the web's globals, a script has those for text, URLs, fetch, streams, events and timers. For
// the types of Node's modules, install @types/node and add "node" to `types` in tsconfig.json.

/// <reference lib="webworker" />
/// <reference lib="webworker.iterable" />
/// <reference lib="webworker.asynciterable" />

interface Tellin {
  /** The name that the plugin was loaded under. */
  readonly name: string;
  /** The `[plugins.NAME.settings]` table of config.toml. */
  readonly settings: Record<string, any>;
  /** Whether the user has cancelled the current call. */
  cancelled(): boolean;
  /** Throws `cancelled` if the user cancels meanwhile. */
  sleep(ms: number): Promise<void>;

  /** Adds `/name`. The handler is given the rest of the line, and what it returns is shown. */
  command(
    name: string,
    spec: Tellin.CommandSpec,
    run: (args: string, call: Tellin.Call) => Tellin.Awaitable<Tellin.Card | void>,
  ): void;
  /** Adds a tool whose `parameters` are a zod schema, or another Standard Schema, which parses the input. */
  tool<Input>(
    name: string,
    spec: Tellin.ToolSpec & { parameters: { "~standard": { types?: { output: Input } } } },
    run: (input: Input, call: Tellin.Call & { id: string }) => Tellin.Awaitable<string | Tellin.ToolOutput>,
  ): void;
  /** Adds a tool for the model. The input has been checked against `parameters`. */
  tool<Input = any>(
    name: string,
    spec: Tellin.ToolSpec,
    run: (input: Input, call: Tellin.Call & { id: string }) => Tellin.Awaitable<string | Tellin.ToolOutput>,
  ): void;
  /** `command` and `tool` also work in a handler. These withdraw one. */
  removeCommand(name: string): void;
  removeTool(name: string): void;
  /**
   * Offers models as `name/ID`, and asks for the permission to. `headers` runs before each request,
   * and again with `rejected` after status 401.
   */
  provider(
    name: string,
    spec: Tellin.ProviderSpec,
    headers?: (request: { rejected: boolean }) => Tellin.Awaitable<HeadersInit>,
  ): void;
  /** Subscribes to a kind, a family such as `turn/*`, or `*`. Content is empty without `session`. */
  on<P extends Tellin.Pattern>(pattern: P, handler: (event: Tellin.Event<P>) => unknown): void;
  /** Runs for each session, once the plugin has its permissions. Sessions share its variables. */
  onStart(handler: () => unknown): void;
  /** Is told how many events were dropped because the plugin fell behind. */
  onMissed(handler: (count: number) => unknown): void;

  /** Checks each tool call. It can only restrict, and throwing denies. Asks for `session`. */
  guard(
    check: (call: Tellin.ToolCall & { readOnly: boolean }) => Tellin.Awaitable<Tellin.Verdict | void>,
  ): void;
  /** Rewrites each prompt; returning nothing keeps it. Asks for `session`. */
  transformInput(edit: (text: string) => Tellin.Awaitable<string | void>): void;
  /** Rewrites each tool result; returning nothing keeps it. Asks for `session`. */
  transformResult(
    edit: (
      result: Tellin.ToolOutput & { text: string },
      call: Tellin.ToolCall,
    ) => Tellin.Awaitable<string | Tellin.ToolOutput | void>,
  ): void;
  /** Adds to the system prompt. Each change costs the provider's cache. Asks for `session`. */
  promptSection(write: () => Tellin.Awaitable<string | void>): void;
  /** Writes compaction's summary; returning nothing leaves it to tellin. Asks for `session`. */
  summarizer(
    write: (messages: Tellin.Message[], keep?: string) => Tellin.Awaitable<string | void>,
  ): void;
  /**
   * Replaces each tool call's input; returning nothing keeps it. Guards and the user see the new
   * input, and throwing stops the call. Asks for `session` and `agent`.
   */
  transformCall(edit: (call: Tellin.ToolCall) => Tellin.Awaitable<object | void>): void;
  /** Runs before each request, which is the time for `replaceResults`. Asks for `session`. */
  beforeStep(prepare: () => unknown): void;

  /** Sees each prompt, and may add context or keep it from the model. Asks for `session`. */
  beforePrompt(
    receive: (prompt: Tellin.Prompt) => Tellin.Awaitable<{ context: string } | { handled: true } | void>,
  ): void;
  /**
   * The model wants to stop. A returned prompt sends it on, as has happened `rounds` times in this
   * turn. Asks for `session` and `agent`.
   */
  beforeStop(
    judge: (stop: { answer: string; rounds: number }) => Tellin.Awaitable<string | void>,
  ): void;
  /** The user is about to go to another session. Asks for `session`. */
  beforeSwitch(judge: (change: Tellin.Switch) => Tellin.Awaitable<{ refuse: string } | void>): void;
  /** The session closes, and with `exit` so does tellin. It has 15 s, and nobody can be asked. */
  beforeClose(finish: (close: { exit: boolean }) => unknown): void;

  /** Drawn by tellin under the plugin's name. */
  readonly ui: {
    notice(text: string, level?: "info" | "warning" | "error"): void;
    /** A card in the transcript. */
    show(title: string, card: Tellin.Card): void;
    /** Sets or removes a panel above the editor. The screen follows at most once a second. */
    panel(key: string, card?: Tellin.Card): void;
    /** Sets or removes a footer item. The screen follows at most once a second. */
    footer(key: string, text?: string): void;
    /** Adds to the live output of the tool call that is running. */
    progress(text: string): void;
    /** One line for the desktop, for a user who may be in another window. */
    notify(text: string): void;
    /** Each dialog gives nothing, or false, if it is dismissed, times out or nobody can be asked. */
    select<C extends Tellin.Choice>(title: string, choices: C[], options?: Tellin.DialogOptions): Promise<C | undefined>;
    multiSelect<C extends Tellin.Choice>(
      title: string,
      choices: C[],
      options?: Tellin.DialogOptions & { chosen?: C[] },
    ): Promise<C[] | undefined>;
    /** With a timeout, the cards must be text. */
    confirm(title: string, ...detail: Tellin.Card[] | [...Tellin.Card[], Tellin.DialogOptions]): Promise<boolean>;
    input(title: string, options?: Tellin.DialogOptions & { value?: string }): Promise<string | undefined>;
    /** Has the user edit a text of several lines. */
    editor(title: string, text?: string, options?: Tellin.DialogOptions): Promise<string | undefined>;
    form<F extends Record<string, Tellin.Field>>(
      title: string,
      fields: F,
      options?: Tellin.DialogOptions & { text?: string },
    ): Promise<{ [K in keyof F]: Tellin.ValueOf<F[K]> } | undefined>;
  };
  /** Shared by all sessions. */
  readonly state: Tellin.State;
  readonly session: {
    /** Follows resume, fork and rewind. */
    readonly state: Tellin.State;
    info(): Tellin.SessionInfo;
    /** The name needs `session`. `efforts` are the model's, lowest first. */
    details(): { name?: string; effort?: string; efforts: string[]; parent?: string };
    /** What fills the context window, by estimate. */
    context(): { kind: "system" | "tools" | "messages" | "calls"; name: string; tokens: number }[];
    /** This, `new`, `fork`, `resume`, `reload` and `exit` need `agent`. */
    setName(name: string): void;
    /** These three work in a command, while the agent is idle, and take effect once it succeeds. */
    "new"(opening?: Tellin.Opening): void;
    /** `before` is the `seq` of the first event to leave out. */
    fork(opening?: Tellin.Opening & { before?: number }): void;
    resume(id: string, opening?: Tellin.Opening): void;
    /** These two work in a command or a tool, and take effect once the agent is idle. */
    reload(): void;
    exit(): void;
    /** The logged events that match any pattern. Content is empty without `session`. */
    events<P extends Tellin.Pattern>(...patterns: P[]): IteratorObject<Tellin.Event<P>>;
    /** The history as the model sees it now. Needs `session`. */
    messages(): Tellin.Message[];
    /** The results in the context that the model has answered, oldest first. Needs `session`. */
    results(): Tellin.OldResult[];
    /** Replaces them for the model, at the cost of the prompt cache from the first on. Needs `session`. */
    replaceResults(replacements: { seq: number; text: string }[]): void;
    /** Every slash command. A skill is `skill:NAME`. Needs `session`. */
    commands(): { name: string; description: string; hint?: string; plugin?: string }[];
    /** Sends a `plugin/message` event to the plugins that have `session`. */
    publish(topic: string, data?: unknown): void;
  };
  /** Needs `agent`. Nothing here but `spawn` waits for the work that it starts: the outcome comes as events. */
  readonly agent: {
    /** Sends a prompt; `context` adds it to the next request without causing one. */
    send(content: Tellin.Content | Tellin.Content[], delivery?: Tellin.Data.Delivery): void;
    /** Throws `busy` during a turn, and `not-found` when there is nothing to compact. */
    compact(keep?: string): void;
    cancel(): void;
    /** Puts text in the editor. */
    setDraft(text: string): void;
    /** Selects `provider/id`. */
    setModel(name: string): void;
    /** One of the model's efforts; nothing leaves it to the provider. */
    setEffort(level?: string): void;
    /** Only the user can widen it again. */
    narrowMode(mode: "workspace" | "read-only"): void;
    tools(): { name: string; description: string; readOnly: boolean; active: boolean }[];
    /** Limits this session's model to these tools, or lifts this plugin's limit. Limits add up. */
    setActiveTools(names?: string[]): void;
    /** Has a child agent do a task, with a fresh context and never more rights than its parent. */
    spawn(assignment: Tellin.Assignment): Promise<Tellin.Report>;
    /** The agents that the user has defined in Markdown. */
    definitions(): { name: string; description: string; system: string; tools?: string[]; model?: string }[];
    /** Shows the user a child's transcript. */
    show(id: string): void;
    /** How many agents are above the one that this call is for: 0 in the user's own session. */
    depth(): number;
  };
  /** Needs `agent`. Each call is guarded, approved, logged and shown as the model's are. */
  readonly tools: {
    /** A call that fails or is denied gives `isError`. */
    call(name: string, input?: unknown, options?: Tellin.Abortable): Promise<Tellin.ToolOutput & { text: string }>;
    /** Runs the body of an async function in a fresh instance that has only `tools.NAME(input)`. */
    script(code: string, options?: Tellin.Abortable): Promise<Tellin.ToolOutput & { text: string }>;
  };
  /** Needs `model`. A request outside the conversation, booked to the plugin. */
  readonly model: {
    /** Asks the session's model about the conversation, which stays as it is. Also needs `session`. */
    aside(question: string, options?: Tellin.Abortable): Promise<{ text: string; usage?: Tellin.Usage }>;
    complete(request: {
      /** `provider/id`; by default the session's model. */
      model?: string;
      system?: string;
      messages?: { role: Tellin.Message["role"]; content: Tellin.Content | Tellin.Content[] }[];
      /** A last message from the user. */
      prompt?: string;
      signal?: AbortSignal;
    }): Promise<{ text: string; usage?: Tellin.Usage }>;
  };
  /** Needs `read` or `write` for the path, which is relative to the workspace. */
  readonly files: Tellin.Files;
  /** The environment variables that `env` names and that are set. */
  readonly env: Record<string, string | undefined>;
  /** Runs a program with no shell, in the sandbox. Needs `exec` for the program. */
  exec(
    program: string,
    args?: string[],
    options?: Tellin.ProgramOptions & { stdin?: string | Uint8Array; timeoutMs?: number },
  ): Promise<{ exitCode?: number; stdout: string; stderr: string }>;
  /** As `exec`, for a program that stays alive. It ends with this instance, and with the session. */
  spawn(
    program: string,
    args?: string[],
    options?: Tellin.ProgramOptions & { /** Confines it as in `read-only` mode. */ readOnly?: boolean },
  ): Tellin.Program;
}

declare namespace Tellin {
  /**
   * What the plugin needs. It stays off until the user has granted all of it. The `permissions`
   * export is this, or a function from the plugin's settings to this.
   */
  interface Permissions {
    /** The conversation's content. */
    session?: boolean;
    agent?: boolean;
    model?: boolean;
    /** Paths: relative to the workspace, absolute, or from `~/`. Each covers all below it. */
    read?: string[];
    write?: string[];
    /** Hosts for `fetch`, such as `api.github.com`, `*.example.com` or `localhost:8080`. */
    http?: string[];
    /** `fetch` to the hosts that the user allows commands. In a tool or command, it asks about others. */
    allowedHosts?: boolean;
    /** Programs: by name, by absolute path, by their path in the workspace, or the plugin's own as `package:NAME`. They reach `http` too. */
    exec?: string[];
    /** Environment variables, each by its whole name. For a key, prefer `secrets`. */
    env?: string[];
    /** Headers that tellin fills from an environment variable, unseen by the plugin. */
    secrets?: { host: string; header: string; variable: string; prefix?: string }[];
    /** CPU time for one call, up to 600000, where the usual 3000 is too little. */
    cpuMs?: number;
    /** Memory, up to 2048, where the usual 64 is too little. */
    memoryMb?: number;
  }

  interface Files {
    /** The folder of a plugin that is one. Its files read with no permission, as they were approved. */
    readonly packageFolder?: string;
    /** A private folder that needs no permission. Programs cannot reach it. */
    readonly dataFolder: string;
    read(path: string): Promise<string>;
    readBytes(path: string, part?: { offset: number; length: number }): Promise<Uint8Array>;
    list(path: string): Promise<FileEntry[]>;
    /** Undefined if nothing is there. `modified` is in epoch milliseconds. */
    stat(
      path: string,
      options?: { follow?: boolean },
    ): Promise<{ kind: FileEntry["kind"]; size: number; modified: number; mode: number } | undefined>;
    realPath(path: string): Promise<string>;
    readLink(path: string): Promise<string>;
    /** Like `append`, `create` and `makeFolder`, it makes the folders above. */
    write(path: string, data: string | Uint8Array): Promise<void>;
    append(path: string, data: string | Uint8Array): Promise<void>;
    /** Fails with the code `exists` if the name is taken. */
    create(path: string, data: string | Uint8Array): Promise<void>;
    makeFolder(path: string): Promise<void>;
    remove(path: string, options?: { recursive?: boolean }): Promise<void>;
    rename(path: string, to: string): Promise<void>;
  }

  interface CommandSpec {
    description: string;
    /** How to write the arguments, such as `[what to keep]`. */
    hint?: string;
    /** A chord with `ctrl` or `alt`, such as `ctrl+alt+p`, where it is otherwise unbound. */
    key?: string;
    /** Suggests whole argument strings, given what is typed so far. */
    complete?(args: string): Awaitable<Choice[]>;
    /** `complete` is also given a prompt's words that begin with this. A choice's first word is put in. */
    sign?: "#" | "$" | "%" | "&" | "+" | ":" | "~";
  }

  interface ToolSpec {
    description: string;
    /** A JSON Schema for the input, which is an object. A zod or TypeBox schema will do. */
    parameters?: object;
    /** The tool changes nothing but the plugin's own state and display. */
    readOnly?: boolean;
    /** The string parameter that says what a call is about, then any that says where. Calls are shown by it. */
    subject?: string | [what: string, where: string];
    /** It is not offered in a headless run, or to a child agent. */
    needsUser?: boolean;
    /** What the tool does with its subject. */
    kind?: Data.ToolKind;
    /**
     * The tool is read-only itself, and changes things only through `t.tools` and `t.agent.spawn`,
     * where each call is cleared by itself. It says how neighbouring calls of it run.
     */
    delegates?: "in-order" | "side-by-side";
  }

  /** A running command or tool call. */
  interface Call {
    /** Aborts when the user cancels. */
    readonly signal: AbortSignal;
    /**
     * For a promise that other code settles, such as a program's reader: after it `t` acts for
     * this call again, and a cancel rejects it.
     */
    follow<T>(promise: Promise<T>): Promise<T>;
  }

  interface Abortable {
    signal?: AbortSignal;
  }

  interface ProgramOptions extends Abortable {
    /** A folder of the workspace. */
    cwd?: string;
    /** Added to what a command has. */
    env?: Record<string, string | undefined>;
  }

  /** A program waits while nobody reads what it prints. */
  interface Program {
    readonly stdin: { write(data: string | Uint8Array): Promise<void>; close(): Promise<void> };
    readonly stdout: Reader;
    readonly stderr: Reader;
    /** The exit status, or 128 plus the signal that ended it. */
    readonly exited: Promise<number>;
    /** Ends it and all that it started. */
    kill(): void;
  }

  interface Reader extends AsyncIterable<Uint8Array> {
    /** The next chunk, or nothing at the end. */
    read(): Promise<Uint8Array | undefined>;
    lines(): AsyncIterable<string>;
    /** All the rest. */
    text(): Promise<string>;
    close(): void;
  }

  interface Assignment extends Abortable {
    prompt: string;
    /** What the user is shown, such as `explorer`. */
    name?: string;
    /** Follows the usual system prompt. */
    system?: string;
    /** By default all of the parent's. */
    tools?: string[];
    /** `provider/id`; by default the parent's. */
    model?: string;
    /** It has `read-only` mode, and only the tools that can keep to that. */
    readOnly?: boolean;
    /** By default 100, and at most 1000. */
    maxSteps?: number;
    /** US dollars. It holds where the model's price is known. */
    maxCost?: number;
    /** It outlasts the call that starts it, and the turn. */
    background?: boolean;
  }

  interface Report {
    id: string;
    outcome: Data.Outcome;
    /** Its last words, which are its answer if it completed. */
    text: string;
    error?: string;
    steps: number;
    usage: Usage;
  }

  interface ProviderSpec {
    /** The address before the protocol's path, such as `https://llm.example.com/v1`. */
    baseUrl: string;
    protocol?: "chat" | "responses" | "anthropic";
    /** The first is the default. With none, the server's list is used. */
    models?: {
      id: string;
      contextWindow?: number;
      maxOutputTokens?: number;
      images?: boolean;
      /** Lowest first. */
      efforts?: string[];
      /** US dollars per million tokens. */
      price?: { input: number; output: number; cacheRead?: number; cacheWrite?: number };
    }[];
  }

  interface DialogOptions extends Abortable {
    /** It closes by itself after this long, and counts down to that. */
    timeoutMs?: number;
  }

  /** Its label is its key, unless it has one. With `other`, the user may type their own answer. */
  type Field = { label?: string } & (
    | { type: "line" | "text"; value?: string }
    | { type: "toggle"; value?: boolean }
    | { type: "one"; choices: Choice[]; other?: boolean }
    | { type: "many"; choices: Choice[]; chosen?: Choice[] }
  );
  type ValueOf<F> = F extends { type: "toggle" }
    ? boolean
    : F extends { type: "many"; choices: (infer C)[] }
      ? C[]
      : F extends { type: "one"; choices: (infer C)[] }
        ? C | (F extends { other: true } ? string : never)
        : string;

  /** What waits in a session that is opened: a `prompt` is sent, and a `draft` is left in the editor. */
  interface Opening {
    name?: string;
    prompt?: string;
    draft?: string;
  }

  interface ToolCall {
    id: string;
    name: string;
    input: any;
  }

  interface ToolOutput {
    content: Content | Content[];
    isError?: boolean;
    /** Drawn in place of `content`. The model never sees it. */
    card?: Card;
    /** A few words for the card's edge. */
    status?: string;
    /** From a tool: the turn ends once this step's calls have their results. */
    endTurn?: boolean;
  }

  interface Prompt {
    text: string;
    /** The plugin that sent it, unless the user did. */
    plugin?: string;
    /** It joins a turn that has had a step already. */
    steering: boolean;
  }

  interface Switch {
    kind: "new" | "resume" | "fork" | "rewind";
    /** For a rewind: that of the first `turn/start` to be left behind. */
    seq?: number;
  }

  interface OldResult {
    seq: number;
    call: ToolCall;
    isError: boolean;
    /** An estimate of its size now, and of all that follows it. */
    tokens: number;
    tokensAfter: number;
    /** Where the `read` tool finds it as it was logged, if the model has that tool. */
    path?: string;
  }

  type Verdict = { ask: string } | { deny: string };
  type Choice = string | { label: string; detail?: string };
  type Content = string | { text: string } | { image: { mediaType: string; data: Uint8Array } };
  /** A string is shown as it is, line for line. */
  type Card = string | Data.Card;
  type Awaitable<T> = T | Promise<T>;

  interface Message {
    role: "user" | "assistant" | "tool";
    content: Content[];
    /** The text parts of `content`. */
    text: string;
    calls: ToolCall[];
    /** The id of the call that a tool message answers. */
    answers?: string;
  }

  /** Values are stored as JSON. */
  interface State {
    get<T = any>(key: string): T | undefined;
    set(key: string, value: unknown): void;
    /**
     * Changes a value without losing another running tellin's change to it, and gives the new one.
     * `change` runs again if that came first.
     */
    update<T = any>(key: string, change: (value: T | undefined) => T): T;
    delete(key: string): void;
    keys(): string[];
  }

  interface SessionInfo {
    id: string;
    workspace: string;
    model: string;
    mode: Data.Mode;
    /** A turn or a compaction is under way. */
    busy: boolean;
    /** A user can answer dialogs. */
    interactive: boolean;
    /** The estimated size of the next request, in tokens. */
    context: number;
    /** The model's context window, where known. */
    window?: number;
    usage: Usage;
  }

  interface Usage {
    input: number;
    output: number;
    cacheRead: number;
    cacheWrite: number;
    /** US dollars, where the price is known. */
    cost?: number;
  }

  interface FileEntry {
    name: string;
    kind: "file" | "folder" | "link" | "other";
    size: number;
  }

  interface HostError extends Error {
    code: "denied" | "cancelled" | "busy" | "not-found" | "invalid" | "limit" | "failed"
      | "exists" | "is-folder" | "not-folder" | "not-empty" | "cannot-move";
  }

  type Kind = keyof Data.Kinds;
  type Pattern = Kind | "*" | `${string}/*`;
  type Matching<P> = P extends `${infer Family}*` ? Extract<Kind, `${Family}${string}`> : P & Kind;
  /** `time` is in epoch milliseconds. */
  type Event<P extends Pattern = "*"> = {
    [K in Kind]: { seq: number; time: number; type: K; data: Data.Kinds[K] };
  }[Matching<P>];
}

// All below is generated from tellin's event types.

declare namespace Tellin.Data {
  /** The data of each kind of event. */
  interface Kinds {
    "session/start": SessionStart;
    "session/resume": SessionResume;
    "session/name": SessionName;
    "session/mode": SessionMode;
    "request/prefix": RequestPrefix;
    "turn/start": TurnStart;
    "turn/end": TurnEnd;
    "step/start": StepStart;
    "step/end": StepEnd;
    "user/queued": UserQueued;
    "user/withdrawn": UserWithdrawn;
    "user/message": UserMessage;
    "assistant/chunk": AssistantChunk;
    "assistant/message": AssistantMessage;
    "tool/call": ToolCall;
    "tool/result": ToolResult;
    "inner/call": InnerCall;
    "inner/result": InnerResult;
    "child/start": ChildStart;
    "child/end": ChildEnd;
    "llm/retry": LlmRetry;
    "llm/usage": LlmUsage;
    "compact/start": CompactStart;
    "compact/summary": CompactSummary;
    "compact/end": CompactEnd;
    "context/rewrite": ContextRewrite;
    "command/run": CommandRun;
    "command/done": CommandDone;
    "file/read": FileRead;
    "file/change": FileChange;
    "file/restore": FileRestore;
    "checkpoint/save": CheckpointSave;
    "turn/changes": TurnChanges;
    "undo/start": UndoStart;
    "undo/end": UndoEnd;
    "plugin/state": PluginState;
    "plugin/usage": PluginUsage;
    "ui/notice": UiNotice;
    "ui/card": UiCard;
    "session/saving": SessionSaving;
    "session/usage": SessionUsage;
    "model/select": ModelSelect;
    "mode/select": ModeSelect;
    "turn/cancel": TurnCancel;
    "tool/output": ToolOutput;
    "child/event": ChildEvent;
    "child/show": ChildShow;
    "job/count": JobCount;
    "checkpoint/state": CheckpointState;
    "checkpoint/wait": CheckpointWait;
    "plugin/wait": PluginWait;
    "plugin/message": PluginMessage;
    "wire/request": WireRequest;
    "wire/response": WireResponse;
    "wire/event": WireEvent;
    "ask/open": AskOpen;
    "ask/close": AskClose;
    "command/list": CommandList;
    "ui/panel": UiPanel;
    "ui/footer": UiFooter;
    "ui/draft": UiDraft;
    "ui/notify": UiNotify;
    "ui/exit": UiExit;
  }

  /** The first record of every log. */
  type SessionStart = {
    /** The log's format version. */
    version: number;
    id: string;
    /** The workspace. */
    cwd: string;
    /** The session that this one was forked from. */
    parent?: string | null;
    /** The mode that it began in. */
    mode?: Mode | null;
    /** What tells the workspace from every other folder, even once it is renamed. */
    folder?: string | null;
  };

  /** How much the agent's tools may do without asking, from least to most. */
  type Mode = "read-only" | "workspace" | "full";

  /** A process opened the session again. Whatever was open before this record is over. */
  type SessionResume = Record<string, never>;

  type SessionName = {
    name: string;
  };

  /** The session's mode changed. A resume has no wider one, unless a flag gives it. */
  type SessionMode = {
    mode: Mode;
  };

  /** The system prompt and tools of every request from here on. Logged when they change. */
  type RequestPrefix = {
    system: string;
    tools: Array<ToolSpec>;
  };

  /** A tool as the model is told of it, and as a front end shows it. */
  type ToolSpec = {
    name: string;
    description: string;
    /** A JSON Schema for the input. */
    parameters: any;
    kind?: ToolKind;
    /** The parameter that says what a call is about, then any that says where. */
    subject?: Array<string>;
  };

  /** What a tool does with its subject. */
  type ToolKind = "search" | "fetch" | "other" | "read" | "edit" | "execute";

  /** A prompt set the agent to work. Turns count from 1. */
  type TurnStart = {
    turn: number;
  };

  type TurnEnd = {
    turn: number;
    outcome: Outcome;
    /** What went wrong and what to do next. */
    error?: string | null;
    /** Absent where the process died. */
    totals?: TurnTotals | null;
  };

  /** How a turn or a step ended. */
  type Outcome = "completed" | "cancelled" | "failed" | "max_steps" | "interrupted";

  /** A turn's steps, added up. */
  type TurnTotals = {
    /** Without attempts that were made again. */
    steps: number;
    /** Milliseconds of model wait, thinking, response and tools. */
    buckets: Array<number>;
    /** US dollars; absent where a price is unknown. */
    cost?: number | null;
  };

  /** A model request begins. Steps count from 1 within a turn; each attempt has its own start. */
  type StepStart = {
    turn: number;
    step: number;
    /** `provider/id`. */
    model: string;
  };

  /** The request and the tools that it called are done. */
  type StepEnd = {
    turn: number;
    step: number;
    outcome: Outcome;
  };

  /** A prompt was accepted. It waits until a `user/message` or `user/withdrawn` names it. */
  type UserQueued = {
    /** Unique within the session. */
    id: number;
    delivery: Delivery;
    message: UserMessage;
  };

  /** When a prompt reaches the model. */
  type Delivery = "steer" | "follow_up" | "context";

  /** A message joined the model's history, in the user's role. */
  type UserMessage = {
    /** Exactly what the model sees. */
    content: Array<Content>;
    /** What the transcript shows, where that differs: the line as it was typed. */
    display?: string | null;
    source?: Source;
    /** The `user/queued` that this delivers. */
    queued?: number | null;
  };

  /** A part of a prompt or of a tool's result. */
  type Content = {
    text: string;
  } | {
    image: {
      media_type: string;
      blob: string;
    };
  };

  /** Who wrote a `user/message`. */
  type Source = "user" | "shell" | {
    plugin: string;
  } | {
    instructions: string;
  } | "host";

  /** Prompts will not reach the model: they were taken back, a plugin handled them, or there was no room. */
  type UserWithdrawn = {
    ids: Array<number>;
  };

  /** The model's stream moved on. Without `delta` it is a block start, and only those are logged. */
  type AssistantChunk = {
    kind: ChunkKind;
    delta?: string | null;
  };

  type ChunkKind = "reasoning" | "text" | "tool_call";

  /** The model's whole reply. It replaces the deltas that came before it. */
  type AssistantMessage = {
    /** `provider/id`. Reasoning and opaque data are only ever sent back to this model. */
    model: string;
    blocks: Array<Block>;
    stop: Stop;
    usage?: Usage | null;
  };

  /** A part of a reply. `opaque` is what the provider wants back: signatures, encrypted items. */
  type Block = {
    reasoning: {
      text: string;
      opaque?: any;
    };
  } | {
    text: {
      text: string;
      opaque?: any;
    };
  } | {
    tool_call: {
      id: string;
      name: string;
      /** The JSON text as the model wrote it, which may be malformed. */
      arguments: string;
      opaque?: any;
    };
  };

  /** Why a reply ended. */
  type Stop = "done" | "length" | "refusal" | "cancelled" | "failed";

  /** What one or more requests used. */
  type Usage = {
    /** All input tokens, cached ones included. */
    input: number;
    /** All output tokens, reasoning included. */
    output: number;
    cache_read?: number;
    cache_write?: number;
    /** US dollars; absent where the price is unknown. */
    cost?: number | null;
  };

  /** A tool call is about to be guarded, approved and run, if it is valid. */
  type ToolCall = {
    id: string;
    name: string;
    /** The parsed arguments, or their text where they are not JSON. */
    input: any;
    /** As in the tool's spec. */
    kind?: ToolKind;
    /** The parameter that says what the call is about, then any that says where. */
    subject?: Array<string>;
    /** The plugins that changed `input`, which is what runs. The reply has what the model wrote. */
    changed_by?: Array<string>;
  };

  /** The one result of a call. */
  type ToolResult = {
    id: string;
    content: Array<Content>;
    is_error?: boolean;
    /** Drawn in place of `content`. */
    card?: Card | null;
    /** A few words to show beside the call, such as `exit 101`. */
    status?: string | null;
    /** It ran a command with no sandbox. */
    unconfined?: boolean;
  };

  /** Data for the host to draw. The model never sees it. */
  type Card = {
    text: string;
  } | {
    markdown: string;
  } | {
    code: {
      language: string;
      text: string;
    };
  } | {
    diff: {
      path: string;
      unified: string;
    };
  } | {
    table: {
      header: Array<string>;
      rows: Array<Array<string>>;
    };
  };

  /** A plugin calls a tool. The call is validated, guarded and approved as the model's are. */
  type InnerCall = {
    plugin: string;
    /** The call of the plugin's own tool, if one is running. */
    within?: string | null;
    call: ToolCall;
  };

  /** The one result of an `inner/call`. Long text is cut here, but not for the plugin. */
  type InnerResult = {
    result: ToolResult;
  };

  /** A child agent begins. Its log is `ID.jsonl` among this session's blobs. */
  type ChildStart = {
    id: string;
    plugin: string;
    /** The tool call that started it, if one did. */
    within?: string | null;
    /** What the user is shown, such as `explorer`. */
    name: string;
    /** The start of its prompt. */
    task: string;
    /** `provider/id`. */
    model: string;
    /** It may outlast the call and the turn. */
    background?: boolean;
  };

  type ChildEnd = {
    id: string;
    outcome: Outcome;
    error?: string | null;
    steps: number;
    /** Already in this session's totals, as `plugin/usage`. */
    usage: Usage;
  };

  /** A request failed and will be made again. If a step is open, this discards it and its output, and it gets no `step/end`. */
  type LlmRetry = {
    /** The coming retry, from 1 to `max`. */
    attempt: number;
    max: number;
    delay_ms: number;
    /** A few words, such as `rate limited`. */
    reason: string;
    /** The whole message, in the provider's words. */
    error: string;
  };

  /** What a request cost whose reply was not kept: it failed, was cancelled, or was a summary that could not be used. */
  type LlmUsage = {
    usage: Usage;
  };

  /** Compaction begins. `turn` is `null` when the agent was idle. */
  type CompactStart = {
    turn: number | null;
  };

  /** The model's history was shortened. The transcript never is. */
  type CompactSummary = {
    /** Stands in for the messages before `keep_from`. Absent when output was only pruned. */
    summary: string | null;
    /** The `seq` from which messages stay verbatim. */
    keep_from: number;
    /** Earlier messages that stay verbatim too: instructions and the current request. */
    keep?: Array<number>;
    /** Long tool results before this `seq` are cut down to their ends. */
    prune_before?: number;
    /** The bytes that each of those keeps, if not 400. */
    prune_to?: number | null;
    /** Estimates of the context's size. */
    tokens_before: number;
    tokens_after: number;
    usage?: Usage | null;
  };

  type CompactEnd = {
    turn: number | null;
    /** Why nothing changed. */
    error?: string | null;
  };

  /** A plugin replaced old results in the model's history. The transcript keeps them. */
  type ContextRewrite = {
    plugin: string;
    results: Array<RewrittenResult>;
  };

  type RewrittenResult = {
    /** Of the `tool/result`. */
    seq: number;
    /** Of its call. */
    id: string;
    /** All that the model sees of it from here on. */
    text: string;
  };

  /** A slash command begins. */
  type CommandRun = {
    /** Unique within the session. */
    id: number;
    /** Without the slash. `!` is the user's shell command. */
    name: string;
    args: string;
    /** The plugin that runs it; absent for the host's own commands. */
    plugin?: string | null;
  };

  type CommandDone = {
    id: number;
    output?: Card | null;
    error?: string | null;
  };

  /** The `read` call `id` showed the byte `ranges` of a file's text, which has `size` bytes. */
  type FileRead = {
    id: string;
    path: string;
    /** Of the whole file, as in `file/change`. No blob is kept. */
    hash: string;
    ranges: Array<Array<number>>;
    size: number;
  };

  /** A file tool is about to change a file. `null` means no file. Where it replaces one that is not `covered` by a checkpoint, the hashes name blobs. */
  type FileChange = {
    path: string;
    before: string | null;
    after: string | null;
    covered?: boolean;
    /** A child agent makes the change, so this session's model has not seen it. */
    by_child?: boolean;
  };

  /** The `file/change` events with these `seq`s were undone. */
  type FileRestore = {
    changes: Array<number>;
  };

  /** A checkpoint of the workspace was stored. Only a turn that may change something has any. */
  type CheckpointSave = {
    moment: CheckpointMoment;
    id: string;
    beside_jobs?: boolean;
    /** A confined process was running, so it may hold a git hook that was later put back. */
    unvetted?: boolean;
    /** Given at the start of a turn. */
    place?: CheckpointPlace | null;
  };

  type CheckpointMoment = "end" | "start" | "step";

  /** Where checkpoints are kept, and what they are of. */
  type CheckpointPlace = {
    /** A name in the data folder's `checkpoints`. A session has only one. */
    store: string;
    /** The workspace. */
    cwd: string;
    /** The working tree, then any git folder outside it. */
    roots: Array<string>;
  };

  /** What a turn has changed, just before its `turn/end`. A turn that changed nothing has none. */
  type TurnChanges = {
    turn: number;
    /** The first 200. */
    files: Array<ChangedFile>;
    /** How many more there are. */
    more?: number;
    /** Git's own data changed too. */
    repository?: boolean;
  };

  type ChangedFile = {
    /** From the workspace, or absolute if outside it. A folder's ends in `/`. */
    path: string;
    change: ChangeKind;
  };

  type ChangeKind = "added" | "deleted" | "modified";

  /** Changes are about to be taken back, or made again. It holds once `undo/end` follows. */
  type UndoStart = {
    redo: boolean;
    /** The `seq` of each `turn/start`, or of the `checkpoint/save` after which a job went on. */
    of: Array<number>;
    /** The workspace as it is, and as it will be. */
    checkpoints?: Array<string> | null;
    /** What happens to files that no checkpoint covers. */
    files?: Array<FileChange>;
    /** As in `checkpoint/save`. */
    unvetted?: boolean;
    /** The user let it replace something newer. */
    forced?: boolean;
  };

  type UndoEnd = Record<string, never>;

  /** A plugin set a key of its per-session state; `null` removes it. */
  type PluginState = {
    plugin: string;
    key: string;
    value: string | null;
  };

  /** A plugin made a model request of its own. */
  type PluginUsage = {
    plugin: string;
    usage: Usage;
  };

  /** A line in the transcript. */
  type UiNotice = {
    plugin?: string | null;
    level: Level;
    text: string;
  };

  type Level = "warning" | "error" | "info";

  /** A card in the transcript. */
  type UiCard = {
    plugin?: string | null;
    title: string;
    card: Card;
  };

  /** Writing the log failed, or works again. */
  type SessionSaving = {
    error: string | null;
  };

  /** The session's totals changed. */
  type SessionUsage = {
    total: Usage;
    /** The estimated size of the next request, in tokens. */
    context: number;
  };

  /** The model in use, or what is known of it, changed. */
  type ModelSelect = {
    /** `provider/id`. */
    model: string;
    effort: string | null;
    /** The context window in tokens, where known. */
    window: number | null;
    /** The replies come from a script, not from a model. */
    scripted?: boolean;
  };

  type ModeSelect = {
    mode: Mode;
    /** Whether commands can really be confined here. Where not, each one asks. */
    sandboxed: boolean;
  };

  /** The user cancelled, and the turn is winding down. */
  type TurnCancel = Record<string, never>;

  /** More output from a running call, for its card. */
  type ToolOutput = {
    id: string;
    text: string;
  };

  /** Something happened in a running child. Of its deltas one a second comes, without its text. */
  type ChildEvent = {
    id: string;
    event: any;
  };

  /** The user is to be shown a child's transcript. */
  type ChildShow = {
    id: string;
  };

  /** The number of background jobs changed. */
  type JobCount = {
    running: number;
  };

  /** Taking checkpoints failed, so that undo is off, or works again. */
  type CheckpointState = {
    error: string | null;
  };

  /** The turn began, or stopped, waiting for a slow checkpoint. */
  type CheckpointWait = {
    waiting: boolean;
  };

  /** The session began, or stopped, waiting for a plugin. */
  type PluginWait = {
    plugin: string;
    waiting: boolean;
  };

  /** A plugin's word to other plugins. */
  type PluginMessage = {
    plugin: string;
    topic: string;
    data: any;
  };

  /** A request as it goes to the provider. There are `wire/*` events only while a plugin asks for them. */
  type WireRequest = {
    body: string;
  };

  /** The start of the provider's response. A refusal comes without its headers. */
  type WireResponse = {
    status: number;
    headers: Record<string, never>;
  };

  /** One event of the provider's stream, as it came. */
  type WireEvent = {
    data: string;
  };

  /** Work waits for the user's answer, until the matching `ask/close`. */
  type AskOpen = {
    id: number;
    /** The plugin that asks. Plugins cannot ask for approvals. */
    plugin?: string | null;
    /** The id of the child agent that waits for the answer. */
    child?: string | null;
    question: Question;
    /** When it closes by itself, in epoch milliseconds. */
    deadline?: number | null;
  };

  type Question = {
    approval: Approval;
  } | {
    select: {
      title: string;
      choices: Array<Choice>;
      /** The index of the choice that holds now, on which the list opens. */
      current?: number | null;
    };
  } | {
    confirm: {
      title: string;
      detail: Array<Card>;
    };
  } | {
    input: {
      title: string;
      secret: boolean;
    };
  } | {
    form: Form;
  };

  /** A request for a right. Answered by `No`, or by a yes that it offers. */
  type Approval = {
    /** Such as `Run this command outside the sandbox?` */
    title: string;
    /** Why it needs asking. */
    reason: string;
    /** The exact command, diff or permissions. */
    detail: Array<Card>;
    /** What a yes for the session would cover. Without it, that answer is not offered. */
    scope: string | null;
    /** `scope` can also be allowed for good: `YesForProject` and `YesEverywhere` are offered. */
    lasting: boolean;
    /** The tool call that waits, if any. */
    call: string | null;
  };

  type Choice = {
    label: string;
    /** Shown dim beside the label, and searched with it. */
    detail: string;
  };

  type Form = {
    title: string;
    /** What the user should know before answering. It may be empty. */
    text: string;
    fields: Array<FormField>;
  };

  type FormField = {
    /** It may be empty where the title says enough. */
    label: string;
    kind: FieldKind;
  };

  /** What a field takes, with what it holds at first. */
  type FieldKind = {
    line: string;
  } | {
    text: string;
  } | {
    toggle: boolean;
  } | {
    one: {
      choices: Array<Choice>;
      other: boolean;
    };
  } | {
    many: {
      choices: Array<Choice>;
      chosen: Array<number>;
    };
  };

  type AskClose = {
    id: number;
  };

  /** The set of commands changed. */
  type CommandList = {
    commands: Array<CommandSpec>;
  };

  /** A slash command as help and completion show it. */
  type CommandSpec = {
    /** Without the slash. */
    name: string;
    description: string;
    /** How to write the arguments, such as `[what to keep]`. */
    hint?: string | null;
    /** A chord that runs it, such as `ctrl+alt+p`. It counts only where it is otherwise unbound. */
    key?: string | null;
    /** It also completes the words of a prompt that begin with this, such as `#`. */
    sign?: string | null;
    plugin?: string | null;
  };

  /** Sets a plugin's panel above the editor; `null` removes it. */
  type UiPanel = {
    plugin: string;
    key: string;
    card: Card | null;
  };

  /** Sets a plugin's footer item; `null` removes it. */
  type UiFooter = {
    plugin: string;
    key: string;
    text: string | null;
  };

  /** Text for the editor, such as a prompt handed back by a cancel. What the user has typed is kept, after it. */
  type UiDraft = {
    plugin?: string | null;
    text: string;
  };

  /** A plugin's word for a user who may be in another window. */
  type UiNotify = {
    plugin: string;
    text: string;
  };

  /** A plugin asked for the terminal to be left, and the session's work is done. */
  type UiExit = {
    plugin: string;
  };
}
