//! `rollback`: sets or clears `spec.rollbackTo`.

use platform_mesh_api::RolloutPhase;
use platform_mesh_subroutines::controllers::DryRun;
use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use platform_mesh_api::{PlatformMesh, REQUESTED_BY_ANNOTATION};
use platform_mesh_subroutines::model::content::Approver;
use platform_mesh_subroutines::model::revision::{Decision, Plan};
use platform_mesh_subroutines::object::{Key, Kind};
use platform_mesh_subroutines::settings::Settings;
use serde_json::json;

use super::cluster::{Api, StoredRevisions};
use super::edit::{EditFlags, approval_annotations, signature, was_set_by_hand};
use super::history::comparison;
use super::input::{Document, Files};
use super::plan_view::PlanView;
use super::preview::{Preview, PreviewFlags};
use super::show::{print, remark};
use super::{Ending, examples, name_and};
use crate::view::Diff;

#[derive(Args)]
#[command(after_help = examples(&[
    ("Go back to the last revision that worked", "rollback"),
    ("Keep revision 6 in force", "rollback 6"),
    ("Follow the input again", "rollback --clear"),
]))]
pub(crate) struct Rollback {
    /// The PlatformMesh if there are several, and the revision's number. Default: the last that worked
    #[arg(value_names = ["NAME", "N"], num_args = 0..=2)]
    words: Vec<String>,
    /// End the rollback
    #[arg(long)]
    clear: bool,
    #[command(flatten)]
    edit: EditFlags,
    #[command(flatten)]
    flags: PreviewFlags,
}

impl Rollback {
    pub async fn run(self) -> Result<Ending> {
        let (name, numbers) =
            name_and(&self.words, |word| word.parse::<i64>().ok(), "a revision's number")?;
        ensure!(
            numbers.len() + usize::from(self.clear) <= 1,
            "give either the number of one revision or --clear"
        );
        let (cluster, mut document) = self.flags.cluster.open(name.as_deref()).await?;
        let (key, mesh) = (document.key(), document.platform_mesh()?);

        ensure!(
            self.clear || !mesh.spec.suspend,
            "spec.suspend is set, so no component would go back; nothing was changed. Remove spec.suspend and set spec.rollbackTo in one edit"
        );
        let (mut must_confirm, mut approval, mut request) = (io::stdin().is_terminal(), None, None);
        let (target, instruction, shown_number) = if self.clear {
            let Some(current) = mesh.spec.rollback_to else {
                print(&format!("{key} is not rolled back.\n"))?;
                return Ok(Ending::Done);
            };
            document.value["spec"]["rollbackTo"].take();
            self.show_return_to_input(&cluster, document).await?;
            (None, "Commit the removal of this field", current)
        } else {
            let revisions = cluster.revisions(&key).await?;
            let number =
                numbers.first().copied().map_or_else(|| last_working(&revisions, &mesh), Ok)?;
            let halted = mesh.status.as_ref().and_then(|status| status.rollout.as_ref());
            ensure!(
                halted.is_none_or(|it| it.phase != RolloutPhase::Halted || it.revision != number),
                "revision {number} is in force and its rollout is halted, so no component would go back; nothing was changed"
            );
            let (plan, decision) =
                self.show_rollback((&cluster, &revisions), number, &mesh, &key).await?;
            if let Some(impact) = plan.forbidden().next() {
                bail!(
                    "the rollback {impact}, which `removal: Forbid` rules out; nothing was changed"
                );
            }
            approval = matches!(decision, Decision::AwaitApproval { .. }).then_some(plan.id);
            request = revisions.0.newest().map(|in_force| Approver::rollback_id(in_force, number));
            // A script has neither chosen this revision nor seen what it destroys.
            must_confirm |= numbers.is_empty() || approval.is_some();
            (Some(number), "Commit this", number)
        };
        // A rollback that was forced past git is not in git, so only this command can end it.
        let is_ours_to_clear = self.clear && was_set_by_hand(&mesh, &["rollbackTo"]);
        let mut lines = vec!["spec:".to_owned(), format!("  rollbackTo: {shown_number}")];
        lines.extend(
            approval.iter().flat_map(|id| ["  approval:".into(), format!("    approvePlan: {id}")]),
        );
        let lines = Vec::from_iter(lines.iter().map(String::as_str));
        if !is_ours_to_clear
            && self.edit.refers_to_git(Kind::PLATFORM_MESH, &mesh.metadata, instruction, &lines)?
        {
            return Ok(Ending::Pending);
        }
        if must_confirm {
            self.edit.confirm(if self.clear { "End the rollback?" } else { "Roll back?" })?;
        }

        // The id belongs to the rollback that was shown, so it approves no other plan.
        let mut patch = json!({"spec": {"rollbackTo": target}});
        if let Some(id) = &approval {
            patch["metadata"]["annotations"] =
                approval_annotations(&cluster, &mesh.metadata, id).await;
        }
        if let Some(id) = &request {
            patch["metadata"]["annotations"][REQUESTED_BY_ANNOTATION] =
                json!(signature(&cluster, &mesh.metadata, id).await);
        }
        let stored = cluster.patch(&key, patch).await?;
        ensure!(
            stored["spec"]["rollbackTo"] == json!(target),
            "the installed CRD has no spec.rollbackTo; upgrade the CRD"
        );
        print(&match target {
            Some(number) => format!("Revision {number} stays in force until `rollback --clear`.\n"),
            None => format!("{key} follows its input again.\n"),
        })?;
        Ok(Ending::Done)
    }

