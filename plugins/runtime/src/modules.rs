//! Compiles a plugin's modules, ES and CommonJS. The host finds them and gives their text.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CString;

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::module::WriteOptions;
use rquickjs::{Ctx, Error, Exception, Function, Module, Object, Persistent, Result, Value, qjs};

use crate::bindings::tellin::script::sources::{self, Format};
use crate::imports;

/// The name of a module whose one import is a name that needs no resolving.
const REQUIRER: &str = "tellin:require";

/// The last byte of cached bytecode.
const ES_MODULE: u8 = 0;
const COMMON_JS: u8 = 1;

thread_local! {
    /// `facade` of commonjs.js, once it has been needed.
    static FACADE: RefCell<Option<Persistent<Function<'static>>>> = const { RefCell::new(None) };
    /// QuickJS loads a module, if it is new, right after resolving its name.
    static LATEST_IMPORTER: RefCell<String> = const { RefCell::new(String::new()) };
    /// The module for which each was loaded.
    static IMPORTERS: RefCell<BTreeMap<String, String>> = const { RefCell::new(BTreeMap::new()) };
    /// The ES modules that wait for a CommonJS one to run. QuickJS would crash on linking one now.
    static UNFINISHED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub struct Modules;

enum Compiled<'js> {
    Es(Module<'js>),
    /// The function that wraps it, or JSON's text.
    CommonJs(Value<'js>),
}

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        let is_entry = || importer.starts_with("tellin:") && specifier == sources::entry();
        let is_name = importer == REQUIRER || is_entry();
        let name =
            if is_name { specifier.into() } else { resolve(ctx, importer, specifier, false)? };
        if UNFINISHED.with_borrow(|unfinished| unfinished.contains(&name)) {
            let why = format!(
                "{name} is required by a CommonJS module that it imports. Break the cycle."
            );
            return Err(Exception::throw_message(ctx, &why));
        }
        LATEST_IMPORTER.set(importer.into());
        Ok(name)
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        if name.starts_with("node:") {
            return facade(ctx, name, None);
        }
        IMPORTERS.with_borrow_mut(|all| all.insert(name.into(), LATEST_IMPORTER.take()));
        match compile(ctx, name, true)? {
            Some(Compiled::Es(module)) => describe(ctx, name, module),
            Some(Compiled::CommonJs(body)) => facade(ctx, name, Some(body)),
            None => unreachable!("an ES module was wanted too"),
        }
    }
}

pub fn resolve(ctx: &Ctx, importer: &str, specifier: &str, by_require: bool) -> Result<String> {
    sources::resolve(importer, specifier, by_require).map_err(|why| {
        let message = format!("{importer} cannot import \"{specifier}\": {why}");
        let code = if by_require { "MODULE_NOT_FOUND" } else { "ERR_MODULE_NOT_FOUND" };
        let error = Exception::from_message(ctx.clone(), &message)
            .and_then(|error| error.set("code", code).map(|()| error));
        error.map_or_else(|error| error, Exception::throw)
    })
}

/// Evaluates an ES module, unless that has been done, and gives its exports.
pub fn require<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Object<'js>> {
    let source = format!("export * as all from {name:?}");
    let (module, evaluation) = Module::declare(ctx.clone(), REQUIRER, source)?.eval()?;
    evaluation.result::<()>().unwrap_or_else(|| {
        let why = format!("{name} awaits at its top level, so it cannot be required. Import it.");
        Err(Exception::throw_message(ctx, &why))
    })?;
    module.get("all")
}

/// The function that wraps a CommonJS module, the text of JSON, or nothing for an ES module.
pub fn common_js<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Value<'js>> {
    Ok(match compile(ctx, name, false)? {
        Some(Compiled::CommonJs(body)) => body,
        _ => Value::new_undefined(ctx.clone()),
    })
}

/// The nearest of the plugin's own modules on the call stack.
pub fn caller(ctx: &Ctx) -> Option<String> {
    let mut names = (0..8).filter_map(|level| ctx.script_or_module_name(level)?.to_string().ok());
    names.find(|name| !name.starts_with("tellin:"))
}

/// Fills in `import.meta`.
fn describe<'js>(ctx: &Ctx<'js>, name: &str, module: Module<'js>) -> Result<Module<'js>> {
    if name == "tellin:host" {
        module.meta()?.set("native", Function::new(ctx.clone(), imports::call)?)?;
    }
    if name.starts_with("tellin:") {
        return Ok(module);
    }
    let meta = module.meta()?;
    let (path, url) = sources::place(name);
    meta.set("dirname", path.rsplit_once('/').map_or("", |(folder, _)| folder))?;
    meta.set("filename", path)?;
    meta.set("url", url)?;
    let importer = name.to_owned();
    let url_of = move |ctx: Ctx<'js>, specifier: String| {
        let name = resolve(&ctx, &importer, &specifier, false)?;
        Ok::<_, Error>(if name.starts_with("node:") { name } else { sources::place(&name).1 })
    };
    meta.set("resolve", Function::new(ctx.clone(), url_of)?)?;
    Ok(module)
}

/// An ES module with the exports of a CommonJS one, which runs now so that their names are known.
fn facade<'js>(ctx: &Ctx<'js>, name: &str, body: Option<Value<'js>>) -> Result<Module<'js>> {
    let make = match FACADE.with_borrow(Clone::clone) {
        Some(make) => make.restore(ctx)?,
        None => require(ctx, "tellin:commonjs")?.get("facade")?,
    };
    FACADE.set(Some(Persistent::save(ctx, make.clone())));
    let outer = UNFINISHED.with_borrow(Vec::len);
    if body.is_some() {
        mark_importers(name);
    }
    let facade = make.call::<_, Object>((name, body));
    UNFINISHED.with_borrow_mut(|unfinished| unfinished.truncate(outer));
    let facade = facade?;
    let module = Module::declare(ctx.clone(), name, facade.get::<_, String>("source")?)?;
    module.meta()?.set("values", facade.get::<_, Value>("values")?)?;
    Ok(module)
}

