//! Nothing is lost: logs that were cut short, damaged, locked or written by another version.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use serde_json::json;
use tellin_events::{Body, Event, Message, Stop};
use tellin_session::{Reader, Store, StoreError};

use crate::rig::*;

/// A session with parallel calls, steering, a retry, a compaction and text of several bytes a letter.
async fn recorded() -> Vec<u8> {
    let calls = vec![
        ("look", json!({"text": "山川"}).to_string()),
        ("change", json!({"text": "b", "wait": true}).to_string()),
    ];
    let rig = Rig::new([
        Step::Calls(calls, Stop::Done),
        Step::Fail(BUSY),
        say("é ".repeat(60)),
        say("In short."),
        say("End"),
    ]);
    rig.enter("first");
    rig.until("tool/output", 1).await;
    rig.enter("steer");
    rig.until("user/queued", 2).await;
    rig.permits.add_permits(1);
    rig.seat.idle().await;
    rig.session().compact("").unwrap();
    rig.run("second").await;
    fs::read(rig.session().snapshot().path.unwrap()).unwrap()
}

fn reopen(folder: &Arc<tempfile::TempDir>, id: &str, log: &[u8]) -> Rig {
    fs::write(folder.path().join(format!("{id}.jsonl")), log).unwrap();
    Rig::open(Store::at(folder.path().into()).open(id).unwrap(), folder.clone(), |_| {})
}

/// The events, and whether any record is damaged.
fn read(mut reader: Reader<impl std::io::BufRead>) -> (Vec<Event>, bool) {
    (reader.by_ref().map(Result::unwrap).collect(), !reader.damaged().is_empty())
}

fn assert_whole(events: &[Event]) {
    let (mut results, mut deliveries) = (BTreeMap::new(), BTreeMap::new());
    for event in events {
        match &event.body {
            Body::AssistantMessage(reply) => results.extend(reply.calls().map(|(id, ..)| (id, 0))),
            Body::ToolResult(result) => *results.get_mut(&*result.id).unwrap() += 1,
            Body::UserQueued(queued) => drop(deliveries.insert(queued.id, 0)),
            Body::UserMessage(message) => {
                *deliveries.get_mut(&message.queued.unwrap()).unwrap() += 1
            }
            _ => {}
        }
    }
    assert!(
        results.values().chain(deliveries.values()).all(|count| *count == 1),
        "{results:?} {deliveries:?}"
    );
    assert!(events.is_sorted_by(|a, b| a.seq < b.seq));
}

#[tokio::test(start_paused = true)]
async fn a_log_cut_at_any_byte_resumes_whole_and_runs_nothing_twice() {
    let (log, folder) = (recorded().await, Arc::new(tempfile::tempdir().unwrap()));
    for length in 0..=log.len() {
        let rig = reopen(&folder, &length.to_string(), &log[..length]);
        rig.seat.idle().await;
        let (events, (finished, _)) = (rig.log(), read(Reader::new(&log[..length])));
        assert_eq!(events[..finished.len()], finished);
        assert_whole(&events);
        assert_paired(rig.session().history().messages());
        assert!(!rig.session().is_busy() && rig.runs.lock().is_empty());

        let on_disk = Store::at(folder.path().into()).read(&length.to_string()).unwrap();
        assert_eq!(read(on_disk), (events, false), "cut at {length}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_had_begun_has_an_unknown_outcome() {
    let log = String::from_utf8(recorded().await).unwrap();
    let cut = log.find("tool/result").unwrap();
    let rig = reopen(&Arc::new(tempfile::tempdir().unwrap()), "a", &log.as_bytes()[..cut]);
    rig.run("next").await;
    let texts = rig.request(0).texts();
    assert!(
        texts[2].starts_with("Outcome unknown") && texts[3].starts_with("Not run"),
        "{texts:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn any_damage_is_reported_and_the_next_request_is_valid() {
    let (log, folder) = (recorded().await, Arc::new(tempfile::tempdir().unwrap()));
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..400 {
        let mut damaged = log.clone();
        let body = log.iter().position(|byte| *byte == b'\n').unwrap()..log.len();
        for _ in 0..random.usize(1..6) {
            damaged[random.usize(body.clone())] = *random.choice(b"\0\n\"{}9x\xff").unwrap();
        }
        let rig = reopen(&folder, &round.to_string(), &damaged);
        let is_reported =
            rig.log().iter().any(|event| json!(event).to_string().contains("were skipped"));
        assert_eq!(is_reported, read(Reader::new(&*damaged)).1);
        rig.run("next").await;
        assert!(matches!(rig.request(0).messages.last(), Some(Message::User(_))));
    }
}

#[tokio::test]
async fn a_session_has_one_writer_and_a_private_file() {
    use std::os::unix::fs::PermissionsExt;
    let rig = Rig::new([]);
    assert!(rig.session().snapshot().path.is_none());
    rig.run("go").await;
    let id = rig.session().id().to_owned();
    let (store, session) = (Store::at(rig.folder.path().into()), rig.session().snapshot());
    assert_eq!(fs::metadata(session.path.unwrap()).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(matches!(store.open(&id), Err(StoreError::InUse(_))));
    assert!(matches!(store.delete(&id), Err(StoreError::InUse(_))));
    rig.seat.replace(store.create()).unwrap();
    rig.seat.idle().await;
    assert!(store.open(&id).is_ok());
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let (path, log) =
        (folder.path().join("a.jsonl"), r#"{"type":"session/start","data":{"version":2}}"#);
    fs::write(&path, log).unwrap();
    assert!(matches!(
        Store::at(folder.path().into()).open("a"),
        Err(StoreError::Newer { version: 2, .. })
    ));
    assert_eq!(fs::read_to_string(path).unwrap(), log);
}

#[tokio::test]
async fn what_could_not_be_saved_is_written_once_the_disk_takes_it() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let blocked = folder.path().join("sessions");
    fs::write(&blocked, "in the way").unwrap();
    let rig = Rig::open(Store::at(blocked.clone()).create(), folder, |_| {});
    rig.run("one").await;
    assert!(rig.session().snapshot().unsaved.is_some());
    fs::remove_file(&blocked).unwrap();
    rig.run("two").await;
    assert_eq!(
        rig.field("session/saving", "error")
            .iter()
            .map(|error| error.is_null())
            .collect::<Vec<_>>(),
        [false, true]
    );
    assert_eq!(read(Store::at(blocked).read(rig.session().id()).unwrap()).0, rig.log());
}
