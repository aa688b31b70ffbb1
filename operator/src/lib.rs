//! The Platform Mesh operator and its command line.

mod cli;
mod command;

mod flags;
mod kubeconfig;
mod manifests;
mod process;
mod view;

pub use cli::wait_until_ready;
pub use command::run;
