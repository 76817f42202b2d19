//! The plugin host with a real agent, real components and a scripted model server.

mod budget;
mod bundled;
mod children;
mod contract;
mod dialogs;
mod events;
mod faults;
mod fetch;
mod file_changes;
mod files;
mod floods;
mod grants;
mod hooks;
mod http;
mod inner_calls;
mod install;
mod overlap;
mod own_files;
mod programs;
mod reload;
mod rig;
mod sessions;
mod site;
mod speed;
mod state;
