//! `pin` and `unpin`: set and clear entries of `spec.pins`.

use super::cluster::StoredRevisions;
use platform_mesh_api::{ComponentState, ComponentStatus};
use platform_mesh_subroutines::model::content::Component;
use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use platform_mesh_api::{Pin, PlatformMesh};
use platform_mesh_subroutines::base::{merge_patch, yaml};
use platform_mesh_subroutines::model::content::Revision;
use platform_mesh_subroutines::model::revision::Decision;
use platform_mesh_subroutines::object::{Key, Kind};
use serde_json::{Value, json};

use super::cluster::Api;
use super::edit::{EditFlags, was_set_by_hand};
use super::input::{Document, Files};
use super::plan_view::PlanView;
use super::preview::{Preview, PreviewFlags};
use super::show::{DataFormat, Format, Page, print, remark};
use super::{Ending, choose_component, examples};

#[derive(Args)]
#[command(after_help = examples(&[
    ("Hold a service at what it runs now", "pin portal"),
    ("Take a service back to revision 6, while the rest move on", "pin portal --revision 6"),
    ("Print a lock of the whole platform", "pin --all -o yaml"),
]))]
pub(crate) struct PinCommand {
    /// The revision whose versions to pin. Default: the revision in force
    #[arg(long, value_name = "N")]
    revision: Option<i64>,
    /// Only print the pins
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<DataFormat>,
    #[command(flatten)]
    common: PinFlags,
}

#[derive(Args)]
#[command(after_help = examples(&[("Let a service follow OCM again", "unpin portal")]))]
pub(crate) struct Unpin {
    #[command(flatten)]
    common: PinFlags,
}

#[derive(Args)]
struct PinFlags {
    /// The PlatformMesh if there are several, and the component
    #[arg(value_names = ["NAME", "COMPONENT"], num_args = 0..=2)]
    words: Vec<String>,
    /// Select every component
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    edit: EditFlags,
    #[command(flatten)]
    flags: PreviewFlags,
}

type Pins = BTreeMap<String, Pin>;

impl PinCommand {
    pub async fn run(self) -> Result<Ending> {
        let (name, component) = self.common.names()?;
        let (cluster, document) = self.common.flags.cluster.open(name).await?;
        let (key, mesh) = (document.key(), document.platform_mesh()?);
        let revisions = cluster.revisions(&key).await?;
        let in_force = revisions.in_force()?.context("no revision is in force yet")?;
        let chosen = self.revision.map(|number| revisions.open(number)).transpose()?;

        let mut version = mesh.spec.pinned_version.clone();
        if component.is_none() {
            if let Some(why) = objection_to_lock(&mesh, &revisions, &in_force, chosen.as_ref())
                .filter(|_| !self.common.edit.force)
            {
                bail!(
                    "{why}; a lock should be of versions that work. Give an earlier revision with --revision, or use --force"
                );
            }
            version = chosen.as_ref().unwrap_or(&in_force).version_in_force(mesh.status.as_ref());
        }
        let mut pins = pins_of(chosen.as_ref().unwrap_or(&in_force), component, &mesh)?;
        // Chart and images are pinned together, also an image that was added or dropped since.
        if let Ok(current) = pins_of(&in_force, component, &mesh)
            && component.is_some()
        {
            pins = current
                .into_iter()
                .map(|(name, now)| (name.clone(), pins.remove(&name).unwrap_or(now)))
                .collect();
        }
        if let Some(format) = self.output {
            Format::from(format).print(
                &as_spec(&pins, version.as_ref().filter(|_| component.is_none())),
                Page::default,
            )?;
            return Ok(Ending::Done);
        }
        if pins.iter().all(|(name, pin)| mesh.spec.pins.get(name) == Some(pin))
            && version == mesh.spec.pinned_version
        {
            print("The component is pinned to these versions already.\n")?;
            return Ok(Ending::Done);
        }
        let desired = mesh.spec.pins.clone().into_iter().chain(pins.clone()).collect();
        let edit = PinEdit {
            desired,
            version,
            shown: pins,
            instruction: "Commit this",
            may_skip_git: false,
        };
        self.common.carry_out(&cluster, document, &mesh, edit).await
    }
}

