//! Makes the release archive, and tries it away from the checkout. On Linux the binary is static,
//! so it needs no library of the distribution that it runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tellin_testkit::Home;

use crate::root;
use crate::toolchain::{TARGET, cargo, run};

const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "tellin.bash"), ("zsh", "_tellin"), ("fish", "tellin.fish")];

const GLIBC: &str = "The GNU C Library (LGPL-2.1-or-later), from https://sourceware.org/glibc/.
To link tellin with another version of it, run `cargo xtask dist` in tellin's source.";
const LGPL: &str = "/usr/share/common-licenses/LGPL-2.1";

pub(crate) fn make() -> Result<()> {
    let mut build = cargo();
    build.args(["rustc", "--release", "--locked", "--bin", "tellin", "--"]);
    if cfg!(target_os = "linux") {
        build.args(["-C", "target-feature=+crt-static"]);
    }
    run(&mut build)?;
    let name =
        format!("tellin-{}-{}-{}", env!("CARGO_PKG_VERSION"), env::consts::ARCH, env::consts::OS);
    let stage = tempfile::tempdir()?;
    let folder = stage.path().join(&name);
    fs::create_dir_all(folder.join("completions"))?;

    let target = env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), PathBuf::from);
    let binary = target.join("release/tellin");
    fs::copy(&binary, folder.join("tellin"))?;
    for file in ["README.md", "CHANGELOG.md", "LICENSE"] {
        fs::copy(root().join(file), folder.join(file)).context(file)?;
    }
    run(Command::new("cp").arg("-R").arg(root().join("docs")).arg(&folder))?;
    for (shell, file) in COMPLETIONS {
        fs::write(
            folder.join("completions").join(file),
            stdout(Command::new(&binary).args(["completions", shell]))?,
        )?;
    }
    fs::write(folder.join("THIRD-PARTY-LICENSES"), licences()?)?;

    let archive = target.join(format!("{name}.tar.gz"));
    run(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(stage.path()).arg(&name))?;
    try_out(&archive, &name)?;
    println!("{}", archive.display());
    Ok(())
}

/// Runs the demo, a bundled plugin and a TypeScript plugin from the unpacked archive.
fn try_out(archive: &Path, name: &str) -> Result<()> {
    let home = Home::new();
    home.empty_cache();
    run(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(home.user()))?;
    fs::copy(root().join("examples/hello.ts"), home.project().join("hello.ts"))?;
    for (args, expected) in [
        (&["--demo", "-p", "What is here?"][..], "hello.ts"),
        (&["--demo", "-c", "-p", "/stats"], "Model wait"),
        (&["--plugin", "hello.ts", "--grant", "hello", "-p", "/hello you"], "Hello, you"),
    ] {
        let printed = stdout(home.command(home.user().join(name).join("tellin")).args(args))?;
        ensure!(printed.contains(expected), "`tellin {}` printed: {printed}", args.join(" "));
    }
    Ok(())
}

/// The licence texts of every crate in the binary and in its embedded components, each text once.
fn licences() -> Result<String> {
    let mut users = BTreeMap::<String, BTreeSet<String>>::new();
    let guests = &["--workspace", "--target", TARGET][..];
    for (workspace, scope) in
        [(".", &["--package", "tellin"][..]), ("plugins", guests), ("plugins/typescript", guests)]
    {
        let in_workspace = |args: &[&str]| {
            stdout(cargo().current_dir(root().join(workspace)).args(args).arg("--locked"))
        };
        let linked = in_workspace(
            &[&["tree", "--edges=normal,no-proc-macro", "--prefix=none"], scope].concat(),
        )?;
        let metadata: Value =
            serde_json::from_str(&in_workspace(&["metadata", "--format-version=1"])?)?;
        for package in
            metadata["packages"].as_array().context("cargo metadata lists no packages")?
        {
            let field = |name: &str| package[name].as_str().unwrap_or_default();
            let id = format!("{} v{}", field("name"), field("version"));
            if package["source"].is_null() || !linked.lines().any(|line| line.starts_with(&id)) {
                continue;
            }
            let mut texts =
                licence_files(Path::new(field("manifest_path")).parent().context("no folder")?, 1)?;
            if texts.is_empty() {
                texts.push(format!("See {}", field("repository")));
            }
            for text in texts {
                users.entry(text).or_default().insert(format!("{id} ({})", field("license")));
            }
        }
    }
    let mut all = String::from("tellin contains the following software.\n");
    if cfg!(target_os = "linux") {
        let text = fs::read_to_string(LGPL).with_context(|| format!("{LGPL} is missing"))?;
        write!(all, "\n{}\n{GLIBC}\n\n{text}\n", "=".repeat(80))?;
    }
    for (text, crates) in users {
        write!(all, "\n{}\n{}\n\n{text}\n", "=".repeat(80), Vec::from_iter(crates).join("\n"))?;
    }
    Ok(all + &fs::read_to_string(root().join("plugins/dist/libraries/LICENSES.txt"))?)
}

/// Looks `depth` folders down too, where crates keep the C libraries that they build.
fn licence_files(folder: &Path, depth: usize) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.path().is_dir() {
            texts.extend(if depth > 0 {
                licence_files(&entry.path(), depth - 1)?
            } else {
                Vec::new()
            });
        } else if ["LICEN", "COPYING", "NOTICE", "ACKNOWLEDGEMENTS.MD"]
            .iter()
            .any(|start| name.starts_with(start))
        {
            texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).trim().to_owned());
        }
    }
    Ok(texts)
}

fn stdout(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("Could not start {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
