//! Programs that stay alive between calls.

use std::os::unix::fs::PermissionsExt;

use crate::assert_has;
use crate::rig::{Rig, Setup, evaluator};
use crate::site::Site;

macro_rules! confined {
    ($setup:expr) => {{
        let rig = $setup.launch();
        if !rig.toolbox.sandbox.state().is_active() {
            return tellin_testkit::skip("there is no sandbox");
        }
        rig
    }};
}

/// Starts a program that lives until it is ended, and gives its folder in /proc.
async fn sleeper(rig: &Rig) -> std::path::PathBuf {
    let start = "globalThis.p = t.spawn('sh', ['-c', 'echo $$; exec sleep 1000']);
        p.stdout.read().then((id) => new TextDecoder().decode(id).trim())";
    std::path::Path::new("/proc").join(rig.eval(start).await.unwrap())
}

async fn gone(process: &std::path::Path) {
    while process.exists() {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn a_program_answers_one_call_after_another() {
    let rig = confined!(Setup::granted(&evaluator("exec: ['sh']")));
    let start = "globalThis.p = t.spawn('sh', ['-c', 'while read a; do echo $WORD $a; done; echo bye >&2; exit 3'], { env: { WORD: 'got' } });
        globalThis.lines = p.stdout.lines()";
    rig.eval(start).await.unwrap();
    for word in ["one", "two"] {
        let ask = format!("p.stdin.write('{word}\\n'); lines.next().then((line) => line.value)");
        assert_eq!(rig.eval(&ask).await.unwrap(), format!("got {word}"));
    }
    let end = "p.stdin.close(); Promise.all([p.exited, p.stderr.text()])";
    assert_eq!(rig.eval(end).await.unwrap(), "3,bye\n");
}

#[tokio::test]
async fn a_program_ends_when_it_is_killed_or_with_its_instance_or_its_session() {
    let setup = Setup::granted(&evaluator("exec: ['sh']"));
    let rig = confined!(setup);
    let process = sleeper(&rig).await;
    assert_eq!(rig.eval("p.kill(); p.exited").await.unwrap(), "143");
    gone(&process).await;

    let process = sleeper(&rig).await;
    rig.eval("const all = []; while (true) all.push(new Uint8Array(1 << 22))").await.unwrap_err();
    gone(&process).await;

    let process = sleeper(&rig).await;
    rig.seat.replace(setup.sessions().create()).unwrap();
    gone(&process).await;
}

#[tokio::test]
async fn a_program_of_the_workspace_runs_by_its_granted_path_and_is_confined() {
    let setup = Setup::granted(&evaluator("exec: ['node_modules/.bin/tidy']"));
    for name in ["project/node_modules/.bin/tidy", "project/sub/node_modules/.bin/tidy"] {
        let program = setup.write(name, "#!/bin/sh\ntouch \"$1\" && echo made");
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let rig = confined!(setup);
    let run = async |given: &str| {
        rig.eval(&format!("(async () => t.spawn({given}).stdout.text())()")).await
    };
    assert_eq!(run("'./node_modules/.bin/tidy', ['a']").await.unwrap(), "made\n");
    assert_eq!(run("'node_modules/.bin/tidy', ['../a']").await.unwrap(), "");
    assert_eq!(run("'node_modules/.bin/tidy', ['b'], { readOnly: true }").await.unwrap(), "");
    assert_has!(
        run("'node_modules/.bin/tidy', ['c'], { cwd: 'sub' }").await.unwrap_err(),
        "may not run"
    );
}

#[tokio::test]
async fn a_program_reaches_its_plugins_hosts_and_no_others() {
    let (ours, other) = (Site::echo(), Site::echo());
    let rig =
        confined!(Setup::granted(&evaluator(&format!("exec: ['bash'], http: ['{}']", ours.host))));
    for (site, code) in [(&ours, "0"), (&other, "1")] {
        let line = format!("echo > /dev/tcp/{}", site.host.replace(':', "/"));
        assert_eq!(
            rig.eval(&format!("t.spawn('bash', ['-c', '{line}']).exited")).await.unwrap(),
            code
        );
    }
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn floods_of_programs_and_of_their_output_meet_a_limit() {
    let rig = confined!(Setup::granted(&evaluator("exec: ['sleep', 'yes', 'true']")));
    assert_has!(rig.eval("t.spawn('yes').stdout.text()").await.unwrap_err(), "More than 16 MB");
    let queued =
        "Promise.all(Array.from({ length: 40 }, () => t.exec('true'))).then((all) => all.length)";
    assert_eq!(rig.eval(queued).await.unwrap(), "40");
    assert_has!(
        rig.eval("for (;;) t.spawn('sleep', ['1000'])").await.unwrap_err(),
        "programs, which is 16"
    );
    rig.exit().await;
}
