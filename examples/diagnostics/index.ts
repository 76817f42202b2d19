// Tells the model of the errors in each file that it changes. The language server starts with the
// first edit and stays alive, in the sandbox, unable to write. By default it is the project's own
// TypeScript 7.
//
//   [plugins.diagnostics.settings]
//   command = ["pyright-langserver", "--stdio"]
//   languages = { py = "python" }
import { type Diagnostic, Server } from "./server.ts";

const LANGUAGES = { ts: "typescript", tsx: "typescriptreact", js: "javascript" };
const MOST_SHOWN = 20;

const command = (settings: Tellin["settings"]): string[] =>
  settings.command ?? ["node_modules/.bin/tsc", "--lsp", "--stdio"];

export function permissions(settings: Tellin["settings"]): Tellin.Permissions {
  return { read: ["."], exec: command(settings).slice(0, 1) };
}

const describe = ({ range: { start }, message }: Diagnostic): string =>
  `${start.line + 1}:${start.character + 1} ${message}`;

export default function (t: Tellin) {
  const languages: Record<string, string> = t.settings.languages ?? LANGUAGES;
  let server: Server | undefined;

  async function problems(path: string, language: string): Promise<Diagnostic[]> {
    const [file, root] = [await t.files.realPath(path), await t.files.realPath(".")];
    if (!server?.isAlive) {
      const [program, ...args] = command(t.settings);
      server = new Server(t.spawn(program, args, { readOnly: true }), root);
    }
    return server.check(file, language, await t.files.read(file));
  }

  t.transformResult(async (result, call) => {
    if (result.isError || !["edit", "write"].includes(call.name)) return;
    const path: string = call.input.path;
    const language = languages[path.slice(path.lastIndexOf(".") + 1).toLowerCase()];
    if (!language) return;
    // A transform that throws withholds the result, so a server's failure only goes to the log.
    const found = (await problems(path, language).catch(console.warn)) ?? [];
    const serious = found.filter(({ severity = 1 }) => severity <= 2);
    if (serious.length === 0) return;
    const lines = serious.slice(0, MOST_SHOWN).map(describe).join("\n");
    return { ...result, content: `${result.text}\n\nProblems in ${path} (${serious.length}):\n${lines}` };
  });
}
