//! `plan` and `approve` for a Module.

use anyhow::{Result, bail, ensure};
use platform_mesh_api::Reason;
use platform_mesh_subroutines::model::module::RunResult;
use platform_mesh_subroutines::object::Kind;
use serde_json::json;

use super::{ChosenModule, add_text};
use crate::cli::Ending;
use crate::cli::show::{Page, PlanFormat, PostedReport, SectionContent, remark};
use crate::cli::waiting_plan::{WaitingPlan, expected_id};
use crate::view::Hiding;

impl ChosenModule {
    pub async fn plan(self, format: PlanFormat, hiding: Hiding) -> Result<Ending> {
        let this = self.once_observed().await?;
        let ready = this.condition("Ready");
        let cause = ready.map_or("the operator has not reported on the Module", |row| &row.message);
        let (text, summary) = match &this.status.plan {
            Some(plan) if ready.is_some() => (this.text_of(&plan.id).await?, format!("{cause}.")),
            _ if this.has_reason(Reason::Complete) => (String::new(), "No changes.".into()),
            _ if ready.is_none()
                || this.has_reason(Reason::Stopped)
                || this.has_reason(Reason::Suspended) =>
            {
                remark(&format!("Module {} has no plan yet: {cause}", this.key));
                return Ok(Ending::Pending);
            }
            _ => {
                this.diagnostics().await?.lines().for_each(remark);
                bail!("Module {} has no plan: {cause}", this.key);
            }
        };
        let text = hiding.in_module_plan(&text);
        let data = json!({"module": this.key, "plan": this.status.plan, "text": text});
        let report = || PostedReport {
            title: format!("Module {}", this.key),
            sections: vec![
                SectionContent::Paragraphs(vec![summary.clone()]).essential(),
                SectionContent::Verbatim(text.clone()).section(),
            ],
        };
        format.print(|| page(&text, &summary), report, || data)?;
        Ok(if this.status.plan.is_some() { Ending::Pending } else { Ending::Done })
    }

    /// `given` are the ids that the plan must have.
    pub async fn waiting_plan(self, given: &[String], hiding: Hiding) -> Result<WaitingPlan> {
        let this = self.once_observed().await?;
        let waiting = this.status.plan.as_ref().zip(this.condition("Ready"));
        let object = Kind::MODULE.at(&this.key);
        let id = expected_id(&object, waiting.map(|(plan, _)| plan.id.clone()), given)?;
        let summary = waiting.map(|(_, ready)| format!("{}.", ready.message)).unwrap_or_default();
        let page = page(&hiding.in_module_plan(&this.text_of(&id).await?), &summary);
        Ok(WaitingPlan {
            cluster: this.cluster,
            object,
            metadata: this.module.metadata,
            id,
            page,
            needs_annotation: false,
        })
    }

    async fn text_of(&self, id: &str) -> Result<String> {
        let record = self.record().await?;
        let is_latest = record
            .last()
            .is_some_and(|last| matches!(&last.result, RunResult::Planned(plan) if plan.id == id));
        ensure!(is_latest, "{id} has just been replaced; try again");
        Ok(record.text())
    }

    /// What OpenTofu has printed, if the Module is not Ready because the latest run has failed.
    pub(super) async fn diagnostics(&self) -> Result<String> {
        if !self.has_reason(Reason::Error) {
            return Ok(String::new());
        }
        let record = self.record().await?;
        let message = self.condition("Ready").map(|ready| &ready.message);
        Ok(match record.last().map(|last| &last.result) {
            Some(RunResult::Failed(why) | RunResult::Killed(why)) if Some(why) == message => {
                record.text()
            }
            _ => String::new(),
        })
    }
}

fn page(text: &str, summary: &str) -> Page {
    let mut page = Page::default();
    if !text.is_empty() {
        add_text(&mut page, text);
        page.line();
    }
    page.line().prose(summary);
    page
}
