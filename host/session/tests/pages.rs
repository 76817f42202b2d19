//! Pages give exactly the logged events, wherever their bytes are.

use tellin_events::{Body, Event, TurnStart, UserMessage};
use tellin_session::{Pages, Store};

fn assert_holds(pages: &Pages, events: &[Event]) {
    let mut scanned = Vec::new();
    pages.scan(|event| scanned.push(event.clone())).unwrap();
    assert_eq!(scanned, events);

    let mut forwards: Vec<Event> = Vec::new();
    while let page = pages.from(forwards.last().map_or(0, |last| last.seq + 1)).unwrap()
        && !page.is_empty()
    {
        assert!(page.len() < events.len() / 4);
        forwards.extend(page);
    }
    assert_eq!(forwards, events);

    let mut backwards: Vec<Event> = Vec::new();
    while let page = pages.before(backwards.first().map_or(u64::MAX, |first| first.seq)).unwrap()
        && !page.is_empty()
    {
        backwards.splice(..0, page);
    }
    assert_eq!(backwards, events);

    for event in events.iter().step_by(7) {
        assert_eq!(pages.at(event.seq).unwrap().as_ref(), Some(event));
        assert_eq!(pages.at(event.seq + 1).unwrap(), None);
    }
}

fn events() -> Vec<Event> {
    let mut random = fastrand::Rng::with_seed(1);
    let event = |number: u64| {
        let body = match random.bool() {
            true => Body::from(UserMessage::text("é\n".repeat(random.usize(..3000)))),
            false => TurnStart { turn: 1 }.into(),
        };
        Event { seq: 2 * number, time: 0, body }
    };
    (1..200).map(event).collect()
}

#[test]
fn a_log_reads_the_same_while_it_is_written_and_once_it_is_opened_again() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(folder.path().into());
    let mut written = store.create();
    for event in events() {
        written.log.append(&event).unwrap();
    }
    assert_holds(written.log.pages(), &events());
    written.log.release();
    let mut log = store.open(&written.id).unwrap().log;
    assert!(log.replay(drop).unwrap().is_empty());
    assert_holds(log.pages(), &events());
}

#[test]
fn what_the_disk_has_not_taken_is_read_too() {
    let in_the_way = tempfile::NamedTempFile::new().unwrap();
    let mut unsaved = Store::at(in_the_way.path().into()).create();
    let refused = events().iter().filter(|event| unsaved.log.append(event).is_err()).count();
    assert!(refused > 0);
    assert_holds(unsaved.log.pages(), &events());
}

#[test]
fn the_ending_of_a_long_log_is_read_before_it_is_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(folder.path().into());
    let mut written = store.create();
    assert!(written.log.pages().ending().is_none());
    for event in events() {
        written.log.append(&event).unwrap();
    }
    written.log.release();
    let mut ending = Vec::new();
    let pages = store.open(&written.id).unwrap().log.pages().ending().unwrap();
    pages.scan(|event| ending.push(event.clone())).unwrap();
    assert!((10..100).contains(&ending.len()) && events().ends_with(&ending));
}
