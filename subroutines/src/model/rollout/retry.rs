//! The annotation by which someone asks for failed releases to be tried again.

use platform_mesh_api::{PlatformMesh, RETRY_ANNOTATION};

use crate::base::clipped;
use crate::object::Key;

/// It is copied into the status and into annotations.
const MAX_TOKEN: usize = 400;

/// The value of the retry annotation.
#[derive(Clone, Debug, PartialEq)]
pub struct RetryRequest(String);

impl RetryRequest {
    /// `word` must differ from that of the request before.
    pub fn new(word: &str, component: Option<&Key>) -> Self {
        Self(component.map_or(word.to_owned(), |key| format!("{word} {key}")))
    }

    pub(crate) fn of(mesh: &PlatformMesh) -> Option<Self> {
        let value = mesh.metadata.annotations.as_ref()?.get(RETRY_ANNOTATION)?.trim();
        (!value.is_empty()).then(|| Self(clipped(value.to_owned(), MAX_TOKEN)))
    }

    /// The whole value, which tells this request from others.
    pub fn token(&self) -> &str {
        &self.0
    }

    /// What `date` prints has spaces too, so only a last word with a `/` is a component.
    pub(crate) fn covers(&self, component: &Key) -> bool {
        let named = self.0.rsplit_once(' ').and_then(|(_, last)| last.split_once('/'));
        named.is_none_or(|named| named == (component.namespace(), component.name()))
    }
}
