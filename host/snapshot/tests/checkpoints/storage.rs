//! The store: its size, its format, sharing it, and collecting it.

use std::fs;

use tellin_snapshot::{Moment, Span, Workspace, collect};

use crate::rig::Rig;

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
fn two_hundred_edits_of_a_megabyte_take_under_ten() {
    let mut rig = Rig::new();
    let mut bytes = noise(1, 1 << 20);
    let mut random = fastrand::Rng::with_seed(2);
    let mut first = None;
    for _ in 0..=200 {
        let at = random.usize(..bytes.len());
        bytes.splice(at..at, *b"one more line\n");
        rig.put("large", &bytes);
        let checkpoint = rig.workspace.checkpoint(Moment::End).unwrap();
        first.get_or_insert((checkpoint, bytes.clone()));
    }
    assert!(rig.store_bytes() < 5_000_000, "{}", rig.store_bytes());
    let (before, bytes) = first.unwrap();
    let after = rig.workspace.checkpoint(Moment::End).unwrap();
    rig.undo(Span { before, after });
    assert!(fs::read(rig.root.join("large")).unwrap() == bytes);
}

#[test]
fn two_processes_share_contents_and_a_collection_spares_what_either_needs() {
    let mut rig = Rig::new();
    rig.put("shared", noise(1, 300_000));
    let kept = rig.turn("echo 1 > a");
    rig.put("forgotten", noise(2, 300_000));
    rig.turn("rm forgotten");
    rig.reopen();
    let mut other = Workspace::open(rig.options.clone()).unwrap();
    rig.put("pinned", noise(3, 300_000));
    let tree = rig.tree();
    let before = other.checkpoint(Moment::Start).unwrap();
    rig.turn("rm pinned");
    assert!((900_000..1_000_000).contains(&rig.store_bytes()));

    rig.reopen();
    collect(&rig.options.store, || Ok(vec![kept.before, kept.after])).unwrap();
    assert!((600_000..700_000).contains(&rig.store_bytes()));
    let after = other.checkpoint(Moment::End).unwrap();
    rig.undo(Span { before, after });
    rig.assert_tree(&tree, "pinned");
    rig.undo(kept);
    assert_eq!(rig.get("a"), None);

    drop(other);
    let store = rig.options.store.clone();
    rig.options.store.set_file_name("another");
    rig.reopen();
    collect(&store, || Ok(Vec::new())).unwrap();
    assert!(!store.exists());
}

#[test]
fn a_store_that_is_deleted_or_damaged_never_restores_wrong_bytes() {
    let mut rig = Rig::new();
    rig.put("a", noise(1, 20_000));
    let turn = rig.turn("echo 1 > a");
    let pack = rig.options.store.join("pack");
    let mut bytes = fs::read(&pack).unwrap();
    bytes[10_000] ^= 1;
    fs::write(&pack, bytes).unwrap();
    rig.reopen();
    assert_eq!(rig.restore(turn, false).1, ["a: its stored copy is damaged"]);
    assert_eq!(rig.sh("ls -A; cat a"), "a\n1\n");

    fs::remove_dir_all(&rig.options.store).unwrap();
    let turn = rig.turn("rm a");
    rig.undo(turn);
    assert_eq!(rig.get("a").unwrap(), "1\n");
}

#[test]
fn a_process_reads_the_checkpoints_that_another_has_stored_since_it_began() {
    let mut rig = Rig::new();
    let earlier = Workspace::open(rig.options.clone()).unwrap();
    let turn = rig.turn("echo 1 > a");
    rig.workspace = earlier;
    assert_eq!(rig.changed(turn), ["a"]);
}

#[test]
fn a_newer_format_is_left_untouched() {
    let rig = Rig::new();
    let pack = rig.options.store.join("pack");
    fs::write(&pack, "tellin checkpoints 2\nanything").unwrap();
    assert!(Workspace::open(rig.options.clone()).is_err());
    assert_eq!(fs::read_to_string(pack).unwrap(), "tellin checkpoints 2\nanything");
}

#[test]
fn version_1_of_the_format_still_restores() {
    let mut rig = Rig::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pack-v1");
    fs::copy(fixture, rig.options.store.join("pack")).unwrap();
    rig.reopen();
    let before = "db039c093aa74726829c3b4fe086af6336".parse().unwrap();
    let after = "d2ef5b06bc072bdb7d9cee609583e6d736".parse().unwrap();
    assert_eq!(rig.plan(Span { before, after }).uncovered.len(), 1);
    rig.undo(Span { before, after });
    let listed = rig.sh("seq 9000 | cmp - link; stat -c '%n %a' src src/long; readlink link");
    assert_eq!(listed, "src 750\nsrc/long 755\nsrc/long\n");
}
