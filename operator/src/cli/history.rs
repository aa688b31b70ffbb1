//! `history`: the revisions on record, and the difference between two.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use platform_mesh_api::PlatformMesh;
use platform_mesh_subroutines::model::content::{
    Approver, Cause, Counts, Revision, RevisionOutcome,
};
use platform_mesh_subroutines::model::revision::Plan;
use platform_mesh_subroutines::object::Key;
use platform_mesh_subroutines::settings::KcpSettings;
use serde::Serialize;

use super::cluster::{ConnectionFlags, StoredRevisions};
use super::module::{self, ChosenModule};
use super::show::{DiffFlags, Format, Page, Tone};
use super::{Ending, examples, name_and};
use crate::view::{Diff, short};

const NAMED_COMPONENTS: usize = 4;

#[derive(Args)]
#[command(after_help = examples(&[
    ("List the revisions", "history"),
    ("See what revision 7 changed", "history 7"),
    ("Compare two revisions", "history 3 7"),
]))]
pub(crate) struct HistoryCommand {
    /// The PlatformMesh if there are several, and the revisions to compare; or module/NAME
    #[arg(value_names = ["NAME", "FROM", "TO"], num_args = 0..=3)]
    words: Vec<String>,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    diff: DiffFlags,
    #[command(flatten)]
    cluster: ConnectionFlags,
}

impl HistoryCommand {
    pub async fn run(self) -> Result<Ending> {
        let (name, numbers) =
            name_and(&self.words, |word| word.parse::<i64>().ok(), "a revision's number")?;
        if let Some(module) = module::name_in(name.as_deref()) {
            anyhow::ensure!(numbers.is_empty(), "a Module has runs, and no revisions to compare");
            return ChosenModule::open(&self.cluster, module).await?.history(self.output).await;
        }
        let (cluster, mesh) = self.cluster.open(name.as_deref()).await?;
        let revisions = cluster.revisions(&mesh.key()).await?;
        let (from, to) = match numbers[..] {
            [] => {
                let entries = entries(&revisions, &mesh.platform_mesh()?);
                self.output.print(&entries, || table(&entries))?;
                return Ok(Ending::Done);
            }
            [to] => (to.saturating_sub(1), to),
            [from, to] => (from, to),
            _ => anyhow::bail!("give at most two revisions"),
        };
        let after = revisions.open(to)?;
        let before = (from != 0).then(|| revisions.open(from)).transpose()?;
        let change = Plan::new(before.as_ref(), &after.content, &KcpSettings::default());
        let diff = Diff::of(&change, self.diff.hiding())
            .with_platform((before.and_then(|old| old.version), after.version));
        self.output.print(&diff, || comparison(&mesh.key(), from, to, &diff))?;
        Ok(Ending::Done)
    }
}

