//! State outlasts instances and runs, and the session's follows the session.

use tellin_testkit::Reply;

use crate::assert_has;
use crate::rig::{Setup, evaluator};

const BOTH: &str = "[t.state.get('k'), t.session.state.get('k')].join()";

#[tokio::test]
async fn session_state_follows_resume_and_a_new_session() {
    let setup = Setup::granted(&evaluator(""));
    let rig = setup.launch();
    rig.turn("Hello", [Reply::new().text("Hi")]).await;
    rig.eval("t.state.set('k', 'plugin'); t.session.state.set('k', 'session')").await.unwrap();
    let id = rig.session().id().to_owned();
    rig.seat.replace(setup.sessions().create()).unwrap();
    assert_eq!(rig.eval(BOTH).await.unwrap(), "plugin,");
    rig.exit().await;

    let copy = setup.sessions().fork(&id, |_| true).unwrap();
    assert_eq!(setup.launch_in(copy).eval(BOTH).await.unwrap(), "plugin,session");
}

#[tokio::test]
async fn two_runs_keep_each_others_keys() {
    let setup = Setup::granted(&evaluator(""));
    let (first, second) = (setup.run().await, setup.run().await);
    for (rig, code) in [
        (&first, "set('a', 1)"),
        (&second, "set('b', 1)"),
        (&first, "set('c', 1)"),
        (&second, "delete('a')"),
    ] {
        rig.eval(&format!("t.state.{code}")).await.unwrap();
        rig.plugins.flush().await;
    }
    assert_eq!(first.eval("t.state.keys()").await.unwrap(), "b,c");
}

#[tokio::test]
async fn a_namesake_from_elsewhere_has_its_own_state() {
    let mut setup = Setup::granted(&evaluator(""));
    let rig = setup.launch();
    rig.eval("t.state.set('k', 'mine')").await.unwrap();
    rig.exit().await;
    setup.options.paths.push(setup.write("elsewhere/x.ts", evaluator("")));
    assert_eq!(setup.launch().eval(BOTH).await.unwrap(), ",");
}

#[tokio::test]
async fn a_damaged_state_file_is_reported_and_not_overwritten() {
    let setup = Setup::granted(&evaluator(""));
    let rig = setup.launch();
    rig.eval("t.state.set('k', 1)").await.unwrap();
    rig.plugins.flush().await;
    let files = std::fs::read_dir(setup.path("tellin/data/plugin-state")).unwrap().flatten();
    let file =
        files.map(|entry| entry.path()).find(|path| path.extension().unwrap() == "json").unwrap();
    std::fs::write(&file, "{ damaged").unwrap();
    assert_has!(rig.eval("t.state.set('k', 2)").await.unwrap_err(), "Repair or delete it");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "{ damaged");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn an_update_is_atomic_across_runs() {
    let setup = Setup::granted(&evaluator(""));
    let mut rigs = Vec::new();
    for _ in 0..20 {
        rigs.push(setup.run().await);
    }
    let adding = rigs.iter().map(|rig| rig.eval("t.state.update('n', (n = 0) => n + 1)"));
    assert!(futures_util::future::join_all(adding).await.iter().all(Result::is_ok));
    assert_eq!(setup.launch().eval("t.state.get('n')").await.unwrap(), "20");
}
