//! Lists the components to embed, each with a fingerprint, so that no launch has to hash them.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, error::Error, fs, io};

use flate2::{Compression, write::DeflateEncoder};

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    println!("cargo::rerun-if-changed=dist");
    println!("cargo::rerun-if-changed=js");

    let mut paths = Vec::new();
    for entry in fs::read_dir(root.join("dist"))? {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "wasm"));
    paths.retain(|path| !path.ends_with("runtime.wasm"));
    paths.sort();

    let mut code = String::from("pub(crate) static PLUGINS: &[Embedded] = &[\n");
    for path in &paths {
        writeln!(code, "    {},", embed(path)?)?;
    }
    code += "];\n";
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let runtime = out.join("runtime.deflated");
    let mut deflater = DeflateEncoder::new(fs::File::create(&runtime)?, Compression::new(3));
    io::copy(&mut fs::File::open(root.join("dist/runtime.wasm"))?, &mut deflater)?;
    deflater.finish()?;
    writeln!(code, "pub(crate) static DEFLATED_RUNTIME: Embedded = {};", embed(&runtime)?)?;

    let mut modules = Vec::new();
    for entry in fs::read_dir(root.join("js"))? {
        modules.push(entry?.path());
    }
    modules.retain(|path| path.extension().is_some_and(|ending| ending == "js"));
    modules.sort();
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(&runtime)?);
    code += "static RUNTIME_MODULES: &[(&str, &str)] = &[\n";
    for path in modules {
        writeln!(
            code,
            "    ({:?}, include_str!({path:?})),",
            path.file_stem().unwrap_or_default()
        )?;
        hasher.write(&fs::read(path)?);
    }
    code += "];\n";
    writeln!(code, "pub(crate) const SCRIPT_FINGERPRINT: &str = \"{:016x}\";", hasher.finish())?;
    Ok(fs::write(out.join("embedded.rs"), code)?)
}

fn embed(path: &Path) -> Result<String, Box<dyn Error>> {
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?);
    Ok(format!(
        "Embedded {{ name: {:?}, fingerprint: \"built-in-{:016x}\", bytes: include_bytes!({path:?}) }}",
        path.file_stem().unwrap_or_default(),
        hasher.finish(),
    ))
}
