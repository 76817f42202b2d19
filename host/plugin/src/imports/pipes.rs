//! `pipes`: streams of bytes, of which the host holds no more than the plugin has asked for.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio_util::io::ReaderStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Guest, Task};
use crate::contract::api::pipes;
use crate::contract::limits::{KB, PIPES};
use crate::contract::wit::Error;

const READ_BYTES: usize = 64 * KB;

pub(super) type Chunks = BoxStream<'static, Result<Vec<u8>, Error>>;

pub(super) enum Pipe {
    /// `kind` is that of its reads.
    From {
        chunks: Arc<Mutex<Chunks>>,
        kind: Task,
        open: CancellationToken,
        _closing: DropGuard,
    },
    To(Arc<Mutex<pipe::Sender>>),
}

#[derive(Default)]
pub(super) struct Pipes {
    last: u32,
    open: HashMap<u32, Pipe>,
}

/// What a read gave, and the pipe that it was of.
struct Read(u32, Option<Result<Vec<u8>, Error>>);

impl Pipe {
    pub(super) fn reading(chunks: Chunks, kind: Task) -> Self {
        let open = CancellationToken::new();
        Self::From {
            chunks: Arc::new(chunks.into()),
            kind,
            _closing: open.clone().drop_guard(),
            open,
        }
    }

    pub(super) fn output(stream: pipe::Receiver) -> Self {
        let failed =
            |error| Error::Failed(format!("The program's output cannot be read: {error}."));
        let chunks = ReaderStream::with_capacity(stream, READ_BYTES);
        Self::reading(
            chunks.map(move |chunk| chunk.map(Into::into).map_err(failed)).boxed(),
            Task::Idle,
        )
    }

    pub(super) fn input(stream: pipe::Sender) -> Self {
        Self::To(Arc::new(stream.into()))
    }
}

impl Pipes {
    pub(super) fn add(&mut self, pipe: Pipe) -> u32 {
        self.last = self.last.wrapping_add(1);
        self.open.insert(self.last, pipe);
        self.last
    }
}

impl Guest {
    pub(super) fn check_room_for_pipes(&mut self, more: usize) -> Result<(), Error> {
        if self.pipes.open.len() + more > PIPES {
            return Err(self.link()?.over_limit(&format!("open pipes, which is {PIPES}")));
        }
        Ok(())
    }
}

fn occupied<T>(_: T) -> Error {
    Error::Busy("A pipe takes one read or write at a time.".into())
}

impl pipes::Host for Guest {
    fn start_read(&mut self, pipe: u32) -> Result<u32, Error> {
        let Some(Pipe::From { chunks, kind, open, .. }) = self.pipes.open.get(&pipe) else {
            return Err(Error::NotFound("The pipe is closed, or not for reading.".into()));
        };
        let mut chunks = chunks.clone().try_lock_owned().map_err(occupied)?;
        let open = open.clone();
        self.start(*kind, 0, |_| async move {
            Ok(Read(pipe, open.run_until_cancelled(chunks.next()).await.flatten()))
        })
    }

    async fn finish_read(&mut self, task: u32) -> Result<Option<Vec<u8>>, Error> {
        let Read(pipe, chunk) = self.finish(task).await?;
        if !matches!(chunk, Some(Ok(_))) {
            self.pipes.open.remove(&pipe);
        }
        chunk.transpose()
    }

    fn start_write(&mut self, pipe: u32, data: Vec<u8>) -> Result<u32, Error> {
        let Some(Pipe::To(stream)) = self.pipes.open.get(&pipe) else {
            return Err(Error::NotFound("The pipe is closed, or not for writing.".into()));
        };
        let mut stream = stream.clone().try_lock_owned().map_err(occupied)?;
        self.start(Task::Idle, data.len(), |_| async move {
            let written = stream.write_all(&data).await;
            written.map_err(|error| {
                Error::Failed(format!("The program takes no more input: {error}."))
            })
        })
    }

    fn close(&mut self, pipe: u32) {
        self.pipes.open.remove(&pipe);
    }
}
