//! `/undo`, `/diff` and restoring for a rewind.

use proptest::prelude::*;
use tellin_events::{Answer, Body, Delivery, Source};

use crate::rig::{Options, Rig, edit, write};

#[tokio::test]
async fn undo_previews_and_spares_what_the_user_changed() {
    let mut rig = Rig::asking();
    rig.put("a", "a1\n");
    rig.put("c", "c1\n");
    rig.begin(&[
        ("edit", edit("a", "1", "2")),
        ("edit", edit("c", "1", "2")),
        ("write", write("new", "n")),
    ]);
    rig.results().await;
    rig.put("b", "the user's");
    rig.put("a", "the user's");
    let mut rig = rig.resumed(Options { can_ask: true, ..Options::default() }).await;

    rig.seat.enter("/undo", Delivery::Steer);
    let preview = rig.answer(Answer::No(None)).await;
    for words in ["Restore 2 files?", "a is left alone", r"-c2\n+c1", "commands are not covered"] {
        assert!(preview.contains(words), "{preview}");
    }
    rig.command_done().await;
    assert_eq!(rig.get("c").unwrap(), "c2\n");

    rig.seat.enter("/undo", Delivery::Steer);
    rig.answer(Answer::Yes).await;
    let told = rig
        .next(|body| if let Body::UserQueued(queued) = body { Some(queued.clone()) } else { None })
        .await;
    assert_eq!((told.delivery, &told.message.source), (Delivery::Context, &Source::Host));
    assert!(rig.command_done().await.contains("Removed new."));
    assert_eq!(
        ["a", "b", "c"].map(|path| rig.get(path).unwrap()),
        ["the user's", "the user's", "c1\n"]
    );
    assert_eq!(rig.get("new"), None);
    assert!(rig.command("/undo").await.contains("no change to undo"));
}

#[tokio::test]
async fn a_change_between_the_agents_edits_is_kept() {
    let mut rig = Rig::asking();
    rig.call("write", write("a", "agent\n")).await.ok();
    rig.put("a", "agent\nuser\n");
    rig.call("read", serde_json::json!({ "path": "a" })).await.ok();
    rig.call("edit", edit("a", "agent", "again")).await.ok();

    let (tools, agent) = (rig.tools.clone(), rig.session());
    let (report, _) = tokio::join!(tools.restore_since(&agent, 0), rig.answer(Answer::Yes));
    assert!(report.unwrap().contains("only part of the way"));
    assert_eq!(rig.get("a").unwrap(), "agent\nuser\n");
}

#[tokio::test]
async fn diff_spans_the_session_and_headless_undo_needs_a_yes() {
    let mut rig = Rig::new();
    rig.put("a", "1\n");
    rig.call("edit", edit("a", "1", "2")).await.ok();
    rig.call("edit", edit("a", "2", "3")).await.ok();
    rig.seat.enter("/diff", Delivery::Steer);
    let card = rig
        .next(|body| if let Body::UiCard(card) = body { Some(format!("{card:?}")) } else { None })
        .await;
    assert!(card.contains(r"-1\n+3"), "{card}");
    rig.command_done().await;

    assert!(rig.command("/undo").await.contains("/undo yes"));
    assert_eq!(rig.get("a").unwrap(), "3\n");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(16))]

    #[test]
    fn undoing_turn_by_turn_passes_through_every_earlier_state(
        originals in prop::collection::vec(prop::option::of(prop::collection::vec(1..0xfeu8, 0..100)), 3),
        turns in prop::collection::vec(prop::collection::vec((0..3usize, "[ab\r\n]{0,6}"), 1..4), 1..4),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let mut rig = Rig::new();
            for (name, bytes) in originals.iter().enumerate() {
                bytes.as_ref().map(|bytes| rig.put(&name.to_string(), bytes));
            }
            let folder = rig.workspace.clone();
            let state = || ["0", "1", "2"].map(|name| std::fs::read(folder.join(name)).ok());
            let mut states = Vec::new();
            for (number, turn) in turns.iter().enumerate() {
                states.push(state());
                rig.begin(&["0", "1", "2"].map(|name| ("read", serde_json::json!({ "path": name }))));
                rig.results().await;
                let calls = turn.iter().map(|(name, text)| ("write", write(&name.to_string(), &format!("turn {number}{text}"))));
                rig.begin(&calls.collect::<Vec<_>>());
                rig.results().await;
            }
            while let Some(earlier) = states.pop() {
                assert_ne!(state(), earlier);
                rig.command("/undo yes").await;
                assert_eq!(state(), earlier);
            }
        });
    }
}

#[tokio::test]
async fn each_session_of_a_process_knows_and_undoes_only_its_own_changes() {
    let mut rig = Rig::new();
    let store = tellin_session::Store::at(rig.home.join("tellin/sessions"));
    rig.put("a", "0");
    rig.call("read", serde_json::json!({ "path": "a" })).await.ok();
    rig.call("write", write("a", "1")).await.ok();
    rig.seat.idle().await;
    let first = rig.session().id().to_owned();

    rig.seat.replace(store.create()).unwrap();
    assert!(rig.command("/undo yes").await.contains("no change to undo"));
    rig.call("edit", edit("a", "1", "2")).await.ok();
    rig.seat.idle().await;

    rig.seat.replace(store.fork(&first, |_| true).unwrap()).unwrap();
    rig.call("write", write("a", "1, continued")).await.fails_with("has changed since");
    rig.seat.idle().await;
    assert!(rig.command("/undo yes").await.contains("a is left alone"));
    assert_eq!(rig.get("a").unwrap(), "2");
    rig.put("a", "1");
    rig.command("/undo yes").await;
    assert_eq!(rig.get("a").unwrap(), "0");
}
