//! One file for each command, and what those that run an agent share.

pub mod chat;
pub mod doctor;
mod results;
pub mod run;
pub mod runs;
pub mod session;
pub mod worker;
