//! `plan`: what an input would change. It writes nothing.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use platform_mesh_api::APPROVE_PLAN_ANNOTATION;
use platform_mesh_subroutines::go_operator;
use platform_mesh_subroutines::model::propose::Gate;
use platform_mesh_subroutines::model::revision::Hold;
use platform_mesh_subroutines::object::Kind;
use serde_json::json;

use super::cluster::ConnectionFlags;
use super::input::{FileFlags, config_maps};
use super::preview::Preview;
use super::show::{Diff, DiffFlags, Format, Page, Tone, print, remark};
use super::{Ending, examples};
use crate::flags::RenderFlags;

#[derive(Args)]
#[command(after_help = format!("Exits 0 for no change, 2 for changes and 1 for an error.\n\n{}", examples(&[
    ("See the plan that waits", "plan"),
    ("See what a commit would change, and get the id to add to it", "plan -f platform/"),
    ("Write a comment for a pull request", "plan -f platform/ -o markdown"),
])))]
pub(crate) struct PlanCommand {
    /// The PlatformMesh, if there are several
    name: Option<String>,
    #[command(flatten)]
    files: FileFlags,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: PlanFormat,
    #[command(flatten)]
    diff: DiffFlags,
    #[command(flatten)]
    cluster: ConnectionFlags,
    #[command(flatten, next_help_heading = "The operator's flags")]
    operator: RenderFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum PlanFormat {
    Text,
    Markdown,
    Json,
    Yaml,
}

impl PlanCommand {
    pub async fn run(self) -> Result<Ending> {
        let (name, namespace) = (self.name.as_deref(), self.cluster.namespace.as_deref());
        let cluster = self.cluster.connect().await?;
        let mut files = self.files.read(namespace, &cluster.default_namespace())?;
        let is_live = self.files.paths.is_empty();
        let mesh = match files.platform_mesh(name, namespace)? {
            Some(mesh) => mesh,
            None => {
                let mesh = cluster.choose(namespace, name).await?;
                files.place_in(mesh.key().namespace());
                // "No changes" would be a lie about files that were not understood.
                let is_read = config_maps(&mesh.platform_mesh()?)
                    .iter()
                    .any(|key| files.find(Kind::CONFIG_MAP, key).is_some())
                    || files.bare_profile().is_some()
                    || files.of_kind(Kind::RESOURCE).next().is_some();
                ensure!(
                    is_live || is_read,
                    "the files have neither a PlatformMesh nor the profile of {}",
                    mesh.key()
                );
                mesh
            }
        };
        let preview = Preview::new(&cluster, mesh, &files, self.operator.settings()).await?;
        if let Some(waiting) =
            preview.waiting_id.as_ref().filter(|id| is_live && **id != preview.plan.id)
        {
            remark(&format!("warning: the operator waits with {waiting}. {OTHER_PLAN}"));
        }

        let view = PlanView::new(&preview, &self.diff);
        match self.output {
            PlanFormat::Text => view.page().print()?,
            PlanFormat::Markdown => print(&view.markdown())?,
            PlanFormat::Json => Format::Json.print(&view.data(), Page::default)?,
            PlanFormat::Yaml => Format::Yaml.print(&view.data(), Page::default)?,
        }
        Ok(if view.diff.is_empty() && preview.held.is_empty() {
            Ending::Done
        } else {
            Ending::Pending
        })
    }
}

pub(super) const OTHER_PLAN: &str =
    "Either it is a moment behind, or it runs with flags that this command needs too: see --help";

pub(super) struct PlanView<'a> {
    preview: &'a Preview,
    diff: Diff,
}

impl<'a> PlanView<'a> {
    pub fn new(preview: &'a Preview, flags: &DiffFlags) -> Self {
        Self { preview, diff: Diff::of(&preview.plan, flags) }
    }

    fn id(&self) -> Option<&str> {
        let Preview { plan, gate, uncertainty, .. } = self.preview;
        let is_known =
            uncertainty.is_none() && !plan.is_empty() && !matches!(gate, Gate::Rollback(_));
        is_known.then_some(&plan.id)
    }

