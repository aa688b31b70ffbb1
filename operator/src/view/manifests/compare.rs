//! The objects in which two renderings of a release differ.

use std::collections::BTreeSet;

use platform_mesh_subroutines::object::Key;
use serde_json::Value;

use super::conceal::{Concealed, RenderedSide};
use super::object::{ObjectId, ObjectRole};
use crate::view::mask::HIDDEN;

/// What Flux does with a chart's folder `crds`.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
pub(crate) enum CrdPolicy {
    Skip,
    /// With server-side apply, which is Helm 4's default, this also changes the CRDs that exist.
    #[default]
    Create,
    CreateReplace,
}

#[derive(Default)]
pub(crate) struct ComponentChange {
    pub objects: Vec<ObjectChange>,
    /// The workloads whose Pod template has a value that differs at each rendering.
    pub(super) unsteady_workloads: Vec<ObjectId>,
    /// What the preview could not take into account, in sentences.
    pub caveats: BTreeSet<String>,
    /// A side was rendered without some of its values.
    pub lacks_values: bool,
}

pub(crate) struct ObjectChange {
    /// The id with the real name, which may be secret.
    pub id: ObjectId,
    pub(super) shown_id: ObjectId,
    pub(super) before: Option<Value>,
    pub(super) after: Option<Value>,
    /// The object before and after as it was rendered, with its secrets. Only the API server may get these.
    pub unconcealed: (Option<Value>, Option<Value>),
    /// A message about the object may quote a secret.
    pub has_secrets: bool,
    pub verdict: ServerVerdict,
    /// For a CRD on the cluster: `status.storedVersions`.
    pub stored_versions: Option<Vec<String>>,
}

/// The answer to a server-side dry run.
#[derive(Debug, PartialEq)]
pub(crate) enum ServerVerdict {
    NotAsked,
    Accepted,
    Refused(String),
}

impl ComponentChange {
    /// With `is_reinstall`, no object of `before` goes on.
    pub fn between(
        before: &RenderedSide,
        after: &RenderedSide,
        is_reinstall: bool,
        crds: CrdPolicy,
    ) -> Self {
        let (mut change, mut skipped_crds, mut unsteady) = (Self::default(), 0, 0);
        for id in BTreeSet::from_iter(before.objects.keys().chain(after.objects.keys())) {
            let (old, mut new) = (before.concealed(id), after.concealed(id));
            let pointers = new.as_ref().map(|new| &new.unsteady[..]).unwrap_or_default();
            unsteady += pointers.len();
            if old.is_some()
                && id.has_pods_that_roll()
                && pointers.iter().any(|at| at.starts_with("/spec/template"))
            {
                change.unsteady_workloads.push(id.clone());
            }
            let mut add =
                |old, new| change.objects.push(ObjectChange::new(id, (before, old), (after, new)));
            if is_reinstall && id.role == ObjectRole::Applied {
                old.into_iter().for_each(|old| add(Some(old), None));
                new.into_iter().for_each(|new| add(None, Some(new)));
                continue;
            }
            if let Some((old, new)) = old.as_ref().zip(new.as_mut()) {
                new.mark_changes_since(old);
            }
            match (id.role, &new) {
                _ if old.as_ref().map(|old| &old.body) == new.as_ref().map(|new| &new.body) => {}
                (ObjectRole::Hook | ObjectRole::CrdFolder, None) => {}
                (ObjectRole::CrdFolder, _) if crds == CrdPolicy::Skip => skipped_crds += 1,
                _ => add(old, new),
            }
        }
        if skipped_crds > 0 {
            change.caveats.insert(format!(
                "Changed CRDs in the chart's folder `crds` that the release skips: {skipped_crds}."
            ));
        }
        let is_changed_crd =
            |it: &ObjectChange| it.id.role == ObjectRole::CrdFolder && it.before.is_some();
        if crds == CrdPolicy::Create && change.objects.iter().any(is_changed_crd) {
            let caveat = "Without `upgrade.crds: CreateReplace`, Flux changes the CRDs of the folder `crds` only for a release with server-side apply.";
            change.caveats.insert(caveat.into());
        }
        if unsteady > 0 {
            change.caveats.insert(format!(
                "Values that differ at each rendering are not compared: {unsteady}."
            ));
        }
        change
    }
}

impl ObjectChange {
    fn new(
        id: &ObjectId,
        (before, old): (&RenderedSide, Option<Concealed>),
        (after, new): (&RenderedSide, Option<Concealed>),
    ) -> Self {
        let sides = [(before, &old), (after, &new)];
        let has_secret_name =
            sides.iter().any(|(side, object)| object.is_some() && side.has_secret_name(id));
        let has_secrets = old.iter().chain(&new).any(|object| !object.hidden.is_empty());
        let [rendered_before, rendered_after] =
            sides.map(|(side, object)| object.as_ref().and(side.objects.get(id)).cloned());
        let key = if has_secret_name { Key::new("", HIDDEN) } else { id.key.clone() };
        Self {
            id: id.clone(),
            shown_id: ObjectId { key, ..id.clone() },
            before: old.map(|old| old.body),
            after: new.map(|new| new.body),
            unconcealed: (rendered_before, rendered_after),
            has_secrets,
            verdict: ServerVerdict::NotAsked,
            stored_versions: None,
        }
    }

    /// Whether the object is a hook that its installer deletes before each run.
    pub fn is_made_anew(&self) -> bool {
        self.id.role == ObjectRole::Hook
            && self.sides().1["metadata"]["annotations"]["helm.sh/hook-delete-policy"] != "never"
    }

    pub fn is_removal(&self) -> bool {
        self.after.is_none()
    }

    /// The object before and after, each null if there is none.
    pub(super) fn sides(&self) -> (&Value, &Value) {
        (self.before.as_ref().unwrap_or(&Value::Null), self.after.as_ref().unwrap_or(&Value::Null))
    }
}

impl ObjectId {
    /// Whether a change of the object's Pod template replaces running Pods.
    pub(super) fn has_pods_that_roll(&self) -> bool {
        self.role == ObjectRole::Applied
            && self.is("apps", &["Deployment", "StatefulSet", "DaemonSet"])
    }
}
