//! `approve`: shows the waiting plan, and approves that one and no other.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use platform_mesh_api::APPROVE_PLAN_ANNOTATION;
use platform_mesh_subroutines::object::Kind;
use serde_json::json;

use super::cluster::{Api, ConnectionFlags, InfraFlag};
use super::edit::{EditFlags, approval_annotations};
use super::input::{Document, Files};
use super::module::{self, ChosenModule};
use super::plan_view::{OTHER_PLAN, PlanView};
use super::preview::Preview;
use super::show::{DiffFlags, print};
use super::{Ending, examples, name_and};
use crate::flags::RenderFlags;

#[derive(Args)]
#[command(after_help = examples(&[
    ("Read the waiting plan, then decide", "approve"),
    ("Approve in a script, if that plan still waits", "approve plan-3f9c2a71d0b4 --yes"),
]))]
pub(crate) struct Approve {
    /// The PlatformMesh if there are several or module/NAME, and the id that the plan must have
    #[arg(value_names = ["NAME", "ID"], num_args = 0..=2)]
    words: Vec<String>,
    #[command(flatten)]
    edit: EditFlags,
    #[command(flatten)]
    diff: DiffFlags,
    #[command(flatten)]
    cluster: ConnectionFlags,
    #[command(flatten)]
    infra: InfraFlag,
    #[command(flatten, next_help_heading = "The operator's flags")]
    operator: RenderFlags,
}

impl Approve {
    pub async fn run(self) -> Result<Ending> {
        let as_id = |word: &str| {
            let is_id = word.strip_prefix("plan-")?.chars().all(|c| c.is_ascii_hexdigit());
            is_id.then(|| word.to_owned())
        };
        let (name, given) = name_and(&self.words, as_id, "a plan's id")?;
        if let Some(module) = module::name_in(name.as_deref()) {
            let cluster = self.infra.beside(self.cluster.connect().await?).await?.infra;
            let module = ChosenModule::find(cluster, self.cluster.namespace.as_deref(), module);
            return module.await?.approve(&given, &self.edit, self.diff.hiding()).await;
        }
        let (cluster, mesh) = self.cluster.open(name.as_deref()).await?;
        let mesh = once_observed(&cluster, mesh).await?;
        let key = mesh.key();
        let id =
            waiting_id(&mesh)?.with_context(|| format!("no plan of {key} waits for approval"))?;
        if let Some(other) = given.iter().find(|given| **given != id) {
            bail!("the plan that waits is {id}, not {other}; nothing was changed");
        }

        let clusters = self.infra.beside(cluster.clone()).await?;
        let preview = Preview::new(&clusters, mesh, &Files::default(), &self.operator).await?;
        ensure!(
            preview.change.plan.id == id,
            "cannot show {id}, with which the operator waits. {OTHER_PLAN}"
        );
        PlanView::new(&preview, self.diff.hiding()).changes().print()?;
        let lines = if preview.needs_annotation {
            ["metadata:", "  annotations:", &format!("    {APPROVE_PLAN_ANNOTATION}: {id}")]
        } else {
            ["spec:", "  approval:", &format!("    approvePlan: {id}")]
        };
        if self.edit.refers_to_git(&preview.description.mesh, "Commit this", &lines)? {
            return Ok(Ending::Pending);
        }
        self.edit.confirm("Approve it?")?;

        // An id that has gone stale approves nothing, but the user should hear of it.
        let now = cluster.get(Kind::PLATFORM_MESH, &key).await?;
        ensure!(
            now.as_ref().map(waiting_id).transpose()?.flatten().as_ref() == Some(&id),
            "{id} no longer waits; nothing was changed"
        );
        let annotations =
            approval_annotations(&cluster, &preview.description.mesh.metadata, &id).await;
        cluster.patch(&key, json!({"metadata": {"annotations": annotations}})).await?;
        print(&format!("Approved {id}.\n"))?;
        Ok(Ending::Done)
    }
}

/// Right after an edit the status still describes the spec before it.
async fn once_observed(cluster: &Api, mut mesh: Document) -> Result<Document> {
    let deadline = Instant::now() + Duration::from_secs(5);
    loop {
        let typed = mesh.platform_mesh()?;
        let observed = typed.status.and_then(|status| status.observed_generation);
        if observed == typed.metadata.generation || Instant::now() > deadline {
            return Ok(mesh);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        mesh = cluster.get(Kind::PLATFORM_MESH, &mesh.key()).await?.context("it was deleted")?;
    }
}

fn waiting_id(mesh: &Document) -> Result<Option<String>> {
    Ok(mesh.platform_mesh()?.status.as_ref().and_then(super::preview::waiting_id))
}
