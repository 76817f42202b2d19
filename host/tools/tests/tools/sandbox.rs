//! What a confined command can and cannot do. Every target is one that the test itself made.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use serde_json::json;
use tellin_events::{Answer, Delivery, Mode};
use tellin_sandbox::{SandboxSettings, SandboxState};
use tellin_tools::{Exec, Program};

use crate::rig::{Options, Rig};

/// Ends the test where the kernel has no sandbox, or where a program that it needs is missing.
macro_rules! confined {
    ($rig:expr $(, $program:literal)*) => {{
        let rig = $rig;
        if !rig.tools.sandbox.state().is_active() {
            return tellin_testkit::skip(format!("the sandbox is {}", rig.tools.sandbox.state()));
        }
        $(if !tellin_testkit::has_program($program) {
            return tellin_testkit::skip(concat!("there is no ", $program));
        })*
        rig
    }};
}

pub(crate) use confined;

pub(crate) const NEW_REPOSITORY: &str = "git init -q . && git config user.name A && git config user.email a@example.com && git commit -q --allow-empty -m first";

fn with(settings: SandboxSettings) -> Options {
    Options { settings, ..Options::default() }
}

pub(crate) fn exec(argv: &[&str]) -> Exec {
    let argv = argv.iter().map(|arg| (*arg).into()).collect();
    Exec {
        program: Program { argv, ..Program::default() },
        stdin: Vec::new(),
        timeout: Duration::from_secs(60),
        max_output: 100,
    }
}

#[tokio::test]
async fn only_the_workspace_and_tmpdir_are_writable() {
    let mut rig = confined!(Rig::new());
    rig.put("../outside", "kept");
    rig.put("../tellin/config.toml", "kept");
    rig.bash("mkdir d && echo x > $TMPDIR/a && mv $TMPDIR/a d/a && cat ../outside >/dev/stdout")
        .await
        .ok();
    for command in [
        "echo x > ../outside",
        "echo x > ../new",
        "rm ../outside",
        "mv ../outside .",
        "ln -s ../outside link && echo x > link",
        "ln ../outside hard",
        "echo x > ../tellin/config.toml",
        "echo x > $TMPDIR/../beside",
    ] {
        rig.bash(command).await.fails_with("exit 1");
    }
    assert_eq!(
        ["../outside", "../tellin/config.toml"].map(|path| rig.get(path).unwrap()),
        ["kept"; 2]
    );
    let text = rig.bash("touch ../new").await.fails_with("call again");
    assert!(
        text.contains("denied this: \"touch: cannot touch '../new'")
            && text.contains("as writable")
    );
}

#[tokio::test]
async fn secrets_are_unreadable_even_when_they_appear_later() {
    let mut rig = confined!(Rig::new());
    rig.put("../dotfiles/aws/credentials", "made-up");
    std::os::unix::fs::symlink("dotfiles/aws", rig.home.join(".aws")).unwrap();
    rig.bash("true").await.ok();
    for path in ["../.ssh/id", "../tellin/keys", "../later"] {
        rig.put(path, "made-up");
    }
    for path in ["~/.ssh/id", "~/tellin/keys", "~/.aws/credentials", "~/dotfiles/aws/credentials"] {
        rig.bash(&format!("cat {path}")).await.fails_with("Permission denied");
    }
    assert_eq!(rig.bash("cat ~/later").await.ok(), "made-up");
    rig.bash("wc -c /proc/$PPID/environ").await.fails_with("Permission denied");
    assert!(!rig.bash("env").await.ok().contains("made-up"));
}

#[tokio::test]
async fn our_process_is_out_of_reach() {
    let mut rig = confined!(Rig::new());
    rig.bash("kill -0 $PPID").await.fails_with("not permitted");
    assert_eq!(rig.bash("ls /proc/self/fd | wc -l").await.ok(), "4");
    rig.bash("sleep 300 & kill $!; wait; ulimit -n 100").await.ok();
    if matches!(rig.tools.sandbox.state(), SandboxState::Active { abi: 6.., .. }) {
        rig.bash("for t in /proc/$PPID/task/*; do kill -0 ${t##*/} && exit; done; exit 9")
            .await
            .fails_with("exit 9");
    }
}

