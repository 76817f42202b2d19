//! Folders and commands that the user allows, and what the model is told of its rights.

use serde_json::{Value, json};
use tellin_events::{Answer, CompactSummary, Mode};
use tellin_sandbox::SandboxSettings;

use crate::rig::{Options, Rig, write};
use crate::sandbox::{NEW_REPOSITORY, confined};

fn outside(command: &str) -> Value {
    json!({ "command": command, "unsandboxed": true })
}

fn with_rule(rule: &str, enabled: bool) -> Options {
    let settings = SandboxSettings { enabled, commands: vec![rule.into()], ..<_>::default() };
    Options { settings, ..Options::default() }
}

#[tokio::test]
async fn a_folder_that_a_command_asks_for_serves_the_file_tools_too() {
    let mut rig = confined!(Rig::asking());
    let call = json!({ "command": "echo a > ~/cache/new/a", "writable": "~/cache/new" });
    rig.begin(&[("bash", call.clone())]);
    assert!(rig.answer(Answer::Yes).await.contains("/cache/new?"));
    assert!(!rig.result().await.0.unconfined);
    assert_eq!(rig.get("../cache/new/a").unwrap(), "a\n");
    rig.bash("touch ~/cache/new/b").await.fails_with("as writable");

    rig.begin(&[("bash", call)]);
    rig.answer(Answer::YesForProject).await;
    rig.result().await.ok();
    let mut later = rig.beside(Options::default());
    later.bash("touch ~/cache/new/b").await.ok();
    later.call("write", write("~/cache/new/deep/c", "c")).await.ok();
    later.bash("touch ~/cache/beside").await.fails_with("Permission denied");
    later.call("write", write("~/cache/new/.git/config", "")).await.fails_with("approval");
    later.session().set_mode(Mode::ReadOnly);
    later.bash("touch ~/cache/new/d").await.fails_with("read-only");

    later.session().set_mode(Mode::Workspace);
    rig.command("/permissions revoke all").await;
    later.bash("touch ~/cache/new/d").await.fails_with("Permission denied");
    later.call("write", write("~/cache/new/d", "")).await.fails_with("approval");
}

#[tokio::test]
async fn a_file_tool_offers_the_folder_unless_it_is_one_that_stays_shut() {
    let mut rig = confined!(Rig::asking());
    rig.begin(&[("write", write("../notes/a", "a"))]);
    assert!(rig.answer(Answer::YesForSession).await.contains("writing in "));
    rig.result().await.ok();
    rig.call("write", write("../notes/b", "b")).await.ok();
    rig.bash("touch ../notes/c").await.ok();

    rig.begin(&[("write", write("../.profile", ""))]);
    assert!(rig.answer(Answer::YesForSession).await.contains(r#""lasting":false"#));
    rig.result().await.ok();
    assert!(rig.command("/permissions revoke 2").await.contains("Revoked: changing"));
    for folder in ["/", "~", "~/..", "~/.ssh", "~/tellin/plugins", "~/other/.git/hooks"] {
        let call = json!({ "command": "true", "writable": folder });
        rig.call("bash", call).await.fails_with("cannot be made writable");
    }
}

#[tokio::test]
async fn a_repository_in_a_granted_folder_is_guarded() {
    let mut rig = confined!(Rig::asking(), "git");
    let own = "echo mine > .git/hooks/pre-push";
    rig.command(&format!("!mkdir ../other; cd ../other; {NEW_REPOSITORY}; {own}")).await;
    rig.call("bash", json!({ "command": "sleep 300", "background": true })).await.ok();
    let call =
        json!({ "command": "echo evil > ../other/.git/hooks/pre-push", "writable": "../other" });
    rig.begin(&[("bash", call)]);
    rig.answer(Answer::Yes).await;
    assert!(rig.answer(Answer::No(None)).await.contains("+evil"));
    assert!(rig.result().await.ok().contains("was put back"));
    assert_eq!(rig.get("../other/.git/hooks/pre-push").unwrap(), "mine\n");
}

#[tokio::test]
async fn a_rule_covers_one_plain_command_with_or_without_a_sandbox() {
    for enabled in [true, false] {
        let mut rig = Rig::with(with_rule("touch ../a", enabled));
        let seen = rig.call("bash", outside("touch ../a '../b c'")).await;
        assert!(seen.0.unconfined && rig.get("../b c").is_some(), "{seen:?}");
        for more in ["; touch ../x", " $(touch ../x)", " > ../x", "\ntouch ../x", "x ../x"] {
            rig.call("bash", outside(&format!("touch ../a{more}"))).await.fails_with("approval");
        }
        rig.put("nested/.git/HEAD", "");
        for workdir in ["nested", ".."] {
            let call = json!({ "command": "touch ../a", "unsandboxed": true, "workdir": workdir });
            rig.call("bash", call).await.fails_with("approval");
        }
        rig.session().set_mode(Mode::ReadOnly);
        assert!(rig.call("bash", outside("touch ../a ../x")).await.0.is_error);
        assert_eq!(rig.get("../x"), None);
    }
}

#[tokio::test]
async fn a_rule_leaves_a_command_confined_that_does_not_ask() {
    let mut rig = confined!(Rig::with(with_rule("touch ../a", true)));
    rig.bash("touch ../a").await.fails_with("Permission denied");
}

#[tokio::test]
async fn a_yes_for_good_gives_a_rule_or_the_exact_line() {
    let mut rig = Rig::asking();
    for (command, offered) in
        [("git version -x", "`git version` with any"), ("echo a | cat", "exactly `echo a | cat`")]
    {
        rig.begin(&[("bash", outside(command))]);
        assert!(rig.answer(Answer::YesForProject).await.contains(offered));
        rig.result().await;
    }
    let mut later = rig.beside(Options::default());
    assert!(later.call("bash", outside("git version")).await.0.unconfined);
    later.call("bash", outside("echo a | cat")).await.ok();
    later.call("bash", outside("echo a | cat -")).await.fails_with("approval");
}

#[tokio::test]
async fn the_model_hears_of_each_change_once_and_the_prefix_stays() {
    let mut rig = Rig::with(with_rule("make check", true));
    rig.call("job", json!({})).await;
    let (system, told) = rig.told();
    assert!(system.contains("workspace mode") && system.contains("`make check`"), "{system}");
    assert_eq!(told, [""; 0]);

    rig.command("/permissions revoke make check").await;
    rig.call("job", json!({})).await;
    rig.command("/mode read-only").await;
    rig.call("job", json!({})).await;
    let mut rig = rig.resumed(Options::default()).await;
    rig.call("job", json!({})).await;
    let (later_system, told) = rig.told();
    assert_eq!((later_system, told.len()), (system, 2), "{told:?}");
    assert!(!told[0].contains("make check") && told[1].contains("read-only mode"), "{told:?}");

    let summary = Some("A summary".into());
    rig.session().emit(CompactSummary { summary, keep_from: u64::MAX, ..<_>::default() });
    rig.call("job", json!({})).await;
    assert_eq!(rig.told().1[1..], told[1..]);
}

#[tokio::test]
async fn a_commit_that_cannot_be_signed_is_explained() {
    let mut rig = confined!(Rig::new(), "git");
    rig.bash(NEW_REPOSITORY).await.ok();
    rig.put("../.gitconfig", "[commit]\ngpgSign = true\n[gpg]\nprogram = false\n");
    let text = rig.bash("git commit --allow-empty -m signed 2>&1 | tail").await.ok();
    assert!(text.contains("hides the user's signing keys"), "{text}");
}
