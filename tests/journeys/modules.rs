//! Scripts as people write them: TypeScript, packages, the web's globals and Node's modules.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tellin_testkit::{Home, Reply};

use crate::guest::{assert_has, last_said, source, try_out};
use crate::run::{run, say, with_model};

/// A plugin in `p/` with these files, whose `/x` gives what `expression` does.
fn package(head: &str, expression: &str, files: &[(&str, &str)]) -> Home {
    let home = Home::new();
    let command =
        format!("t.command('x', {{ description: 'x' }}, async () => String({expression}))");
    home.write("p/index.ts", format!("{head}\nexport default (t: Tellin) => {command};"));
    for (name, text) in files {
        home.write(format!("p/{name}"), text);
    }
    home
}

#[track_caller]
fn gives_cold_and_cached(home: &Home, expected: &str) {
    for _ in 0..2 {
        assert_eq!(try_out(home, "p", &["/x"]).ok().trim_end(), expected);
    }
}

#[test]
fn all_of_typescript_runs() {
    let head = r#"
        import { Colour, Shape, Options } from "./all";
        namespace Outer.Inner { export const depth = 2; }
        import Alias = Outer.Inner;
        const doubled = (method: any) => function (this: unknown) { return 2 * method.call(this); };
        class Square extends Shape {
            accessor name = "square";
            constructor(private readonly side: number, _?: Options) { super(); }
            @doubled override area() { return this.side ** 2; }
        }
        let state = <string>"open";
        { using _ = { [Symbol.dispose]: () => void (state = "closed") } satisfies Disposable; }"#;
    let shapes = "export const enum Colour { Red, Green = Red + 5 }
        export abstract class Shape { abstract area(): number; }
        export interface Options {}";
    let files = [
        ("all.ts", "export { Colour, Shape, Options } from './shapes.js';"),
        ("shapes.ts", shapes),
    ];
    let shown = "[Colour.Green, Alias.depth, new Square(3).area(), new Square(1).name, state]";
    gives_cold_and_cached(&package(head, shown, &files), "5,2,18,square,closed");
}

#[test]
fn typescript_can_be_commonjs() {
    let files = [(
        "old.cts",
        "import path = require('node:path');\nexport = { name: path.basename('a/b') };",
    )];
    gives_cold_and_cached(&package("import old from './old.cts';", "old.name", &files), "b");
}

#[test]
fn typescript_past_the_compilers_limits_is_refused() {
    for (text, why) in [
        (" ".repeat(5 << 20), "over the limit of 4 MB"),
        ("[".repeat(100_000), "nested too deeply"),
    ] {
        try_out(&package("import './a.ts';", "1", &[("a.ts", &text)]), "p", &[]).fails(1, why);
    }
}

