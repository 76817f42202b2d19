//! Sign in with ChatGPT, against an authorisation server on loopback.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::json;
use tellin_model::*;
use tellin_testkit::{Habit, Issuer, ModelServer, Reply, Vendor};
use tempfile::TempDir;

use crate::conversation::*;

struct Plan {
    folder: TempDir,
    issuer: Issuer,
    api: ModelServer,
}

impl Plan {
    fn new() -> Self {
        let issuer = Issuer::start();
        let api = server_with(Vendor::Plain, &[Habit::Plan]);
        let models = [("internal", "hide"), ("gpt-6.2-sol", "list")];
        let models = models.map(|(slug, shown)| json!({ "slug": slug, "visibility": shown }));
        api.route("/v1/models", json!({ "models": models }));
        let gate = issuer.clone();
        api.respond_with(move |request| match gate.admits(request) {
            true => Reply::new().text("Hi"),
            false => Reply::status(401, r#"{"detail":"Unauthorized"}"#),
        });
        Self { folder: TempDir::new().unwrap(), issuer, api }
    }

    async fn signed_in(lifetime: u64) -> Self {
        let plan = Self::new();
        plan.issuer.state().next_lifetime = Some(lifetime);
        plan.sign_in(false).await.unwrap();
        plan
    }

    /// Each shares only the folder with the others, as in another process.
    fn chatgpt(&self) -> ChatGpt {
        ChatGpt::new(self.folder.path(), |name| {
            Some(if name.ends_with("ISSUER") { self.issuer.url().into() } else { self.api.url() })
        })
    }

    async fn sign_in(&self, new_account: bool) -> Result<Option<String>, String> {
        let attempt = self.chatgpt().begin(new_account).await?;
        let callback = attempt.redirect.pasted(&self.issuer.approve(attempt.url.as_str()))?;
        Ok(attempt.finish(callback).await?)
    }

    fn model(&self) -> Result<Arc<dyn Model>, ModelError> {
        providers(json!({}), &[]).with_chatgpt(self.chatgpt()).open("chatgpt")
    }

    async fn ask(&self) -> Result<String, ModelError> {
        Ok(Conversation::new("Go").ask(&self.model()?).await?.text())
    }

    fn visited_with(&self, name: &str) -> Vec<String> {
        let visits = &self.issuer.state().visits;
        visits.iter().map(|visit| visit.get(name).cloned().unwrap_or_default()).collect()
    }
}

#[tokio::test]
async fn a_plan_is_the_default_and_carries_a_turn_with_tools() {
    let plan = Plan::signed_in(3600).await;
    let providers =
        providers(json!({}), &[("OPENAI_API_KEY", "a-key")]).with_chatgpt(plan.chatgpt());
    assert_eq!(providers.default_model().unwrap(), "chatgpt");
    plan.api.push(Reply::new().reasoning("Hm").call("read", json!({ "path": "a" })));
    let (model, mut conversation) = (plan.model().unwrap(), Conversation::new("Go"));
    conversation.step(&model).await;
    let reply = conversation.step(&model).await;
    assert_eq!((&*reply.model, reply.usage.unwrap().cost), ("chatgpt/gpt-6.2-sol", None));
    assert_eq!((plan.api.requests().len(), plan.issuer.state().renewals), (2, 0));
}

#[tokio::test]
async fn only_this_attempts_answer_ends_the_wait() {
    let plan = Plan::new();
    let attempt = plan.chatgpt().begin(false).await.unwrap();
    let back = plan.issuer.approve(attempt.url.as_str());
    let forged = back.replace("state=", "state=x");
    assert!(
        attempt.redirect.pasted(&forged).is_err() && attempt.redirect.pasted("code-1").is_err()
    );
    assert!(attempt.redirect.pasted(back.trim_start_matches("http://")).is_ok());
    let browser = std::thread::spawn(move || {
        let _unused = std::net::TcpStream::connect(back.split('/').nth(2).unwrap()).unwrap();
        [forged, back].map(|address| Issuer::visit(&address)[9..12].to_owned())
    });
    let callback = attempt.redirect.browser().await.unwrap();
    assert_eq!(attempt.finish(callback).await.unwrap().unwrap(), "ada@example.com");
    assert_eq!(browser.join().unwrap(), ["404", "200"]);
}

#[tokio::test]
async fn an_id_token_that_is_wrong_in_any_way_signs_nobody_in() {
    for (claims, what) in [
        (json!({ "iss": "http://another.invalid" }), "issuer"),
        (json!({ "aud": "oaiapp_other" }), "audience"),
        (json!({ "azp": "oaiapp_other" }), "audience"),
        (json!({ "nonce": "replayed" }), "nonce"),
        (json!({ "exp": 1 }), "time"),
        (json!({ "exp": null }), "time"),
        (json!({ "sub": "" }), "subject"),
        (json!({}), "signature"),
    ] {
        let plan = Plan::new();
        plan.issuer.state().next_claims = claims;
        plan.issuer.state().forges_signature = what == "signature";
        let error = plan.sign_in(false).await.unwrap_err();
        assert!(error.contains(&format!("has a wrong {what}")), "{error}");
        assert!(plan.ask().await.unwrap_err().message.contains("not signed in"));
    }
}

#[tokio::test]
async fn a_user_who_withheld_the_plan_is_asked_again_for_the_same_app() {
    let plan = Plan::new();
    plan.issuer.state().user_withholds_plan = true;
    assert!(plan.sign_in(false).await.unwrap_err().contains("not allowed to use your plan"));
    plan.issuer.state().user_withholds_plan = false;
    for _ in 0..2 {
        plan.sign_in(false).await.unwrap();
    }
    assert_eq!(plan.visited_with("client_id"), ["dynamic_agent_client", "oaiapp_1", "oaiapp_1"]);
    assert_eq!(plan.visited_with("prompt"), ["", "consent", ""]);
}

#[tokio::test]
async fn another_account_replaces_the_first_only_when_asked_for() {
    let plan = Plan::signed_in(3600).await;
    plan.issuer.state().next_claims = json!({ "sub": "user-2" });
    assert!(plan.sign_in(false).await.unwrap_err().contains("--new-account"));
    plan.ask().await.unwrap();
    plan.issuer.state().next_claims = json!({ "sub": "user-2" });
    plan.sign_in(true).await.unwrap();
    plan.ask().await.unwrap();

    let sent =
        plan.api.requests().into_iter().map(|request| request.headers["authorization"].clone());
    assert_eq!(Vec::from_iter(sent), ["Bearer access-token-1", "Bearer access-token-3"]);
    assert!(!plan.issuer.state().refresh_tokens.contains_key("refresh-token-1"));
    let hosts = plan.visited_with("ext_agent_host_id");
    assert!(hosts.iter().all(|host| *host == hosts[0]));
}

#[tokio::test]
async fn many_at_once_renew_a_token_once_whether_it_expired_or_was_refused() {
    let plan = Plan::signed_in(0).await;
    for renewals in 1..=2 {
        for answer in join_all((0..8).map(|_| plan.ask())).await {
            assert_eq!(answer.unwrap(), "Hi");
        }
        assert_eq!(plan.issuer.state().renewals, renewals);
        plan.issuer.state().access_tokens.clear();
    }
}

#[tokio::test]
async fn a_renewal_outlives_the_request_that_began_it() {
    let plan = Plan::signed_in(0).await;
    assert!(plan.chatgpt().headers(None).now_or_never().is_none());
    let file = plan.folder.path().join("chatgpt.json");
    let is_saved = async {
        while !tokio::fs::read_to_string(&file).await.unwrap().contains("refresh-token-2") {}
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), is_saved).await.unwrap();
}

