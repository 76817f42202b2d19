//! What confined commands can and cannot do. Every target is one that the test itself made.
#![cfg(target_os = "linux")]

mod caches;
mod folders;
mod loopback;
mod proxy;
mod rig;
mod shared_folders;
mod terminals;
mod unix_sockets;
