//! Results fit their room, and say what they leave out.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::rig::Rig;

/// So many calls in one reply leave each of them less than 1,000 bytes.
const CROWD: usize = 128;

async fn all_pages(rig: &mut Rig, tool: &str, mut input: Value) -> Vec<String> {
    let mut lines = Vec::new();
    loop {
        let mut calls = vec![("none", json!({})); CROWD];
        calls[CROWD - 1] = (tool, input.clone());
        rig.begin(&calls);
        let page = rig.result().await.ok();
        assert!(page.len() <= 1000, "{} bytes", page.len());
        lines.extend(page.lines().filter(|line| !line.starts_with('[')).map(String::from));
        let Some((_, offset)) = page.split_once("continue with offset ") else { return lines };
        input["offset"] = offset.trim_end_matches(".]").parse::<u64>().unwrap().into();
    }
}

#[tokio::test]
async fn every_listing_can_be_paged_in_little_room() {
    let mut rig = Rig::new();
    let names: Vec<_> = (10..40).map(|number| format!("{number}{}", "n".repeat(40))).collect();
    for name in &names {
        rig.put(name, "x\n");
    }
    let matches: Vec<_> = names.iter().map(|name| format!("{name}:1:x")).collect();
    assert_eq!(all_pages(&mut rig, "grep", json!({ "pattern": "x" })).await, matches);
    for (tool, input) in [
        ("read", json!({ "path": "." })),
        ("find", json!({ "pattern": "*" })),
        ("grep", json!({ "pattern": "x", "files_only": true })),
    ] {
        assert_eq!(all_pages(&mut rig, tool, input).await, names);
    }
}

#[tokio::test]
async fn grep_gives_context_and_the_matching_part_of_a_long_line() {
    let mut rig = Rig::new();
    rig.put("a", "1\nx\n3\nx\n5\n6\n7\nx\n");
    let found = rig.call("grep", json!({ "pattern": "x", "context": 1 })).await.ok();
    assert_eq!(found, "a-1-1\na:2:x\na-3-3\na:4:x\na-5-5\n--\na-7-7\na:8:x");
    rig.call("grep", json!({ "pattern": "x", "offset": 3 })).await.fails_with("end at 3");

    rig.put("long", format!("{0}needle{0}\n", "é".repeat(5000)));
    let found = rig.call("grep", json!({ "pattern": "needle" })).await.ok();
    assert!(found.contains("éneedleé") && found.ends_with("from column 9901 of 20006]"), "{found}");
    let rest = rig.call("read", json!({ "path": "long", "column": 10001 })).await.ok();
    assert_eq!(rest, format!("needle{}\n", "é".repeat(5000)));
    rig.call("read", json!({ "path": "a", "column": 3 })).await.fails_with("lower column");
}

#[tokio::test]
async fn a_search_says_what_it_passed_over() {
    let mut rig = Rig::new();
    rig.put("program", "x\0");
    let found = rig.call("grep", json!({ "pattern": "x", "path": "program" })).await.ok();
    assert!(found.contains("Not searched: program: it is binary"), "{found}");
    rig.put("log", "line\n".repeat(2000) + "\0\nx\n");
    let found = rig.call("grep", json!({ "pattern": "x" })).await.ok();
    assert!(found.contains("log: it has a NUL byte") && !found.contains("program"), "{found}");

    let closed = rig.workspace.join("closed");
    fs::create_dir(&closed).unwrap();
    fs::set_permissions(&closed, Permissions::from_mode(0o000)).unwrap();
    let found = rig.call("find", json!({ "pattern": "*.rs" })).await.ok();
    // Nothing is closed to root.
    assert_eq!(found.contains("closed: permission denied"), closed.read_dir().is_err(), "{found}");
    fs::set_permissions(&closed, Permissions::from_mode(0o700)).unwrap();
}
