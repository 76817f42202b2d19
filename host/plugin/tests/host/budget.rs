//! More CPU time or memory as a permission.

use serde_json::json;
use tellin_events::Answer;

use crate::assert_has;
use crate::rig::{Setup, evaluator};

const HUNDRED_MB: &str = "new Uint8Array(100 << 20).length";

#[tokio::test(flavor = "multi_thread")]
async fn more_memory_is_asked_for_in_plain_words_and_then_given() {
    let usual = Setup::granted(&evaluator("")).run().await;
    assert_has!(usual.eval(HUNDRED_MB).await.unwrap_err(), "more than 64 MB");

    let setup = Setup::new().interactive();
    setup.user_plugin("x.ts", evaluator("memoryMb: 128, cpuMs: 4500"));
    let rig = setup.launch();
    let question = rig.answer(0, Answer::Yes).await;
    assert_has!(question, "memory: use up to 128 MB", "cpu: compute for up to 4.5 s in one call");
    assert_eq!(rig.eval(HUNDRED_MB).await.unwrap(), "104857600");
    assert_has!(rig.eval("new Uint8Array(200 << 20)").await.unwrap_err(), "more than 128 MB");
    assert_eq!(rig.eval(HUNDRED_MB).await.unwrap(), "104857600", "also once it is rebuilt");
}

#[tokio::test(flavor = "multi_thread")]
async fn more_cpu_time_lets_a_call_go_on_for_longer() {
    let setup = Setup::granted(&evaluator("cpuMs: 900")).with_settings("x", json!({"cpu_ms": 400}));
    let rig = setup.run().await;
    assert_has!(rig.eval("for (;;);").await.unwrap_err(), "more than 900 ms");
    assert!(rig.report("x").cpu.as_millis() >= 900);
}

#[tokio::test(flavor = "multi_thread")]
async fn asking_gives_nothing_before_the_grant_and_has_a_limit() {
    let greedy = "export const permissions = { memoryMb: 512 };
        export default () => void new Uint8Array(100 << 20);";
    assert_has!(Setup::granted(greedy).run().await.notices(), "not loaded", "more than 64 MB");
    assert_has!(Setup::granted(&evaluator("memoryMb: 5000")).run().await.notices(), "1 to 2048 MB");
}
