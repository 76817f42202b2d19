//! The same calls through each way in: the terminal, a headless run, a plugin and an editor.

use serde_json::{Value, json};
use tellin_testkit::Reply;

use super::editor::Editor;
use super::rig::{Rig, last_word, submit};
use super::{Figures, median};

const CALLS: usize = 30;

pub(super) fn calls(rig: &Rig) -> Figures {
    let server = rig.home.write("server.sh", include_str!("server.sh"));
    let settings = std::fs::read_to_string(rig.home.tellin().join("config.toml")).unwrap();
    let tools = 200 * rig.scale.min(5);
    rig.home.configure(&format!(
        "{settings}[mcp.m]\ncommand = 'sh'\nargs = [{server:?}, '{tools}']\nsandbox = true\n"
    ));
    for number in 0..300 * rig.scale {
        let text = format!("---\ndescription: Checks part {number}\n---\nLook at part {number}.");
        rig.home.write(rig.home.tellin().join(format!("skills/s{number}/SKILL.md")), text);
    }
    let hook = json!([{ "matcher": "Bash", "hooks": [{ "type": "command", "command": "true" }] }]);
    let rules: Vec<_> = (0..40 * rig.scale).map(|number| format!("Bash(tool{number}:*)")).collect();
    let claude = json!({ "permissions": { "deny": rules }, "hooks": { "PreToolUse": hook } });
    rig.home.write(rig.home.user().join(".claude/settings.json"), claude.to_string());

    let mcp = |number| json!({ "name": format!("m__t{number}"), "arguments": {} });
    let skill = |number| json!({ "name": format!("s{number}") });
    let bash = |number| json!({ "command": format!("echo line-$(({number}*2))") });
    [
        each_way(rig, "One of 200 MCP tools, confined", "call_tool", mcp, "called t9"),
        each_way(rig, "One of 300 skills", "skill", skill, "Look at part 9"),
        each_way(rig, "A command under 40 rules and a hook", "bash", bash, "line-58"),
    ]
    .concat()
}

fn each_way(rig: &Rig, what: &str, tool: &str, input: fn(usize) -> Value, sign: &str) -> Figures {
    let in_steps = |run: &dyn Fn()| {
        let requests = rig.play((0..CALLS).map(|number| Reply::new().call(tool, input(number))));
        run();
        rig.assert_sent(sign);
        median(requests.steps())
    };
    let terminal = in_steps(&|| {
        let mut pty = rig.start(&[]);
        submit(&mut pty, "go");
        last_word(&mut pty, 0);
    });
    let headless = in_steps(&|| _ = rig.headless(&[]));
    let editor = in_steps(&|| _ = Editor::start(rig).prompt(rig));

    let script = |calls: usize| {
        let inputs = Value::from_iter((0..calls).map(input));
        // A script names a tool itself, however the model would come by it.
        let call = match tool {
            "call_tool" => "tools[it.name](it.arguments)".into(),
            _ => format!("tools.{tool}(it)"),
        };
        let code = format!("for (const it of {inputs}) console.log(await {call})");
        Reply::new().call("script", json!({ "code": code }))
    };
    let steps = rig.steps(&[], [1, 0, CALLS].map(script));
    rig.assert_sent(sign);
    let plugin = (steps[2] - steps[1]) / CALLS as f64;
    let ways = [
        ("a step in the terminal", terminal),
        ("a headless step", headless),
        ("a step over ACP", editor),
        ("a plugin's call", plugin),
    ];
    ways.map(|(way, ms)| (format!("{what}: {way}, ms"), ms)).into()
}
