//! Reading and writing in and around kcp, for the subroutines that set it up. The desired state of
//! kcp is in `model::kcp`. Everything goes through a [`Session`].

mod clients;
mod secret;

mod memory;
mod session;

mod budget;

mod admin;
mod inventory;
mod token_check;
mod tree;
mod virtual_workspace;

mod account;
mod default_bindings;
mod restart;

mod grant;
mod inputs;
mod install;
pub(crate) mod istio;
mod renewal;
pub(crate) mod webhook;

pub(crate) mod credentials;

pub(crate) use admin::Admin;
pub(crate) use inputs::RenderedTree;
pub(crate) use install::ContentSource;
pub(crate) use memory::{KcpConnection, KcpMemory, KcpPass};
pub(crate) use renewal::TOKEN_EXPIRY;
pub(crate) use secret::Secret;
pub(crate) use session::Session;
pub(crate) use virtual_workspace::VirtualWorkspace;
