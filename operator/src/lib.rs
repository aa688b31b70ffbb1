//! The Platform Mesh operator and its command line.

mod command;
mod controller;
mod flags;
mod kubeconfig;
mod process;

pub use command::run;
