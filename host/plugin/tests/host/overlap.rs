//! A plugin's calls and requests overlap, and each can be cancelled.

use serde_json::json;
use tellin_events::Answer;
use tellin_plugin::State;
use tellin_testkit::Reply;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::{Rig, Setup, evaluator, script};
use crate::site::Counter;
use crate::{assert_has, kind};

fn reaching(counter: &Counter) -> Rig {
    let permissions = format!("http: ['{}']", counter.host);
    let body = format!(
        "globalThis.url = 'http://{}/'; command('eval', async (code, call) => String(await eval(code)));",
        counter.host
    );
    Setup::granted(&script(&permissions, &body)).launch()
}

#[tokio::test]
async fn four_requests_are_under_way_at_once() {
    let counter = Counter::open().await;
    let rig = reaching(&counter);
    let mark =
        rig.enter("/eval Promise.all([1, 2, 3, 4].map(async () => (await fetch(url)).text()))");
    let mut streams = Vec::new();
    for _ in 0..4 {
        streams.push(counter.next().await);
    }
    for mut stream in streams {
        stream.write_all(b"a").await.unwrap();
    }
    assert_eq!(rig.finished(mark).await.unwrap(), "a,a,a,a");
}

#[tokio::test]
async fn a_body_comes_piece_by_piece_and_a_cancel_closes_its_connection() {
    let counter = Counter::open().await;
    let rig = reaching(&counter);
    let mark = rig.enter(
        "/eval (async () => { for await (const chunk of (await fetch(url)).body) t.ui.notice(new TextDecoder().decode(chunk)) })()",
    );
    let mut stream = counter.next().await;
    for piece in ["first", "second"] {
        stream.write_all(piece.as_bytes()).await.unwrap();
        rig.wait_notice(mark, piece).await;
    }
    rig.seat.cancel();
    assert_eq!(rig.finished(mark).await.unwrap_err(), "Cancelled.");
    assert_eq!(stream.read(&mut [0]).await.unwrap_or(0), 0);
    assert!(!rig.notices().contains("restarted"));
}