#[tokio::test]
async fn an_outage_keeps_the_sign_in_and_a_dead_token_ends_it() {
    let plan = Plan::signed_in(0).await;
    plan.issuer.state().is_down = true;
    let error = plan.ask().await.unwrap_err();
    assert!(
        matches!(error.fault, Fault::Transient { .. }) && error.message.contains("503"),
        "{error}"
    );
    plan.issuer.state().is_down = false;
    plan.issuer.state().next_lifetime = Some(59);
    plan.chatgpt().headers(None).await.unwrap();
    // Due for renewal, but still valid.
    plan.issuer.state().is_down = true;
    plan.chatgpt().headers(None).await.unwrap();

    plan.issuer.state().is_down = false;
    plan.issuer.state().refresh_tokens.clear();
    let error = plan.ask().await.unwrap_err();
    assert_eq!(error.fault, Fault::Permanent);
    assert!(
        error.message.contains("has ended") && error.message.contains("tellin login chatgpt"),
        "{error}"
    );
    assert!(plan.model().is_err());
}

#[tokio::test]
async fn signing_out_revokes_and_stops_a_model_that_is_open() {
    let plan = Plan::signed_in(3600).await;
    let model = plan.model().unwrap();
    assert_eq!(plan.chatgpt().sign_out().await.unwrap(), SignedOut::Revoked);
    assert!(plan.issuer.state().refresh_tokens.is_empty());
    assert!(
        Conversation::new("Go").ask(&model).await.unwrap_err().message.contains("not signed in")
    );
    assert_eq!(plan.chatgpt().sign_out().await.unwrap(), SignedOut::Already);

    plan.sign_in(false).await.unwrap();
    plan.issuer.state().is_down = true;
    assert!(matches!(plan.chatgpt().sign_out().await.unwrap(), SignedOut::OnlyHere(_)));
    assert!(
        !std::fs::read_to_string(plan.folder.path().join("chatgpt.json"))
            .unwrap()
            .contains("-token-")
    );
}

