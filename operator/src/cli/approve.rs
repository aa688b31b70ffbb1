//! `approve`: shows the waiting plan, and approves that plan and no other.

use anyhow::{Result, ensure};
use clap::Args;
use platform_mesh_subroutines::object::{Kind, ObjectRef};

use super::edit::EditFlags;
use super::input::Files;
use super::module::{self, ChosenModule};
use super::plan_view::{OTHER_PLAN, PlanView};
use super::preview::{Preview, PreviewFlags};
use super::waiting_plan::{WaitingPlan, expected_id, id_in};
use super::{Ending, examples, name_and};

#[derive(Args)]
#[command(after_help = examples(&[
    ("Read the waiting plan, then decide", "approve"),
    ("Approve in a script, if that plan still waits", "approve plan-3f9c2a71d0b4 --yes"),
]))]
pub(crate) struct Approve {
    /// The PlatformMesh if there are several, or module/NAME; and the id that the plan must have
    #[arg(value_names = ["NAME", "ID"], num_args = 0..=2)]
    words: Vec<String>,
    #[command(flatten)]
    edit: EditFlags,
    #[command(flatten)]
    flags: PreviewFlags,
}

impl Approve {
    pub async fn run(self) -> Result<Ending> {
        let as_id = |word: &str| {
            let is_id = word.strip_prefix("plan-")?.chars().all(|c| c.is_ascii_hexdigit());
            is_id.then(|| word.to_owned())
        };
        let (name, given) = name_and(&self.words, as_id, "a plan's id")?;
        let waiting = match module::name_in(name.as_deref()) {
            Some(module) => {
                ChosenModule::open(&self.flags.cluster, module)
                    .await?
                    .waiting_plan(&given, self.flags.diff.hiding())
                    .await?
            }
            None => self.plan_of_mesh(name.as_deref(), &given).await?,
        };
        waiting.approve(&self.edit).await
    }

    async fn plan_of_mesh(&self, name: Option<&str>, given: &[String]) -> Result<WaitingPlan> {
        let (cluster, mesh) = self.flags.cluster.open(name).await?;
        let (kind, key) = (Kind::PLATFORM_MESH, mesh.key());
        let mesh = cluster.once_observed(kind, &key).await?;
        let id = expected_id(&key, id_in(kind, &mesh)?, given)?;
        let preview = Preview::new(&cluster, mesh, &Files::default(), &self.flags.operator).await?;
        ensure!(
            preview.plan.id == id,
            "cannot show {id}, with which the operator waits. {OTHER_PLAN}"
        );
        let page = PlanView::new(&preview, self.flags.diff.hiding()).changes();
        let (metadata, needs_annotation) =
            (preview.description.mesh.metadata, preview.needs_annotation);
        Ok(WaitingPlan {
            cluster,
            object: ObjectRef { kind, key },
            metadata,
            id,
            page,
            needs_annotation,
        })
    }
}
