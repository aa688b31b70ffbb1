//! The revisions on record: what each has moved, who wanted it, and how it has ended.

use platform_mesh_subroutines::object::Kind;
use std::collections::BTreeSet;

use jiff::Timestamp;
use platform_mesh_api::PlatformMesh;
use platform_mesh_subroutines::model::content::{
    Approver, Cause, Counts, HandledRetry, Revision, RevisionOutcome,
};
use platform_mesh_subroutines::model::revision::{History, Plan};
use platform_mesh_subroutines::settings::KcpSettings;
use serde::Serialize;

const NAMED_COMPONENTS: usize = 4;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HistoryRow {
    pub revision: i64,
    pub in_force: bool,
    pub was_ready: bool,
    pub created: Option<Timestamp>,
    /// The version of the platform's own OCM component.
    pub version: Option<String>,
    pub cause: Option<Cause>,
    pub counts: Option<Counts>,
    pub outcome: Option<RevisionOutcome>,
    /// What has failed of the revision's change.
    pub failure: Option<String>,
    pub approver: Option<Approver>,
    /// Who has run `rollback`.
    pub requester: Option<Approver>,
    pub retries: Vec<RetryRow>,
    pub commit: Option<String>,
    /// The components that got other content while the revision was in force. `None` without the revision before.
    pub moved: Option<BTreeSet<String>>,
    pub summary: String,
}

#[derive(Serialize)]
pub(crate) struct RetryRow {
    /// The value of the retry annotation.
    pub request: String,
    pub by: Option<Approver>,
}

/// Oldest first. Only two revisions are open at a time.
pub(crate) fn rows(
    history: &History,
    mesh: &PlatformMesh,
    were_ready: &BTreeSet<i64>,
) -> Vec<HistoryRow> {
    let (mut rows, mut previous, mut retries) =
        (Vec::<HistoryRow>::new(), None::<Revision>, Vec::<HandledRetry>::new());
    let mut failure_in_force = None;
    for (number, opened) in
        history.numbers().filter_map(|number| Some((number, history.open(number)?)))
    {
        let before = previous.take().filter(|before| before.number + 1 == number);
        let mut row = opened.as_ref().map_or_else(
            |why| HistoryRow { summary: why.to_string(), ..HistoryRow::default() },
            |revision| row_of(before.as_ref(), revision),
        );
        (row.revision, row.in_force, row.was_ready) =
            (number, history.newest() == Some(number), were_ready.contains(&number));
        if let Ok(revision) = opened {
            // A revision cannot store how it ends, so the next revision has that.
            if let Some(earlier) = rows.last_mut().filter(|earlier| earlier.revision + 1 == number)
            {
                earlier.outcome = RevisionOutcome::before(&revision);
            }
            let blamed = revision.previous_failure_of.unwrap_or(number - 1);
            blame(
                &mut rows,
                Some(blamed).zip(revision.previous_failure.clone()),
                RevisionOutcome::Failed,
            );
            let undone = revision.undone().map(|it| (it.rollout(), it.message.clone()));
            blame(&mut rows, undone, RevisionOutcome::RolledBack);
            if row.in_force {
                row.outcome =
                    mesh.status.as_ref().map(|status| RevisionOutcome::so_far(&revision, status));
                failure_in_force = revision.failure(mesh.status.as_ref());
            }
            retries.extend(Vec::from_iter(
                revision.progress.retries.iter().filter(|retry| !retries.contains(retry)).cloned(),
            ));
            previous = Some(revision);
        }
        rows.push(row);
    }
    blame(&mut rows, failure_in_force, RevisionOutcome::Failed);
    for row in &mut rows {
        let own = retries.extract_if(.., |retry| retry.revision == row.revision);
        row.retries = own.map(|retry| RetryRow { request: retry.token, by: retry.by }).collect();
        if row.was_ready {
            row.outcome = Some(RevisionOutcome::Ready);
        }
    }
    rows
}

/// Notes a `failure` in the row of the revision that has brought it.
fn blame(rows: &mut [HistoryRow], failure: Option<(i64, String)>, outcome: RevisionOutcome) {
    if let Some((number, message)) = failure
        && let Some(row) = rows.iter_mut().find(|row| row.revision == number)
    {
        (row.failure, row.outcome) = (Some(message), Some(outcome));
    }
}

fn row_of(before: Option<&Revision>, revision: &Revision) -> HistoryRow {
    let mut summary = match &revision.cause {
        Cause::Change if revision.number == 1 => "install".into(),
        Cause::Change => "change".into(),
        Cause::Approval { plan } => format!("approved {plan}"),
        Cause::AutomaticRollback { to } => format!("automatic rollback to {to}"),
        Cause::Rollback { to } => format!("rollback to {to}"),
        Cause::Rebuild => "rebuilt after a loss".into(),
        Cause::Takeover => "taken over from the Go operator".into(),
    };
    let plan = before.map(|before| {
        Plan::new(Some(&before.given()), &revision.given().content, &KcpSettings::default())
    });
    let moved = plan.as_ref().map(|plan| {
        let changed = plan
            .changes
            .iter()
            .filter(|change| change.target.kind != Kind::APP_PROJECT)
            .map(|change| &change.target.key);
        BTreeSet::from_iter(
            changed
                .chain(plan.policies.iter().map(|(key, ..)| key))
                .chain(plan.safeguards.iter().map(|change| &change.component))
                .map(|key| key.name().to_owned()),
        )
    });
    let mut names = Vec::from_iter(moved.iter().flatten().take(NAMED_COMPONENTS).cloned());
    let others = moved.iter().flatten().count() - names.len();
    names.extend((others > 0).then(|| format!("{others} more")));
    names.extend(plan.and_then(|plan| plan.settings).map(|_| "settings".into()));
    if !names.is_empty() {
        summary += &format!(": {}", names.join(", "));
    }
    HistoryRow {
        created: Some(revision.created),
        version: revision.version.clone(),
        cause: Some(revision.cause.clone()),
        counts: Some(revision.counts),
        approver: revision.approver.clone(),
        requester: revision.requester.clone(),
        commit: revision.commit.clone(),
        moved,
        summary,
        ..HistoryRow::default()
    }
}
