// Makes one CommonJS file of each library in ../dist/libraries, and gathers their licences.

import { mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const OUT = "../dist/libraries";

/** By the name that the runtime imports each with, after `tellin:libraries/`. */
const LIBRARIES = {
  buffer: "buffer/index.js",
  clone: "@ungap/structured-clone/cjs/index.js",
  events: "events/events.js",
  inspect: "node-inspect-extracted/dist/inspect.js",
  path: "path-browserify/index.js",
  querystring: "fast-querystring/lib/index.js",
  stream: "readable-stream/lib/stream.js",
  "string-decoder": "string_decoder/lib/string_decoder.js",
  "web-streams": "web-streams-polyfill/dist/ponyfill.js",
};

/** Libraries share the runtime's own modules, so that there is one `Buffer`. */
const shared = {
  name: "shared",
  setup(bundler) {
    const filter = /^(abort-controller|(safe-)?buffer|events|process|string_decoder)\/?$/;
    bundler.onResolve({ filter }, ({ path }) => ({
      path: path.replace(/^safe-|\/$/g, ""),
      external: true,
    }));
  },
};

rmSync(OUT, { recursive: true, force: true });
mkdirSync(OUT, { recursive: true });
const { metafile } = await build({
  entryPoints: Object.entries(LIBRARIES).map(([out, file]) => ({
    in: `./node_modules/${file}`,
    out,
  })),
  outdir: OUT,
  outExtension: { ".js": ".cjs" },
  format: "cjs",
  bundle: true,
  // The library would look for the very global that it is being loaded for.
  define: { structuredClone: "undefined" },
  // Names stay, since `inspect` and error messages show them.
  minifySyntax: true,
  minifyWhitespace: true,
  legalComments: "none",
  metafile: true,
  plugins: [shared],
});

const inputs = Object.keys(metafile.inputs);
const folders = new Set(inputs.map((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)[0]));
const licences = [...folders].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const files = readdirSync(folder).filter((file) => /^licen[cs]e/i.test(file));
  const texts = files.map((file) => readFileSync(`${folder}/${file}`, "utf8").trim());
  return `\n${"=".repeat(80)}\n${name} v${version} (${license})\n\n${texts.join("\n\n")}\n`;
});
writeFileSync(`${OUT}/LICENSES.txt`, licences.join(""));
