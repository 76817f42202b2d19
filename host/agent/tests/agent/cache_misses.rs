//! A miss of the prompt cache is told once, with its true cause.

use std::sync::Arc;

use serde_json::{Value, json};
use tellin_agent::Owner;
use tellin_events::Usage;
use tellin_model::CacheLifetime;
use tellin_session::ManualClock;

use crate::rig::*;

const MINUTE: i64 = 60_000;

/// The notices of a turn whose request has 50,000 tokens.
async fn turn(rig: &Rig, cache_read: u64) -> String {
    *rig.model.usage.lock() = Some(Usage { input: 50_000, cache_read, ..Usage::default() });
    let before = rig.data("ui/notice").len();
    rig.run("go").await;
    rig.field("ui/notice", "text")[before..].iter().filter_map(Value::as_str).collect()
}

#[tokio::test]
async fn each_cause_is_told_once() {
    let rig = Rig::new([call("look", json!({"text": "old"}))]);
    assert_eq!(turn(&rig, 0).await + &turn(&rig, 0).await, "", "it may report no cache at all");
    assert_eq!(turn(&rig, 49_000).await + &turn(&rig, 30_000).await, "");
    assert_eq!(
        turn(&rig, 0).await,
        "50k tokens missed the prompt cache. tellin knows of no cause."
    );
    assert_eq!(turn(&rig, 0).await, "");

    let session = rig.session();
    rig.host.registrar(Owner::Files).limit_tools(&session, Some(vec!["look".into()]));
    assert!(turn(&rig, 0).await.ends_with("The tools had changed."));
    session.set_effort(Some("high".into()));
    assert!(turn(&rig, 0).await.ends_with("The reasoning effort had changed."));
    let seq = session.history().old_results()[0].seq;
    session.rewrite_results("tidy", [(seq, "gone".into())].into()).unwrap();
    let told = turn(&rig, 2000).await;
    assert!(told.starts_with("48k") && told.ends_with("tidy had replaced old results."), "{told}");
}

#[tokio::test]
async fn a_pause_is_blamed_only_as_far_as_the_caches_lifetime_is_known() {
    for (lifetime, minutes, expected) in [
        (None, 4, "no cause."),
        (None, 7, "7 minutes earlier, so it may have expired."),
        (Some(CacheLifetime::FiveMinutes), 7, "settings it lasts an hour."),
        (Some(CacheLifetime::FiveMinutes), 90, "90 minutes earlier, and it lasts 5."),
        (Some(CacheLifetime::OneHour), 7, "no cause."),
    ] {
        let clock = Arc::new(ManualClock::default());
        let rig = Rig::with([], |config| config.clock = clock.clone());
        *rig.model.cache.lock() = lifetime;
        turn(&rig, 49_000).await;
        clock.advance(minutes * MINUTE);
        let told = turn(&rig, 0).await;
        assert!(told.ends_with(expected), "{told}");
    }
}
