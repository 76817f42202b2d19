//! A command's connections ask, wait and are reported. Each server is the test's own, on loopback.

use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Value, json};
use tellin_events::{Answer, Body};

use crate::rig::{Options, Rig};
use crate::sandbox::{confined, exec};

/// A service of the user's, its name, and a command that connects to it in silence.
fn service() -> (TcpListener, String, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, format!("localhost:{port}"), format!("(: >/dev/tcp/127.0.0.1/{port}) 2>/dev/null"))
}

fn bash(command: &str) -> [(&'static str, Value); 1] {
    [("bash", json!({ "command": command }))]
}

fn asking_in(workspace: &'static str) -> Options {
    Options { workspace, can_ask: true, ..Options::default() }
}

async fn asks(rig: &mut Rig, command: &str) {
    rig.begin(&bash(command));
    rig.answer(Answer::No(None)).await;
    rig.result().await.fails_with("The user denied this");
}

#[tokio::test]
async fn parallel_connections_share_one_question_and_once_is_one_command() {
    let mut rig = confined!(Rig::asking());
    let (_listener, name, connect) = service();
    let many = format!("for n in 1 2 3 4 5; do {connect} && echo -n . & done; wait; {connect}");
    rig.begin(&[("bash", json!({ "command": many, "reason": "To seed\nthe database" }))]);
    let question = rig.answer(Answer::Yes).await;
    assert!(question.contains(&format!("bash wants {name}")), "{question}");
    assert!(question.contains("To seed the database") && question.contains(r#""lasting":true"#));
    assert_eq!(rig.result().await.ok(), ".....");
    asks(&mut rig, &connect).await;
}

#[tokio::test]
async fn each_answer_holds_as_far_as_it_says_until_it_is_revoked() {
    let mut rig = confined!(Rig::asking());
    let (_listener, name, connect) = service();
    for (answer, reach) in
        [(Answer::YesForSession, 0), (Answer::YesForProject, 1), (Answer::YesEverywhere, 2)]
    {
        rig.begin(&bash(&connect));
        rig.answer(answer).await;
        rig.result().await.ok();
        rig.bash(&connect).await.ok();
        let mut others = [rig.beside(asking_in("project")), rig.beside(asking_in("elsewhere"))];
        for (distance, other) in others.iter_mut().enumerate() {
            match distance < reach {
                true => drop(other.bash(&connect).await.ok()),
                false => asks(other, &connect).await,
            }
        }
        assert!(rig.command("/permissions").await.contains(&format!("1. connecting to {name} (")));
        assert!(rig.command("/permissions revoke 1").await.contains("Revoked"));
        asks(&mut others[0], &connect).await;
    }
    asks(&mut rig, &connect).await;
}

#[tokio::test]
async fn the_users_time_is_not_the_commands() {
    let mut rig = confined!(Rig::asking());
    let (_listener, _, connect) = service();
    rig.begin(&[("bash", json!({ "command": connect, "timeout": 100 }))]);
    let question = rig.question().await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(1000)).await;
    tokio::time::resume();
    rig.session().answer(question.id, Answer::Yes);
    rig.result().await.ok();
}

#[tokio::test]
async fn a_denial_is_reported_whatever_the_command_printed() {
    let mut rig = confined!(Rig::asking());
    let (_listener, name, connect) = service();
    let hushed = format!("{connect}; {connect}; true");
    rig.begin(&bash(&hushed));
    rig.answer(Answer::No(Some("use the mock".into()))).await;
    let denied = format!("[The sandbox denied this: bash could not reach {name}.");
    assert_eq!(rig.result().await.ok(), format!("{denied} The user denied this: use the mock]"));
    assert_eq!(rig.bash("echo could not resolve").await.ok(), "could not resolve");

    let mut headless = rig.beside(Options::default());
    assert!(headless.bash(&hushed).await.ok().contains(&format!("--allow-host {name} ")));
    let job =
        json!({ "command": format!("{connect}; touch tried; sleep 300"), "background": true });
    headless.call("bash", job).await.ok();
    headless.bash("until test -e tried; do sleep 0.01; done").await.ok();
    assert!(headless.call("job", json!({ "id": 1 })).await.ok().contains(&denied));
}

#[tokio::test]
async fn a_cancel_takes_the_question_back() {
    let mut rig = confined!(Rig::asking());
    let (listener, _, connect) = service();
    rig.begin(&bash(&connect));
    let question = rig.question().await;
    rig.session().cancel();
    rig.next(|body| matches!(body, Body::AskClose(_)).then_some(())).await;
    rig.session().answer(question.id, Answer::YesEverywhere);
    rig.session().idle().await;
    assert!(rig.command("/permissions").await.contains("no host"));
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[tokio::test]
async fn a_plugins_program_gets_what_is_allowed_and_never_asks() {
    let mut rig = confined!(Rig::asking());
    let (_listener, name, connect) = service();
    let codes = async |rig: &Rig, read_only| {
        let mut codes = Vec::new();
        for line in [&connect, "touch ../shared/a"] {
            let mut program = exec(&["bash", "-c", line]);
            program.program.read_only = read_only;
            codes.push(rig.tools.exec(&rig.session(), program).await.unwrap().code);
        }
        codes
    };
    std::fs::create_dir(rig.home.join("shared")).unwrap();
    assert_eq!(codes(&rig, false).await, [1, 1]);
    let told = |body: &Body| matches!(body, Body::UiNotice(notice) if notice.text.contains(&name));
    rig.next(|body| told(body).then_some(())).await;

    rig.begin(&[("bash", json!({ "command": connect, "writable": "../shared" }))]);
    rig.answer(Answer::YesForSession).await;
    rig.answer(Answer::YesForSession).await;
    rig.result().await.ok();
    assert_eq!(codes(&rig, false).await, [0, 0]);
    assert_eq!(codes(&rig, true).await, [0, 1]);
}