#[tokio::test]
async fn a_body_is_a_web_stream_and_cancelling_it_closes_its_connection() {
    let counter = Counter::open().await;
    let rig = reaching(&counter);
    let mark = rig.enter(
        "/eval (async () => { const { body } = await fetch(new Request(url)); \
         const reader = body.pipeThrough(new TextDecoderStream()).getReader(); \
         const { value } = await reader.read(); await reader.cancel(); return value })()",
    );
    let mut stream = counter.next().await;
    stream.write_all(&"é😀".as_bytes()[..4]).await.unwrap();
    assert_eq!(rig.finished(mark).await.unwrap(), "é");
    assert_eq!(stream.read(&mut [0]).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn a_signal_aborts_a_request() {
    let counter = Counter::open().await;
    let rig = reaching(&counter);
    let mark = rig.enter(
        "/eval globalThis.stop = new AbortController(); fetch(url, stop).then((it) => it.text()).catch((error) => error.name)",
    );
    let mut stream = counter.next().await;
    rig.enter("/eval stop.abort()");
    rig.wait(mark, kind!(CommandDone, done => format!("{:?}", done.output).contains("AbortError")))
        .await;
    assert_eq!(stream.read(&mut [0]).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn a_calls_signal_tells_of_the_users_cancel() {
    let rig = reaching(&Counter::open().await);
    let mark = rig.enter(
        "/eval call.signal.addEventListener('abort', () => t.ui.notice('told')); t.ui.notice('begun'); new Promise(() => {})",
    );
    rig.wait_notice(mark, "begun").await;
    rig.seat.cancel();
    rig.wait_notice(mark, "told").await;
}

#[tokio::test]
async fn a_command_can_await_a_turn_that_its_own_guard_checks() {
    let body = "let ended, checked = 0;
        t.guard(() => { checked++ });
        t.on('turn/end', () => ended());
        command('go', async () => {
            t.agent.send('Go.');
            await new Promise((resolve) => (ended = resolve));
            return `checked ${checked}`;
        });";
    let rig = Setup::granted(&script("agent: true", body)).launch();
    rig.server.push(Reply::new().call("find", json!({"pattern": "*"})));
    rig.server.push(Reply::new().text("Done."));
    assert_eq!(rig.command("/go").await.unwrap(), "checked 1");
}

#[tokio::test]
async fn a_subscriber_that_awaits_keeps_its_order_and_holds_up_no_prompt() {
    let body = "const seen = []; let open; const gate = new Promise((resolve) => (open = resolve));
        t.on('turn/*', async (event) => {
            await (event.type === 'turn/start' ? gate : t.sleep(0));
            seen.push(event.type + event.data.turn);
            if (seen.length === 4) t.ui.notice(seen.join());
        });
        t.transformInput((text) => text);
        command('open', () => open());";
    let rig = Setup::granted(&script("", body)).launch();
    for _ in 0..2 {
        rig.turn("Hello", [Reply::new().text("Hi")]).await;
    }
    rig.command("/open").await.unwrap();
    rig.wait_notice(0, "turn/start1,turn/end1,turn/start2,turn/end2").await;
}

#[tokio::test]
async fn overlapping_calls_each_keep_their_own_progress() {
    let body = "const waiting = [];
        t.tool('meet', { description: '', readOnly: true }, async (_, call) => {
            await call.follow(new Promise((resolve) => { if (waiting.push(resolve) === 2) waiting.forEach((it) => it()) }));
            await t.sleep(1);
            t.ui.progress(`${call.id}\\n`);
            return 'met';
        });";
    let rig = Setup::granted(&script("", body)).launch();
    let both = Reply::new().call("meet", json!({})).call("meet", json!({}));
    rig.turn("Go.", [both, Reply::new().text("Done.")]).await;
    let outputs = rig.all(kind!(ToolOutput));
    assert!(
        outputs.len() == 2 && outputs.iter().all(|output| output.id == output.text.trim()),
        "{:?}",
        rig.events()
    );
}

#[tokio::test]
async fn no_call_enters_before_a_start_has_finished() {
    let body = "let rule = 'unset';
        t.onStart(async () => { await t.sleep(50); rule = 'set' });
        t.guard(() => ({ deny: rule }));";
    let rig = Setup::granted(&script("", body)).launch();
    assert_eq!(rig.try_a_call().await.unwrap_err(), "Denied by the plugin x: set");
}

#[tokio::test]
async fn a_headless_run_waits_for_what_a_subscriber_has_requested() {
    let counter = Counter::open().await;
    let body = format!(
        "t.on('turn/end', async () => t.ui.notice(await (await fetch('http://{}/')).text()));",
        counter.host
    );
    let rig = Setup::granted(&script(&format!("http: ['{}']", counter.host), &body)).run().await;
    let answer = async { counter.next().await.write_all(b"sent").await.unwrap() };
    tokio::join!(rig.turn("Hello", [Reply::new().text("Hi")]), answer);
    assert_eq!(rig.notices(), "sent\n");
}

#[tokio::test]
async fn a_fault_fails_each_open_call_and_says_why() {
    let rig = Setup::granted(&evaluator("")).launch();
    let mark = rig.enter("/eval t.ui.notice('begun'); t.sleep(1e7)");
    rig.wait_notice(mark, "begun").await;
    rig.enter("/eval const all = []; while (true) all.push(new Uint8Array(1 << 22))");
    let is_bystander = |error: &String| error.contains("was stopped by a fault in its command");
    rig.wait(mark, kind!(CommandDone, done => done.error.as_ref().is_some_and(is_bystander))).await;
}

#[tokio::test]
async fn a_guard_that_never_answers_is_disabled_in_the_end() {
    let setup = Setup::granted(&script("", "t.guard(() => new Promise(() => {}))"));
    let rig = setup.with_settings("x", json!({"timeout_ms": 2000})).run().await;
    for _ in 0..3 {
        assert_has!(rig.try_a_call().await.unwrap_err(), "did not answer within 2000 ms");
    }
    assert!(matches!(rig.report("x").state, State::Faulty(_)));
}

#[tokio::test]
async fn a_loop_of_short_waits_still_meets_the_cpu_limit() {
    let rig = Setup::granted(&evaluator("")).with_settings("x", json!({"cpu_ms": 1000})).launch();
    let error = rig.eval("(async () => { while (true) await t.sleep(0) })()").await.unwrap_err();
    assert_has!(error, "more than 1000 ms of CPU time");
}

#[tokio::test]
async fn floods_of_tasks_and_of_their_data_meet_a_limit() {
    let counter = Counter::open().await;
    let many = "Promise.all(Array.from({ length: 2000 }, () => fetch(url)))";
    assert_has!(
        reaching(&counter).eval(many).await.unwrap_err(),
        "unfinished tasks, which is 1024"
    );
    let large = "const body = new Uint8Array(8 << 20); const all = [];
        (async () => { for (let i = 0; i < 40; i++) { all.push(t.exec('cat', [], { stdin: body })) } await Promise.all(all) })()";
    let rig = Setup::granted(&evaluator("exec: ['cat']")).launch();
    assert_has!(rig.eval(large).await.unwrap_err(), "data in tasks, which is 128 MB");
}

#[tokio::test]
async fn a_stream_that_nobody_reads_is_not_taken_in() {
    let counter = Counter::open().await;
    let rig = reaching(&counter);
    let mark = rig.enter("/eval fetch(url).then((response) => { globalThis.kept = response })");
    let mut stream = counter.next().await;
    rig.finished(mark).await.unwrap();
    let piece = vec![0; 1 << 20];
    let mut sent = 0;
    while let Ok(length) = stream.try_write(&piece) {
        sent += length;
        rig.eval("1").await.unwrap();
        assert!(sent < 64 << 20, "the host reads on");
    }
    stream.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_flood_of_dialogs_is_put_one_at_a_time() {
    let rig = Setup::granted(&evaluator("")).interactive().launch();
    let mark =
        rig.enter("/eval Promise.all(Array.from({ length: 50 }, () => t.ui.confirm('Again?')))");
    for id in 1..=5 {
        rig.wait(mark, kind!(AskOpen, ask => ask.id == id)).await;
        rig.session().answer(id, Answer::No(None));
    }
    assert_has!(rig.finished(mark).await.unwrap_err(), "dialogs that the user declines");
    assert_eq!(rig.all(kind!(AskOpen)).len(), 5);
}

#[tokio::test]
async fn a_headless_run_does_not_wait_for_ever_for_a_promise_that_nothing_can_settle() {
    let rig =
        Setup::granted(&evaluator("")).with_settings("x", json!({"timeout_ms": 3000})).launch();
    assert_has!(rig.eval("new Promise(() => {})").await.unwrap_err(), "nothing can settle");
}
