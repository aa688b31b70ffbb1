//! Turns a PlatformMesh and its profile into objects, and keeps a cluster equal to them.
//!
//! The [`model`] works out the desired state, as a pure function of the input. The [`controllers`]
//! compare it with the observed state, and read and write through the [`runtime`].
//!
//! The modules are layers: each imports only those that are declared before it here.

pub mod base;

pub mod object;

pub mod settings;

pub mod go_operator;

pub mod model;

pub mod runtime;

mod kcp;

mod delivery;

pub mod controllers;

pub mod runner;
