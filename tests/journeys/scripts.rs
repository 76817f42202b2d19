//! The JavaScript and TypeScript runtime.

use serde_json::json;
use tellin_testkit::{Home, Reply};

use crate::guest::{assert_has, serve, try_out};
use crate::run::{Ran, TELLIN, run, say, with_model};

/// Runs `body`, which begins on line 2 of `x.ts`, as an async command.
fn command(permissions: &str, body: &str) -> Ran {
    let home = Home::new();
    let head =
        r#"export default (t: Tellin) => t.command("x", { description: "x" }, async () => {"#;
    home.write(
        "x.ts",
        format!("{head}\n{body}\n}});\nexport const permissions = {{{permissions}}};"),
    );
    try_out(&home, "x.ts", &["/x"])
}

#[track_caller]
fn gives(body: &str, expected: &str) {
    assert_eq!(command("", body).ok().trim_end(), expected);
}

#[track_caller]
fn refuses(file: &str, source: &str, message: &str) {
    let home = Home::new();
    home.write(file, source);
    try_out(&home, file, &[]).fails(1, message);
}

#[test]
fn jobs_and_timers_run_in_order() {
    gives(
        "const seen: unknown[] = [];
         setTimeout((word: string) => seen.push(word), 0, 'timer');
         clearTimeout(setTimeout(() => seen.push('cleared'), 0));
         queueMicrotask(() => seen.push('job'));
         await new Promise((done) => {
           const id = setInterval(() => seen.push('tick') == 4 && done(clearInterval(id)), 1);
         });
         await t.sleep(5);
         return seen.join();",
        "job,timer,tick,tick",
    );
    command("", "for (;;) setTimeout(() => {}, 1e6);").fails(1, "1000 timers");
}

#[test]
fn text_is_encoded_and_decoded() {
    gives(
        r"const bytes = new TextEncoder().encode('\ufeffé😀'), decoder = new TextDecoder();
          const pieces = [...bytes].map((byte) => decoder.decode(Uint8Array.of(byte), { stream: true }));
          return [bytes.length, pieces.join(''), decoder.decode(Uint8Array.of(255)), '😀'[0], btoa('a')].join();",
        "9,é😀,\u{fffd},\u{fffd},YQ==",
    );
    command("", "new TextDecoder('utf-8', { fatal: true }).decode(Uint8Array.of(255));")
        .fails(1, "not UTF-8");
}

#[test]
fn urls_and_their_queries_stay_in_step() {
    gives(
        "const url = new URL('../b?x=1 2&x=3#h', 'https://Bücher.example/a/c/');
         url.searchParams.set('x', 'é&');
         url.port = '81';
         const before = `${url} ${url.origin}`;
         url.search = 'z=1+2&a=';
         url.searchParams.sort();
         return `${before} ${url.search} ${url.searchParams.get('z')} ${URL.canParse('no')}`;",
        "https://xn--bcher-kva.example:81/a/b?x=%C3%A9%26#h https://xn--bcher-kva.example:81 ?a=&z=1+2 1 2 false",
    );
}

#[test]
fn fetch_goes_through_the_http_grant() {
    let (address, server) = serve(&[(201, "\u{feff}{\"id\":5}")]);
    let body = format!(
        "const body = new URLSearchParams({{ q: 'a b' }});
         const reply = await fetch('http://{address}/new', {{ method: 'post', headers: {{ 'X-A': '1' }}, body }});
         return [reply.ok, reply.status, reply.headers.get('X-KIND'), (await reply.json()).id].join();"
    );
    command("", &body).fails(1, &address);
    assert_eq!(command(&format!("http: ['{address}']"), &body).ok(), "true,201,test,5\n");
    let request = &server.join().unwrap()[0];
    for part in ["POST /new ", "x-a: 1", "x-www-form-urlencoded", "\r\n\r\nq=a+b"] {
        assert_has(request, part);
    }
}

#[test]
fn files_and_programs_carry_text_and_bytes() {
    let body = r"await t.files.write('out/a', '\ufeffé');
        await t.files.write('out/b', Uint8Array.of(255));
        const echoed = await t.exec('cat', [], { stdin: await t.files.read('out/a') });
        const names = (await t.files.list('out')).map((entry) => entry.name + entry.size);
        return [echoed.stdout, echoed.exitCode, await t.files.readBytes('out/b'), ...names].join();";
    let ran = command("read: ['out'], write: ['out'], exec: ['cat']", body);
    assert_eq!(ran.ok(), "é,0,255,a5,b1\n");
}

#[test]
fn an_image_passes_through_a_tool_and_a_result_transform() {
    let (home, server) = with_model([Reply::new().call("dot", json!({})), say("A dot")]);
    let gif = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";
    let plugin = r#"export default function (t: Tellin) {
        const image = { mediaType: "image/gif", data: Uint8Array.from(atob("GIF"), (c) => c.charCodeAt(0)) };
        t.tool("dot", { description: "x" }, () => ({ content: { image } }));
        t.transformResult(({ content }) => ({ content: [`${content[0].image.data.length} bytes`, ...content] }));
    }"#;
    home.write("dot.ts", plugin.replace("GIF", gif));
    run(&home, &["--plugin", "dot.ts", "--grant", "dot", "-p", "draw"]).ok();
    for part in ["42 bytes", "data:image/png;base64,"] {
        assert_has(server.requests()[1].text(), part);
    }
}