fn as_spec(pins: &Pins, version: Option<&String>) -> Value {
    let mut spec = json!({"pins": pins});
    if let Some(version) = version {
        spec["pinnedVersion"] = version.as_str().into();
    }
    json!({"spec": spec})
}

/// The pins of what one component runs, or of what all components run.
fn pins_of(revision: &Revision, component: Option<&str>, mesh: &PlatformMesh) -> Result<Pins> {
    let home = mesh.metadata.namespace.as_deref().unwrap_or_default();
    let working = revision.working_content(mesh.status.as_ref());
    let all = working.components.iter().filter(|(_, entry)| entry.objects().next().is_some());
    let keys = all.clone().map(|(key, _)| key);
    let only = component.map(|name| choose_component(name, keys)).transpose();
    let only = only.with_context(|| format!("in revision {}", revision.number))?;
    let mut pins = Pins::new();
    for (key, entry) in all.filter(|(key, _)| only.is_none_or(|only| only == *key)) {
        let own = entry.to_pins(home);
        ensure!(
            !own.is_empty(),
            "revision {} has {key} as it was found on the cluster, without the versions of its Resources; \
            use a revision that was made from the input",
            revision.number
        );
        pins.extend(own);
    }
    Ok(pins)
}

impl Unpin {
    pub async fn run(self) -> Result<Ending> {
        let (name, component) = self.common.names()?;
        let (cluster, document) = self.common.flags.cluster.open(name).await?;
        let mesh = document.platform_mesh()?;
        let names = match component {
            Some(component) => pin_names(&cluster, &document.key(), &mesh, component).await?,
            None => mesh.spec.pins.keys().cloned().collect(),
        };
        let (shown, desired): (Pins, Pins) =
            mesh.spec.pins.clone().into_iter().partition(|(name, _)| names.contains(name));
        if shown.is_empty() {
            print(&format!("{} is not pinned.\n", component.unwrap_or("The platform")))?;
            return Ok(Ending::Done);
        }
        // A pin that was forced past git is not in git, so only this command can end it.
        let may_skip_git = shown.keys().all(|name| was_set_by_hand(&mesh, &["pins", name]));
        let edit = PinEdit {
            version: mesh.spec.pinned_version.clone().filter(|_| !desired.is_empty()),
            desired,
            shown,
            instruction: "Commit the removal of these pins",
            may_skip_git,
        };
        self.common.carry_out(&cluster, document, &mesh, edit).await
    }
}

/// The keys in `spec.pins` that can belong to a component. A component not yet added is only in the status.
async fn pin_names(
    cluster: &Api,
    key: &Key,
    mesh: &PlatformMesh,
    component: &str,
) -> Result<Vec<String>> {
    let status = mesh.status.clone().unwrap_or_default();
    let in_force = cluster.revisions(key).await?.in_force()?;
    let keys =
        Vec::from_iter(status.components.iter().map(|row| Key::new(&row.namespace, &row.name)));
    let chosen = choose_component(component, keys.iter())?;
    let recorded = in_force.iter().filter_map(|revision| revision.content.components.get(chosen));
    let reported = status.pins.into_iter().filter(|pin| pin.component == chosen.to_string());
    let recorded = recorded.flat_map(|entry| entry.to_pins(key.namespace()).into_keys());
    Ok(recorded.chain(reported.map(|pin| pin.resource)).collect())
}

struct PinEdit {
    /// All of `spec.pins` afterwards.
    desired: Pins,
    /// `spec.pinnedVersion` afterwards.
    version: Option<String>,
    /// What to tell a user who must make the change in git.
    instruction: &'static str,
    shown: Pins,
    may_skip_git: bool,
}

impl PinFlags {
    /// The PlatformMesh's name, and the component unless `--all` is given.
    fn names(&self) -> Result<(Option<&str>, Option<&str>)> {
        match (&self.words[..], self.all) {
            ([] | [_], true) => Ok((self.words.first().map(String::as_str), None)),
            ([name @ .., component], false) => {
                Ok((name.first().map(String::as_str), Some(component)))
            }
            _ => bail!("give either one component or --all"),
        }
    }