    fn heading(&self) -> String {
        let Preview { description, base, .. } = self.preview;
        let base = base.map_or("an empty platform".into(), |number| format!("revision {number}"));
        format!("{} from {}, against {base}", description.key, description.provenance())
    }

    fn summary(&self) -> String {
        match self.id() {
            Some(id) => format!("{id}: {}", self.diff.summary()),
            None if !self.preview.held.is_empty() => format!("{} so far", self.diff.summary()),
            None => self.diff.summary(),
        }
    }

    /// What happens next, in sentences.
    fn notes(&self) -> Vec<String> {
        let Preview { description, gate, held, uncertainty, .. } = self.preview;
        let mut notes: Vec<String> = held
            .iter()
            .map(|(component, awaited)| {
                format!("Not in this plan: {component} waits for {awaited}.")
            })
            .collect();
        if let Some(why) = uncertainty {
            notes.push(format!("The id cannot be known yet: {why}."));
        }
        if let Gate::Rollback(number) = gate {
            notes.push(format!(
                "spec.rollbackTo keeps revision {number} in force, and needs no approval."
            ));
        } else if !self.diff.is_empty() {
            notes.push(match gate {
                Gate::Held(hold) => self.approval_note(*hold),
                Gate::Approved => "The input approves it.".into(),
                _ => "It needs no approval.".into(),
            });
        }
        if description.mesh.spec.suspend {
            notes.push("spec.suspend holds every write.".into());
        }
        notes
    }

    fn approval_note(&self, hold: Hold) -> String {
        let would_split = hold == Hold::Removal && self.preview.waiting_id.as_deref() != self.id();
        let mut note = match hold {
            Hold::Manual => "It waits, because the mode is Manual.".into(),
            Hold::Takeover => format!("It waits, because {}.", go_operator::WHY_A_PLAN_WAITS),
            Hold::MassRemoval => {
                "It waits as a whole, because it removes many releases or all.".into()
            }
            Hold::Removal if would_split => "The removal needs approval.".into(),
            Hold::Removal => "It waits, because it removes a release.".into(),
        };
        if let Some(id) = self.id() {
            let place = if self.preview.needs_annotation {
                format!("the annotation {APPROVE_PLAN_ANNOTATION}")
            } else {
                "spec.approval.approvePlan".to_owned()
            };
            note += &format!(" To approve it, set {place} to {id}.");
        }
        if would_split {
            note += " Without that in the same commit, any other changes go ahead and the removal \
                waits under a new id.";
        }
        note
    }

    /// The changes and their counts.
    pub fn changes(&self) -> Page {
        let mut page = Page::default();
        page.line().prose(self.heading());
        page.line();
        self.diff.add_to(&mut page);
        page.line().push(Tone::Strong, self.summary());
        page
    }

    fn page(&self) -> Page {
        let mut page = self.changes();
        for note in self.notes() {
            page.line().prose(note);
        }
        page
    }

    fn markdown(&self) -> String {
        // File names and OCM's messages must stay text.
        let escaped = |text: String| {
            text.chars()
                .flat_map(|c| ["\\`*_<>[]@".contains(c).then_some('\\'), Some(c)])
                .flatten()
                .collect::<String>()
        };
        let paragraphs: String = [self.heading() + "."]
            .into_iter()
            .chain(self.notes())
            .map(|text| escaped(text) + "\n\n")
            .collect();
        format!("### {}\n\n{paragraphs}{}", self.summary(), self.diff.markdown())
            .trim_end()
            .to_owned()
            + "\n"
    }

    fn data(&self) -> serde_json::Value {
        let Preview { description, base, gate, held, .. } = self.preview;
        let mut data = json!(self.diff);
        data["platformMesh"] = json!(description.key);
        data["revision"] = json!(base);
        data["id"] = json!(self.id());
        data["needsApproval"] = json!(matches!(gate, Gate::Held(_)));
        data["unresolved"] = json!(held.keys().collect::<Vec<_>>());
        data
    }
}
