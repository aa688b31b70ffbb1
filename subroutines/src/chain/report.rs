//! Publishing a status: only when it differs, and mere progress not at every pass.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use platform_mesh_api::{ConditionType, PlatformMeshStatus, Reason};
use serde::Deserialize;
use serde_json::Value;

use super::Context;
use super::record::IN_FORCE;
use crate::apply::{Applier, Notice};
use crate::cluster::Failure;
use crate::object::{Kind, Live, ObjectRef};

const OLD_CRD: &str = "the installed PlatformMesh CRD is the Go operator's, which lacks spec.approval, \
    spec.suspend, spec.rollbackTo and most of the status: approve plans with the annotation \
    core.platform-mesh.io/approve-plan, and upgrade the chart or apply `platform-mesh-operator crds`";

const MAX_REPEATS: u8 = 2;

#[derive(Default)]
pub(super) struct Publisher {
    /// The CRD's version, and whose it is.
    crd: Option<(u64, Crd)>,
    sent: Option<Sent>,
    /// The events for a status whose write has failed so far.
    announced: Vec<Notice>,
}

/// The installed CRD, by the status fields that it stores.
#[derive(Clone, Copy)]
enum Crd {
    GoOperator,
    /// An earlier one of ours.
    WithoutObservedProfile,
    Current,
}

#[derive(Deserialize)]
struct Stored {
    status: PlatformMeshStatus,
}

/// The latest status write.
struct Sent {
    at: Instant,
    status: PlatformMeshStatus,
    /// The version that the server made of it.
    version: u64,
    repeats: u8,
}

impl Publisher {
    /// Also records the events that the change calls for. They follow from the two statuses, so a
    /// restart repeats none; and they go first, so that nothing is written after Ready.
    pub async fn publish(
        &mut self,
        context: &Context,
        applier: &Applier,
        mesh: &Live,
        before: &PlatformMeshStatus,
        status: &PlatformMeshStatus,
    ) -> Result<(), Failure> {
        let status = &match self.installed_crd(context, applier).await {
            Crd::GoOperator => for_old_crd(status),
            Crd::WithoutObservedProfile => {
                PlatformMeshStatus { observed_profile: None, ..status.clone() }
            }
            Crd::Current => status.clone(),
        };
        if status == before {
            return Ok(());
        }
        // The server stored something else. Just after a CRD upgrade that passes; if it lasts,
        // sending the same again does not help.
        let repeated = self
            .sent
            .as_ref()
            .filter(|sent| sent.status == *status && sent.version == mesh.version);
        let repeats = repeated.map_or(0, |sent| sent.repeats + 1);
        if repeats > MAX_REPEATS {
            return Ok(());
        }
        if let Some(sent) = self.sent.as_ref().filter(|_| repeats > 0 || !is_news(before, status)) {
            let due = sent.at + Duration::from_millis(1000 + 2 * status.components.len() as u64);
            if Instant::now() < due {
                applier.reader.signal().wake_at(due);
                return Ok(());
            }
        }
        for notice in notices(before, status).into_iter().filter(|_| repeats == 0) {
            if !self.announced.contains(&notice) {
                applier.announce(&context.runtime, Kind::PLATFORM_MESH, mesh, &notice).await;
                self.announced.push(notice);
            }
        }
        let answer = applier.set_status(&context.runtime, mesh, status).await?;
        self.sent = Some(Sent {
            at: Instant::now(),
            status: status.clone(),
            version: answer.version,
            repeats,
        });
        if !answer.decode::<Stored>().is_ok_and(|stored| stored.status == *status) {
            applier.reader.signal().noticed();
        }
        self.announced.clear();
        Ok(())
    }

    /// A CRD that cannot be read is taken to be current.
    async fn installed_crd(&mut self, context: &Context, applier: &Applier) -> Crd {
        let target = ObjectRef::new(Kind::CRD, "", "platformmeshes.core.platform-mesh.io");
        if let Ok(Some(live)) = applier.reader.get(&context.runtime, &target).await
            && self.crd.is_none_or(|(version, _)| version != live.version)
            && let Ok(crd) = live.decode::<Value>()
        {
            let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            let fields = &schema["properties"]["status"]["properties"];
            let found = if fields["revision"].is_null() {
                Crd::GoOperator
            } else if fields["observedProfile"].is_null() {
                Crd::WithoutObservedProfile
            } else {
                Crd::Current
            };
            self.crd = Some((live.version, found));
        }
        self.crd.map_or(Crd::Current, |(_, crd)| crd)
    }
}

/// The Go operator's CRD drops our fields, so Plan's message carries the revision.
fn for_old_crd(status: &PlatformMeshStatus) -> PlatformMeshStatus {
    let mut conditions = status.conditions.clone();
    if let Some(plan) = conditions.iter_mut().find(|c| c.type_ == ConditionType::Plan.as_str()) {
        let in_force =
            status.revision.map(|number| format!("{IN_FORCE}{number}")).unwrap_or_default();
        let parts = [plan.message.as_str(), &in_force, OLD_CRD];
        plan.message =
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
    }
    let (observed_generation, kcp_workspaces) =
        (status.observed_generation, status.kcp_workspaces.clone());
    PlatformMeshStatus { observed_generation, conditions, kcp_workspaces, ..Default::default() }
}

/// Whether more has changed than the list of what is awaited.
fn is_news(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> bool {
    fn gist(c: &Condition) -> (&str, &str, Option<&str>) {
        let is_progress =
            [Reason::Stopped, Reason::Error].iter().any(|reason| c.reason == reason.as_str());
        (&c.type_, &c.reason, (!is_progress).then_some(&c.message))
    }
    let is_ready =
        after.condition(ConditionType::Ready).is_some_and(|ready| ready.status == "True");
    is_ready
        || before.observed_profile != after.observed_profile
        || (before.observed_generation, before.revision, &before.plan)
            != (after.observed_generation, after.revision, &after.plan)
        || !before.conditions.iter().map(gist).eq(after.conditions.iter().map(gist))
}

fn notices(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> Vec<Notice> {
    let mut notices = Vec::new();
    for now in after.conditions.iter().filter(|condition| condition.type_.ends_with("Subroutine")) {
        let earlier = before.conditions.iter().find(|earlier| earlier.type_ == now.type_);
        let (old_reason, old_message) = earlier.map_or(("", ""), |c| (&c.reason, &c.message));
        let is = |reason: Reason| now.reason == reason.as_str();
        if now.message.contains(OLD_CRD) && !old_message.contains(OLD_CRD) {
            notices.push(Notice::warning("OutdatedCRD", OLD_CRD));
        }
        let first_word = |message: &str| message.split(' ').next().map(str::to_owned);
        let notice = if is(Reason::AwaitingApproval)
            && first_word(&now.message) != first_word(old_message)
        {
            Notice::normal(Reason::AwaitingApproval.as_str(), &now.message)
        } else if is(Reason::InvalidInput) && now.message != old_message {
            Notice::warning(Reason::InvalidInput.as_str(), &now.message)
        } else if let Some(reason) = [Reason::Contested, Reason::Error]
            .into_iter()
            .find(|r| is(*r) && now.reason != old_reason)
        {
            Notice::warning(reason.as_str(), &now.message)
        } else if now.type_ == ConditionType::Profile.as_str()
            && is(Reason::Complete)
            && !now.message.is_empty()
            && now.message != old_message
        {
            Notice::warning("ProfileWarning", &now.message)
        } else {
            continue;
        };
        notices.push(notice);
    }
    notices
}
