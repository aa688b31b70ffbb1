//! `retry`: asks the operator to try again what has failed.

use anyhow::bail;
use serde_json::Value;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use platform_mesh_api::{
    ComponentState, REQUESTED_BY_ANNOTATION, RETRY_ANNOTATION, RolloutPhase, RolloutState,
};
use platform_mesh_subroutines::model::content::FailedRollout;
use platform_mesh_subroutines::model::rollout::RetryRequest;
use platform_mesh_subroutines::object::{Key, Kind};
use serde_json::json;

use super::cluster::{Api, ConnectionFlags};
use super::edit::signature;
use super::module::{self, ChosenModule};
use super::show::{print, remark};
use super::{Ending, choose_component, examples};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(after_help = examples(&[
    ("Try again whatever has failed, and resume the rollout", "retry"),
    ("Try one release again", "retry portal"),
]))]
pub(crate) struct RetryCommand {
    /// The PlatformMesh if there are several, and the component; or module/NAME. Default: every failure
    #[arg(value_names = ["NAME", "COMPONENT"], num_args = 0..=2)]
    words: Vec<String>,
    #[command(flatten)]
    cluster: ConnectionFlags,
}

impl RetryCommand {
    pub async fn run(self) -> Result<Ending> {
        let first = self.words.first().map(String::as_str);
        if let Some(module) = module::name_in(first) {
            return ChosenModule::open(&self.cluster, module).await?.retry().await;
        }
        let (cluster, namespace) =
            (self.cluster.connect().await?, self.cluster.namespace.as_deref());
        let (mesh, component) = match cluster.choose(namespace, first).await {
            Err(_) if self.words.len() == 1 => (cluster.choose(namespace, None).await?, first),
            chosen => (chosen?, self.words.get(1).map(String::as_str)),
        };
        let (key, mesh) = (mesh.key(), mesh.platform_mesh()?);
        let is_manual = mesh.is_manual();
        let status = mesh.status.unwrap_or_default();
        let all =
            Vec::from_iter(status.components.iter().map(|row| Key::new(&row.namespace, &row.name)));
        let component = component.map(|name| choose_component(name, all.iter())).transpose()?;
        let chosen = |key: &Key| component.is_none_or(|own| own == key);
        let rows = Vec::from_iter(
            status.components.iter().zip(&all).filter(|(_, key)| chosen(key)).map(|(row, _)| row),
        );
        let is_halted =
            status.rollout.as_ref().is_some_and(|rollout| rollout.phase == RolloutPhase::Halted);
        let in_force = match component {
            Some(_) => cluster.revisions(&key).await?.in_force()?,
            None => None,
        };
        let is_kept_out = match &in_force {
            Some(revision) => {
                revision.failures.iter().flat_map(FailedRollout::components).any(chosen)
            }
            None => status
                .rollout
                .as_ref()
                .is_some_and(|it| it.back_to.is_some() && !it.message.is_empty()),
        };
        if let Some((component, [row])) = component.zip(rows.as_array())
            && is_halted
            && row.rollout == Some(RolloutState::Waiting)
            && row.failing_since.is_none()
            && !in_force.is_some_and(|revision| revision.bars(component))
        {
            bail!(
                "{} has not failed, and only waits: {}; nothing was changed",
                row.name,
                row.message
            );
        }
        let is_held = is_halted
            && rows.iter().any(|row| {
                matches!(row.rollout, Some(RolloutState::Failed | RolloutState::Waiting))
            });
        if !is_held && rows.iter().all(|row| row.failing_since.is_none()) {
            if !is_kept_out {
                print(&format!("Nothing of {} has failed.\n", component.unwrap_or(&key)))?;
                return Ok(Ending::Done);
            }
            ensure!(
                mesh.spec.rollback_to.is_none(),
                "spec.rollbackTo keeps what has failed from going out again; run `rollback --clear` first"
            );
        }

        // Like `flux reconcile`, the request changes nothing that git manages.
        let request = RetryRequest::new(&Timestamp::now().to_string(), component);
        let signature = signature(&cluster, &mesh.metadata, &request.id()).await;
        let annotations =
            json!({RETRY_ANNOTATION: request.token(), REQUESTED_BY_ANNOTATION: signature});
        cluster.patch(&key, json!({"metadata": {"annotations": annotations}})).await?;
        if mesh.spec.suspend {
            print("What has failed is tried again once spec.suspend is removed.\n")?;
            return Ok(Ending::Pending);
        }
        let Some(handled) = status_once_handled(&cluster, &key, &request).await? else {
            remark("The request is made, and the operator has not acted on it yet; see `status`.");
            return Ok(Ending::Pending);
        };
        if is_kept_out && is_manual && handled["plan"].is_object() {
            print("The new attempt waits for approval: run `approve`.\n")?;
            return Ok(Ending::Pending);
        }
        // A release that has only timed out has no attempt to repeat.
        for row in rows.iter().filter(|row| {
            row.rollout == Some(RolloutState::Failed) && row.state == ComponentState::Progressing
        }) {
            print(&format!(
                "{} is still at work, so the rollout only waits for it once more: {}\n",
                row.name, row.message
            ))?;
        }
        print("What has failed is tried again; `status --wait` shows how that ends.\n")?;
        Ok(Ending::Done)
    }
}

/// Waits until the operator has handled the request. Before that, `status --wait` would find the old failure.
async fn status_once_handled(
    cluster: &Api,
    mesh: &Key,
    request: &RetryRequest,
) -> Result<Option<Value>> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let found = cluster
            .get(Kind::PLATFORM_MESH, mesh)
            .await?
            .context("the PlatformMesh was deleted")?;
        if found.value["status"]["lastHandledRetry"] == request.token() {
            return Ok(Some(found.value["status"].clone()));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(None)
}
