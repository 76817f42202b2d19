//! `read`, `write`, `edit`, `grep` and `find`, and the policy that they follow.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;
use tellin_events::{Answer, Content, Mode};

use crate::rig::{Options, Rig, edit, write};

#[tokio::test]
async fn the_seven_tools_take_little_of_a_request() {
    let specs: Vec<_> = Rig::new().session().tools().into_iter().map(|tool| tool.spec).collect();
    let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
    assert_eq!(names, ["bash", "edit", "find", "grep", "job", "read", "write"]);
    let size = json!(specs).to_string().len();
    assert!(size < 4500, "{size} bytes");
}

#[tokio::test]
async fn read_pages_and_hides_how_a_file_was_saved() {
    let mut rig = Rig::new();
    rig.put("a", "\u{feff}one\r\ntwo\r\nthree");
    assert_eq!(rig.call("read", json!({ "path": "a" })).await.ok(), "one\ntwo\nthree");
    let page = rig.call("read", json!({ "path": "a", "offset": 2, "limit": 1 })).await.ok();
    assert_eq!(page, "two\n[Lines 2-2. There is more: continue with offset 3.]");
    rig.call("read", json!({ "path": "a", "offset": 9 })).await.fails_with("only 3 lines");
    rig.call("read", json!({ "path": "b" })).await.fails_with("does not exist");
    assert_eq!(rig.call("read", json!({ "path": "." })).await.ok(), "a\n");
}

#[tokio::test]
async fn a_huge_file_is_paged_and_its_long_line_is_cut() {
    let mut rig = Rig::new();
    rig.put("huge", "x".repeat(33 << 20) + "\nlast\n");
    let text = rig.call("read", json!({ "path": "huge" })).await.ok();
    assert!(text.len() < 10_000 && text.ends_with("on this line: offset 1, column 8193]\nlast\n"));
    rig.call("edit", edit("huge", "last", "x")).await.fails_with("larger than the limit");
}

#[tokio::test]
async fn read_describes_what_is_not_text() {
    let mut rig = Rig::new();
    let picture = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    rig.put("picture", picture);
    rig.put("program", b"\x7fELF\0\0");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(rig.workspace.join("fifo"))
            .status()
            .unwrap()
            .success()
    );

    let seen = rig.call("read", json!({ "path": "picture" })).await;
    let Content::Image { media_type, blob } = &seen.0.content[1] else { panic!("{seen:?}") };
    assert_eq!(
        (&**media_type, &*rig.session().blobs().get(blob).unwrap()),
        ("image/png", &picture[..])
    );
    assert!(
        rig.call("read", json!({ "path": "program" }))
            .await
            .ok()
            .contains("binary file of 6 bytes")
    );
    rig.call("read", json!({ "path": "fifo" })).await.fails_with("FIFO");
    rig.call("write", write("fifo", "x")).await.fails_with("FIFO");
    rig.call("read", json!({ "path": "/dev/zero" })).await.fails_with("device");
    assert_eq!(rig.call("grep", json!({ "pattern": "ELF" })).await.ok(), "No matches.");
}

#[tokio::test]
async fn an_edit_keeps_mode_and_links() {
    let mut rig = Rig::new();
    let script = rig.put("script", "old");
    fs::set_permissions(&script, Permissions::from_mode(0o750)).unwrap();
    fs::hard_link(rig.put("linked", "old and long"), rig.workspace.join("twin")).unwrap();
    symlink(rig.put("target", "old"), rig.workspace.join("link")).unwrap();

    for (path, old) in [("script", "old"), ("linked", "old and long"), ("link", "old")] {
        rig.call("edit", edit(path, old, "new")).await.ok();
    }
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(["script", "twin", "target"].map(|path| rig.get(path).unwrap()), ["new"; 3]);
    assert!(rig.workspace.join("link").is_symlink());
    assert_eq!(rig.workspace.read_dir().unwrap().count(), 5);
}

