//! Compiles TypeScript with swc, in a WebAssembly instance that has no imports and bounded fuel.
//!
//! The module is interpreted. Compiling it to native code would take seconds, where a plugin's
//! files take milliseconds even so, and each is compiled only once.

use std::sync::LazyLock;

use wasmi::{
    CompilationMode, Config, Engine, Instance, Module, Store, StoreLimitsBuilder, TrapCode,
};

use crate::contract::limits::{MB, TYPESCRIPT_BYTES, size};
use crate::store::cache::{Cache, Compiled};
use crate::store::embedded::TYPESCRIPT;

const MEMORY_BYTES: usize = 512 * MB;
/// Roughly instructions. Some nested generics make the parser backtrack without end.
const FUEL: u64 = 1_000_000_000;
const FUEL_PER_BYTE: u64 = 20_000;
const CALL_DEPTH: usize = 10_000;

pub(crate) struct JavaScript {
    pub text: String,
    /// In order: a line and a column of `text`, each from 0, and the offset in the source.
    mappings: Vec<[u32; 3]>,
}

impl JavaScript {
    /// The line and column of the source for those of the JavaScript, all from 1.
    pub(crate) fn origin(&self, source: &str, line: u32, column: u32) -> Option<(usize, usize)> {
        let wanted = [line.checked_sub(1)?, column.saturating_sub(1), u32::MAX];
        let after = self.mappings.partition_point(|mapping| *mapping <= wanted);
        let nearest = self.mappings.get(after.saturating_sub(1)..)?.iter().take(2);
        let [.., offset] = nearest.into_iter().find(|[own, ..]| *own == wanted[0])?;
        Some(line_and_column(source, *offset))
    }
}

/// Blocks. The error names its place in the file.
pub(crate) fn compile(name: &str, source: &str, cache: &Cache) -> Result<JavaScript, String> {
    if source.len() > TYPESCRIPT_BYTES {
        let most = size(TYPESCRIPT_BYTES);
        return Err(format!("{name} is over the limit of {most}. Split it, or compile it first."));
    }
    let key = format!("{}{}", TYPESCRIPT.fingerprint, blake3::hash(source.as_bytes()));
    let mut parts = cache.script(&key);
    let is_cached = !parts.is_empty();
    let mut failed = false;
    if !is_cached {
        (failed, parts) = run(source).map_err(|error| match error.as_trap_code() {
            Some(TrapCode::OutOfFuel | TrapCode::StackOverflow | TrapCode::MemoryOutOfBounds) => {
                format!("{name} is nested too deeply to compile. Simplify it.")
            }
            _ => format!("The TypeScript compiler failed on {name}: {error}."),
        })?;
    }
    let text = String::from_utf8_lossy(&parts[TEXT]).into_owned();
    let mappings = numbers(&parts[MAPPINGS]).as_chunks::<3>().0.to_vec();
    if let Some([.., offset]) = mappings.first().filter(|_| failed) {
        let (line, column) = line_and_column(source, *offset);
        return Err(format!("{text} ({name}:{line}:{column})"));
    }
    if !is_cached {
        cache.store_script(&key, &parts);
    }
    Ok(JavaScript { text, mappings })
}

const TEXT: &str = "text";
const MAPPINGS: &str = "mappings";

/// Whether the source is wrong, and the parts of the `Output` that `plugins/typescript` defines.
fn run(source: &str) -> Result<(bool, Compiled), wasmi::Error> {
    static COMPILER: LazyLock<(Engine, Module)> = LazyLock::new(load);
    let (engine, module) = &*COMPILER;
    let mut store = Store::new(engine, StoreLimitsBuilder::new().memory_size(MEMORY_BYTES).build());
    store.limiter(|limits| limits);
    store.set_fuel(FUEL + FUEL_PER_BYTE * source.len() as u64)?;
    let instance = Instance::new(&mut store, module, &[])?;
    let memory = instance.get_memory(&store, "memory").expect("the linker exports it");
    let reserve = instance.get_typed_func::<u32, u32>(&store, "reserve")?;
    let compile = instance.get_typed_func::<(u32, u32), u32>(&store, "compile")?;

    let length = source.len() as u32;
    let input = reserve.call(&mut store, length)?;
    memory.write(&mut store, input as usize, source.as_bytes())?;
    let output = compile.call(&mut store, (input, length))?;

    let read = |start: u32, length: usize| {
        let rest = memory.data(&store).get(start as usize..);
        rest.and_then(|rest| rest.get(..length)).ok_or(TrapCode::MemoryOutOfBounds)
    };
    let [failed, text, text_length, mappings, count] = numbers(read(output, 20)?)[..] else {
        unreachable!("twenty bytes hold five numbers");
    };
    let parts = [
        (TEXT.into(), read(text, text_length as usize)?.to_vec()),
        (MAPPINGS.into(), read(mappings, count as usize * size_of::<[u32; 3]>())?.to_vec()),
    ];
    Ok((failed != 0, parts.into()))
}

#[allow(unsafe_code)]
fn load() -> (Engine, Module) {
    let mut config = Config::default();
    config
        .consume_fuel(true)
        .compilation_mode(CompilationMode::Lazy)
        .set_max_recursion_depth(CALL_DEPTH)
        .set_max_stack_height(16 * MB);
    let engine = Engine::new(&config);
    // SAFETY: the module is part of this binary, and `cargo xtask plugins` validated it.
    let module = unsafe { Module::new_unchecked(&engine, &TYPESCRIPT.unpacked()) };
    (engine, module.expect("the embedded compiler is a valid module"))
}

fn numbers(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|number| u32::from_le_bytes(*number)).collect()
}

fn line_and_column(source: &str, offset: u32) -> (usize, usize) {
    let before = &source[..source.floor_char_boundary(offset as usize)];
    let own_line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, own_line.chars().count() + 1)
}
