//! Paths as models write them, and folders that go away.

use std::fs;

use serde_json::json;

use crate::rig::{Rig, edit, write};

#[tokio::test]
async fn variables_are_known_or_refused() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.call("write", write("$TMPDIR/a", "1")).await.ok();
    rig.call("edit", edit("${TMPDIR}/a", "1", "2")).await.ok();
    assert_eq!(rig.bash("cat $TMPDIR/a").await.ok(), "2");
    rig.put("../b", "home");
    assert_eq!(rig.call("read", json!({ "path": "$HOME/b" })).await.ok(), "home");
    for path in
        ["$OUT/a", "$dir/a", "${TMPDIR:-/tmp}/a", "x/$USER/a", "$(pwd)/a", "~bob/a", "file:///a"]
    {
        rig.call("write", write(path, "x")).await.fails_with("is not expanded");
    }
    rig.call("find", json!({ "pattern": "$TMPDIR/*" })).await.fails_with("as path");
    rig.call("find", json!({ "pattern": "/etc/*" })).await.fails_with("as path");
    assert_eq!(rig.workspace.read_dir().unwrap().count(), 0);

    for path in ["routes/$id/a", "$id.tsx", "A$1.class", "~$lock.docx", "./$OUT/a", "$OUT/b"] {
        rig.call("write", write(path, "x")).await.ok();
        assert_eq!(rig.get(path).unwrap(), "x");
    }
}

#[tokio::test]
async fn a_name_that_looks_the_same_is_used_or_shown() {
    let mut rig = Rig::new();
    let real = "cafe\u{301}/Bob’s 9\u{202f}AM.txt";
    let given = "café/Bob's 9 AM.txt";
    rig.put(real, "one\n");
    let text = rig.call("read", json!({ "path": given })).await.ok();
    assert!(text.starts_with("one\n") && text.contains("real name"), "{text}");
    assert!(rig.call("edit", edit(given, "one", "two")).await.ok().contains(real));
    rig.call("write", write(given, "x")).await.fails_with("only looks the same");
    let found =
        rig.call("grep", json!({ "pattern": "two", "path": "café", "glob": "Bob's*" })).await;
    assert_eq!(found.ok(), format!("{real}:1:two"));
    assert_eq!(rig.call("find", json!({ "pattern": "café/*9 AM*" })).await.ok(), real);
    rig.call("write", write("café/new", "x")).await.ok();
    assert_eq!(rig.workspace.read_dir().unwrap().count(), 1);

    rig.put("a–b", "");
    rig.put("a—b", "");
    rig.call("read", json!({ "path": "a-b" })).await.fails_with(r#"["a–b", "a—b"]"#);
    rig.put(".env", "");
    rig.call("read", json!({ "path": ".e\u{200b}nv" })).await.fails_with(r#"[".env"]"#);
}

#[tokio::test]
async fn grep_shows_look_alikes_only_where_nothing_matches() {
    let mut rig = Rig::new();
    rig.put("a", "it’s a cafe\u{301} – yes\n");
    let found = rig.call("grep", json!({ "pattern": "it's [a-z] café -" })).await.ok();
    assert!(found.starts_with("[No exact match.") && found.contains("a:1:it’s"), "{found}");
    rig.put("b", "it's\n");
    assert_eq!(rig.call("grep", json!({ "pattern": "it's" })).await.ok(), "b:1:it's");
}

#[tokio::test]
async fn a_folder_that_is_gone_is_named_and_the_workspace_is_not_made_again() {
    let mut rig = Rig::sandboxed_if_possible();
    rig.put("a", "1");
    rig.call("read", json!({ "path": "x/y/z" })).await.fails_with("nor does the folder x.");
    fs::rename(&rig.workspace, rig.home.join("renamed")).unwrap();
    let gone = format!("the workspace {} is gone", rig.workspace.display());
    for (tool, input) in [
        ("write", write("b/c", "x")),
        ("edit", edit("a", "1", "2")),
        ("read", json!({ "path": "a" })),
        ("grep", json!({ "pattern": "a" })),
        ("find", json!({ "pattern": "a" })),
        ("bash", json!({ "command": "true" })),
    ] {
        rig.call(tool, input).await.fails_with(&gone);
    }
    assert!(!rig.workspace.exists());
    fs::rename(rig.home.join("renamed"), &rig.workspace).unwrap();
    rig.call("edit", edit("a", "1", "2")).await.ok();
}
