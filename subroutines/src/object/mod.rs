//! Desired objects, live objects, and the differences between the two.
//!
//! Nothing here knows what a kind is for. What sets a kind apart comes in as its `Rules`.

mod compare;
mod desired;
mod gist;
mod key;
mod kind;
mod live;
mod manager;
mod owner;
mod ownership;
mod patch;
mod peers;
pub mod redact;
mod rules;
mod schema;
mod secrets;
mod status;
mod summary;

pub(crate) use compare::{Comparison, Difference, Strictness};
pub use desired::DesiredObject;
pub use key::{Key, ObjectRef};
pub use kind::Kind;
pub(crate) use kind::{KindFacts, kinds};
pub use live::Live;
pub(crate) use live::Undecodable;
pub(crate) use manager::manager_of;
pub(crate) use owner::Owner;
pub(crate) use ownership::Ownership;
pub(crate) use patch::{ControllerRequest, annotate_operations, remove_operations, test_operation};
pub use peers::Peers;
pub(crate) use rules::{OWNER_REFERENCES, Rules, STAMP_ANNOTATION, WriteMethod};
pub(crate) use schema::schema_lacks;
pub use status::{Observed, ObservedCondition};
pub(crate) use summary::Summary;
