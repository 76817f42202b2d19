//! Checkpoints of real folders, through the crate's public interface.

mod coverage;
mod property;
mod repository;
mod restoring;
mod rig;
mod storage;
