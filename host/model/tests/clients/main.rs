//! The clients, against the strict scripted server.

mod conversation;
mod demo;
mod dialects;
mod discovery;
mod failures;
mod families;
mod fuzz;
mod headers;
mod history;
mod images;
mod keys;
mod odd_streams;
mod prompt_cache;
mod protocols;
mod schemas;
mod sign_in;
mod variables;
mod vendors;