/// Revision 0 is the empty platform before the first.
pub(super) fn comparison(mesh: &Key, from: i64, to: i64, diff: &Diff) -> Page {
    let mut page = Page::default();
    let from = if from == 0 { "nothing".into() } else { format!("revision {from}") };
    page.line().prose(format!("{mesh} from {from} to revision {to}"));
    page.line();
    diff.add_to(&mut page);
    page.line().push(Tone::Strong, diff.summary());
    page
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HistoryRow {
    revision: i64,
    in_force: bool,
    was_ready: bool,
    created: Option<Timestamp>,
    /// The version of the platform's own OCM component.
    version: Option<String>,
    cause: Option<Cause>,
    counts: Option<Counts>,
    outcome: Option<RevisionOutcome>,
    approver: Option<Approver>,
    commit: Option<String>,
    summary: String,
}

fn entries(revisions: &StoredRevisions, mesh: &PlatformMesh) -> Vec<HistoryRow> {
    let (were_ready, mut outcomes) = (revisions.were_ready(mesh), BTreeMap::new());
    let mut previous: Option<Revision> = None;
    let entry = |number| {
        let opened = revisions.open(number);
        let before = previous.take().filter(|before| before.number + 1 == number);
        let summary = opened.as_ref().map_or_else(
            |error| error.root_cause().to_string(),
            |new| summary(before.as_ref(), new),
        );
        previous = opened.ok();
        outcomes.extend(
            previous.as_ref().and_then(RevisionOutcome::before).map(|end| (number - 1, end)),
        );
        HistoryRow {
            revision: number,
            in_force: revisions.0.newest() == Some(number),
            was_ready: were_ready.contains(&number),
            created: previous.as_ref().map(|stored| stored.created),
            version: previous.as_ref().and_then(|stored| stored.version.clone()),
            cause: previous.as_ref().map(|stored| stored.cause.clone()),
            counts: previous.as_ref().map(|stored| stored.counts),
            outcome: None,
            approver: previous.as_ref().and_then(|stored| stored.approver.clone()),
            commit: previous.as_ref().and_then(|stored| stored.commit.clone()),
            summary,
        }
    };
    let mut rows: Vec<_> = revisions.0.numbers().map(entry).collect();
    for row in &mut rows {
        row.outcome = match &mesh.status {
            _ if row.was_ready => Some(RevisionOutcome::Ready),
            Some(status) if row.in_force => Some(RevisionOutcome::so_far(row.revision, status)),
            _ => outcomes.remove(&row.revision),
        };
    }
    rows
}

fn summary(before: Option<&Revision>, revision: &Revision) -> String {
    let cause = match &revision.cause {
        Cause::Change if revision.number == 1 => "install".into(),
        Cause::Change => "change".into(),
        Cause::Approval { plan } => format!("approved {plan}"),
        Cause::AutomaticRollback { to } => {
            format!("automatic rollback to {to}")
        }
        Cause::Rollback { to } => format!("rollback to {to}"),
        Cause::Rebuild => "rebuilt from the live objects".into(),
        Cause::Takeover => "taken over from the Go operator".into(),
    };
    if before.is_none() {
        return cause;
    }
    let plan = Plan::new(before, &revision.content, &KcpSettings::default());
    let components: BTreeSet<&str> = plan
        .changes
        .iter()
        .map(|change| change.target.key.name())
        .chain(plan.policies.iter().map(|(key, ..)| key.name()))
        .collect();
    let mut names: Vec<String> =
        components.iter().take(NAMED_COMPONENTS).map(|&name| name.into()).collect();
    if components.len() > names.len() {
        names.push(format!("{} more", components.len() - names.len()));
    }
    if plan.settings.is_some() {
        names.push("settings".into());
    }
    if names.is_empty() { cause } else { format!("{cause}: {}", names.join(", ")) }
}

pub(super) fn by(Approver { name, verified }: &Approver) -> String {
    format!("by {name}{}", if *verified { "" } else { " (unverified)" })
}

fn table(entries: &[HistoryRow]) -> Page {
    let mut page = Page::default();
    if entries.is_empty() {
        page.line().prose("No revision is on record yet.");
        return page;
    }
    let row = |entry: &HistoryRow| {
        let (tone, mark) = if entry.in_force { (Tone::Strong, " *") } else { (Tone::Plain, "") };
        let created = entry.created.map(|time| time.strftime("%Y-%m-%d %H:%M:%S").to_string());
        let counts = entry
            .counts
            .map(|Counts { add, change, remove }| format!("+{add} ~{change} -{remove}"));
        let approver = entry.approver.as_ref().map(by);
        // Flux puts the branch and the algorithm before the hash.
        let commit = entry
            .commit
            .as_ref()
            .map(|id| format!("commit {}", short(id.rsplit(':').next().unwrap_or(id))));
        [
            format!("{}{mark}", entry.revision),
            created.unwrap_or_default(),
            entry.version.clone().unwrap_or_default(),
            entry.outcome.map(|outcome| format!("{outcome:?}")).unwrap_or_default(),
            counts.unwrap_or_default(),
            [Some(entry.summary.clone()), approver, commit].into_iter().flatten().join("; "),
        ]
        .map(|cell| (tone, cell))
    };
    let heading = ["REVISION", "TIME (UTC)", "VERSION", "OUTCOME", "OBJECTS", "SUMMARY"]
        .map(|cell| (Tone::Plain, cell.to_owned()));
    page.table(&[heading].into_iter().chain(entries.iter().map(row)).collect::<Vec<_>>(), &[]);
    page
}
