//! The engine, compiling and linking, and running one call.

mod instance;
mod meter;
mod program;

use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};
use tellin_base::{Result, error};
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine};

pub(crate) use crate::store::cache::Cache;
pub(crate) use instance::Instance;
pub(crate) use program::Program;

use crate::contract::bindings;
use crate::contract::limits::MB;
use crate::imports::Guest;
use meter::Meter;

/// What all plugins of a process share. It is built when the first one loads.
struct Runtime {
    engine: Engine,
    linker: Linker<Guest>,
    meter: Meter,
}

impl Runtime {
    fn get() -> Result<&'static Runtime> {
        static RUNTIME: LazyLock<wasmtime::Result<Runtime>> = LazyLock::new(Runtime::new);
        RUNTIME.as_ref().map_err(|error| error!("WebAssembly cannot run here: {error:#}"))
    }

    fn new() -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            // The JavaScript runtime needs this much to notice its own stack running out.
            .max_wasm_stack(6 * MB)
            .async_stack_size(8 * MB)
            // A fault is reported by its cause, so nothing is spent on tracing it.
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false)
            .native_unwind_info(false);
        // Reserving 4 GB for each memory saves bounds checks, but not under `ulimit -v`.
        if getrlimit(Resource::As).current.is_some() {
            config
                .memory_reservation(0)
                .memory_guard_size(0)
                .memory_reservation_for_growth(8 * MB as u64);
        }
        let engine = Engine::new(&config)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        bindings::AnyPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Ok(Self { meter: Meter::start(engine.clone())?, engine, linker })
    }
}