fn mark_importers(name: &str) {
    IMPORTERS.with_borrow(|importers| {
        let chain = std::iter::successors(importers.get(name), |name| importers.get(*name));
        // A module that failed to load may be loaded again, for one that it had imported.
        let chain = chain.take(importers.len()).cloned();
        UNFINISHED.with_borrow_mut(|unfinished| unfinished.extend(chain));
    });
}

/// Declaring an ES module registers it, which must happen only when QuickJS asks for it.
fn compile<'js>(ctx: &Ctx<'js>, name: &str, wants_es: bool) -> Result<Option<Compiled<'js>>> {
    match sources::cached(name).as_deref() {
        Some([.., ES_MODULE]) if !wants_es => return Ok(None),
        Some([bytecode @ .., ES_MODULE]) => {
            // SAFETY: the host returns only what this same component stored below.
            return Ok(Some(Compiled::Es(unsafe { Module::load(ctx.clone(), bytecode) }?)));
        }
        Some([bytecode @ .., _]) => {
            return Ok(Some(Compiled::CommonJs(Script::read(ctx, bytecode)?.run()?)));
        }
        _ => {}
    }
    let source = sources::load(name).map_err(|why| Exception::throw_message(ctx, &why))?;
    // Libraries read the source of their own functions. The runtime's modules do not.
    let options = WriteOptions { strip_source: name.starts_with("tellin:"), ..Default::default() };
    let store = |mut bytecode: Vec<u8>, kind| {
        bytecode.push(kind);
        sources::store(name, &bytecode);
    };
    if source.format == Format::Json {
        let text = rquickjs::String::from_str(ctx.clone(), &source.text)?;
        return Ok(Some(Compiled::CommonJs(text.into_value())));
    }
    // QuickJS is given C strings. Wherever a NUL can stand, its escape means the same.
    let text = source.text.replace('\0', "\\x00");
    if source.format == Format::Either {
        match Script::wrapping(ctx, name, &text) {
            Ok(script) => {
                store(script.write(options)?, COMMON_JS);
                return Ok(Some(Compiled::CommonJs(script.run()?)));
            }
            Err(_) => drop(ctx.catch()),
        }
    }
    if !wants_es {
        return Ok(None);
    }
    let module = Module::declare(ctx.clone(), name, text)?;
    store(module.write(options)?, ES_MODULE);
    Ok(Some(Compiled::Es(module)))
}

/// Compiled code that is no module, and so need not be strict. rquickjs has no type for it.
struct Script<'js>(Value<'js>);

impl<'js> Script<'js> {
    /// Its value is the function that Node wraps a CommonJS module in.
    fn wrapping(ctx: &Ctx<'js>, name: &str, text: &str) -> Result<Self> {
        let comment = if text.starts_with("#!") { "//" } else { "" };
        let head = "(function (exports, require, module, __filename, __dirname) {";
        let source = CString::new(format!("{head}{comment}{text}\n}})"))?;
        let name = CString::new(name)?;
        let length = source.count_bytes() as _;
        let flags = (qjs::JS_EVAL_TYPE_GLOBAL | qjs::JS_EVAL_FLAG_COMPILE_ONLY) as _;
        let raw = ctx.as_raw().as_ptr();
        // SAFETY: both strings end in NUL and outlive the call.
        unsafe { own(ctx, qjs::JS_Eval(raw, source.as_ptr(), length, name.as_ptr(), flags)) }
            .map(Self)
    }

    fn read(ctx: &Ctx<'js>, bytecode: &[u8]) -> Result<Self> {
        let flags = qjs::JS_READ_OBJ_BYTECODE as _;
        let raw = ctx.as_raw().as_ptr();
        // SAFETY: the host returns only what `write` gave in this same component.
        unsafe { own(ctx, qjs::JS_ReadObject(raw, bytecode.as_ptr(), bytecode.len() as _, flags)) }
            .map(Self)
    }

    fn write(&self, options: WriteOptions) -> Result<Vec<u8>> {
        let raw = self.0.ctx().as_raw().as_ptr();
        let mut length = 0;
        // SAFETY: QuickJS gives `length` bytes, which are ours to free, or null and an exception.
        unsafe {
            let bytes = qjs::JS_WriteObject(raw, &mut length, self.0.as_raw(), options.to_flag());
            if bytes.is_null() {
                return Err(Error::Exception);
            }
            let bytecode = std::slice::from_raw_parts(bytes, length as usize).to_vec();
            qjs::js_free(raw, bytes.cast());
            Ok(bytecode)
        }
    }

    fn run(self) -> Result<Value<'js>> {
        let ctx = self.0.ctx();
        let raw = ctx.as_raw().as_ptr();
        // SAFETY: the call frees its argument, so it is given a reference of its own.
        unsafe { own(ctx, qjs::JS_EvalFunction(raw, qjs::JS_DupValue(raw, self.0.as_raw()))) }
    }
}

/// # Safety
/// `value` is what a function of this context has just returned, and nothing else owns it.
unsafe fn own<'js>(ctx: &Ctx<'js>, value: qjs::JSValue) -> Result<Value<'js>> {
    // SAFETY: the caller's promise.
    unsafe {
        if qjs::JS_IsException(value) {
            return Err(Error::Exception);
        }
        Ok(Value::from_raw(ctx.clone(), value))
    }
}
