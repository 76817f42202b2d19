//! The clients, against the strict scripted server.

mod conversation;
mod protocols;
