//! What a guest gets from wasmtime itself: bounded memory, and a WASI with clocks, random bits and
//! captured output, but no files, sockets or environment.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::contract::Fault;
use crate::contract::limits::MB;
use crate::imports::Guest;
use crate::live::plugin::Plugin;

const HANDLES: usize = 1000;

pub(crate) struct Wasi {
    plugin: Arc<Plugin>,
    /// Most plugins import no WASI.
    wasi: Option<WasiCtx>,
    handles: ResourceTable,
    /// All of the instance's memories and tables together.
    bytes: usize,
}

impl Wasi {
    pub(crate) fn new(plugin: Arc<Plugin>) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(HANDLES);
        Self { plugin, wasi: None, handles, bytes: 0 }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// A trap names the cause, where a refused allocation would surface as any kind of crash.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let most = self.plugin.budget().memory_mb;
        match self.bytes.saturating_add(bytes) {
            total if total > most as usize * MB => return Err(Fault::Memory(most).into()),
            total => self.bytes = total,
        }
        Ok(true)
    }
}

impl ResourceLimiter for Wasi {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(to.saturating_sub(from))
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(to.saturating_sub(from).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        200
    }

    /// Each takes 4 GB of address space.
    fn memories(&self) -> usize {
        8
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let Wasi { plugin, wasi, handles, .. } = &mut self.wasi;
        let ctx = wasi.get_or_insert_with(|| {
            WasiCtx::builder()
                .stdout(Captured(plugin.clone()))
                .stderr(Captured(plugin.clone()))
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(MB as u64)
                .build()
        });
        WasiCtxView { ctx, table: handles }
    }
}

/// Standard output and error go to the plugin's log.
#[derive(Clone)]
struct Captured(Arc<Plugin>);

impl IsTerminal for Captured {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Captured {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl AsyncWrite for Captured {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.log.lock().write(&String::from_utf8_lossy(bytes));
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
