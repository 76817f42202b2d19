//! HTTP, against servers on loopback.

use crate::assert_has;
use crate::rig::{Rig, Setup, evaluator};
use crate::site::Site;

async fn fetch(rig: &Rig, url: &str, options: &str) -> Result<String, String> {
    rig.eval(&format!("fetch('{url}', {{ {options} }}).then((response) => response.text())")).await
}

fn granted(sites: &[&Site], more: &str) -> Rig {
    let hosts: Vec<_> = sites.iter().map(|site| &site.host).collect();
    Setup::granted(&evaluator(&format!("http: {hosts:?}, {more}"))).launch()
}

#[tokio::test]
async fn only_a_granted_host_is_reached() {
    let (ours, other) = (Site::echo(), Site::echo());
    let rig = granted(&[&ours], "");
    let options = "method: 'PUT', body: 'sent', headers: { 'x-a': 'b', host: 'other.test' }";
    let echoed = fetch(&rig, &ours.url(), options).await.unwrap();
    assert_has!(echoed, "PUT / ", "x-a: b", format!("host: {}", ours.host), "\r\n\r\nsent");
    let error = fetch(&rig, &other.url(), "").await.unwrap_err();
    assert_has!(error, format!("Plugin x may not reach {}", other.host), "http: [");
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_redirect_to_an_ungranted_host_is_not_followed() {
    let other = Site::echo();
    let ours = Site::redirecting(302, other.url());
    let error = fetch(&granted(&[&ours], ""), &ours.url(), "").await.unwrap_err();
    assert_has!(error, format!("may not reach {}", other.host));
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_redirect_to_a_granted_host_carries_no_credentials() {
    let second = Site::echo();
    let first = Site::redirecting(307, second.url());
    let secret =
        format!("secrets: [{{ host: '{}', header: 'x-key', variable: 'PATH' }}]", first.host);
    let options = "method: 'POST', body: 'sent', headers: { authorization: 'mine' }";
    let echoed = fetch(&granted(&[&first, &second], &secret), &first.url(), options).await.unwrap();
    assert_has!(first.requests()[0], "x-key: ", "authorization: mine");
    assert!(echoed.ends_with("sent") && !echoed.contains("x-key") && !echoed.contains("mine"));
}

#[tokio::test]
async fn a_secret_reaches_its_host_but_not_the_plugin() {
    let site = Site::echo();
    let secret = |variable| {
        format!(
            "secrets: [{{ host: '{}', header: 'authorization', prefix: 'Bearer ', variable: '{variable}' }}]",
            site.host
        )
    };
    // Any variable that is set will do for a secret.
    let value = std::env::var("PATH").unwrap();
    let echoed = fetch(&granted(&[], &secret("PATH")), &site.url(), "").await.unwrap();
    assert_has!(site.requests()[0], format!("authorization: Bearer {value}"));
    assert!(echoed.contains("Bearer ***") && !echoed.contains(&value));
    let unset = fetch(&granted(&[], &secret("TELLIN_NEVER_SET")), &site.url(), "").await;
    assert_has!(unset.unwrap_err(), "Set TELLIN_NEVER_SET");
}

#[tokio::test]
async fn a_wildcard_does_not_cover_a_private_address() {
    let site = Site::echo();
    let port = site.host.rsplit(':').next().unwrap();
    let by_name = format!("http://localhost:{port}/");
    let rig = Setup::granted(&evaluator(&format!("http: ['*:{port}']"))).launch();
    for url in [&site.url(), &by_name] {
        assert_has!(fetch(&rig, url, "").await.unwrap_err(), "a private address");
    }
    assert!(site.requests().is_empty());
    let rig = Setup::granted(&evaluator(&format!("http: ['localhost:{port}']"))).launch();
    assert_has!(fetch(&rig, &by_name, "").await.unwrap(), "GET / ");
}

#[tokio::test]
async fn endless_redirects_and_huge_bodies_meet_a_limit() {
    let circle = Site::redirecting(302, "/".into());
    let huge = Site::start(|_| ("200 OK".into(), vec![b'x'; 17 << 20]));
    let rig = granted(&[&circle, &huge], "");
    assert_has!(fetch(&rig, &circle.url(), "").await.unwrap_err(), "redirects, which is 10");
    assert_has!(fetch(&rig, &huge.url(), "").await.unwrap_err(), "16 MB");
}
