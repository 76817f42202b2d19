//! The examples that work with files, the web and a project's own programs.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tellin_testkit::{Home, Reply};

use crate::guest::{assert_has, last_said, name_of, serve, source, try_out};
use crate::run::{run, say, with_model};

/// Runs one turn with the example, in which the model makes these calls, and gives their results.
fn results(
    example: &str,
    settings: &str,
    calls: &[Reply],
    prepare: impl Fn(&mut Home),
) -> (Home, Vec<String>) {
    let (mut home, server) = with_model(calls.iter().cloned().chain([say("ok")]));
    let name = name_of(example);
    home.configure(&format!("{}\n[plugins.{name}.settings]\n{settings}", server.config()));
    prepare(&mut home);
    let example = source(&format!("examples/{example}"));
    run(&home, &["--plugin", &example, "--grant", name, "-p", "go"]).ok();
    (home, server.requests()[1..].iter().map(last_said).collect())
}

pub(crate) fn write(path: &str, content: &str) -> Reply {
    Reply::new().call("write", json!({"path": path, "content": content}))
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::new().call("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

/// Gives the project the packages that `cargo xtask interop` has installed.
pub(crate) fn with_packages(home: &mut Home) {
    home.set("PATH", std::env::var_os("PATH").unwrap());
    symlink(source("tests/interop/node_modules"), home.project().join("node_modules")).unwrap();
}

#[test]
fn notes_are_kept_in_the_data_folder_under_the_packages_heading() {
    let mut home = Home::new();
    home.set("USER", "ada");
    let steps = [
        "/note a",
        "/note b",
        "/notes archive",
        "/notes",
        "/notes old",
        "/notes forget",
        "/notes old",
    ];
    let shown = try_out(&home, &source("examples/notes"), &steps).ok();
    assert_has(&shown, "There are none.\n# Notes\n\n- a (ada)\n- b (ada)\n");
    assert_eq!(shown.matches("There are none.").count(), 2);
}

#[test]
fn the_web_search_sends_a_key_that_nobody_else_sees() {
    let hits =
        r#"{"web":{"results":[{"title":"A","url":"https://a.test","description":"s3cret-key"}]}}"#;
    let (address, api) = serve(vec![(200, hits), (200, "{}"), (429, "")].leak());
    let search = Reply::new().call("web_search", json!({"query": "a & b"}));
    let calls = [search.clone(), search.clone(), search];
    let (_home, results) =
        results("web-search.ts", &format!("api = 'http://{address}'"), &calls, |home| {
            home.set("BRAVE_API_KEY", "s3cret-key");
        });
    assert_eq!(results[..2], ["A\nhttps://a.test\n**********", "Nothing was found."]);
    assert_has(&results[2], "The search answered 429");
    let request = &api.join().unwrap()[0];
    assert_has(request, "GET /res/v1/web/search?q=a+%26+b&count=5");
    assert_has(request, "x-subscription-token: s3cret-key");
}

#[test]
fn an_edit_goes_through_in_a_project_with_no_formatter() {
    let (_home, results) = results("format-on-edit.ts", "", &[write("a.ts", "a")], |_| {});
    assert!(results[0].contains("a.ts") && results[0].lines().count() == 1, "{results:?}");
}

#[test]
fn python_keeps_its_variables_until_it_ends() {
    if !["/usr/bin/python3", "/usr/local/bin/python3"].iter().any(|it| fs::metadata(it).is_ok()) {
        return tellin_testkit::skip("there is no python3");
    }
    let calls = ["a = 6", "print(a * 7)", "exit()", "print(a)"]
        .map(|code| Reply::new().call("python", json!({"code": code})));
    let (_home, results) = results("python.ts", "", &calls, |_| {});
    for (result, part) in results.iter().zip(["printed nothing", "42", "has ended", "NameError"]) {
        assert_has(result, part);
    }
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_prettier_formats_each_edit_and_undo_takes_both_back() {
    let calls = [write("-a.ts", "let  a=1"), edit("-a.ts", "= 1", "= 2"), write("b.ts", "let (")];
    let (home, results) = results("format-on-edit.ts", "", &calls, with_packages);
    assert_has(&results[0], "Prettier then reformatted it");
    assert!(!results[1].contains("Prettier"), "{results:?}");
    assert_has(&results[2], "Prettier could not format it:\n[error] b.ts: SyntaxError");
    let file = home.project().join("-a.ts");
    assert_eq!(fs::read_to_string(&file).unwrap(), "let a = 2;\n");
    run(&home, &["-c", "-p", "/undo yes"]).ok();
    assert!(!file.exists());
}
