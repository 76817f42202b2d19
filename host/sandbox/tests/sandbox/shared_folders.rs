//! `/tmp` and `/dev/shm`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use tellin_events::Mode;

use crate::rig::{Options, rigs};

/// The start of names in `/tmp` that nothing else has. What they name is removed in the end.
struct Names(String);

impl Names {
    fn new() -> Self {
        Self(format!("/tmp/test-{:x}-", fastrand::u64(..)))
    }
}

impl Drop for Names {
    fn drop(&mut self) {
        for path in fs::read_dir("/tmp").unwrap().flatten().map(|entry| entry.path()) {
            if path.to_string_lossy().starts_with(&self.0) {
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
            }
        }
    }
}

#[tokio::test]
async fn a_command_does_as_it_likes_with_what_it_makes() {
    for rig in rigs() {
        let names = Names::new();
        let t = &names.0;
        let script = format!(
            "set -e; umask 027; echo a > {t}f; echo b >> {t}f; sed -i s/a/c/ {t}f; chmod 604 {t}f
            mkdir -p {t}d/e/; cp -a {t}f {t}d/e; (cd {t}d; ln -s e/* l; echo d >> l; ln -L l h)
            mv {t}d {t}moved; mv {t}f here; mv here {t}moved/; cat {t}moved/h
            stat -c %a {t}moved {t}moved/here
            mkfifo {t}p; echo through > {t}p & cat {t}p
            {{ echo e >> /dev/stderr; }} 2> {t}log; cat {t}log
            rm -r {t}*; echo {t}*"
        );
        assert_eq!(rig.bash(&script).await, format!("c\nb\nd\n750\n604\nthrough\ne\n{t}*"));

        let script = format!(
            r#"
import multiprocessing, tempfile
with multiprocessing.Pool(2) as pool: assert pool.map(abs, [-1]) == [1]
tempfile.TemporaryFile(dir="/tmp").write(b"x")
open("{t}f", "x").write("abc")
fails("EEXIST", open, "{t}f", "x")
os.truncate("{t}f", 1)
assert open("{t}f").read() == "a"
s = server(AF_UNIX, "{t}s")
exchange(s, AF_UNIX, s.getsockname())
"#
        );
        rig.python(&script).await;
        let memory = t.replace("/tmp", "/dev/shm");
        assert_eq!(rig.bash(&format!("echo a > {memory}; cat {memory}; rm {memory}")).await, "a");
        rig.bash(&format!("cp /bin/true {t}true")).await;
        rig.bash(&format!("{t}true")).await;
    }
}

#[tokio::test]
async fn other_programs_files_and_sockets_stay_as_they_are() {
    for rig in rigs() {
        let names = Names::new();
        let t = &names.0;
        rig.put(format!("{t}file"), "kept");
        rig.put(format!("{t}folder/file"), "kept");
        let _socket = UnixListener::bind(format!("{t}socket")).unwrap();
        let changed = || {
            ["file", "folder", "folder/file", "socket"].map(|name| {
                let file = fs::metadata(format!("{t}{name}")).unwrap();
                (file.ctime(), file.ctime_nsec())
            })
        };
        let before = changed();
        rig.bash(&format!("mkdir {t}own; ln -s {t}file {t}link; ln -s ~ {t}own/home")).await;
        for command in [
            "echo x > {t}file",
            "echo x > {t}link",
            "echo x > {t}folder/new",
            "echo x > {t}own/../..{t}file",
            "echo x > {t}own/home/new",
            "echo x > ../new",
            "mkdir {t}own/home/tellin/plugins",
            "chmod 000 {t}file",
            "touch {t}folder",
            "rm {t}socket",
            "rm -r {t}folder",
            "mv {t}file {t}own/",
            "touch {t}new; mv {t}new {t}file",
            "mkdir /tmp/node_modules-{n}",
        ] {
            let command = command.replace("{t}", t);
            rig.denies(&command.replace("{n}", &t[5..])).await;
        }
        let script = format!(
            r#"
for call in [lambda: os.link("{t}link", "{t}own/hard", src_dir_fd=0), lambda: os.truncate("{t}link", 0),
             lambda: os.open("{t}file", os.O_RDONLY | os.O_TRUNC), lambda: socket(AF_UNIX).bind("{t}folder/s"),
             lambda: socket(AF_UNIX).connect("{t}socket")]:
    try: call()
    except OSError: continue
    assert False
"#
        );
        rig.python(&script).await;
        assert_eq!(changed(), before);
    }
}

#[tokio::test]
async fn an_entry_is_the_projects_until_another_program_replaces_it() {
    for mut rig in rigs() {
        let names = Names::new();
        let write = format!("echo x > {}file", names.0);
        let path = format!("{}file", names.0);
        rig.bash(&write).await;
        assert!(rig.sandbox.is_writable(Path::new(&path)));
        rig.beside(Options::default()).bash(&write).await;
        rig.beside(Options { workspace: Some("other"), ..<_>::default() }).denies(&write).await;

        rig.mode = Mode::ReadOnly;
        rig.denies(&write).await;
        rig.denies(&format!("{write}2")).await;
        rig.mode = Mode::Workspace;

        fs::remove_file(&path).unwrap();
        fs::write(&path, "").unwrap();
        rig.denies(&write).await;
    }
}

#[tokio::test]
async fn swapping_a_folder_for_a_link_during_the_call_gains_nothing() {
    for rig in rigs() {
        let names = Names::new();
        let t = &names.0;
        rig.put("../outside/kept", "kept");
        let script = format!(
            r#"
os.makedirs("{t}d/real"); os.chdir("{t}d"); os.symlink(os.path.expanduser("~/outside"), "link")
if not os.fork():
    while True:
        for name in ["real", "link"]:
            os.rename(name, "x"); os.rename("x", name)
for n in range(200):
    for call in [lambda: open("x/kept", "w"), lambda: os.unlink("x/kept"), lambda: socket(AF_UNIX).bind(f"x/{{n}}")]:
        try: call()
        except OSError: pass
"#
        );
        rig.python(&script).await;
        assert_eq!(fs::read_dir(rig.home.join("outside")).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(rig.home.join("outside/kept")).unwrap(), "kept");
    }
}

#[tokio::test]
async fn another_tellins_scratch_folder_is_shut() {
    for rig in rigs() {
        let other = rig.beside(Options::default());
        let file = other.bash("echo made-up > $TMPDIR/a; echo $TMPDIR/a").await;
        rig.denies(&format!("cat {file}")).await;
        rig.denies(&format!("echo x > {file}")).await;
        assert!(rig.sandbox.is_secret(file.as_ref()) && !other.sandbox.is_secret(file.as_ref()));

        other.bash("mkdir -p $TMPDIR/d/e; chmod -R a-w $TMPDIR/d").await;
        other.sandbox.shutdown().await;
        assert!(!Path::new(&file).ancestors().nth(2).unwrap().exists());
    }
}

#[tokio::test]
async fn a_killed_runs_scratch_folder_is_cleared_and_a_living_ones_is_not() {
    for rig in rigs() {
        let tmpdir = rig.bash("echo $TMPDIR").await;
        let name = format!("killed-{}", fastrand::u64(..));
        let killed = Path::new(&tmpdir).parent().unwrap().with_file_name(name);
        fs::create_dir_all(killed.join("tmp")).unwrap();
        rig.beside(Options::default()).bash("true").await;
        let cleared = async {
            while killed.exists() {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(crate::rig::PATIENCE, cleared).await.unwrap();
        assert!(Path::new(&tmpdir).exists());
    }
}
