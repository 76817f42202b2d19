//! What the journeys of guest code share.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::thread::{self, JoinHandle};

use serde_json::Value;
use tellin_testkit::{Home, Recorded};

use crate::run::{Ran, run};

/// The absolute path of a file of this repository.
pub(crate) fn source(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn name_of(plugin: &str) -> &str {
    Path::new(plugin).file_stem().unwrap().to_str().unwrap()
}

/// `tellin plugin test`, with all that the plugin asks for.
pub(crate) fn try_out(home: &Home, plugin: &str, steps: &[&str]) -> Ran {
    run(home, &[&["plugin", "test", plugin, "--grant", name_of(plugin)], steps].concat())
}

/// The data of each event of this kind in a `--json` run.
pub(crate) fn data_of(ran: &Ran, kind: &str) -> Vec<Value> {
    let events = ran.events().into_iter().filter(|event| event["type"] == kind);
    events.map(|event| event["data"].clone()).collect()
}

/// The text of the last message in a request: a prompt, or a tool's result.
/// The last message, without the date that goes with a first prompt.
pub(crate) fn last_said(request: &Recorded) -> String {
    let last = request.messages().pop().unwrap();
    last["content"].as_str().unwrap().split("\n\n[Today is ").next().unwrap().to_owned()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// A web server on loopback that gives these statuses and bodies. Gives its `host:port`, and in
/// the end each request's text.
pub(crate) fn serve(replies: &'static [(u16, &str)]) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let answer = move |(status, body): &(u16, &str)| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let mut request = String::new();
        while stream.read_line(&mut request).unwrap() > 2 {}
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        stream.by_ref().take(length).read_to_string(&mut request).unwrap();
        let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\nX-Kind: test");
        write!(stream.get_mut(), "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        request
    };
    (address, thread::spawn(move || replies.iter().map(answer).collect()))
}

/// The fenced blocks of a Markdown page, each with its language.
pub(crate) fn code_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Saves a block under the name in its first line's comment.
pub(crate) fn save_block(home: &Home, code: &str) {
    home.write(code.lines().next().unwrap().strip_prefix("// ").unwrap(), code);
}
