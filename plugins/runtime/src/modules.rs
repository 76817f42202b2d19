//! Finds and compiles a plugin's modules. Their text comes from the host.

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::module::WriteOptions;
use rquickjs::{Ctx, Exception, Module, Object, Result};

use crate::bindings::tellin::script::sources;
use crate::typescript;

pub struct Modules;

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        if importer.starts_with("tellin:") {
            let own = specifier.strip_prefix("./").and_then(|name| name.strip_suffix(".js"));
            return Ok(own.map_or_else(|| specifier.to_owned(), |name| format!("tellin:{name}")));
        }
        resolve(importer, specifier).map_err(|why| {
            Exception::throw_message(
                ctx,
                &format!("{importer} cannot import \"{specifier}\": {why}"),
            )
        })
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        compile(ctx, name)
    }
}

/// Evaluates one of the runtime's own modules, none of which awaits, and gives its exports.
pub fn require<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Object<'js>> {
    let (module, evaluation) = compile(ctx, name)?.eval()?;
    evaluation.result::<()>().transpose()?;
    module.namespace()
}

fn resolve(importer: &str, specifier: &str) -> std::result::Result<String, &'static str> {
    if !matches!(specifier.split('/').next(), Some("." | "..")) {
        return Err(
            "a plugin has no packages and no Node modules, only its own files by ./ or ../",
        );
    }
    let mut path: Vec<_> = importer.split('/').collect();
    path.pop();
    for segment in specifier.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = path.pop().ok_or("it is outside the plugin's folder")?,
            name => path.push(name),
        }
    }
    let path = path.join("/");
    // TypeScript's convention is to import `x.ts` as `x.js`.
    let stem = path.strip_suffix(".js").unwrap_or(&path);
    let others = [".ts", ".js", "/index.ts", "/index.js"]
        .map(|ending| format!("{stem}{ending}").trim_start_matches('/').to_owned());
    let found = [path].into_iter().chain(others).find(|name| sources::load(name).is_ok());
    found.ok_or("there is no such file. A plugin of several files is a folder with an index.ts.")
}

fn compile<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Module<'js>> {
    if let Some(bytecode) = sources::cached(name) {
        // SAFETY: the host returns only what this same component stored below.
        return unsafe { Module::load(ctx.clone(), &bytecode) };
    }
    let source = sources::load(name).and_then(|text| match name.rsplit('.').next() {
        Some("ts" | "mts") => typescript::strip(name, text),
        Some("json") => Ok(format!("export default ({text}\n);")),
        _ => Ok(text),
    });
    let source = source.map_err(|why| Exception::throw_message(ctx, &why))?;
    let module = Module::declare(ctx.clone(), name, source)?;
    sources::store(name, &module.write(WriteOptions { strip_source: true, ..Default::default() })?);
    Ok(module)
}
