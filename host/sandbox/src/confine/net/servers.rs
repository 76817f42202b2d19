//! The sockets on which a sandbox's commands listen. Each is known by its cookie, a number that the
//! kernel gives to no other socket, so a port or a path that passes to another program is not ours.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::SocketType;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each wait and each proxied connection holds descriptors, which we must not run out of.
const SLOTS: usize = 256;

pub(crate) struct Servers {
    /// Whether the command that listens could write to the workspace.
    listening: Mutex<HashMap<u64, bool>>,
    /// Sockets of different types can have the same abstract name.
    pub(super) named: Mutex<HashMap<(Vec<u8>, SocketType), Holder>>,
    connecting: Mutex<HashSet<u64>>,
    slots: Arc<Semaphore>,
}

/// Where a listening socket was last seen.
#[derive(Clone, Copy)]
pub(super) struct Holder {
    pub process: i32,
    pub descriptor: i32,
    pub cookie: u64,
}

/// While this is held, nothing else connects the socket.
pub(super) struct Attempt {
    servers: Arc<Servers>,
    cookie: u64,
}

impl Default for Servers {
    fn default() -> Self {
        Self {
            listening: Mutex::default(),
            named: Mutex::default(),
            connecting: Mutex::default(),
            slots: Arc::new(Semaphore::new(SLOTS)),
        }
    }
}

impl Servers {
    pub(super) fn add(&self, cookie: u64, writes: bool) {
        *self.listening.lock().entry(cookie).or_default() |= writes;
    }

    /// A command that cannot write gets no server that could write for it.
    pub(super) fn is_open_to(&self, cookie: u64, writes: bool) -> bool {
        self.listening.lock().get(&cookie).is_some_and(|server_writes| writes || !server_writes)
    }

    pub(super) fn attempt(self: &Arc<Self>, cookie: u64) -> Result<Attempt, Errno> {
        if !self.connecting.lock().insert(cookie) {
            return Err(Errno::ALREADY);
        }
        Ok(Attempt { servers: self.clone(), cookie })
    }

    pub(crate) fn slot(&self) -> Result<OwnedSemaphorePermit, Errno> {
        self.slots.clone().try_acquire_owned().map_err(|_| Errno::NOBUFS)
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.servers.connecting.lock().remove(&self.cookie);
    }
}
