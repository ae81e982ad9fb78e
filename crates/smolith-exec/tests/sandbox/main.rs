//! The executors, against real Pythons. Code here aims only at files, processes and listeners that its test made.
#![cfg(target_os = "linux")]

mod confinement;
mod conformance;
mod docker;
mod guest;
mod lifetime;
mod lying;
mod remote;
mod resume;
mod runaway;
mod support;
mod work;
