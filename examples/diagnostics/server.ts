// As much of the Language Server Protocol as diagnostics need, whether they are pulled or pushed.
export type Diagnostic = {
  range: { start: { line: number; character: number } };
  severity?: number;
  message: string;
};

const PATIENCE_MS = 30_000;

const uriOf = (path: string): string => `file://${path.split("/").map(encodeURIComponent).join("/")}`;

async function* messages(output: Tellin.Reader): AsyncGenerator<any> {
  const decoder = new TextDecoder();
  let bytes = new Uint8Array();
  for await (const chunk of output) {
    const joined = new Uint8Array(bytes.length + chunk.length);
    joined.set(bytes);
    joined.set(chunk, bytes.length);
    for (bytes = joined; ; ) {
      const head = /^[^]*?content-length: *(\d+)[^]*?\r\n\r\n/i.exec(decoder.decode(bytes.subarray(0, 256)));
      if (!head) break;
      const end = head[0].length + Number(head[1]);
      if (bytes.length < end) break;
      yield JSON.parse(decoder.decode(bytes.subarray(head[0].length, end)));
      bytes = bytes.subarray(end);
    }
  }
}

export class Server {
  isAlive = true;
  #program: Tellin.Program;
  /** By a request's id, or by the file whose diagnostics are to be pushed. */
  #waiting = new Map<number | string, (value: any, error?: string) => void>();
  #count = 0;
  #open: string | undefined;
  #canPull: Promise<boolean>;

  constructor(program: Tellin.Program, root: string) {
    this.#program = program;
    this.#listen().catch(console.warn).finally(() => this.#end());
    this.#log().catch(console.warn);
    this.#canPull = this.#initialize(uriOf(root));
  }

  /** Only this file stays open, so the server reads every other from the disk. */
  async check(path: string, languageId: string, text: string): Promise<Diagnostic[]> {
    const canPull = await this.#canPull;
    const [uri, version] = [uriOf(path), ++this.#count];
    if (this.#open === uri) {
      this.#notify("textDocument/didChange", { textDocument: { uri, version }, contentChanges: [{ text }] });
    } else {
      if (this.#open) this.#notify("textDocument/didClose", { textDocument: { uri: this.#open } });
      this.#notify("workspace/didChangeWatchedFiles", { changes: [{ uri, type: 1 }] });
      this.#notify("textDocument/didOpen", { textDocument: { uri, version, languageId, text } });
      this.#open = uri;
    }
    if (!canPull) return this.#expect(decodeURIComponent(uri));
    return (await this.#request("textDocument/diagnostic", { textDocument: { uri } })).items ?? [];
  }

  async #initialize(rootUri: string): Promise<boolean> {
    const { capabilities } = await this.#request("initialize", {
      processId: null,
      rootUri,
      workspaceFolders: [{ uri: rootUri, name: "workspace" }],
      capabilities: { textDocument: { diagnostic: {}, publishDiagnostics: { versionSupport: true } } },
    });
    this.#notify("initialized", {});
    return Boolean(capabilities.diagnosticProvider);
  }

  async #listen(): Promise<void> {
    for await (const { id, method, params, result, error } of messages(this.#program.stdout)) {
      if (!method) this.#waiting.get(id)?.(result, error?.message);
      else if (id !== undefined) this.#send({ id, result: params?.items?.map(() => null) ?? null });
      else if (method === "textDocument/publishDiagnostics") {
        const isCurrent = (params.version ?? this.#count) === this.#count;
        if (isCurrent) this.#waiting.get(decodeURIComponent(params.uri))?.(params.diagnostics);
      }
    }
  }

  async #log(): Promise<void> {
    for await (const line of this.#program.stderr.lines()) console.log(line);
  }

  #end(): void {
    this.isAlive = false;
    this.#program.kill();
    for (const settle of this.#waiting.values()) settle(undefined, "The language server has ended");
  }

  /** A server that takes too long is ended, and the next edit starts another. */
  #expect(key: number | string): Promise<any> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.#end(), this.isAlive ? PATIENCE_MS : 0);
      this.#waiting.set(key, (value, error) => {
        clearTimeout(timer);
        this.#waiting.delete(key);
        if (error) reject(new Error(error));
        else resolve(value);
      });
    });
  }

  #request(method: string, params: object): Promise<any> {
    const id = ++this.#count;
    this.#send({ id, method, params });
    return this.#expect(id);
  }

  #notify(method: string, params: object): void {
    this.#send({ method, params });
  }

  #send(message: object): void {
    const body = JSON.stringify({ jsonrpc: "2.0", ...message });
    const length = new TextEncoder().encode(body).length;
    this.#program.stdin.write(`Content-Length: ${length}\r\n\r\n${body}`).catch(() => this.#end());
  }
}
