//! `history` for a Module: its runs.

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use platform_mesh_api::PlanStatus;
use platform_mesh_subroutines::model::content::Approver;
use platform_mesh_subroutines::model::module::{FinishedRun, RunResult};
use serde::Serialize;

use super::ChosenModule;
use crate::cli::Ending;
use crate::cli::history::by;
use crate::cli::show::{Format, Page};
use crate::view::short;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunRow<'a> {
    run: u64,
    started: Timestamp,
    revision: &'a str,
    outcome: &'static str,
    /// The plan that the run has applied, or begun to apply.
    applied: Option<&'a PlanStatus>,
    approved: bool,
    approver: Option<&'a Approver>,
    message: String,
}

impl ChosenModule {
    pub async fn history(self, format: Format) -> Result<Ending> {
        let record = self.record().await?;
        let rows: Vec<_> = record.history.iter().map(RunRow::of).collect();
        format.print(&rows, || table(&rows))?;
        Ok(Ending::Done)
    }
}

impl<'a> RunRow<'a> {
    fn of(finished: &'a FinishedRun) -> Self {
        let FinishedRun { run, applied, result, .. } = finished;
        let (outcome, message) = match (result, applied) {
            (RunResult::UpToDate, Some(_)) => ("Applied", String::new()),
            (RunResult::UpToDate, None) => ("NoChanges", String::new()),
            (RunResult::Planned(left), Some(_)) => {
                ("Applied", format!("the run has left {}", left.id))
            }
            (RunResult::Planned(plan), None) => ("Planned", plan.id.clone()),
            (RunResult::Failed(why), _) => ("Failed", why.clone()),
            (RunResult::Killed(why), _) => ("Killed", why.clone()),
            (RunResult::Refused(why) | RunResult::Locked(why), _) => ("Refused", why.clone()),
            (RunResult::WrongState(mismatch), _) => ("Refused", mismatch.message.clone()),
            _ => ("Unknown", String::new()),
        };
        Self {
            run: run.number,
            started: run.started,
            revision: &run.revision,
            outcome,
            applied: applied.as_ref(),
            approved: finished.approval().is_some(),
            approver: finished.approval().flatten(),
            message,
        }
    }

    fn cells(&self) -> [String; 6] {
        let plan = self
            .applied
            .map(|plan| format!("{}{}", if self.approved { "approved " } else { "" }, plan.id));
        let message = Some(self.message.clone()).filter(|text| !text.is_empty());
        let summary = [plan, self.approver.map(by), message];
        // Flux puts the tag or the branch, and the algorithm, before the hash.
        let (name, hash) = self.revision.rsplit_once(':').unwrap_or(("", self.revision));
        [
            self.run.to_string(),
            self.started.strftime("%Y-%m-%d %H:%M:%S").to_string(),
            format!("{}{}", &name[..name.rfind('@').map_or(0, |at| at + 1)], short(hash)),
            self.outcome.into(),
            self.applied
                .map(|plan| format!("+{} ~{} -{}", plan.add, plan.change, plan.remove))
                .unwrap_or_default(),
            summary.into_iter().flatten().join("; "),
        ]
    }
}

fn table(rows: &[RunRow<'_>]) -> Page {
    let mut page = Page::default();
    if rows.is_empty() {
        page.line().prose("No run is on record yet.");
        return page;
    }
    let heading = ["RUN", "TIME (UTC)", "REVISION", "OUTCOME", "RESOURCES", "SUMMARY"];
    page.list(heading, rows.iter().map(RunRow::cells));
    page
}
