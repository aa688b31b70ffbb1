//! `--watch` and `--wait`: one report after another.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, bail};
use platform_mesh_api::Reason;
use platform_mesh_subroutines::object::{Key, Kind};
use tokio::time::{Instant, sleep};

use super::gather::gather;
use super::page::Detail;
use super::providers::KcpLogin;
use crate::cli::cluster::Api;
use crate::cli::show::{Format, Page, Redrawn, Screen, Tone, print, remark};
use crate::view::StatusReport;

/// Polling one object needs no watch that a proxy could cut, and no permission but `get`.
const POLL_PERIOD: Duration = Duration::from_millis(300);
/// The tree is read when the PlatformMesh changes, and otherwise this often.
const TREE_PERIOD: Duration = Duration::from_secs(5);
/// One `kubectl apply` brings the PlatformMesh and its profile one after the other, and in between
/// the input can look invalid or unapproved.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WaitResult {
    Ready,
    NeedsSomeone,
    Invalid,
    /// Flux or Argo CD has given up on a release.
    Stalled,
}

pub(super) struct Follow<'a> {
    clusters: &'a Api,
    kcp: Option<&'a KcpLogin>,
    mesh: Key,
    format: Format,
    latest: Option<Latest>,
    fault: Option<String>,
    region: Redrawn,
    /// What was printed last where nothing can be redrawn.
    printed: String,
}

struct Latest {
    report: StatusReport,
    version: Option<String>,
    read: Instant,
}

impl<'a> Follow<'a> {
    pub fn new(clusters: &'a Api, kcp: Option<&'a KcpLogin>, mesh: Key, format: Format) -> Self {
        Self {
            clusters,
            kcp,
            mesh,
            format,
            latest: None,
            fault: None,
            region: Redrawn::default(),
            printed: String::new(),
        }
    }

    pub async fn watch(mut self) -> Result<Infallible> {
        loop {
            if self.poll().await? && !self.redraw()? {
                self.print_whole()?;
            }
            sleep(POLL_PERIOD).await;
        }
    }

    /// A timeout of zero waits for ever.
    pub async fn wait(mut self, timeout: Duration) -> Result<WaitResult> {
        let limit = if timeout.is_zero() { Duration::MAX } else { timeout };
        let outcome = tokio::time::timeout(limit, self.until_settled()).await;
        self.region.erase(Screen::of_stdout())?;
        if let Some(Latest { report, .. }) = &self.latest {
            if !self.printed.is_empty() {
                print("\n")?;
            }
            self.format.print(report, || report.page(Detail::Folded))?;
        }
        let Ok(outcome) = outcome else {
            let fault = self.fault.map(|fault| format!(": {fault}")).unwrap_or_default();
            bail!("{} is not Ready after {timeout:?}{fault}", self.mesh);
        };
        outcome
    }

    async fn until_settled(&mut self) -> Result<WaitResult> {
        let mut lasting: Option<(WaitResult, Instant)> = None;
        loop {
            if self.poll().await? && !self.redraw()? && self.format == Format::Text {
                self.print_progress()?;
            }
            match (self.outcome(), lasting) {
                (Some(outcome @ (WaitResult::Ready | WaitResult::Stalled)), _) => {
                    return Ok(outcome);
                }
                (Some(now), Some((before, since))) if now == before => {
                    if since.elapsed() >= GRACE {
                        return Ok(now);
                    }
                }
                (now, _) => lasting = now.map(|outcome| (outcome, Instant::now())),
            }
            sleep(POLL_PERIOD).await;
        }
    }

    fn outcome(&self) -> Option<WaitResult> {
        let report = &self.latest.as_ref()?.report;
        let ready = report.ready.as_ref()?;
        // While OCM is at work the plan is still growing. A failed Resource may stay as it is.
        let waits_for_approval = ready.is(Reason::AwaitingApproval)
            || (report.chain.iter().any(|step| step.is(Reason::AwaitingApproval))
                && !report.is_resolving());
        if ready.is_done() && !report.held_by_rollback {
            Some(WaitResult::Ready)
        } else if ready.is_done() || ready.is(Reason::Suspended) || waits_for_approval {
            Some(WaitResult::NeedsSomeone)
        } else if ready.is(Reason::InvalidInput) {
            Some(WaitResult::Invalid)
        } else {
            report.stalled.then_some(WaitResult::Stalled)
        }
    }

    /// Whether there is something new to show. An outage is shown and outlasted.
    async fn poll(&mut self) -> Result<bool> {
        let mesh = match self.clusters.get(Kind::PLATFORM_MESH, &self.mesh).await {
            Ok(Some(document)) => document.platform_mesh()?,
            Ok(None) => bail!("PlatformMesh {} is gone", self.mesh),
            Err(error) => {
                let fault = Some(error.to_string());
                return Ok(std::mem::replace(&mut self.fault, fault) != self.fault);
            }
        };
        let has_recovered = self.fault.take().is_some();
        let version = mesh.metadata.resource_version.clone();
        if self
            .latest
            .as_ref()
            .is_some_and(|last| last.version == version && last.read.elapsed() < TREE_PERIOD)
        {
            return Ok(has_recovered);
        }
        let report = gather(self.clusters, self.kcp, &mesh).await;
        self.latest = Some(Latest { report, version, read: Instant::now() });
        Ok(true)
    }

    /// False if the output is no terminal, or no text.
    fn redraw(&mut self) -> Result<bool> {
        let screen = Screen::of_stdout();
        if screen.rows.is_none() || self.format != Format::Text {
            if let Some(fault) = &self.fault {
                remark(&format!("warning: {fault}"));
            }
            return Ok(false);
        }
        let page = |detail| {
            let mut page =
                self.latest.as_ref().map_or_else(Page::default, |last| last.report.page(detail));
            if let Some(fault) = &self.fault {
                page.line().push(Tone::Bad, "Out of date: ").prose(fault);
            }
            page
        };
        self.region.draw(
            screen,
            &[Detail::Full, Detail::Folded, Detail::OpenOnly, Detail::CausesOnly].map(page),
        )?;
        Ok(true)
    }

    fn print_whole(&mut self) -> Result<()> {
        let Some(Latest { report, .. }) = &self.latest else { return Ok(()) };
        let separator = if self.format == Format::Yaml {
            "---\n"
        } else if self.printed.is_empty() {
            ""
        } else {
            "\n"
        };
        let text = self.format.text(report, || report.page(Detail::Full))?;
        self.print_if_new(separator, text)
    }

    fn print_progress(&mut self) -> Result<()> {
        let Some(Latest { report, .. }) = &self.latest else { return Ok(()) };
        let Some(cause) = report.causes.first() else { return Ok(()) };
        let mut page = Page::default();
        page.line().prose(format!("{}: {}", report.headline().1, cause.what));
        self.print_if_new("", page.text(Screen::PIPE))
    }

    fn print_if_new(&mut self, separator: &str, text: String) -> Result<()> {
        if text != self.printed {
            print(&format!("{separator}{text}"))?;
            self.printed = text;
        }
        Ok(())
    }
}
