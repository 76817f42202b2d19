//! What confined commands can and cannot do. Every target is one that the test itself made.
#![cfg(target_os = "linux")]

mod loopback;
mod namespace;
mod proxy;
mod rig;
mod terminals;
mod unix_sockets;
