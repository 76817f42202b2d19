//! Pseudo-terminals.

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

use crate::rig::rigs;

#[tokio::test]
async fn a_command_gets_terminals_of_its_own_and_no_other() {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    unlockpt(&master).unwrap();
    let users = ptsname(&master, Vec::new()).unwrap();
    for rig in rigs() {
        let script = format!(
            r#"
import pty
master, terminal = pty.openpty()
os.write(terminal, b"x")
assert os.read(master, 1) == b"x"
os.write(os.open(os.ttyname(terminal), os.O_WRONLY | os.O_NOCTTY), b"y")
assert os.read(master, 1) == b"y"
for flags in [os.O_RDONLY, os.O_WRONLY, os.O_RDWR]:
    fails("EACCES", os.open, {users:?}, flags | os.O_NOCTTY)
pty.spawn(["sh", "-c", "test -t 0 && echo own > /dev/tty"])
"#
        );
        assert_eq!(rig.python(&script).await, "own");
    }
}