#[test]
fn scripts_and_components_complete_their_arguments() {
    let (home, _server) = with_model([]);
    let spec = r#"{ description: "x", complete: async (typed) => [`${typed}-suggested`] }"#;
    home.write("x.js", format!(r#"export default (t) => t.command("x", {spec}, () => "Ready");"#));
    for (typed, suggestion) in [("/x ab", "ab-suggested"), ("/plan ac", "accept")] {
        let mut shell = home.spawn(TELLIN, &["--plugin", "x.js", "/x"]);
        shell.wait_for("Ready");
        shell.send(typed);
        shell.wait_for(typed);
        shell.send("\t");
        shell.wait_for(suggestion);
    }
}

#[test]
fn a_refusal_is_an_error_with_a_code() {
    gives("return t.files.read('a').catch((error) => error.code);", "denied");
}

#[test]
fn randomness_differs_between_instances() {
    let draw = || command("", "return `${Math.random()} ${crypto.randomUUID()}`;").ok();
    let (first, second) = (draw(), draw());
    assert!(first.split(' ').zip(second.split(' ')).all(|(a, b)| a != b), "{first} {second}");
}

#[test]
fn the_console_and_stray_rejections_go_to_the_log() {
    let ran = command(
        "",
        "console.log('n', 1n, { a: new Set([1]) }); Promise.reject(new Error('stray'));",
    );
    assert_has(&ran.stderr, "n 1n { a: Set(1) { 1 } }");
    assert_has(&ran.stderr, "Error: stray");
}

#[test]
fn errors_name_their_file_and_line() {
    command("", "type A = 1;\nawait 0; throw new Error('boom');").fails(1, "boom (x.ts:3:");
    command("", "t.ui.notice(5);")
        .fails(1, "ui.notice: text: expected a string, but got int (x.ts:2:");
    command("", "const f = () => f() + 1; f();").fails(1, "stack size exceeded (x.ts:2:");
    refuses("a.ts", "\u{feff}let a = 1;\r\nlet b: = ;", "(a.ts:2:8)");
    refuses("a.js", "\n\nlet b = ;", "(a.js:3:9)");
    let moved = "enum E {\n A }\n\n\ninterface I {}\nclass C { constructor(private a: E) {} }\n";
    refuses("a.ts", &format!("{moved}/* é */ throw new Error('late');"), "late (a.ts:7:");
}

#[test]
fn common_slips_are_explained() {
    refuses("a.ts", "export const x = 1;", "needs `export default function");
    refuses("a.ts", "import net from 'node:net'; net;", "scripts do not have Node's net");
    refuses("a.js", "import { MIMEType } from 'node:util';", "lists what scripts have");
    refuses("a.ts", "import { z } from 'zod'; z;", "Run `npm install zod`");
    refuses("a.ts", "import '../b.ts';", "outside the plugin's folder");
    let typo = "export const permissions = { exec: 'git' }; export default () => {};";
    refuses("a.ts", typo, "Correct permissions.exec");
    command("", "t.guard(() => {});").fails(1, "Register while the plugin loads");
}

#[test]
fn a_guard_with_an_unclear_answer_denies() {
    let home = Home::new();
    home.write("g.js", "export default (t) => t.guard((call) => call.input.answer);");
    for answer in ["false", "\"no\"", r#"{"block":true}"#, r#"{"deny":true}"#] {
        let step = format!(r#"bash {{"answer":{answer}}}"#);
        try_out(&home, "g.js", &[&step]).fails(1, "A guard returns nothing");
    }
}

#[test]
fn a_folder_imports_its_own_files_cold_and_from_the_cache() {
    let home = Home::new();
    let index = r#"import { a } from "./lib/a.js"; import data from "./data.json";
        export default (t: Tellin) => t.command("x", { description: "x" },
          async () => a() + data.key + (await import("./lib")).late);"#;
    home.write("p/index.ts", index);
    home.write("p/lib/a.ts", r#"import { b } from "../b"; export const a = (): string => b;"#);
    home.write("p/b.js", r#"import "./lib/a.ts"; export const b = "cycle ";"#);
    home.write("p/lib/index.ts", r#"export const late: string = " late";"#);
    home.write("p/data.json", "\u{feff}{\"key\": \"json\"}");
    for _ in 0..2 {
        assert_eq!(try_out(&home, "p", &["/x"]).ok(), "cycle json late\n");
    }
}

#[test]
fn a_command_is_told_what_it_may_return() {
    for value in ["42", "{ a: 1 }"] {
        command("", &format!("return {value};")).fails(1, "A command returns a string, a card");
    }
    gives("return { markdown: 'fine' };", "fine");
}
