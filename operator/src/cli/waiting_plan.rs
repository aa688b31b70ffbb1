//! Approving the plan that a PlatformMesh or a Module waits with, and no other plan.

use std::fmt::Display;

use anyhow::{Context, Result, bail, ensure};
use kube::api::ObjectMeta;
use platform_mesh_api::APPROVE_PLAN_ANNOTATION;
use platform_mesh_subroutines::object::{Kind, ObjectRef};
use serde_json::json;

use super::Ending;
use super::cluster::Api;
use super::edit::{EditFlags, approval_annotations};
use super::input::Document;
use super::preview::waiting_id;
use super::show::{Page, print};

pub(super) struct WaitingPlan {
    pub cluster: Api,
    pub object: ObjectRef,
    pub metadata: ObjectMeta,
    pub id: String,
    /// What the user reads before the question.
    pub page: Page,
    /// Whether the installed CRD lacks `spec.approval`.
    pub needs_annotation: bool,
}

impl WaitingPlan {
    pub async fn approve(self, edit: &EditFlags) -> Result<Ending> {
        let Self { cluster, object: ObjectRef { kind, key }, metadata, id, page, needs_annotation } =
            self;
        page.print()?;
        let lines = if needs_annotation {
            ["metadata:", "  annotations:", &format!("    {APPROVE_PLAN_ANNOTATION}: {id}")]
        } else {
            ["spec:", "  approval:", &format!("    approvePlan: {id}")]
        };
        // Git no longer has an object that is being deleted.
        if metadata.deletion_timestamp.is_none()
            && edit.refers_to_git(kind, &metadata, "Commit this", &lines)?
        {
            return Ok(Ending::Pending);
        }
        edit.confirm("Approve this plan?")?;

        // An id that has gone stale approves nothing, but the user should hear of that.
        let now = cluster.get(kind, &key).await?.map(|object| id_in(kind, &object)).transpose()?;
        ensure!(now.flatten().as_ref() == Some(&id), "{id} no longer waits; nothing was changed");
        let annotations = approval_annotations(&cluster, &metadata, &id).await;
        let patch = json!({"metadata": {"uid": metadata.uid, "annotations": annotations}});
        cluster.patch_object(kind, &key, patch).await?;
        print(&format!("Approved {id}.\n"))?;
        Ok(Ending::Done)
    }
}

pub(super) fn id_in(kind: Kind, object: &Document) -> Result<Option<String>> {
    if kind == Kind::PLATFORM_MESH {
        return Ok(object.platform_mesh()?.status.as_ref().and_then(waiting_id));
    }
    Ok(object.value["status"]["plan"]["id"].as_str().map(String::from))
}

/// The id that `owner` is `waiting` with. Fails if the user has `given` another id.
pub(super) fn expected_id(
    owner: impl Display,
    waiting: Option<String>,
    given: &[String],
) -> Result<String> {
    let id = waiting.with_context(|| format!("no plan of {owner} waits for approval"))?;
    if let Some(other) = given.iter().find(|given| **given != id) {
        bail!("the plan that waits is {id}, not {other}; nothing was changed");
    }
    Ok(id)
}
