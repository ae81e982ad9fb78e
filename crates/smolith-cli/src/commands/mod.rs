//! One file for each command, and what those that run an agent share.

pub mod chat;
pub mod doctor;
pub mod flags;
mod results;
pub mod run;
pub mod runs;
pub mod serve;
mod session;
pub mod worker;
