//! `history`: the revisions on record, and the difference between two.

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use platform_mesh_subroutines::model::content::{Approver, Counts};
use platform_mesh_subroutines::model::revision::Plan;
use platform_mesh_subroutines::object::Key;
use platform_mesh_subroutines::settings::KcpSettings;

use super::cluster::ConnectionFlags;
use super::module::{self, ChosenModule};
use super::show::{DiffFlags, Format, Page, Tone};
use super::{Ending, examples, name_and};
use crate::view::history::{self, HistoryRow};
use crate::view::{Diff, short};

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
                let mesh = mesh.platform_mesh()?;
                let entries = history::rows(&revisions.0, &mesh, &revisions.were_ready(&mesh));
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
        let approver = entry.approver.as_ref().or(entry.requester.as_ref()).map(by);
        let failure = entry.failure.as_ref().map(|cause| format!("failed: {cause}"));
        let retries = entry.retries.iter().map(|retry| {
            Some(retry.by.as_ref().map_or("retried".into(), |user| format!("retried {}", by(user))))
        });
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
            [Some(entry.summary.clone()), approver, commit, failure]
                .into_iter()
                .chain(retries)
                .flatten()
                .join("; "),
        ]
        .map(|cell| (tone, cell))
    };
    let heading = ["REVISION", "TIME (UTC)", "VERSION", "OUTCOME", "OBJECTS", "SUMMARY"]
        .map(|cell| (Tone::Plain, cell.to_owned()));
    page.table(&[heading].into_iter().chain(entries.iter().map(row)).collect::<Vec<_>>(), &[]);
    page
}
