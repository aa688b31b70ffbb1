//! Whether a release may take an object that its chart names, and that exists already.

use crate::object::{DesiredObject, Key, Live};

/// With this annotation a user lets a release take the object that the value names, as `Kind/name`.
const ADOPT_OBJECT: &str = "core.platform-mesh.io/adopt-object";

/// What a requester's history says about the objects that a release finds. The defaults describe a requester
/// without a history.
pub(crate) trait FormerOwners {
    /// Whether the requester has left the Helm release of this name running, and no longer has it.
    fn has_left_helm_release(&self, _name: &str) -> bool {
        false
    }

    /// Whether the requester has left this Application's objects running, and no longer has the Application.
    fn has_left_application(&self, _application: &Key) -> bool {
        false
    }

    /// Whether the component has run before a restore, or under Argo CD. The component's objects may
    /// then lack Helm's annotations.
    fn has_run_without_helm(&self, _component: &Key) -> bool {
        false
    }
}

pub(crate) struct NoFormerOwners;

impl FormerOwners for NoFormerOwners {}

/// Whether a user has let the `release` take the object with this `id`.
pub(crate) fn is_adopted(release: &Live, id: &str) -> bool {
    release.annotation(ADOPT_OBJECT) == Some(id)
}

/// The message of a component whose release may not take the object with this `id`.
pub(crate) fn contest(release: &DesiredObject, id: &str, cause: impl std::fmt::Display) -> String {
    let release = release.target();
    format!(
        "{release} is not applied, because {cause}; to take over that object and any other that \
         the chart names, annotate {release} with {ADOPT_OBJECT}={id}"
    )
}

/// A source or release as it is to be written.
pub(crate) struct Written {
    pub object: DesiredObject,
    /// Why the release is not applied, if someone else has one of the chart's objects.
    pub contest: Option<String>,
}
