//! The bundled `fetch` tool, and the permission for hosts that the user allows.

use serde_json::json;
use tellin_events::{Answer, Mode};

use crate::rig::{Rig, Setup, script};
use crate::site::Site;
use crate::{assert_has, kind};

fn serving(content_type: &str, body: impl Into<Vec<u8>>) -> Site {
    let head = format!("200 OK\r\ncontent-type: {content_type}");
    let body = body.into();
    Site::start(move |_| (head.clone(), body.clone()))
}

/// In `full` mode a command reaches any host, and so does `fetch`.
async fn unasked() -> Rig {
    let rig = Setup::new().run().await;
    rig.session().set_mode(Mode::Full);
    rig
}

async fn fetch(rig: &Rig, site: &Site) -> Result<String, String> {
    rig.call("fetch", json!({"url": site.url()})).await
}

#[tokio::test]
async fn a_page_becomes_markdown_without_what_surrounds_it() {
    let html = r##"<!doctype html><title> The
        guide </title><style>p{}</style><nav>Menu</nav><main><h1>Use<a href="#use">¶</a></h1>
        <script>run()</script><p>See <a href="/api" title="API">the API</a> &#97;nd <img src="data:x" alt="a chart">.</p>
        <div hidden>Unseen</div><pre><code class="language-sh">a &lt; <a href="/b">b_c</a></code></pre>
        <table><tr><th>A<th>B<tr><td>1<td>2</table></main><footer>Legal</footer>"##;
    let site = serving("text/html", html);
    let page = fetch(&unasked().await, &site).await.unwrap();
    let markdown = "# Use\n\nSee [the API](/api) and (image: a chart).\n\n```sh\na < b_c\n```\n\n\
        | A | B |\n| - | - |\n| 1 | 2 |";
    assert_eq!(page, format!("{}\nTitle: The guide\n\n{markdown}", site.url()));
}

#[tokio::test]
async fn a_page_is_read_in_its_declared_character_set() {
    let rig = unasked().await;
    for (content_type, body, text) in [
        ("text/plain; charset=\"ISO-8859-1\"", &b"caf\xe9"[..], "café"),
        ("text/html", b"<META CharSet=Shift_JIS><p>\x8e\x52", "山"),
        (
            "text/html",
            b"<meta http-equiv=content-type content='text/html; charset=koi8-r'>\xc4",
            "д",
        ),
        ("text/html; charset=utf-8", "<meta charset=latin1>é".as_bytes(), "é"),
        ("application/xml", b"<?xml version='1.0' encoding='latin1'?><a>\xe9</a>", "<a>é</a>"),
        ("text/plain; charset=latin1", b"\xff\xfeh\0i\0", "hi"),
        ("text/plain", b"a\xffb", "not valid UTF-8, and shows as \u{fffd}.\n\na\u{fffd}b"),
    ] {
        let page = fetch(&rig, &serving(content_type, body)).await.unwrap();
        assert!(page.ends_with(text), "{page}");
    }
}

#[tokio::test]
async fn a_long_page_comes_in_parts_from_one_request() {
    let text: String = (0..9000).map(|line| format!("línea {line}\n")).collect();
    let (site, rig) = (serving("text/plain", text.clone()), unasked().await);
    let mut read = String::new();
    let mut offset = 0;
    loop {
        let part = rig.call("fetch", json!({"url": site.url(), "offset": offset})).await.unwrap();
        let body = part.split_once("\n\n").unwrap().1;
        let Some((body, note)) = body.split_once("\n[") else { break read += body };
        read += body;
        offset = note.rsplit(' ').next().unwrap().trim_end_matches(['.', ']']).parse().unwrap();
    }
    assert!(read == text && offset > 0 && site.requests().len() == 1);
    let beyond = rig.call("fetch", json!({"url": site.url(), "offset": 1 << 20})).await;
    assert_has!(beyond.unwrap_err(), "past its end");
}

#[tokio::test]
async fn what_cannot_be_read_is_an_ordinary_failure() {
    let rig = unasked().await;
    let missing = Site::start(|_| ("404 Not Found".into(), b"No such crate".into()));
    assert_has!(fetch(&rig, &missing).await.unwrap_err(), "status 404", "No such crate");
    assert_has!(fetch(&rig, &serving("image/png", *b"\x89PNG\0")).await.unwrap_err(), "not text");
    let deep = serving("text/html", "<div>".repeat(1000));
    assert_has!(fetch(&rig, &deep).await.unwrap_err(), "nesting depth");
    assert_has!(
        fetch(&rig, &serving("text/html", "<script></script>")).await.unwrap(),
        "JavaScript"
    );
    assert_has!(rig.call("fetch", json!({"url": "file:///a"})).await.unwrap_err(), "https://");
    assert_eq!(rig.notices(), "");
}

#[tokio::test]
async fn each_host_on_the_way_is_asked_for_before_anything_is_sent_there() {
    let end = serving("text/plain", "Here");
    let start = Site::redirecting(302, end.url());
    let rig = Setup::new().interactive().run().await;
    let port = |site: &Site| site.host.replace("127.0.0.1", "localhost");

    let mark = rig.begin_call("fetch", json!({"url": start.url()}));
    let first = rig.wait(mark, kind!(AskOpen)).await;
    assert!(start.requests().is_empty());
    assert_has!(rig.answer(mark, Answer::YesForSession).await, port(&start), start.url());
    let second = rig.wait(mark, kind!(AskOpen, ask => ask.id != first.id)).await;
    rig.session().answer(second.id, Answer::No(None));
    assert_has!(rig.result(mark).await.unwrap_err(), port(&end), "denied");
    assert!(end.requests().is_empty());

    for _ in 0..2 {
        let mark = rig.begin_call("fetch", json!({"url": start.url()}));
        assert_has!(rig.answer(mark, Answer::Yes).await, port(&end));
        assert_eq!(rig.result(mark).await.unwrap(), format!("{}\n\nHere", end.url()));
    }
}

#[tokio::test]
async fn where_nobody_can_be_asked_the_flag_is_named() {
    let (site, rig) = (Site::echo(), Setup::new().run().await);
    assert_has!(fetch(&rig, &site).await.unwrap_err(), "--allow-host localhost:");
    assert_has!(rig.notices(), "The plugin fetch wanted localhost:");
    assert!(site.requests().is_empty());
}

#[tokio::test]
async fn a_request_from_the_background_asks_nothing() {
    let site = Site::echo();
    let body =
        format!("t.onStart(() => fetch('{}').catch((e) => t.ui.notice(e.code)));", site.url());
    let rig = Setup::granted(&script("allowedHosts: true", &body)).interactive().run().await;
    rig.wait_notice(0, "denied").await;
    assert!(rig.all(kind!(AskOpen)).is_empty() && site.requests().is_empty());
}
