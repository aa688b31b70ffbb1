//! Who owns an object. Each controller knows its own marks, and every controller answers with an `Owner`.

use platform_mesh_api::ADOPT_ANNOTATION;

use super::{Live, ObjectRef};

/// The owner of a live object, as seen by the object that is reconciled.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Owner {
    /// The object that is reconciled.
    Us,
    /// Another of the operator's objects, which the text names. No annotation overrules that owner.
    Other(String),
    SomeoneElse,
}

impl Owner {
    /// The owner of an object that none of the operator's other objects owns. `is_marked` says that
    /// `live` has our marks. Without the marks, only the adopt annotation makes `live` ours.
    pub fn of(live: &Live, is_marked: bool) -> Self {
        if is_marked || live.has_adopt_annotation() { Self::Us } else { Self::SomeoneElse }
    }

    /// Why the operator leaves `target` alone. `None` if `target` is ours.
    pub fn objection(&self, target: &ObjectRef) -> Option<String> {
        match self {
            Self::Us => None,
            Self::Other(owner) => Some(format!("{target} belongs to {owner}")),
            Self::SomeoneElse => Some(format!(
                "{target} was made by someone else; to take it over, annotate it with {ADOPT_ANNOTATION}=true"
            )),
        }
    }
}
