//! `status` for a Module.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use platform_mesh_api::Reason;
use platform_mesh_subroutines::model::module::ModuleObjects;
use serde_json::json;

use super::{ChosenModule, POLL_PERIOD, add_text};
use crate::cli::Ending;
use crate::cli::show::{Format, Page, Tone, print, remark};

impl ChosenModule {
    pub async fn status(self, format: Format) -> Result<Ending> {
        print(&self.view(format).await?)?;
        Ok(Ending::Done)
    }

    pub async fn watch(mut self, format: Format) -> Result<Ending> {
        loop {
            print(&(self.view(format).await? + "\n"))?;
            let shown = self.status.clone();
            while self.status == shown {
                self = self.later().await?;
            }
        }
    }

    /// A failed run ends the wait, although another run follows: the cause is seldom transient.
    pub async fn wait(mut self, format: Format, timeout: Duration) -> Result<Ending> {
        let (began, mut shown) = (Instant::now(), String::new());
        let is_over = |module: &Self| {
            module.condition("Ready").is_some()
                && !module.has_reason(Reason::Stopped)
                && !module.has_open_request()
        };
        while !is_over(&self) && (timeout.is_zero() || began.elapsed() < timeout) {
            if let Some(ready) = self
                .condition("Ready")
                .filter(|ready| ready.reason == Reason::Stopped.as_str() && ready.message != shown)
            {
                shown = ready.message.clone();
                remark(&shown);
            }
            self = self.later().await?;
        }
        print(&self.view(format).await?)?;
        ensure!(is_over(&self), "Module {} is not Ready after {timeout:?}", self.key);
        match [Reason::Complete, Reason::AwaitingApproval, Reason::Suspended]
            .map(|reason| self.has_reason(reason))
        {
            [true, ..] => Ok(Ending::Done),
            [_, false, false] => bail!("Module {} is not Ready", self.key),
            _ => Ok(Ending::Pending),
        }
    }

    async fn later(&self) -> Result<Self> {
        tokio::time::sleep(POLL_PERIOD).await;
        self.again().await
    }

    async fn view(&self, format: Format) -> Result<String> {
        // The status summarises the diagnostics, so a role that may not read Secrets is no fault.
        let diagnostics = self.diagnostics().await.unwrap_or_else(|error| format!("({error})"));
        let mut data = json!(self.status);
        data["module"] = json!(self.key);
        if !diagnostics.is_empty() {
            data["diagnostics"] = diagnostics.as_str().into();
        }
        format.text(&data, || self.page(&diagnostics))
    }

    fn page(&self, diagnostics: &str) -> Page {
        let (mut page, status) = (Page::default(), &self.status);
        let heading = self
            .condition("Ready")
            .map_or((Tone::Waiting, "not reconciled yet"), |ready| verdict(&ready.reason, "Ready"));
        page.line().push(Tone::Strong, format!("Module {}  ", self.key)).push(heading.0, heading.1);
        page.line();

        let plain = |text: &str| (Tone::Plain, text.to_owned());
        let step = |step: &k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition| {
            let (name, (tone, word)) =
                (step.type_.strip_suffix("Subroutine")?, verdict(&step.reason, "Done"));
            Some([plain(name), (tone, word.to_owned()), plain(&step.message)])
        };
        // An invalid spec stops the pass before any subroutine.
        let is_explained = |message: &str| {
            status.conditions.iter().filter_map(step).any(|row| row[2].1 == message)
        };
        match self
            .condition("Ready")
            .filter(|ready| ready.status != "True" && !is_explained(&ready.message))
        {
            Some(ready) => page.line().prose(&ready.message),
            None => page.table(&Vec::from_iter(status.conditions.iter().filter_map(step)), &[]),
        }

        let outputs =
            format!("{}, in {}", status.outputs.join(", "), ModuleObjects(&self.key).outputs());
        let facts = [
            ("Applied:", status.last_applied_revision.clone()),
            (
                "State:",
                status
                    .state
                    .as_ref()
                    .map(|state| format!("serial {} of lineage {}", state.serial, state.lineage)),
            ),
            ("Outputs:", Some(outputs).filter(|_| !status.outputs.is_empty())),
            ("Next:", status.plan.as_ref().map(|_| self.command("approve"))),
            ("Next:", status.state_to_adopt.as_ref().map(|_| self.command("state list"))),
        ];
        let facts = Vec::from_iter(
            facts.into_iter().filter_map(|(name, fact)| Some([plain(name), plain(&fact?)])),
        );
        if !facts.is_empty() {
            page.line();
            page.table(&facts, &[]);
        }
        if !diagnostics.is_empty() {
            page.line();
            add_text(&mut page, diagnostics);
        }
        page
    }
}

fn verdict<'a>(reason: &'a str, when_complete: &'a str) -> (Tone, &'a str) {
    let is = |other: Reason| reason == other.as_str();
    if is(Reason::Complete) {
        (Tone::Good, when_complete)
    } else if is(Reason::Stopped) {
        (Tone::Waiting, "Waiting")
    } else if is(Reason::AwaitingApproval) || is(Reason::Suspended) {
        (Tone::Waiting, reason)
    } else {
        (Tone::Bad, reason)
    }
}
