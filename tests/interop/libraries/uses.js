// A typical use of each library. Node and tellin must give the same results.

const MARKDOWN = "# Title\n\n- *one*\n- [two](https://example.com)\n\n| a |\n|---|\n| `b` |\n";
const HTML =
  "<h1>Title</h1><ul><li><em>one</em></li><li><a href='/two'>two &amp; more</a></li></ul>";
const YAML = "a: &x [1, 2]\nb: *x\nc: |\n  text\n";

/** By the specifier that each is imported with. @type {Record<string, (library: any) => unknown>} */
export const uses = {
  "@sinclair/typebox": ({ Type }) => Type.Object({ a: Type.Optional(Type.Integer()) }),
  ajv({ default: Ajv }) {
    const validate = new Ajv().compile({ type: "array", items: { type: "string" } });
    return [validate(["a"]), validate([1]), validate.errors];
  },
  chalk: ({ Chalk }) => new Chalk({ level: 3 }).bold.hex("#f80")("text"),
  "cheerio/slim": ({ load }) => load(HTML)("li:last-child a").text(),
  "cross-spawn": ({ default: spawn }) => spawn.sync("cat", [], { input: "a" }).stdout.toString(),
  "date-fns": ({ addMonths, format }) => format(addMonths(new Date(2024, 0, 31), 1), "PPPP"),
  dayjs: ({ default: dayjs }) => dayjs("2024-01-31").add(1, "month").format("dddd D MMMM"),
  diff: ({ createPatch }) => createPatch("a.txt", "a\nb\n", "a\nc\n"),
  dotenv: ({ default: dotenv }) => dotenv.parse(Buffer.from("A=1\n# no\nB='two words'")),
  async "fast-glob"({ default: glob }) {
    return [glob.sync("src/**/*.{rs,md}").sort(), await glob("**/b.*")];
  },
  "fast-xml-parser": ({ XMLParser }) => new XMLParser({ ignoreAttributes: false }).parse(HTML),
  async "fs-extra"({ default: fs }) {
    await fs.outputJson("made/a/b.json", { a: 1 });
    await fs.move("made/a", "made/c");
    const found = [fs.readJsonSync("made/c/b.json"), await fs.pathExists("made/a")];
    await fs.remove("made");
    return found;
  },
  handlebars: ({ default: own }) => own.compile("{{#each a}}<{{.}}>{{/each}}")({ a: [1, "&"] }),
  "js-yaml": ({ load, dump }) => dump(load(YAML)),
  ky({ default: ky }) {
    const fetch = async (request) => Response.json([request.url, await request.json()]);
    return ky.post("https://example.com", { json: { a: 1 }, searchParams: { q: 2 }, fetch }).json();
  },
  lodash: ({ default: _ }) => _.merge(_.groupBy([1.1, 1.2, 2], Math.floor), _.cloneDeep({ a: [] })),
  marked: ({ marked }) => marked.parse(MARKDOWN),
  minimatch: ({ minimatch }) =>
    ["a/b.ts", "a/.b.ts"].map((name) => minimatch(name, "**/*.{js,ts}")),
  nanoid: ({ nanoid }) => [/^[\w-]{21}$/.test(nanoid()), nanoid() === nanoid()],
  "p-limit": ({ default: limit }) => limit(2).map([1, 2, 3], async (number) => number * 2),
  papaparse: ({ default: Papa }) => Papa.parse('a,b\r\n1,"x,y"', { header: true }).data,
  prettier: ({ format }) => format("const a:number[]=[1,2];if(a){b()}", { parser: "babel-ts" }),
  semver: ({ default: semver }) => semver.maxSatisfying(["1.2.3", "1.9.0", "2.0.0"], "^1.2"),
  turndown: ({ default: Turndown }) => new Turndown().turndown(HTML),
  uuid: ({ v3, v4, v5, version }) => [v3("a", v3.DNS), v5("a", v5.DNS), version(v4())],
  async "vscode-jsonrpc/node"({ createMessageConnection }) {
    // `cat` sends the request back, and then the answer.
    const cat = (await import("node:child_process")).spawn("cat");
    const connection = createMessageConnection(cat.stdout, cat.stdin);
    connection.onRequest("double", ({ number }) => number * 2);
    connection.listen();
    return connection.sendRequest("double", { number: 21 }).finally(() => cat.stdin.end());
  },
  yaml: ({ parse, stringify }) => stringify(parse(YAML)),
  zod: ({ z }) => z.object({ a: z.email(), b: z.number() }).safeParse({ a: "no" }).error.issues,
};

/** @param {string} name */
export const use = async (name) => JSON.stringify(await uses[name](await import(name)));
