//! The ways in which a call can kill its instance.

use wasmtime::Trap;

use crate::contract::limits::{TRANSFER_BYTES, size};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("it used more than {0} ms of CPU time")]
    Cpu(u32),
    #[error("it needed more than {0} MB of memory")]
    Memory(u32),
    #[error("it did not answer within {0} ms")]
    Timeout(u32),
    #[error("it ran on after being cancelled")]
    IgnoredCancel,
    #[error("{0}")]
    Trap(String),
}

impl Fault {
    /// `panic` is what the guest said just before it trapped.
    pub(crate) fn of(error: wasmtime::Error, panic: Option<String>) -> Self {
        if let Some(fault) = error.downcast_ref::<Fault>() {
            return fault.clone();
        }
        let cause = error.root_cause().to_string();
        Fault::Trap(match (error.downcast_ref::<Trap>(), panic) {
            (Some(Trap::StackOverflow), _) => "it overflowed its stack".into(),
            // Compiled languages keep a stack in their own memory, which runs out first.
            (Some(Trap::MemoryOutOfBounds), _) => {
                "it reached outside its memory, as when the stack overflows".into()
            }
            (_, Some(panic)) => format!("it crashed: {panic}"),
            _ if cause.contains("fuel") => {
                format!("it handed over more than {} at once", size(TRANSFER_BYTES))
            }
            _ => format!("it crashed: {cause}"),
        })
    }

    /// The cause, and the setting that would allow it.
    pub(crate) fn explained(&self, plugin: &str) -> String {
        let setting = match self {
            Fault::Cpu(_) => "cpu_ms",
            Fault::Memory(_) => "memory_mb",
            Fault::Timeout(_) => "timeout_ms",
            Fault::IgnoredCancel | Fault::Trap(_) => return self.to_string(),
        };
        format!("{self} (the limit is {setting} under [plugins.{plugin}] in config.toml)")
    }
}