#[tokio::test]
async fn a_plans_limit_is_explained_and_not_retried() {
    let plan = Plan::signed_in(3600).await;
    let code = "subscription_sharing_usage_limit_exceeded";
    let refusal = |status, code| {
        Reply::status(status, &json!({ "error": { "code": code, "message": "No" } }).to_string())
    };
    for (reply, words) in [
        (refusal(429, code), ChatGpt::USAGE_PAGE),
        (Reply::new().text("Half").fail_with(code, "No"), ChatGpt::USAGE_PAGE),
        (refusal(403, "subscription_sharing_user_not_eligible"), "--new-account"),
    ] {
        plan.api.push(reply);
        let error = plan.ask().await.unwrap_err();
        assert!(error.fault == Fault::Permanent && error.message.contains(words), "{error}");
    }
}

#[tokio::test]
async fn no_setting_sends_the_token_elsewhere() {
    let plan = Plan::signed_in(3600).await;
    let other = server_with(Vendor::Plain, &[]);
    let tables = json!({
        "chatgpt": { "base_url": other.url() },
        "alike": { "base_url": other.url(), "dialect": "chatgpt" },
    });
    let own = providers(tables, &[]).with_chatgpt(plan.chatgpt());
    for name in ["chatgpt/mock", "alike/mock"] {
        Conversation::new("Go").step(&own.open(name).unwrap()).await;
    }
    assert_eq!(other.requests()[0].path, "/v1/chat/completions");
    assert!(other.requests().iter().all(|request| !request.headers.contains_key("authorization")));

    let far = ChatGpt::new(plan.folder.path(), |_| Some("https://far.invalid".into()));
    let error = providers(json!({}), &[]).with_chatgpt(far).open("chatgpt").err().unwrap();
    assert!(error.message.contains("not on this machine"), "{error}");
}

#[tokio::test]
async fn the_first_stored_format_opens() {
    let plan = Plan::new();
    let fixture = include_str!("../fixtures/chatgpt-v1.json");
    std::fs::write(plan.folder.path().join("chatgpt.json"), fixture).unwrap();
    plan.issuer.state().refresh_tokens.insert("refresh-token-0".into(), "oaiapp_fixture".into());
    assert_eq!(plan.ask().await.unwrap(), "Hi");
    plan.sign_in(false).await.unwrap();
    assert!(fixture.contains(&plan.visited_with("ext_agent_host_id")[0]));
}