#[tokio::test]
async fn write_makes_folders_and_keeps_a_files_conventions() {
    let mut rig = Rig::new();
    let report = rig.call("write", write("new/deep/file", "a\n")).await.ok();
    assert!(report.ends_with("The folder new is new."), "{report}");
    assert_eq!(rig.get("new/deep/file").unwrap(), "a\n");
    rig.put("windows", "\u{feff}a\r\n");
    rig.call("read", json!({ "path": "windows" })).await.ok();
    assert!(rig.call("write", write("windows", "b\nc\n")).await.ok().contains("CRLF"));
    assert_eq!(rig.get("windows").unwrap(), "\u{feff}b\r\nc\r\n");
}

#[tokio::test]
async fn two_edits_in_one_reply_both_land() {
    let mut rig = Rig::new();
    let path = rig.put("src/a", "1\n2\n9\n");
    let spelled = format!("{}/../src/./a", path.parent().unwrap().display());
    rig.begin(&[
        ("read", json!({ "path": "src/a" })),
        ("edit", edit("src/a", "2", "two")),
        ("edit", edit(&spelled, "9", "nine")),
    ]);
    rig.results().await.iter().for_each(|seen| drop(seen.ok()));
    assert_eq!(rig.get("src/a").unwrap(), "1\ntwo\nnine\n");
}

#[tokio::test]
async fn a_change_since_the_read_is_never_overwritten() {
    let mut rig = Rig::new();
    rig.put("a", "one\n");
    rig.call("read", json!({ "path": "a" })).await.ok();
    rig.put("a", "one\n");
    rig.call("edit", edit("a", "one", "two")).await.ok();

    rig.put("a", "two\nthe user's\n");
    rig.call("write", write("a", "three\n")).await.fails_with("Read it again");
    let mut rig = rig.resumed(Options::default()).await;
    rig.call("write", write("a", "three\n")).await.fails_with("Read it again");
    rig.call("read", json!({ "path": "a" })).await.ok();
    rig.call("write", write("a", "three\n")).await.ok();
}

#[tokio::test]
async fn a_link_out_of_the_workspace_asks_with_the_diff() {
    let mut rig = Rig::asking();
    symlink(rig.put("../outside", "a\nb\n"), rig.workspace.join("link")).unwrap();

    rig.begin(&[("edit", edit("link", "a", "A"))]);
    let question = rig.answer(Answer::No(Some("not that one".into()))).await;
    assert!(
        question.contains("outside the workspace") && question.contains(r"-a\n+A"),
        "{question}"
    );
    rig.result().await.fails_with("not that one");

    rig.begin(&[("edit", edit("link", "a", "A"))]);
    let open = rig.question().await;
    rig.put("../outside", "a\nchanged meanwhile\n");
    rig.session().answer(open.id, Answer::YesForSession);
    rig.result().await.fails_with("Read it again");

    rig.call("edit", edit("link", "a\n", "A\n")).await.ok();
    assert_eq!(rig.get("../outside").unwrap(), "A\nchanged meanwhile\n");
}

