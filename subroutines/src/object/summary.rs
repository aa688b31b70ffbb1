//! What is kept of objects that are too many or too large to be kept whole.

use std::any::Any;

use super::key::Key;
use super::kind::Kind;
use super::live::Live;

/// A change of an object that leaves its summary equal starts no pass.
pub(crate) trait Summary: Any + PartialEq + Send + Sync + Sized {
    /// Whether the server need send only the metadata.
    const READS_ONLY_METADATA: bool = false;

    /// `None` if nothing of the object is worth keeping.
    fn of(kind: Kind, live: &Live) -> Option<Self>;

    /// The name under which the object is found together with others, such as the name of its owner.
    fn group(&self) -> Option<&Key>;
}
