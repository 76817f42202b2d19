//! Lists what to embed, with fingerprints, so that no launch has to hash it.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, error::Error, fs, io};

/// The files in `dist` that are no plugins.
const RUNTIME_PARTS: [&str; 2] = ["runtime", "typescript"];

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=dist");
    println!("cargo::rerun-if-changed=js");

    let mut code = String::from("pub(crate) static PLUGINS: &[Embedded] = &[\n");
    for path in files(&root.join("dist"), "wasm")? {
        if !RUNTIME_PARTS.iter().any(|name| path.ends_with(format!("{name}.wasm"))) {
            writeln!(code, "    {},", embed(&path, &compress(&path, &out)?)?)?;
        }
    }
    code += "];\n";
    code += "pub(crate) static LISTINGS: &[(&str, &str)] = &[\n";
    for path in files(&root.join("dist"), "json")? {
        if path.with_extension("wasm").exists() {
            let name = path.file_stem().unwrap_or_default();
            writeln!(code, "    ({name:?}, include_str!({path:?})),")?;
        }
    }
    code += "];\n";

    let mut script_inputs = Vec::new();
    for name in RUNTIME_PARTS {
        let wasm = root.join(format!("dist/{name}.wasm"));
        let compressed = compress(&wasm, &out)?;
        let constant = name.to_uppercase();
        writeln!(code, "pub(crate) static {constant}: Embedded = {};", embed(&wasm, &compressed)?)?;
        script_inputs.push(wasm);
    }

    code += "static RUNTIME_MODULES: &[(&str, Embedded)] = &[\n";
    for (folder, ending) in [("js", "js"), ("dist", "cjs")] {
        for path in files(&root.join(folder), ending)? {
            let name = path.strip_prefix(root.join(folder))?.with_extension("");
            writeln!(code, "    ({name:?}, {}),", embed(&path, &compress(&path, &out)?)?)?;
            script_inputs.push(path);
        }
    }
    code += "];\n";
    let all = fingerprint(&script_inputs)?;
    writeln!(code, "pub(crate) const SCRIPT_FINGERPRINT: &str = {all:?};")?;
    Ok(fs::write(out.join("embedded.rs"), code)?)
}

/// The files below `folder` that have this ending, in a fixed order.
fn files(folder: &Path, ending: &str) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, ending)?);
        } else if path.extension().is_some_and(|own| own == ending) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// Named by content, so that a change to another file does not compress this one again.
fn compress(path: &Path, out: &Path) -> io::Result<PathBuf> {
    let compressed = out.join(fingerprint(&[path.into()])?).with_extension("zst");
    if !compressed.exists() {
        let level = if env::var("PROFILE").is_ok_and(|it| it == "release") { 19 } else { 1 };
        let partial = compressed.with_extension("partial");
        fs::write(&partial, zstd::bulk::compress(&fs::read(path)?, level)?)?;
        fs::rename(partial, &compressed)?;
    }
    Ok(compressed)
}

fn fingerprint(paths: &[PathBuf]) -> io::Result<String> {
    let mut hasher = DefaultHasher::new();
    for path in paths {
        let named = |error| io::Error::other(format!("{}: {error}", path.display()));
        hasher.write(&fs::read(path).map_err(named)?);
    }
    Ok(format!("built-in-{:016x}", hasher.finish()))
}

fn embed(original: &Path, bytes: &Path) -> io::Result<String> {
    Ok(format!(
        "Embedded {{ name: {:?}, fingerprint: {:?}, bytes: include_bytes!({bytes:?}) }}",
        original.file_stem().unwrap_or_default(),
        fingerprint(&[original.into()])?,
    ))
}