    async fn show_rollback(
        &self,
        (cluster, revisions): (&Api, &StoredRevisions),
        number: i64,
        mesh: &PlatformMesh,
        key: &Key,
    ) -> Result<(Plan, Decision)> {
        let (target, in_force) = (revisions.open(number)?, revisions.in_force()?);
        let in_force = in_force.context("no revision is in force")?;
        let versions = (in_force.version_in_force(mesh.status.as_ref()), target.version.clone());
        let known = mesh.status.as_ref().and_then(|status| status.tenancy.as_ref());
        let settings = Settings {
            tenancy: self.flags.operator.tenancy.over(known),
            ..self.flags.operator.settings()
        };
        let dry_run =
            DryRun::new(cluster.runtime.clone(), cluster.infra.clone(), settings, key.clone())
                .await;
        let (plan, decision) = dry_run.roll_back(&target, &in_force, mesh).await;
        comparison(
            key,
            in_force.number,
            number,
            &Diff::of(&plan, self.flags.diff.hiding()).with_platform(versions),
        )
        .print()?;
        Ok((plan, decision))
    }

    async fn show_return_to_input(&self, cluster: &Api, mesh: Document) -> Result<()> {
        match Preview::new(cluster, mesh, &Files::default(), &self.flags.operator).await {
            Ok(preview) => {
                PlanView::new(&Preview { controls: None, ..preview }, self.flags.diff.hiding())
                    .changes()
                    .print()?
            }
            // Ending the rollback is still safe: invalid input changes nothing.
            Err(error) => remark(&format!("warning: cannot show what follows: {error:#}")),
        }
        Ok(())
    }
}

/// The newest earlier revision that was Ready, or in which a component that has failed since had what it last ran
/// well with. So a component that stays broken does not take the other components back with it.
fn last_working(revisions: &StoredRevisions, mesh: &PlatformMesh) -> Result<i64> {
    let (were_ready, shown) =
        (revisions.were_ready(mesh), mesh.spec.rollback_to.or(revisions.0.newest()));
    let in_force = revisions.in_force()?.filter(|_| mesh.spec.rollback_to.is_none());
    let mut fallbacks =
        in_force.as_ref().map(|it| it.fallbacks(mesh.status.as_ref())).unwrap_or_default();
    let is_suspended = |key: &Key| {
        in_force
            .as_ref()
            .is_some_and(|it| it.content.components.get(key).is_none_or(|entry| entry.suspended))
    };
    fallbacks.retain(|key, _| !is_suspended(key));
    let ends_a_failure = |number: i64| {
        !fallbacks.is_empty()
            && revisions.open(number).is_ok_and(|revision| {
                let given = revision.given();
                fallbacks.iter().any(|(key, good)| {
                    given
                        .content
                        .components
                        .get(*key)
                        .is_some_and(|entry| entry.objects().eq(good.objects()))
                })
            })
    };
    let mut earlier = revisions.0.numbers().rev().filter(|number| Some(*number) < shown);
    let found = earlier.find(|number| were_ready.contains(number) || ends_a_failure(*number));
    found.context(
        "no earlier revision is known to have been Ready; see `history`, and give a number",
    )
}
