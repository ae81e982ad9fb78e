//! The executors, against real Pythons. Code here aims only at files, processes and listeners that its test made.
#![cfg(target_os = "linux")]

mod guest;
mod support;
