//! In a process of its own, since the panic hook is global.

#[test]
fn a_panic_leaves_a_report() {
    let folder = tempfile::tempdir().unwrap();
    tellin_base::diagnostics::start(folder.path().into(), None).unwrap();
    std::thread::spawn(|| panic!("the cause")).join().unwrap_err();
    let file = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap();
    let report = std::fs::read_to_string(file.path()).unwrap();
    assert!(
        report.starts_with("tellin 0.")
            && report.contains("panic.rs:7")
            && report.contains("the cause")
    );
}
