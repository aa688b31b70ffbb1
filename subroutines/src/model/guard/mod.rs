//! Keeping Helm, Flux and Argo CD from deleting an object with data when a release drops the object.
//!
//! Each installer spares an object that has a certain annotation. The operator puts that mark on the live
//! objects, which upgrades nothing (`mark`). Under Flux the release also marks what it applies, so that a new
//! object is safe from its first moment (`patches`). Where an object cannot be marked under Argo CD, the
//! Application stops pruning (`pruning`). A StatefulSet retains its claims when it is scaled down (`scaling`).
//! Each module imports only those that are declared before it here.

mod mark;
mod protection;
mod record;

pub(crate) mod scaling;

pub(crate) mod patches;
pub(crate) mod pruning;

pub(crate) use mark::{AnyData, ClaimOwners, DataObject};
pub use protection::Protection;
pub(crate) use record::{ObjectNames, ObjectRecord};
