//! `/undo`, `/redo`, `/diff` and restoring for a rewind.

use serde_json::json;
use tellin_agent::CancellationToken;
use tellin_events::{Answer, Body, Delivery, Mode, Source};

use crate::rig::{Options, Rig, edit, write};

/// Full access, so that commands run where there is no sandbox too.
fn rig(can_ask: bool) -> Rig {
    Rig::with(Options { mode: Mode::Full, can_ask, ..Options::default() })
}

fn bash(command: &str) -> (&'static str, serde_json::Value) {
    ("bash", json!({ "command": command }))
}

async fn notice(rig: &mut Rig) -> String {
    rig.next(
        |body| if let Body::UiNotice(notice) = body { Some(notice.text.clone()) } else { None },
    )
    .await
}

#[tokio::test]
async fn undo_names_the_turn_previews_it_and_tells_the_model() {
    let mut rig = rig(true);
    rig.put("a", "a1\n");
    rig.put("node_modules/x", "");
    rig.begin(&[("edit", edit("a", "1", "2")), bash("sed -i s/a/A/ a; echo > new")]);
    rig.results().await;
    rig.call("read", json!({ "path": "a" })).await.ok();
    let mut rig = rig.resumed(Options { can_ask: true, ..Options::default() }).await;

    rig.seat.enter("/undo", Delivery::Steer);
    let preview = rig.answer(Answer::No(None)).await;
    for words in
        [r#"Undo turn 1 (\"go\"), in 2 files?"#, r"-A2\n+a1", "Removes new.", "node_modules/"]
    {
        assert!(preview.contains(words), "{preview}");
    }
    rig.command_done().await;
    assert_eq!(rig.get("a").unwrap(), "A2\n");

    rig.seat.enter("/undo", Delivery::Steer);
    rig.answer(Answer::Yes).await;
    let told = rig
        .next(|body| if let Body::UserQueued(queued) = body { Some(queued.clone()) } else { None })
        .await;
    assert_eq!((told.delivery, &told.message.source), (Delivery::Context, &Source::Host));
    assert!(rig.command_done().await.contains("Removed new."));
    assert_eq!([rig.get("a"), rig.get("new")], [Some("a1\n".into()), None]);
    assert!(rig.command("/undo").await.contains("no change to undo"));
}

#[tokio::test]
async fn later_edits_merge_or_are_asked_about_in_the_workspace_and_outside_it() {
    for folder in [".", "..", "node_modules"] {
        let mut rig = rig(true);
        let [merged, disputed] = ["merged", "disputed"].map(|name| format!("{folder}/{name}"));
        rig.put(&merged, "1\n2\n3\n4\n");
        rig.put(&disputed, "1\n");
        rig.begin(&[("edit", edit(&merged, "1", "one")), ("edit", edit(&disputed, "1", "one"))]);
        rig.results().await;
        rig.put(&merged, "one\n2\n3\nfour\n");
        rig.put(&disputed, "mine\n");
        let texts = |rig: &Rig| [&merged, &disputed].map(|path| rig.get(path).unwrap());

        rig.seat.enter("/undo yes", Delivery::Steer);
        assert!(rig.answer(Answer::No(None)).await.contains("disputed has changed since"));
        assert!(rig.command_done().await.contains("keeping later edits"));
        assert_eq!(texts(&rig), ["1\n2\n3\nfour\n", "mine\n"]);
        rig.command("/redo yes").await;

        rig.seat.enter("/undo yes", Delivery::Steer);
        rig.answer(Answer::Yes).await;
        rig.command_done().await;
        assert_eq!(texts(&rig), ["1\n2\n3\nfour\n", "1\n"]);
        rig.command("/redo yes").await;
        assert_eq!(texts(&rig), ["one\n2\n3\nfour\n", "mine\n"]);
    }
}

#[tokio::test]
async fn a_turn_that_cannot_go_back_does_not_hide_earlier_ones() {
    let mut rig = rig(false);
    rig.call("write", write("first", "1")).await.ok();
    rig.call("write", write("second", "1")).await.ok();
    rig.put("second", "mine");
    assert!(rig.command("/undo yes").await.contains("so it is left alone"));
    assert!(rig.command("/undo").await.contains("/undo yes"));
    assert!(rig.get("first").is_some());
    rig.command("/undo yes").await;
    assert_eq!([rig.get("first"), rig.get("second")], [None, Some("mine".into())]);
}

#[tokio::test]
async fn a_rewind_keeps_what_the_user_changed_between_its_turns() {
    let mut rig = rig(true);
    rig.put("a", "1\n2\n3\n4\n5\n");
    rig.bash("sed -i s/1/one/ a").await.ok();
    rig.put("a", "one\n2\nmine\n4\n5\n");
    rig.bash("sed -i s/5/five/ a").await.ok();

    let tools = rig.tools.clone();
    let session = rig.session();
    let cancel = CancellationToken::new();
    let (report, _) =
        tokio::join!(tools.restore_since(&session, 0, &cancel), rig.answer(Answer::Yes));
    assert!(report.unwrap().contains("Undid turns 1 to 2"));
    assert_eq!(rig.get("a").unwrap(), "1\n2\nmine\n4\n5\n");
    rig.command("/redo yes").await;
    assert_eq!(rig.get("a").unwrap(), "one\n2\nmine\n4\nfive\n");
}

#[tokio::test]
async fn diff_spans_the_session_with_what_its_commands_did() {
    let mut rig = rig(false);
    rig.put("a", "1\n");
    rig.put("b", "1\n2\n");
    rig.call("edit", edit("a", "1", "2")).await.ok();
    rig.put("users", "");
    rig.bash("echo 3 > a; chmod 700 a; rm b").await.ok();
    rig.seat.enter("/diff", Delivery::Steer);
    let card = rig
        .next(|body| if let Body::UiCard(card) = body { Some(format!("{card:?}")) } else { None })
        .await;
    assert!(card.contains(r"-1\n+3"), "{card}");
    let table = rig.command_done().await;
    assert!(table.contains("→ 700\"],[\"b\",\"+0 -2\"]]"), "{table}");
}

#[tokio::test]
async fn edits_of_a_covered_file_keep_no_copies_of_their_own() {
    let mut rig = rig(false);
    rig.put("a", "1\n");
    rig.begin(&[
        ("edit", edit("a", "1", "2")),
        ("write", write("b", "1")),
        ("edit", edit("b", "1", "2")),
    ]);
    rig.results().await;
    assert!(!rig.session().blobs().path("").exists());
}

#[tokio::test]
async fn an_edit_that_the_user_made_during_the_turn_is_never_lost() {
    let mut rig = Rig::asking();
    rig.put("kept", "0\n");
    rig.put("replaced", "0\n");
    let asks = json!({ "command": "echo theirs > replaced", "unsandboxed": true });
    rig.begin(&[("write", write("first", "")), ("bash", asks)]);
    let question = rig.question().await;
    rig.put("kept", "mine\n");
    rig.put("replaced", "mine\n");
    rig.session().answer(question.id, Answer::Yes);
    let warning = notice(&mut rig).await;
    assert!(warning.starts_with("replaced was edited while this turn ran"), "{warning}");
    assert_eq!(rig.get(warning.rsplit(' ').next().unwrap()).unwrap(), "mine\n");
    rig.results().await;

    rig.command("/undo yes").await;
    assert_eq!(rig.get("kept").unwrap(), "0\n");
    rig.command("/redo yes").await;
    assert_eq!(rig.get("kept").unwrap(), "mine\n");
}

#[tokio::test]
async fn what_a_job_does_after_its_turn_goes_back_if_the_user_says_that_it_was_the_jobs() {
    let mut rig = rig(true);
    rig.put("a", "0");
    let command = "until test -e ../go; do sleep 0.01; done; rm a";
    rig.call("bash", json!({ "command": command, "background": true })).await.ok();
    rig.put("../go", "");
    assert!(notice(&mut rig).await.contains("discarded uncommitted work in a"));
    rig.put("later", "mine");

    rig.seat.enter("/undo", Delivery::Steer);
    assert!(rig.answer(Answer::Choice(1)).await.contains("while a job ran"));
    rig.answer(Answer::Yes).await;
    rig.command_done().await;
    assert_eq!([rig.get("a"), rig.get("later")], [Some("0".into()), Some("mine".into())]);
}

#[tokio::test]
async fn what_the_user_changes_beside_a_job_stays_and_is_asked_about_once() {
    let mut rig = rig(true);
    rig.call("write", write("first", "")).await.ok();
    let server = json!({ "command": "sleep 600", "background": true });
    rig.begin(&[("bash", server), ("write", write("second", ""))]);
    rig.results().await;
    rig.put("mine", "");
    rig.seat.enter("/undo", Delivery::Steer);
    rig.answer(Answer::Choice(0)).await;
    assert!(rig.answer(Answer::Yes).await.contains("Undo turn 2"));
    rig.command_done().await;
    rig.seat.enter("/undo", Delivery::Steer);
    assert!(rig.answer(Answer::Yes).await.contains("Undo turn 1"));
    rig.command_done().await;
    assert_eq!(
        ["first", "second", "mine"].map(|path| rig.get(path).is_some()),
        [false, false, true]
    );
    rig.command("/redo yes").await;
    assert!(rig.command("/redo yes").await.contains("Redid turn 2"));
}

#[tokio::test]
async fn a_hook_that_a_job_had_planted_at_a_checkpoint_does_not_come_back() {
    let mut rig = Rig::new();
    if !rig.tools.sandbox.state().is_active() {
        return;
    }
    rig.bash("git init -q").await.ok();
    let hook = ".git/hooks/pre-commit";
    // A hook that came sooner could be put back before the job's call has returned.
    let wait = "until [ -e go ]; do sleep 0.01; done";
    let plant =
        format!("{wait}; mkdir -p .git/hooks; echo evil > {hook}; touch planted; sleep 600");
    rig.call("bash", json!({ "command": plant, "background": true })).await.ok();
    rig.put("go", "");
    while rig.get("planted").is_none() {
        tokio::task::yield_now().await;
    }
    rig.begin(&[("job", json!({ "id": 1, "stop": true })), ("write", write("a", "1"))]);
    rig.results().await;
    assert_eq!(rig.get(hook), None);

    rig.command("/undo yes").await;
    assert_eq!([rig.get("a"), rig.get(hook)], [None, None]);
}

#[tokio::test]
async fn in_a_subfolder_the_repository_and_its_whole_tree_go_back() {
    let mut rig =
        Rig::with(Options { mode: Mode::Full, workspace: "project/sub", ..Options::default() });
    rig.put("../top", "0");
    rig.put("../.git/HEAD", "ref: refs/heads/main\n");
    rig.bash("rm -r ../top ../.git").await.ok();
    let mut rig = rig.resumed(Options { workspace: "project/sub", ..Options::default() }).await;
    rig.command("/undo yes").await;
    assert!(rig.get("../top").is_some() && rig.get("../.git/HEAD").is_some());
}

#[tokio::test]
async fn in_a_home_folder_nothing_hidden_or_secret_is_copied() {
    let mut rig = Rig::with(Options { mode: Mode::Full, workspace: "", ..Options::default() });
    for path in ["notes", ".netrc", ".cache/x"] {
        rig.put(path, "0");
    }
    rig.bash("rm -r notes .netrc .cache").await.ok();
    let report = rig.command("/undo yes").await;
    assert!(report.contains("Restored notes.") && report.contains(".cache/, .netrc"), "{report}");
}