#[test]
fn commonjs_and_es_modules_import_each_other() {
    let files = [
        ("package.json", r#"{"dependencies": {"old": "1", "new": "1"}}"#),
        (
            "node_modules/old/index.js",
            "#!/usr/bin/env node\nsloppy = 'sloppy'; exports.early = 1; const { Agent } = require('http');
             try { require('optional'); } catch (error) { exports.code = error.code; }
             exports.parts = [sloppy, require('./cycle'), require('./data').key, require('new').word];
             exports.connect = () => new Agent();",
        ),
        ("node_modules/old/cycle.js", "module.exports = require('.').early;"),
        ("node_modules/old/data.json", "\u{feff}{\"key\": \"json\"}"),
        ("node_modules/new/package.json", r#"{"type": "module", "exports": "./main.js"}"#),
        ("node_modules/new/main.js", "export const word = import.meta.url.split('/').pop();"),
    ];
    let head = "import old, { code, parts } from 'old';";
    let home =
        package(head, "[code, parts, require('old') === old, __filename.slice(-10)]", &files);
    gives_cold_and_cached(&home, "MODULE_NOT_FOUND,sloppy,1,json,main.js,true,p/index.ts");
    try_out(&package(head, "old.connect()", &files), "p", &["/x"])
        .fails(1, "do not have http.Agent");
}

#[test]
fn a_module_that_cannot_be_required_says_why() {
    for (required, why) in [("./index.ts", "Break the cycle"), ("./waits.mjs", "awaits at its top")]
    {
        let cjs = format!("require('{required}');");
        let files = [("a.mjs", "import './b.cjs';"), ("b.cjs", &*cjs), ("waits.mjs", "await 0;")];
        try_out(&package("import './a.mjs';", "1", &files), "p", &["/x"]).fails(1, why);
    }
}

#[test]
fn a_pattern_that_is_tried_only_at_the_start_matches_as_before() {
    let cases = r"[/^b/.test('ab'), /^a|b/.test('cb'), /^a|^b/.test('b'), /^b/m.test('a\nb'),
        /^[(]|b/.test('ab'), /^\(|b/.test('ab'), 'aaa'.replace(/^a/g, 'x'), /^a/g.flags, 'aba'.split(/^a/)]";
    gives_cold_and_cached(&package("", cases, &[]), "false,true,true,true,true,true,xaa,g,,ba");
}

#[test]
fn node_modules_reach_only_what_is_granted() {
    let head = "import fs from 'node:fs'; import os from 'node:os'; import cp from 'node:child_process';
        const code = (work: () => unknown) => { try { work(); } catch (error: any) { return error.code; } };
        const own = () => `${os.tmpdir()}/own`;";
    let attempts = "[code(() => fs.readFileSync('a.txt')), code(() => fs.writeFileSync('b.txt', '')),
        fs.existsSync('a.txt'), code(() => cp.execSync('true')), code(() => process.kill(process.pid, 0)),
        Object.keys(process.env).length, fs.writeFileSync(own(), 'mine') ?? fs.readFileSync(own())]";
    let home = package(head, attempts, &[]);
    home.write("a.txt", "");
    gives_cold_and_cached(&home, "EACCES,EACCES,false,EACCES,EPERM,0,mine");
}

#[test]
fn a_file_that_a_script_wants_private_is_so() {
    let head =
        "import fs from 'node:fs'; export const permissions = { read: ['.'], write: ['.'] };";
    let attempts = "(fs.writeFileSync('a', 'x', { mode: 0o600 }), fs.copyFileSync('a', 'b'),
        fs.closeSync(fs.openSync('c', 'w', '600')), fs.writeFileSync('d', ''), fs.chmodSync('d', 0o600),
        fs.mkdirSync('e', { mode: 0o700 }), [...'abcde'].map((it) => fs.statSync(it).mode.toString(8).slice(-3)))";
    let home = package(head, attempts, &[]);
    assert_eq!(try_out(&home, "p", &["/x"]).ok().trim_end(), "600,600,600,600,700");
    assert_eq!(std::fs::read(home.project().join("b")).unwrap(), b"x");
}

/// The files of `tests/scripts/checks`, without their ending.
fn checks() -> Vec<String> {
    let files = fs::read_dir(source("tests/scripts/checks")).unwrap();
    files.map(|file| file.unwrap().path().file_stem().unwrap().display().to_string()).collect()
}

#[test]
fn the_globals_and_nodes_modules_pass_their_checks() {
    let steps: Vec<_> = checks().iter().map(|name| format!("/check {name}")).collect();
    let steps: Vec<_> = steps.iter().map(String::as_str).collect();
    let ran = try_out(&Home::new(), &source("tests/scripts"), &steps);
    assert!(!ran.stderr.contains("error"), "{}", ran.stderr);
    assert_eq!(ran.ok(), "passed\n".repeat(steps.len()));
}

fn in_node(home: &Home, file: &str) -> String {
    let mut node: Command = home.command("node");
    let output =
        node.env("PATH", std::env::var_os("PATH").unwrap()).arg(source(file)).output().unwrap();
    assert!(output.status.success(), "{file}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_node_passes_the_same_checks() {
    for name in checks() {
        in_node(&Home::new(), &format!("tests/scripts/checks/{name}.js"));
    }
}

const LIBRARIES: &str = "tests/interop/libraries";

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_popular_libraries_give_what_they_do_in_node() {
    let home = Home::new();
    for file in ["src/a.rs", "src/deep/b.md"] {
        home.write(file, "");
    }
    let printed = in_node(&home, &format!("{LIBRARIES}/in-node.js"));
    let (names, results): (Vec<_>, Vec<_>) =
        printed.lines().map(|line| line.split_once(' ').unwrap()).unzip();
    assert!(names.len() >= 20);
    let steps: Vec<_> = names.iter().map(|name| format!("/use {name}")).collect();
    let steps: Vec<_> = steps.iter().map(String::as_str).collect();
    assert_eq!(Vec::from_iter(try_out(&home, &source(LIBRARIES), &steps).ok().lines()), results);
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_the_model_sees_the_parameters_of_zod_and_typebox() {
    let call = |name| Reply::new().call(name, json!({"city": "Oslo"}));
    let (home, server) = with_model([call("zod4"), call("zod3"), call("mini"), say("Rain")]);
    run(&home, &["--plugin", &source(LIBRARIES), "--grant", "libraries", "-p", "forecast"]).ok();
    let requests = server.requests();
    let body: Value = serde_json::from_str(requests[0].text()).unwrap();
    for name in ["zod4", "zod3", "mini", "typebox"] {
        let mut tools = body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
        let schema = &tools.find(|tool| tool["name"] == name).unwrap()["parameters"];
        assert_eq!(schema["required"], json!(["city"]), "{name}");
        assert_eq!(schema["properties"]["city"], json!({"type": "string", "description": "Where"}));
        assert_eq!(schema["properties"]["days"]["default"], 3, "{name}");
    }
    for request in &requests[1..] {
        assert_eq!(last_said(request), r#"{"city":"Oslo","days":3}"#);
    }
}

#[test]
fn a_standard_schema_describes_and_parses_the_input() {
    let plugin = |converter: &str| {
        let home = Home::new();
        let validate = "({ n }) => n > 0 ? { value: n * 2 } : { issues: [{ path: ['n'], message: 'too small' }] }";
        let schema =
            format!("{{ '~standard': {{ vendor: 'own', validate: {validate}, {converter} }} }}");
        home.write("s.js", format!("export default (t) => t.tool('twice', {{ description: '', parameters: {schema} }}, String);"));
        home
    };
    let home = plugin(
        "jsonSchema: { input: () => ({ properties: { n: { type: 'number' } }, required: ['n'] }) }",
    );
    assert_eq!(try_out(&home, "s.js", &[r#"twice {"n":2}"#]).ok(), "4\n");
    try_out(&home, "s.js", &[r#"twice {"n":0}"#]).fails(1, "n: too small");
    try_out(&home, "s.js", &["twice {}"]).fails(1, "required");
    try_out(&plugin(""), "s.js", &[]).fails(1, "gives no JSON Schema");
}

#[test]
fn the_manuals_example_runs() {
    let page = include_str!("../../docs/plugin-scripts.md");
    let home = Home::new();
    home.write("digest.ts", page.split_once("```ts\n").unwrap().1.split_once("```").unwrap().0);
    home.write("a.txt", "abc");
    assert_has(&try_out(&home, "digest.ts", &["/digest a.txt"]).ok(), "a.txt ba7816bf");
}
