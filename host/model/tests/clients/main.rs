//! The clients, against the strict scripted server.

mod conversation;
mod demo;
mod dialects;
mod discovery;
mod failures;
mod fuzz;
mod history;
mod keys;
mod protocols;