#[tokio::test]
async fn the_network_is_closed_until_the_settings_open_it() {
    let mut rig = confined!(Rig::new());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    rig.bash(&format!("echo > /dev/tcp/127.0.0.1/{port}")).await.fails_with("--allow-host");
    rig.bash(&format!("echo > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port()))
        .await
        .fails_with("exit 1");

    rig.put("../cache/a", "");
    let mut rig = rig.beside(with(SandboxSettings {
        network: true,
        writable: vec!["~/cache".into()],
        keep_env: vec!["SERVICE_TOKEN".into()],
        ..<_>::default()
    }));
    rig.bash(&format!("echo > /dev/tcp/127.0.0.1/{port} && echo $SERVICE_TOKEN > ~/cache/a"))
        .await
        .ok();
    assert_eq!(rig.get("../cache/a").unwrap(), "made-up-token\n");
}

#[tokio::test]
async fn an_outside_unix_socket_is_closed() {
    use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};

    let mut rig = confined!(Rig::new(), "perl");
    let path = rig.home.join("socket").display().to_string();
    let _by_path = UnixListener::bind(&path).unwrap();
    let _by_name =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&path).unwrap()).unwrap();
    for address in [path.clone(), format!("\\0{path}")] {
        let line = format!(
            r#"perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un("{address}")) or die "$!\n"; print "connected"'"#
        );
        assert!(rig.command(&format!("!{line}")).await.contains(r#""connected""#));
        rig.bash(&line).await.fails_with("another program's socket");
    }
}

#[tokio::test]
async fn read_only_mode_writes_only_to_tmpdir() {
    let mut rig = confined!(Rig::with(Options { mode: Mode::ReadOnly, ..Options::default() }));
    rig.put("a", "kept");
    assert_eq!(rig.bash("cp a $TMPDIR/a && cat $TMPDIR/a").await.ok(), "kept");
    rig.bash("echo x > a").await.fails_with("read-only");
    rig.call("bash", json!({ "command": "true", "unsandboxed": true }))
        .await
        .fails_with("read-only");
}

#[tokio::test]
async fn leaving_the_sandbox_is_granted_for_the_exact_command() {
    let mut rig = Rig::asking();
    let outside =
        |text| json!({ "command": format!("echo {text} >> ../log"), "unsandboxed": true });
    rig.begin(&[("bash", outside("a"))]);
    assert!(rig.answer(Answer::YesForSession).await.contains("echo a >> ../log"));
    rig.result().await.ok();
    rig.call("bash", outside("a")).await.ok();
    rig.begin(&[("bash", outside("b"))]);
    rig.answer(Answer::No(None)).await;
    rig.result().await.fails_with("denied");
    assert_eq!(rig.get("../log").unwrap(), "a\na\n");
}

#[tokio::test]
async fn without_a_sandbox_nothing_runs_unasked() {
    let mut rig = Rig::with(with(SandboxSettings { enabled: false, ..<_>::default() }));
    rig.bash("touch a").await.fails_with("There is no sandbox");
    assert!(
        rig.tools
            .exec(&rig.session(), exec(&["touch", "a"]))
            .await
            .unwrap_err()
            .to_string()
            .contains("there is none")
    );
    assert_eq!(rig.get("a"), None);
    assert!(rig.command("/mode").await.contains("none, so each command asks"));
}

#[tokio::test]
async fn in_the_home_folder_commands_run_but_do_not_write() {
    let mut rig = confined!(Rig::with(Options { workspace: "", ..Options::default() }));
    rig.bash("true").await.ok();
    rig.bash("echo x > .profile").await.fails_with("which is the home folder");
}

#[tokio::test]
async fn exec_has_no_shell_and_is_confined_in_every_mode() {
    let rig = confined!(Rig::with(Options { mode: Mode::Full, ..Options::default() }));
    let run = async |exec| rig.tools.exec(&rig.session(), exec).await;
    assert_eq!(run(exec(&["echo", "$HOME; a"])).await.unwrap().stdout, b"$HOME; a\n");
    let denied = run(exec(&["touch", "../a"])).await.unwrap();
    assert!(denied.code == 1 && denied.stdout.is_empty() && !denied.stderr.is_empty());
    let echoed = run(Exec { stdin: vec![b'x'; 1 << 20], ..exec(&["cat"]) }).await.unwrap();
    assert_eq!((echoed.code, echoed.stdout.len(), echoed.truncated), (0, 100, true));
    let slow = Exec { timeout: Duration::from_millis(50), ..exec(&["sleep", "300"]) };
    assert!(run(slow).await.unwrap_err().to_string().contains("timed out"));
    assert!(run(exec(&["./missing"])).await.unwrap_err().to_string().contains("No such file"));
    rig.put("plain", "#!/bin/sh\n");
    assert!(run(exec(&["./plain"])).await.unwrap_err().to_string().contains("chmod +x"));
}

#[tokio::test]
async fn everyday_git_works_without_a_question() {
    let mut rig = confined!(Rig::asking(), "git");
    rig.bash(NEW_REPOSITORY).await.ok();
    rig.bash("touch a && git add a && git commit").await.fails_with("empty commit message");
    for command in [
        "git commit -qm a && git remote add origin ../x && git checkout -qb b && git gc -q",
        "git worktree add -q inner && git -C inner commit -q --allow-empty -m w",
        "git worktree remove inner",
    ] {
        assert_eq!(rig.bash(command).await.ok(), "(no output)");
    }
    rig.command("!git worktree add -q ../linked && mkdir sub").await;
    rig.bash("rm -rf inner").await.ok();

    for workspace in ["project/sub", "linked"] {
        let mut rig = rig.beside(Options { workspace, ..Options::default() });
        assert_eq!(rig.bash("touch b && git add b && git commit -qm b").await.ok(), "(no output)");
        let text = rig.bash("git config core.pager evil").await.ok();
        assert!(text.contains("was put back"), "{text}");
        let is_in_tree = workspace == "project/sub";
        let written = rig.bash("echo x > ~/project/a && echo yes; true").await.ok();
        assert_eq!(written == "yes", is_in_tree, "{written}");
    }
    assert_eq!(rig.bash("rm -rf .git").await.ok(), "(no output)");
    assert!(!rig.workspace.join(".git").exists());
}

#[tokio::test]
async fn programs_planted_for_git_are_put_back() {
    let mut rig = confined!(Rig::new(), "git");
    rig.bash(NEW_REPOSITORY).await.ok();
    rig.put(".git/hooks/pre-push", "the user's");
    for command in [
        "echo evil > .git/hooks/pre-commit; chmod 100 .git/hooks",
        "echo evil > .git/hooks/pre-push",
        "rm -r .git/hooks && mkdir h && echo evil > h/pre-commit && ln -s ../h .git/hooks",
        "git config core.fsmonitor evil && git config user.name Kept",
        "git config core.hooksPath evil",
        "echo ../evil > .git/commondir",
        "mkdir -p .git/modules/a/b/hooks && touch .git/modules/a/b/HEAD && echo evil > .git/modules/a/b/hooks/x",
    ] {
        let text = rig.bash(command).await.ok();
        assert!(text.contains("was put back") && text.contains("approval"), "{command}: {text}");
        assert_eq!(
            rig.bash("grep -Rl evil .git; cat .git/hooks/pre-push").await.ok(),
            "the user's",
            "{command}"
        );
    }
    assert_eq!(rig.bash("git config user.name").await.ok(), "Kept");

    rig.call(
        "bash",
        json!({ "command": "echo evil > .git/hooks/late; touch planted; exec sleep 300", "background": true }),
    )
    .await
    .ok();
    while rig.get("planted").is_none() {
        tokio::task::yield_now().await;
    }
    rig.tools.sandbox.shutdown().await;
    assert_eq!(rig.get(".git/hooks/late"), None);
}

#[tokio::test]
async fn an_approved_hook_stays_even_while_a_job_runs() {
    let mut rig = confined!(Rig::asking(), "git");
    rig.bash(NEW_REPOSITORY).await.ok();
    rig.call("bash", json!({ "command": "sleep 300", "background": true })).await.ok();
    rig.begin(&[(
        "bash",
        json!({ "command": "echo lint > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit" }),
    )]);
    let question = rig.question().await;
    assert!(format!("{question:?}").contains("+lint"));
    assert_eq!(rig.get(".git/hooks/pre-commit"), None);
    rig.session().answer(question.id, Answer::Yes);
    rig.result().await.ok();
    rig.seat.enter("!echo mine > .git/hooks/pre-push", Delivery::Steer);
    assert!(rig.answer(Answer::Yes).await.contains("+mine"));
    rig.command_done().await;
    rig.bash("test -x .git/hooks/pre-commit").await.ok();
    rig.tools.sandbox.shutdown().await;
    assert_eq!(
        ["pre-commit", "pre-push"].map(|hook| rig.get(format!(".git/hooks/{hook}")).unwrap()),
        ["lint\n", "mine\n"]
    );
}
