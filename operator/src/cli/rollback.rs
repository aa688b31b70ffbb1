//! `rollback`: sets or clears `spec.rollbackTo`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use platform_mesh_api::PlatformMesh;
use platform_mesh_subroutines::model::revision::Plan;
use serde_json::json;

use super::cluster::{Api, ConnectionFlags, FIELD_MANAGER};
use super::edit::EditFlags;
use super::history::comparison;
use super::input::{Document, Files};
use super::plan::PlanView;
use super::preview::Preview;
use super::show::{Diff, DiffFlags, print, remark};
use super::{Ending, examples, name_and};
use crate::flags::RenderFlags;

#[derive(Args)]
#[command(after_help = examples(&[
    ("Keep revision 6 in force", "rollback 6"),
    ("Follow the input again", "rollback --clear"),
]))]
pub(crate) struct Rollback {
    /// The PlatformMesh if there are several, and the revision's number
    #[arg(value_names = ["NAME", "N"], num_args = 0..=2)]
    words: Vec<String>,
    /// End the rollback
    #[arg(long)]
    clear: bool,
    #[command(flatten)]
    edit: EditFlags,
    #[command(flatten)]
    diff: DiffFlags,
    #[command(flatten)]
    cluster: ConnectionFlags,
    #[command(flatten, next_help_heading = "The operator's flags")]
    operator: RenderFlags,
}

impl Rollback {
    pub async fn run(self) -> Result<Ending> {
        let (name, numbers) =
            name_and(&self.words, |word| word.parse::<i64>().ok(), "a revision's number")?;
        let target = match (&numbers[..], self.clear) {
            ([number], false) => Some(*number),
            ([], true) => None,
            _ => bail!("give either the number of one revision or --clear"),
        };
        let (cluster, document) = self.cluster.open(name.as_deref()).await?;
        let (key, mesh) = (document.key(), document.platform_mesh()?);

        let (instruction, shown_number) = match (target, mesh.spec.rollback_to) {
            (Some(number), _) => {
                let revisions = cluster.revisions(&key).await?;
                let (desired, in_force) = (revisions.open(number)?, revisions.in_force()?);
                let in_force = in_force.context("no revision is in force")?;
                let diff = Diff::of(&Plan::new(Some(&in_force), &desired.content), &self.diff);
                comparison(&key, in_force.number, number, &diff).print()?;
                ("Commit this", number)
            }
            (None, Some(current)) => {
                self.show_return_to_input(&cluster, document).await?;
                ("Commit the removal of this field", current)
            }
            (None, None) => {
                print(&format!("{key} is not rolled back.\n"))?;
                return Ok(Ending::Done);
            }
        };
        // A rollback that was forced past git is not in git, so only this command can end it.
        let is_ours_to_clear = self.clear && was_set_by_hand(&mesh);
        let lines = ["spec:", &format!("  rollbackTo: {shown_number}")];
        if !is_ours_to_clear && self.edit.refers_to_git(&mesh, instruction, &lines)? {
            return Ok(Ending::Pending);
        }
        if io::stdin().is_terminal() {
            self.edit.confirm(if self.clear { "End the rollback?" } else { "Roll back?" })?;
        }

        let stored = cluster.patch(&key, json!({"spec": {"rollbackTo": target}})).await?;
        ensure!(
            stored["spec"]["rollbackTo"] == json!(target),
            "the installed CRD has no spec.rollbackTo; upgrade it"
        );
        print(&match target {
            Some(number) => format!("Revision {number} stays in force until `rollback --clear`.\n"),
            None => format!("{key} follows its input again.\n"),
        })?;
        Ok(Ending::Done)
    }

    async fn show_return_to_input(&self, cluster: &Api, mut mesh: Document) -> Result<()> {
        mesh.value["spec"]["rollbackTo"].take();
        match Preview::new(cluster, mesh, &Files::default(), self.operator.settings()).await {
            Ok(preview) => PlanView::new(&preview, &self.diff).changes().print()?,
            // Ending the rollback is still safe: invalid input changes nothing.
            Err(error) => remark(&format!("warning: cannot show what follows: {error:#}")),
        }
        Ok(())
    }
}

fn was_set_by_hand(mesh: &PlatformMesh) -> bool {
    mesh.metadata.managed_fields.iter().flatten().any(|entry| {
        entry.manager.as_deref() == Some(FIELD_MANAGER)
            && entry
                .fields_v1
                .as_ref()
                .is_some_and(|fields| !fields.0["f:spec"]["f:rollbackTo"].is_null())
    })
}
