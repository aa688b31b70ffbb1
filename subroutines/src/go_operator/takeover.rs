//! Which live objects to take over from the Go operator, and when.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::managers::{has_written, is_distinctive_manager, made_for_profile};
use crate::object::{Key, Kind, Live, Undecodable};

/// Explains `ApprovalCause::Takeover`.
pub const WHY_A_PLAN_WAITS: &str = "the plan changes what the Go operator left";

/// Claims objects by name, since the Go operator's field managers do not name a PlatformMesh.
pub(crate) struct Claims(BTreeSet<Key>);

impl Claims {
    /// An object that the input does not name is claimed only if the cluster has no other
    /// PlatformMesh, and a source only together with its release.
    pub fn new<'a>(objects: impl Iterator<Item = &'a Live>, platform_meshes: usize) -> Self {
        let claimed = objects.filter(|live| platform_meshes <= 1 && made_for_profile(live));
        Self(claimed.map(|live| live.key.clone()).collect())
    }

    pub fn includes(&self, key: &Key) -> bool {
        self.0.contains(key)
    }
}

/// Whether sources and releases that are on no record were all made by the Go operator.
pub(crate) fn is_takeover<'a>(mut objects: impl Iterator<Item = &'a Live>) -> bool {
    objects.all(|live| live.managers_for(Kind::PLATFORM_MESH).next().is_none())
}

/// Whether the Go operator made the object for a profile, and no PlatformMesh has written it since.
pub(crate) fn is_inherited(live: &Live) -> bool {
    made_for_profile(live) && is_takeover([live].into_iter())
}

pub(crate) fn takeover_message(objects: usize, revision: i64) -> String {
    format!("{objects} objects of the Go operator are now revision {revision}")
}

/// Whether the Go operator has written `live` after `time`, which is a `creationTimestamp`. If so, a
/// team went back to the Go operator for a while, and the revision of that time would undo its writes.
pub(crate) fn has_written_since(live: &Live, time: &str) -> Result<bool, Undecodable> {
    #[derive(Deserialize)]
    struct WithMetadata {
        metadata: kube::api::ObjectMeta,
    }
    if !has_written(live) {
        return Ok(false);
    }
    let entries = live.decode_named::<WithMetadata>(&live.key)?.metadata.managed_fields;
    let go_writes = entries
        .into_iter()
        .flatten()
        .filter(|entry| entry.manager.as_deref().is_some_and(is_distinctive_manager));
    // Times in this form sort as texts.
    Ok(go_writes.filter_map(|entry| entry.time).any(|written| *written.0.to_string() > *time))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn written_by(manager: &str) -> Live {
        let entry = json!({"manager": manager, "time": "2026-03-01T10:00:00Z"});
        Live::from_value(&json!({"metadata": {"name": "a", "managedFields": [entry]}})).unwrap()
    }

    #[test]
    fn only_a_later_write_of_the_go_operator_counts() {
        let since = |manager, time| has_written_since(&written_by(manager), time).unwrap();
        assert!(since("platform-mesh-deployment", "2026-03-01T09:59:59Z"));
        assert!(!since("platform-mesh-deployment", "2026-03-01T10:00:00Z"));
        assert!(!since("helm-controller", "2026-03-01T09:59:59Z"));
    }

    #[test]
    fn with_two_platform_meshes_nothing_is_claimed_that_the_input_does_not_name() {
        let live = written_by("platform-mesh-deployment");
        let claims = |meshes| Claims::new([&live].into_iter(), meshes).includes(&live.key);
        assert!(claims(1) && !claims(2));
    }
}
