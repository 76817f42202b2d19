//! Files and programs: only what was granted, wherever a path really leads.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tellin_events::{Answer, Mode};

use crate::assert_has;
use crate::rig::{Setup, evaluator, script};

#[tokio::test]
async fn a_path_cannot_leave_its_grant() {
    let setup = Setup::granted(&evaluator("read: ['docs', 'aimed'], write: ['docs']"));
    setup.write("project/docs/a", "granted");
    setup.write("project/docs-private/b", "private");
    let outside = setup.write("outside/b", "private");
    symlink(&outside, setup.path("project/docs/file-link")).unwrap();
    symlink(setup.path("outside"), setup.path("project/docs/folder-link")).unwrap();
    symlink(setup.path("outside/new"), setup.path("project/docs/dangling")).unwrap();
    symlink(setup.path("outside"), setup.path("project/aimed")).unwrap();
    let rig = setup.launch();

    assert_eq!(rig.eval("t.files.read('docs/../docs/a')").await.unwrap(), "granted");
    let paths =
        ["docs/../docs-private/b", "docs-private/b", "docs/file-link", "docs/folder-link/b"];
    for path in paths.into_iter().chain(["docs/dangling", "aimed/b", outside.to_str().unwrap()]) {
        for call in [
            format!("read('{path}')"),
            format!("write('{path}', 'x')"),
            format!("list('{path}/..')"),
        ] {
            assert_has!(
                rig.eval(&format!("t.files.{call}")).await.unwrap_err(),
                "Plugin x may not"
            );
        }
    }
    assert_eq!(fs::read_to_string(outside).unwrap(), "private");
    assert!(!setup.path("outside/new").exists());
}

#[tokio::test]
async fn a_denial_names_the_plugin_the_resource_and_the_remedy() {
    let rig = Setup::granted(&evaluator("write: ['.']")).launch();
    for (code, action, request) in [
        ("t.files.read('a.txt')", "read a.txt", r#"read: ["a.txt"]"#),
        ("t.exec('true')", "run true", r#"exec: ["true"]"#),
        ("t.agent.send('x')", "send a prompt", "agent: true"),
        ("t.model.complete({ prompt: 'x' })", "make a model request", "model: true"),
        ("t.session.messages()", "read the conversation", "session: true"),
    ] {
        let error = rig.eval(code).await.unwrap_err();
        assert_has!(error, format!("Plugin x may not {action}."), request, "--grant x");
    }
    assert!(rig.server.requests().is_empty());
}

#[tokio::test]
async fn no_grant_covers_credentials_git_or_tellins_own_files() {
    let setup = Setup::new();
    let root = setup.path("").display().to_string();
    let mut setup = setup;
    setup.user_plugin("x.ts", evaluator(&format!("read: ['{root}'], write: ['{root}']")));
    setup.options.grant.push("x".into());
    setup.write("user/.ssh/key", "made up");
    let rig = setup.launch();
    rig.eval("t.files.write('~/new/note', 'fine')").await.unwrap();
    assert_has!(rig.eval("t.files.read('~/.ssh/key')").await.unwrap_err(), "credentials");
    for path in
        [".git/hooks/x", ".tellin/plugins/y.ts", "../tellin/plugins/x.ts", "../tellin/data/z"]
    {
        assert_has!(
            rig.eval(&format!("t.files.write('{path}', '')")).await.unwrap_err(),
            "own files"
        );
    }
}

#[tokio::test]
async fn in_read_only_mode_a_write_asks() {
    let setup = Setup::granted(&evaluator("write: ['.']")).interactive();
    let rig = setup.launch();
    rig.session().set_mode(Mode::ReadOnly);
    for (answer, written) in [(Answer::No(None), false), (Answer::Yes, true)] {
        let mark = rig.enter("/eval t.files.write('a', '')");
        assert_has!(rig.answer(mark, answer).await, "Let the plugin x write");
        assert_eq!(rig.finished(mark).await.is_ok(), written);
        assert_eq!(setup.path("project/a").exists(), written);
    }
}

#[tokio::test]
async fn a_tool_that_calls_itself_read_only_is_held_to_it() {
    let body = "const spec = { description: '', readOnly: true };
        t.tool('by_file', spec, async () => { await t.files.write('a', ''); return '' });
        t.tool('by_program', spec, async () => (await t.exec('touch', ['a'])).stderr);";
    let setup = Setup::granted(&script("write: ['.'], exec: ['touch']", body));
    let rig = setup.launch();
    assert_has!(rig.call("by_file", json!({})).await.unwrap_err(), "registered as read-only");
    rig.call("by_program", json!({})).await.ok();
    assert!(!setup.path("project/a").exists());
}

#[tokio::test]
async fn a_program_runs_without_a_shell_inside_the_sandbox() {
    let setup = Setup::granted(&evaluator("exec: ['echo', 'cat', 'touch']"));
    let rig = setup.launch();
    let run = async |args: &str| {
        rig.eval(&format!("t.exec({args}).then((o) => o.exitCode + ':' + o.stdout)")).await
    };
    for ungranted in ["'sh'", "'/bin/echo'", "'./echo'", "'echo', [], { cwd: '..' }"] {
        assert_has!(run(ungranted).await.unwrap_err(), "Plugin x may not run");
    }
    if !rig.toolbox.sandbox.state().is_active() {
        assert_has!(run("'echo'").await.unwrap_err(), "only in the sandbox");
        return tellin_testkit::skip("there is no sandbox");
    }
    assert_eq!(run("'echo', ['$HOME;', '*']").await.unwrap(), "0:$HOME; *\n");
    assert_eq!(run("'cat', [], { stdin: 'fed' }").await.unwrap(), "0:fed");
    assert_eq!(run("'touch', ['inside', '../outside']").await.unwrap(), "1:");
    assert!(setup.path("project/inside").exists() && !setup.path("outside").exists());
}
