//! Who approved a revision, and how it ended.

use super::{FailedRollout, Member};
use crate::object::Key;
use platform_mesh_api::{
    APPROVED_BY_ANNOTATION, ComponentState, PlatformMesh, PlatformMeshStatus,
    REQUESTED_BY_ANNOTATION,
};
use serde::{Deserialize, Serialize};

use super::{Cause, Revision};
use crate::base::clipped;

const MAX_NAME: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approver {
    /// The user name, as the API server knows it.
    pub name: String,
    /// Whether an admission policy made sure that nobody else wrote this name.
    pub verified: bool,
}

impl Approver {
    /// The value of the annotation by which `name` signs for a plan of the object with this `uid`. So the
    /// signature counts for no copy of the object, which anyone may have made.
    pub fn signature(uid: &str, plan: &str, name: &str) -> String {
        format!("{plan}@{uid} {name}")
    }

    /// The approver that the annotation of `mesh` names for this plan.
    pub(crate) fn of(mesh: &PlatformMesh, plan: &str, verified: bool) -> Option<Self> {
        let value = mesh.metadata.annotations.as_ref()?.get(APPROVED_BY_ANNOTATION)?;
        Self::named_in(value, mesh.metadata.uid.as_deref().unwrap_or_default(), plan, verified)
    }

    /// The user whom `mesh` names for the rollback or the retry with this `id`.
    pub(crate) fn of_request(mesh: &PlatformMesh, id: &str, verified: bool) -> Option<Self> {
        let value = mesh.metadata.annotations.as_ref()?.get(REQUESTED_BY_ANNOTATION)?;
        Self::named_in(value, mesh.metadata.uid.as_deref().unwrap_or_default(), id, verified)
    }

    /// The id of a request to go from the revision `in_force` back to the revision `target`.
    pub fn rollback_id(in_force: i64, target: i64) -> String {
        format!("rollback-{in_force}-to-{target}")
    }

    /// Like [`of`](Self::of), from the annotation's value and the UID of the annotated object.
    pub(crate) fn named_in(value: &str, uid: &str, plan: &str, verified: bool) -> Option<Self> {
        let name = value.strip_prefix(&Self::signature(uid, plan, ""))?;
        Some(Self { name: clipped(name.to_owned(), MAX_NAME), verified })
    }
}

impl Revision {
    /// The rollout that this revision undoes, if it is an automatic rollback.
    pub fn undone(&self) -> Option<&FailedRollout> {
        self.failures.last().filter(|_| matches!(self.cause, Cause::AutomaticRollback { .. }))
    }

    /// What has failed under this revision, which is in force, after the revision that has brought it. `status`
    /// must be about this revision.
    pub fn failure(&self, status: Option<&PlatformMeshStatus>) -> Option<(i64, String)> {
        let own =
            self.progress.newest_failure().filter(|(_, failure)| failure.revision >= self.number);
        if let Some((key, failure)) = own {
            let blamed = self.member(key).and_then(Member::blamed_rollout);
            return Some((blamed.unwrap_or(self.number).min(self.number), failure.message.clone()));
        }
        let is_older =
            |key: Key| self.progress.trials.get(&key).is_some_and(|it| it.failure.is_some());
        let mut failed =
            status?.components.iter().filter(|row| row.state == ComponentState::Failed);
        let row = failed.find(|row| !is_older(Key::new(&row.namespace, &row.name)))?;
        Some((self.number, row.message.clone()))
    }
}

/// How a revision has ended, or how it stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RevisionOutcome {
    /// The revision is in force, and has not become Ready yet.
    Progressing,
    Ready,
    Failed,
    /// The revision's rollout failed, and the operator undid it.
    RolledBack,
    /// A newer revision was recorded before this revision became Ready.
    Superseded,
}

impl RevisionOutcome {
    pub fn so_far(revision: &Revision, status: &PlatformMeshStatus) -> Self {
        if status.last_ready_revision == Some(revision.number) {
            Self::Ready
        } else if revision
            .failure(Some(status))
            .is_some_and(|(blamed, _)| blamed == revision.number)
        {
            Self::Failed
        } else {
            Self::Progressing
        }
    }

    /// The outcome of the revision before `next`. Version 0.1 recorded only whether that had been Ready.
    pub fn before(next: &Revision) -> Option<Self> {
        match next.previous_outcome {
            _ if next.undone().is_some_and(|undone| undone.rollout() == next.number - 1) => {
                Some(Self::RolledBack)
            }
            _ if next.last_ready == Some(next.number - 1) => Some(Self::Ready),
            Some(Self::Progressing) => Some(Self::Superseded),
            recorded => recorded,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_only_for_its_plan_and_its_platform_mesh() {
        let mut mesh = PlatformMesh::new("mesh", Default::default());
        mesh.metadata.uid = Some("one".into());
        let signed = Approver::signature(
            mesh.metadata.uid.as_deref().unwrap_or_default(),
            "plan-1",
            "a user",
        );
        mesh.metadata.annotations = Some([(APPROVED_BY_ANNOTATION.into(), signed)].into());
        assert_eq!(Approver::of(&mesh, "plan-1", true).unwrap().name, "a user");
        assert_eq!(Approver::of(&mesh, "plan-2", true), None);
        mesh.metadata.uid = Some("a copy".into());
        assert_eq!(Approver::of(&mesh, "plan-1", true), None);
    }
}
