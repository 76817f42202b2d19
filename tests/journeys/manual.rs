//! The examples of the README and of the page on using tellin, run as written.

use std::process::Command;

use crate::run::*;

fn example<'a>(page: &'a str, language: &str) -> &'a str {
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[test]
fn the_readmes_plugin_lists_todos() {
    let (home, _server) = with_model([]);
    home.write(
        home.tellin().join("plugins/todos.ts"),
        example(include_str!("../../README.md"), "ts"),
    );
    home.write("a.rs", "// TODO: more\n");
    for args in [["init", "--quiet"], ["add", "a.rs"]] {
        assert!(Command::status(home.command("git").args(args)).unwrap().success());
    }
    assert_eq!(run(&home, &["--grant", "todos", "-p", "/todos"]).ok(), "a.rs:1:// TODO: more\n");
}

#[test]
fn the_markdown_command_is_filled_in() {
    let (home, server) = with_model([say("ok")]);
    home.write(
        ".tellin/commands/review.md",
        example(include_str!("../../docs/commands.md"), "markdown"),
    );
    run(&home, &["-p", "/review a.rs 'lost errors'"]).ok();
    assert!(server.requests()[0].text().contains("Review a.rs. Look above all for lost errors."));
}
