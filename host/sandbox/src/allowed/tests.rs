use std::fs;

use tempfile::TempDir;

use super::*;

fn open(folder: &TempDir, project: &'static str) -> Allowed {
    Allowed::new(folder.path().join("allowed.json"), Box::new(|| project.into()), Vec::new())
}

fn with_file(text: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("allowed.json"), text).unwrap();
    folder
}

fn host(name: &str, span: Span) -> Grant {
    Grant { right: Right::host(name).unwrap(), span }
}

fn to(host: &str, port: u16) -> Connection {
    Connection { program: "test".into(), host: url::Host::parse(host).unwrap(), port }
}

#[test]
fn a_file_of_version_1_keeps_its_meaning() {
    let folder = with_file(include_str!("../../tests/fixtures/allowed-v1.json"));
    for (project, is_shop) in [("/home/user/shop", true), ("/home/user/shop/vendor", false)] {
        let allowed = open(&folder, project);
        assert!(allowed.may_reach(&to("a.example.org", 443)));
        assert!(allowed.may_run("git push -q", plain_words("git push -q").as_deref()));
        assert_eq!(allowed.may_reach(&to("localhost", 5432)), is_shop);
        assert_eq!(allowed.may_write("/home/user/shared/a".as_ref()), is_shop);
        assert_eq!(allowed.may_run("make 2>&1 | tail", None), is_shop);
        assert!(!allowed.may_write("/home/user/shared-too".as_ref()));
    }
}

#[tokio::test]
async fn each_span_reaches_as_far_as_it_says_until_it_is_revoked() {
    let folder = tempfile::tempdir().unwrap();
    let allowed = open(&folder, "/a");
    let views =
        [allowed.clone(), allowed.for_new_session(), open(&folder, "/a"), open(&folder, "/b")];
    let reach = || views.iter().filter(|view| view.may_reach(&to("example.com", 443))).count();
    for (span, count) in
        [Span::Session, Span::Run, Span::Project, Span::Everywhere].into_iter().zip(1..)
    {
        allowed.allow(host("example.com", span)).await.unwrap();
        assert_eq!(reach(), count, "{span}");
        allowed.revoke(&host("example.com", span)).await.unwrap();
        assert_eq!(reach(), 0, "{span}");
    }
}

#[tokio::test]
async fn writers_that_race_lose_nothing() {
    let folder = with_file(r#"{ "version": 1, "everywhere": [{ "device": "gpu" }] }"#);
    let mut writers = tokio::task::JoinSet::new();
    for number in 0..20 {
        let allowed = open(&folder, "/a");
        let grant = host(&format!("h{number}.test"), Span::Project);
        writers.spawn(async move { allowed.allow(grant).await.unwrap() });
    }
    writers.join_all().await;
    assert_eq!(open(&folder, "/a").grants().len(), 20);
    assert!(fs::read_to_string(folder.path().join("allowed.json")).unwrap().contains("gpu"));
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_reported_and_left_alone() {
    for text in ["{ broken", r#"{ "version": 2, "everywhere": [{ "host": "a.test" }] }"#] {
        let folder = with_file(text);
        let allowed = open(&folder, "/a");
        assert!(
            allowed.grants().is_empty()
                && allowed.fault().unwrap().to_string().contains("allowed.json")
        );
        allowed.allow(host("b.test", Span::Project)).await.unwrap_err();
        assert_eq!(allowed.grants(), [host("b.test", Span::Session)]);
        assert_eq!(fs::read_to_string(folder.path().join("allowed.json")).unwrap(), text);
    }
}

#[test]
fn a_private_address_must_be_named_with_its_port() {
    let reaches = |pattern, name, port| Right::host(pattern).unwrap().reaches(&to(name, port));
    assert!(reaches("*", "example.com", 80) && reaches("127.0.0.1:81", "localhost", 81));
    assert!(!reaches("*", "localhost", 80) && !reaches("*:81", "10.0.0.1", 81));
    for (name, port) in
        [("example.com", 443), ("example.com", 22), ("localhost", 80), ("[fd00::1]", 8)]
    {
        let right = Right::to_reach(&to(name, port));
        assert!(right.reaches(&to(name, port)) && !right.reaches(&to(name, 23)), "{right}");
    }
    assert!(!Right::to_reach(&to("localhost", 80)).reaches(&to("localhost", 443)));
}
