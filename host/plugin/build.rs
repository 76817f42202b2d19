//! Lists the components to embed, each with a fingerprint, so that no launch has to hash them.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, error::Error, fs};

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

    let mut code = String::from("pub static PLUGINS: &[Embedded] = &[\n");
    for path in &paths {
        writeln!(code, "    {},", embed(path)?)?;
    }
    code += "];\n";
    for (name, path) in
        [("RUNTIME", "dist/runtime.wasm"), ("PRELUDE", "js/prelude.js"), ("WEB", "js/web.js")]
    {
        writeln!(code, "pub static {name}: Embedded = {};", embed(&root.join(path))?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("embedded.rs"), code)?)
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
