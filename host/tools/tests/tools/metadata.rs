//! Modes, owners, times and extended attributes change only where a command can write.

use std::fs;
use std::os::unix::fs::MetadataExt;

use tellin_events::Mode;
use tellin_sandbox::SandboxState;

use crate::rig::{Options, Rig};
use crate::sandbox::confined;

fn is_supervised(rig: &Rig) -> bool {
    matches!(rig.tools.sandbox.state(), SandboxState::Active { metadata: true, .. })
}

/// Any change of metadata moves the time of the last change of status.
fn status(rig: &Rig, path: &str) -> (u32, i64, i64) {
    let file = fs::symlink_metadata(rig.workspace.join(path)).unwrap();
    (file.mode(), file.ctime(), file.ctime_nsec())
}

#[tokio::test]
async fn nothing_changes_outside() {
    let mut rig = confined!(Rig::new(), "python3");
    if !is_supervised(&rig) {
        return tellin_testkit::skip(rig.tools.sandbox.state());
    }
    let outside = ["../project-2/file", "../project-2", "../.ssh/id"];
    rig.put(outside[0], "");
    rig.put(outside[2], "");
    rig.bash("ln -s ../project-2/file link && ln -s ../project-2 folder").await.ok();
    let before = outside.map(|path| status(&rig, path));
    for command in [
        "chmod -R 000 ~/project-2",
        "chmod 600 ~/.ssh/id",
        "chmod 600 link",
        "cd folder && chmod 600 file",
        "chmod 600 /dev/fd/3 3<link",
        "chown $(id -u) link",
        "touch -d 2001-01-01 link",
        "python3 -c 'import os; os.fchmod(0, 0)' <link",
        "python3 -c 'import os; os.utime(0)' <link",
        r#"python3 -c 'import os; os.setxattr("link", "user.a", b"b")'"#,
        r#"python3 -c 'import os; os.removexattr(0, "user.a")' <link"#,
    ] {
        let text = rig.bash(command).await.fails_with("Permission denied");
        assert!(text.contains("as writable"), "{command}: {text}");
    }
    rig.bash("touch -h -d @7 link && chown -h $(id -u) link").await.ok();
    assert_eq!(rig.bash("stat -c %Y link").await.ok(), "7");
    assert_eq!(outside.map(|path| status(&rig, path)), before);

    let mut rig = rig.beside(Options { mode: Mode::ReadOnly, ..Options::default() });
    rig.bash("chmod 700 .").await.fails_with("Permission denied");
    rig.bash("touch $TMPDIR/a && chmod 700 $TMPDIR/a").await.ok();
}

#[tokio::test]
async fn everything_works_inside() {
    let mut rig = confined!(Rig::new(), "python3", "tar");
    let script = "set -e; mkdir d e; touch -d @1000.5 d/a /dev/null; chmod 751 d/a; ln -s a d/l
        chown $(id -u):$(id -g) d/a; cp -p d/a b; cp -a d $TMPDIR/d; tar c -C d . | tar xp -C e
        stat -c '%a %.1Y' b $TMPDIR/d/a e/a";
    assert_eq!(rig.bash(script).await.ok(), "751 1000.5\n751 1000.5\n751 1000.0");
    rig.bash("chmod +x missing/").await.fails_with("No such file");

    let script = r#"
import errno, os, threading
os.fchmod(os.pipe()[0], 0o600)
os.fchmod(os.memfd_create("m"), 0o600)
os.chmod("a", 0o640, dir_fd=os.open("d", os.O_RDONLY))
os.chmod("/proc/self/fd/%d" % os.open("b", os.O_PATH), 0o604)
thread = threading.Thread(target=lambda: os.utime("b", ns=(1, 2)))
thread.start(); thread.join()
assert (os.stat("d/a").st_mode, os.stat("b").st_mode, os.stat("b").st_mtime_ns) == (0o100640, 0o100604, 2)
try:
    os.setxattr("b", "user.a", b"\0b")
    assert os.getxattr("b", "user.a") == b"\0b"
    os.removexattr("b", "user.a")
    assert "user.a" not in os.listxattr("b")
except OSError as error:
    assert error.errno == errno.ENOTSUP, error
os.setxattr("b", "trusted.a", b"only with a capability that commands lack")
"#;
    rig.put("script.py", script);
    let text = rig.bash("python3 script.py").await.fails_with("Operation not permitted");
    assert!(text.contains("trusted.a"), "{text}");
}