#[tokio::test]
async fn protected_paths_need_approval_even_inside_the_workspace() {
    let mut rig = Rig::with(Options { workspace: "", ..Options::default() });
    rig.put(".ssh/id", "a private key\n");
    rig.put("tellin/keys", "a provider key\n");
    rig.put("notes", "a public key\n");
    symlink("tellin/plugins/new.ts", rig.workspace.join("dangling")).unwrap();

    for path in
        ["tellin/config.toml", "dangling", ".ssh/authorized_keys", "sub/.git/hooks/pre-commit"]
    {
        rig.call("write", write(path, "x")).await.fails_with("needs the user's approval");
        assert_eq!(rig.get(path), None);
    }
    for path in ["~/.ssh/id", "tellin/keys"] {
        rig.call("read", json!({ "path": path })).await.fails_with("credentials");
        rig.call("grep", json!({ "pattern": "key", "path": path })).await.fails_with("credentials");
    }
    rig.call("edit", edit(".ssh/id", "a private key\nand?", "x")).await.fails_with("Read it first");
    let found = rig.call("grep", json!({ "pattern": r"^a p\w+ key$" })).await.ok();
    assert!(found.starts_with("notes:1:a public key\n[Not searched: .ssh: it may"), "{found}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn our_own_environment_is_a_secret() {
    let mut rig = Rig::new();
    for path in ["/proc/self/environ", "/proc/thread-self/environ"] {
        rig.call("read", json!({ "path": path })).await.fails_with("credentials");
    }
}

#[tokio::test]
async fn the_mode_decides_what_may_be_written() {
    let mut rig = Rig::with(Options { mode: Mode::ReadOnly, ..Options::default() });
    rig.call("write", write("a", "x")).await.fails_with("read-only");
    assert!(rig.command("/mode everything").await.contains("There is no mode"));
    rig.command("/mode full").await;
    rig.call("write", write("../outside", "x")).await.ok();
}

#[tokio::test]
async fn a_path_through_the_workspace_counts_as_writable_by_the_agent() {
    let rig = Rig::new();
    let plugin = rig.put("../tellin/plugins/a.ts", "");
    symlink(&plugin, rig.workspace.join("link.ts")).unwrap();
    symlink(rig.put("b.ts", ""), rig.home.join("tellin/plugins/b.ts")).unwrap();
    assert!(!rig.tools.agent_can_write(&rig.home.join("tellin/plugins/a.ts")));
    assert!(rig.tools.agent_can_write(&rig.home.join("tellin/plugins/b.ts")));
    assert!(rig.tools.agent_can_write("link.ts".as_ref()));
}

#[tokio::test]
async fn searches_follow_ignore_files_and_globs() {
    let mut rig = Rig::new();
    for path in ["src/a.rs", "src/deep/b.rs", "src/c.txt", ".hidden.rs", "target/d.rs", ".git/e.rs"]
    {
        rig.put(path, "first\r\nneedle\r\n");
    }
    rig.put(".gitignore", "target\n");

    let found = rig.call("grep", json!({ "pattern": "^needle$", "glob": "*.rs" })).await.ok();
    assert_eq!(found, ".hidden.rs:2:needle\nsrc/a.rs:2:needle\nsrc/deep/b.rs:2:needle");
    let found = rig.call("grep", json!({ "pattern": "(?i)NEE", "path": "target/d.rs" })).await.ok();
    assert_eq!(found, "target/d.rs:2:needle");
    rig.call("grep", json!({ "pattern": "f(" })).await.fails_with("unclosed group");

    for (input, expected) in [
        (json!({ "pattern": "src/**/*.rs" }), "src/a.rs\nsrc/deep/b.rs"),
        (json!({ "pattern": "src/*.rs", "path": "src" }), "src/a.rs"),
        (json!({ "pattern": "./*.rs" }), ".hidden.rs"),
        (json!({ "pattern": "de*" }), "src/deep/"),
        (json!({ "pattern": "*.go" }), "No paths."),
    ] {
        assert_eq!(rig.call("find", input).await.ok(), expected);
    }
}

#[tokio::test]
async fn an_ignore_file_above_the_project_hides_nothing() {
    let mut rig = Rig::new();
    rig.put("../.gitignore", "*\n");
    rig.put("src/a", "");
    rig.put("src/b", "");
    assert_eq!(rig.call("find", json!({ "pattern": "?" })).await.ok(), "src/a\nsrc/b");
    rig.put(".git/HEAD", "");
    rig.put(".gitignore", "b\n");
    assert_eq!(rig.call("find", json!({ "pattern": "?", "path": "src" })).await.ok(), "src/a");
}

#[tokio::test]
async fn a_long_search_gives_its_first_matches_in_order() {
    let mut rig = Rig::new();
    for number in 0..150 {
        rig.put(&format!("{}/{number:03}", number / 10 + 10), "x\nx\nx\n");
    }
    let found = rig.call("grep", json!({ "pattern": "x" })).await.ok();
    let lines: Vec<_> = found.lines().collect();
    assert_eq!((lines[0], lines[199]), ("10/000:1:x", "16/066:2:x"));
    assert!(lines[200].contains("continue with offset 200"));
}