    async fn carry_out(
        &self,
        cluster: &Api,
        mut document: Document,
        mesh: &PlatformMesh,
        edit: PinEdit,
    ) -> Result<Ending> {
        let key = document.key();
        let before = document.clone();
        document.value["spec"]["pins"] = json!(edit.desired);
        document.value["spec"]["pinnedVersion"] = json!(edit.version);
        let decision = self.show_effect(cluster, before, document).await?;
        ensure!(
            !matches!(decision, Some(Decision::Forbid { .. })),
            "`removal: Forbid` rules this change out; nothing was changed"
        );

        let changed_version = edit
            .version
            .as_ref()
            .or(mesh.spec.pinned_version.as_ref())
            .filter(|_| edit.version != mesh.spec.pinned_version);
        let text = yaml::to_string(&as_spec(&edit.shown, changed_version));
        if !edit.may_skip_git
            && self.edit.refers_to_git(
                Kind::PLATFORM_MESH,
                &mesh.metadata,
                edit.instruction,
                &Vec::from_iter(text.lines()),
            )?
        {
            return Ok(Ending::Pending);
        }
        if io::stdin().is_terminal() {
            self.edit.confirm("Change the pins?")?;
        }
        let patch = merge_patch(&json!(mesh.spec.pins), &json!(edit.desired));
        let stored = cluster
            .patch(&key, json!({"spec": {"pins": patch, "pinnedVersion": edit.version}}))
            .await?;
        ensure!(
            edit.desired.keys().all(|name| stored["spec"]["pins"][name].is_object()),
            "the installed CRD has no spec.pins; upgrade the CRD"
        );

        let (next, ending) = match decision {
            Some(Decision::AwaitApproval { .. }) => {
                (" The change waits for approval: run `approve`.", Ending::Pending)
            }
            Some(_) if mesh.spec.rollback_to.is_some() => {
                (" The pins count once spec.rollbackTo is removed.", Ending::Pending)
            }
            _ if mesh.spec.suspend => {
                (" The pins count once spec.suspend is removed.", Ending::Pending)
            }
            _ => ("", Ending::Done),
        };
        print(&format!("The pins of {key} are changed.{next}\n"))?;
        Ok(ending)
    }

    /// Returns what becomes of the change, if that is known.
    async fn show_effect(
        &self,
        cluster: &Api,
        before: Document,
        after: Document,
    ) -> Result<Option<Decision>> {
        let files = Files::default();
        let preview = |mesh| Box::pin(Preview::new(cluster, mesh, &files, &self.flags.operator));
        match preview(after).await {
            Ok(preview) => {
                PlanView::new(&preview, self.flags.diff.hiding()).changes().print()?;
                Ok(Some(preview.decision))
            }
            Err(error) if preview(before).await.is_ok() => {
                Err(error.context("these pins would make the input invalid; nothing was changed"))
            }
            // The input is invalid already, and one of several pins may be the cause.
            Err(error) => {
                remark(&format!("warning: cannot show what follows: {error:#}"));
                Ok(None)
            }
        }
    }
}

/// Why the platform is not known to work at the versions of the `chosen` revision, or else of `in_force`.
fn objection_to_lock(
    mesh: &PlatformMesh,
    revisions: &StoredRevisions,
    in_force: &Revision,
    chosen: Option<&Revision>,
) -> Option<String> {
    let number = chosen.unwrap_or(in_force).number;
    if number == in_force.number {
        let is_down = |row: &&ComponentStatus| {
            row.failing_since.is_some()
                || matches!(row.state, ComponentState::Failed | ComponentState::Progressing)
        };
        if let Some(row) = mesh.status.iter().flat_map(|status| &status.components).find(is_down) {
            return Some(format!("{} is {:?}: {}", row.name, row.state, row.message));
        }
    }
    let revision = chosen.unwrap_or(in_force);
    let has_other_versions = |(key, good): &(&Key, &Arc<Component>)| {
        revision.content.components.get(*key).is_some_and(|entry| !entry.has_versions_of(good))
    };
    if let Some((key, _)) =
        revision.fallbacks(mesh.status.as_ref()).into_iter().find(has_other_versions)
    {
        return Some(format!(
            "{} has not run well with its versions of revision {number}",
            key.name()
        ));
    }
    // The profile that goes with the lock may have values for the versions that have failed.
    if let Some(failure) = in_force.failures.last().filter(|_| chosen.is_none()) {
        return Some(format!("revision {} has failed and was rolled back", failure.rollout()));
    }
    (!revisions.were_ready(mesh).contains(&number))
        .then(|| format!("revision {number} has not been Ready"))
}
