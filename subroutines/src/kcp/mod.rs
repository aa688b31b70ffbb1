//! What the kcp subroutines share. The first group of modules is pure; the second reads and
//! writes through a [`Session`].

mod address;
pub(crate) mod connection;
pub(crate) mod kubeconfig;
pub(crate) mod manifest;
mod path;
pub(crate) mod rbac;
pub(crate) mod toggles;
mod token;
pub(crate) mod tree;
mod variables;

mod admin;
mod budget;
pub(crate) mod grant;
mod inputs;
mod install;
pub(crate) mod inventory;
mod renewal;
mod session;

pub(crate) use address::Address;
pub(crate) use admin::Admin;
pub(crate) use budget::Budget;
pub(crate) use install::Owner;
pub(crate) use path::WorkspacePath;
pub(crate) use session::{Memory, Secret, Session, Wishes};

/// Where the platform's services run, whatever the flags say about kcp.
pub(crate) const SYSTEM_NAMESPACE: &str = "platform-mesh-system";
