//! The statuses are shaped like those in `e2e/fixtures`, with the moments between two patches.

use serde_json::{Value, json};

use super::*;
use crate::base::merge;
use crate::model::argo::status::StaleSync;
use crate::model::flux;
use crate::model::health::State;

/// An object at generation 2. A condition is `Type=Status/Reason`, with `@1` for an old generation.
fn live(spec: Value, conditions: &str, mut status: Value) -> Live {
    let condition = |text: &str| {
        let (text, generation) = text.strip_suffix("@1").map_or((text, 2), |text| (text, 1));
        let [type_, status, reason] = text.split(['=', '/']).collect::<Vec<_>>()[..] else {
            panic!("{text}")
        };
        json!({
            "type": type_, "status": status, "reason": reason, "observedGeneration": generation,
            "message": format!("{reason} with hunter2"),
        })
    };
    status["conditions"] = conditions.split_whitespace().map(condition).collect();
    let metadata = json!({"namespace": "ns", "name": "api", "generation": 2});
    Live::from_value(&json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn source_at(revision: &str, conditions: &str) -> Live {
    live(
        json!({}),
        conditions,
        json!({"observedGeneration": 2, "artifact": {"revision": revision}}),
    )
}

fn judge(kind: Kind, release: &Live, source: &Live) -> Health {
    health(ReleaseObjects { kind, release, source: Some(source), helm_chart: None })
}

fn verdict(health: &Health) -> String {
    format!("{:?} {} {}", health.state, health.object.kind, health.reason).trim_end().to_owned()
}

/// A release of an OCI chart that last tried `digest`, and has failed this often.
fn oci_release(digest: &str, failures: u8, conditions: &str) -> Live {
    let spec =
        json!({"chartRef": {"kind": "OCIRepository", "name": "api"}, "values": {"pw": "hunter2"}});
    let status = json!({
        "lastAttemptedGeneration": 2, "lastAttemptedRevisionDigest": format!("sha256:{digest}"),
        "upgradeFailures": failures,
    });
    live(spec, conditions, status)
}

const NOT_YET: &str = "Progressing HelmRelease Flux has not applied the new revision yet";
const ROLLED_BACK: &str =
    "Ready=False/RollbackSucceeded Released=False/UpgradeFailed Remediated=True/RollbackSucceeded";

#[test]
fn a_helm_release_is_judged_by_its_attempt_at_the_chart_of_its_source() {
    let source = source_at("2.0.0@sha256:new", "Ready=True/Succeeded");
    let stalled = format!("{ROLLED_BACK} Stalled=True/RetriesExceeded");
    let retrying = "Ready=Unknown/Progressing Released=False/UpgradeFailed";
    for (digest, failures, conditions, expected) in [
        ("new", 0, "Ready=True/UpgradeSucceeded", "Ready HelmRelease"),
        ("old", 0, "Ready=True/UpgradeSucceeded", NOT_YET),
        ("new", 0, "Ready=True/UpgradeSucceeded@1", "Progressing HelmRelease not reconciled yet"),
        (
            "new",
            0,
            "Ready=False/UpgradeFailed Released=False/UpgradeFailed",
            "Failed HelmRelease UpgradeFailed",
        ),
        ("new", 1, ROLLED_BACK, "Failed HelmRelease UpgradeFailed"),
        ("new", 1, retrying, "Failed HelmRelease UpgradeFailed"),
        ("new", 4, &stalled, "Stalled HelmRelease UpgradeFailed"),
        // The previous chart's failure does not count for the new chart.
        ("old", 4, &stalled, NOT_YET),
        ("new", 0, retrying, "Progressing HelmRelease Progressing"),
        ("old", 0, "Ready=False/ChartMutateError", "Failed HelmRelease ChartMutateError"),
        (
            "old",
            0,
            "Ready=False/AccessDenied Stalled=True/AccessDenied",
            "Stalled HelmRelease AccessDenied",
        ),
        ("old", 0, "Ready=False/DependencyNotReady", "Progressing HelmRelease DependencyNotReady"),
        // Helm tests the release that it has rolled back.
        ("new", 0, "Ready=False/RollbackSucceeded Remediated=True/RollbackSucceeded@1", NOT_YET),
        ("old", 0, "Ready=False/ArtifactFailed", "Progressing HelmRelease ArtifactFailed"),
    ] {
        let found = judge(Kind::HELM_RELEASE, &oci_release(digest, failures, conditions), &source);
        assert_eq!(verdict(&found), expected, "{digest} {conditions}");
    }
}

#[test]
fn a_chart_that_helm_cannot_load_is_a_failure_and_a_download_that_fails_is_a_wait() {
    for (cause, expected) in [
        (
            "decompressed chart file \"big\" is larger than the maximum file size 5242880",
            State::Failed,
        ),
        ("GET http://source/chart.tgz giving up after 10 attempt(s)", State::Progressing),
    ] {
        let mut release: Value =
            oci_release("old", 0, "Ready=False/ArtifactFailed").decode().unwrap();
        release["status"]["conditions"][0]["message"] =
            format!("Could not load chart: {cause}").into();
        let source = source_at("sha256:new", "Ready=True/Succeeded");
        assert_eq!(
            judge(Kind::HELM_RELEASE, &Live::from_value(&release).unwrap(), &source).state,
            expected
        );
    }
}

#[test]
fn the_cause_is_helms_and_has_no_value() {
    let source = source_at("sha256:new", "Ready=True/Succeeded");
    let found = judge(Kind::HELM_RELEASE, &oci_release("new", 1, ROLLED_BACK), &source);
    assert_eq!(found.cause(), "UpgradeFailed: UpgradeFailed with <value>");
}

#[test]
fn a_source_fails_a_release_only_if_it_lacks_the_current_artifact() {
    let release = oci_release("old", 0, "Ready=True/InstallSucceeded");
    let judged = |source| verdict(&judge(Kind::HELM_RELEASE, &release, &source));
    let failing = "Ready=False/PullFailed";
    assert_eq!(judged(source_at("sha256:old", failing)), "Ready OCIRepository PullFailed");
    let behind = json!({"observedGeneration": 1, "artifact": {"revision": "sha256:old"}});
    assert_eq!(judged(live(json!({}), failing, behind.clone())), "Failed OCIRepository PullFailed");
    assert_eq!(
        judged(live(json!({}), "Ready=True/Succeeded", behind)),
        "Progressing OCIRepository not reconciled yet"
    );
    let invalid = "Ready=False/URLInvalid Stalled=True/URLInvalid";
    assert_eq!(judged(source_at("sha256:old", invalid)), "Stalled OCIRepository URLInvalid");
}

fn from_template(template: &Value, tried: &str) -> Live {
    let status = json!({"lastAttemptedGeneration": 2, "lastAttemptedRevision": tried});
    live(json!({"chart": {"spec": template}}), "Ready=True/UpgradeSucceeded", status)
}

#[test]
fn a_git_chart_must_have_the_commit_and_a_helm_chart_the_version() {
    let git = json!({"reconcileStrategy": "Revision", "sourceRef": {"kind": "GitRepository"}});
    let helm = |version| json!({"version": version, "sourceRef": {"kind": "HelmRepository"}});
    let commit = source_at("sha1:0123456789abcdef", "Ready=True/Succeeded");
    let never_reconciled = live(json!({"type": "oci"}), "", json!({}));
    for (template, source, tried, is_ready) in [
        (&git, &commit, "0.1.0+0123456789ab", true),
        (&git, &commit, "0.1.0+ffffffffffff", false),
        (&helm("2.0.0"), &never_reconciled, "v2.0.0+build", true),
        (&helm("2.0.0"), &never_reconciled, "1.0.0", false),
        (&helm("2.x"), &never_reconciled, "2.3.0", true),
    ] {
        let found = judge(Kind::HELM_RELEASE, &from_template(template, tried), source);
        assert_eq!(found.state == State::Ready, is_ready, "{template} {tried}");
    }
}

#[test]
fn a_missing_chart_has_failed_only_once_the_index_has_been_fetched_again() {
    let template = json!({"version": "2.0.0", "sourceRef": {"kind": "HelmRepository"}});
    let release = from_template(&template, "1.0.0");
    let conditions = "Ready=False/InvalidChartReference Stalled=True/InvalidChartReference";
    let chart = live(template, conditions, json!({"observedSourceArtifactRevision": "first"}));
    let judged_with = |spec: Value, index: &str, handled: &str| {
        let status = json!({"observedGeneration": 2, "artifact": {"revision": index}, "lastHandledReconcileAt": handled});
        let source = live(spec, "Ready=True/Succeeded", status);
        health(ReleaseObjects {
            kind: Kind::HELM_RELEASE,
            release: &release,
            source: Some(&source),
            helm_chart: Some(&chart),
        })
    };
    let judged = |index: &str, handled: &str| judged_with(json!({}), index, handled);
    let waiting = judged("first", "");
    assert_eq!(waiting.state, State::Progressing);
    let request = waiting.index_request.unwrap();
    assert_eq!(verdict(&judged("second", &request)), NOT_YET);

    let stalled = "Stalled HelmChart InvalidChartReference";
    assert_eq!(verdict(&judged("first", &request)), stalled);
    let for_an_unwritten_version = flux::index_token("3.0.0", &release);
    assert_eq!(verdict(&judged("first", &for_an_unwritten_version)), stalled);
    assert_eq!(verdict(&judged_with(json!({"suspend": true}), "first", "")), stalled);
}

#[test]
fn a_kustomization_keeps_its_state_through_each_run() {
    let source = source_at("sha1:new", "Ready=True/Succeeded");
    let judged = |tried: &str, applied: &str, conditions: &str| {
        let status = json!({"observedGeneration": 2, "lastAttemptedRevision": tried, "lastAppliedRevision": applied});
        let release = live(json!({"sourceRef": {"kind": "GitRepository"}}), conditions, status);
        judge(Kind::KUSTOMIZATION, &release, &source)
    };
    let (old, new, running) = ("sha1:old", "sha1:new", "Ready=Unknown/Progressing");
    let failing = "Ready=False/BuildFailed Reconciling=True/ProgressingWithRetry";
    assert_eq!(judged(new, new, running).state, State::Ready);
    assert_eq!(judged(old, old, "Ready=True/Succeeded").state, State::Progressing);
    assert_eq!(judged(old, old, failing).state, State::Progressing);
    assert_eq!(judged(old, old, "Ready=False/ArtifactFailed").state, State::Progressing);
    let no_such_path = "Ready=False/ArtifactFailed Reconciling=True/ProgressingWithRetry";
    assert_eq!(judged(old, old, no_such_path).state, State::Failed);

    let failed = judged(new, old, failing);
    assert_eq!(
        (failed.state, judged(new, old, running).state),
        (State::Failed, State::Progressing)
    );
    assert_eq!(judged(new, old, running).after(Some(&failed)), failed);
    assert_eq!(judged(new, new, "Ready=True/Succeeded").after(Some(&failed)).state, State::Ready);
}

/// An Application that is synced and healthy, but for `changes`.
fn application(changes: Value) -> Live {
    let (source, destination) =
        (json!({"chart": "api", "targetRevision": "2"}), json!({"namespace": "ns"}));
    let request = json!({"sync": {"source": source}, "initiatedBy": {"automated": true}});
    let mut object = json!({
        "metadata": {"namespace": "ns", "name": "api"},
        "spec": {"source": source, "destination": destination},
        "status": {
            "sync": {"status": "Synced", "comparedTo": {"source": source, "destination": destination}},
            "health": {"status": "Healthy"},
            "operationState": {"phase": "Succeeded", "operation": request, "startedAt": "then"},
        },
    });
    merge(&mut object, changes);
    Live::from_value(&object).unwrap()
}

#[test]
fn an_application_is_judged_by_its_conditions_and_its_operation() {
    let operation = |state: Value| json!({"status": {"operationState": state}});
    let error = |type_: &str| json!({"status": {"conditions": [{"type": type_}]}});
    let sync_error =
        |text: &str| json!({"status": {"conditions": [{"type": "SyncError", "message": text}]}});
    let mut never_synced = error("ComparisonError");
    never_synced["status"]["operationState"] = Value::Null;
    let of_another =
        json!({"phase": "Failed", "operation": {"sync": {"source": {"targetRevision": "1"}}}});
    for (changes, expected) in [
        (json!({}), State::Ready),
        (json!({"spec": {"source": {"helm": {"parameters": []}}}}), State::Ready),
        (json!({"spec": {"source": {"chart": "other"}}}), State::Progressing),
        (json!({"spec": {"destination": {"namespace": "other"}}}), State::Progressing),
        (json!({"status": null}), State::Progressing),
        // A PostSync hook runs, and then fails.
        (
            json!({"operation": {}, "status": {"operationState": {"phase": "Running"}}}),
            State::Progressing,
        ),
        (operation(json!({"phase": "Running", "retryCount": 1})), State::Failed),
        (operation(json!({"phase": "Failed"})), State::Stalled),
        // The hooks of the failed sync may never have run.
        (operation(of_another), State::Progressing),
        (json!({"status": {"health": {"status": "Degraded"}}}), State::Failed),
        (error("InvalidSpecError"), State::Failed),
        (sync_error("Skipping sync attempt to [2]: auto-sync will wipe out all"), State::Failed),
        // A retry has succeeded since.
        (sync_error("Failed last sync attempt to [2]: forbidden"), State::Ready),
        (error("OrphanedResourceWarning"), State::Ready),
        (error("ComparisonError"), State::Ready),
        (never_synced, State::Failed),
    ] {
        assert_eq!(
            application::observe(&application(changes.clone())).health.state,
            expected,
            "{changes}"
        );
    }
}

#[test]
fn only_an_automatic_sync_of_another_spec_that_has_failed_is_ended() {
    let stale = |state: Value| {
        let mut changes = json!({"status": {"operationState": state}});
        merge(
            &mut changes,
            json!({"spec": {"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}}}),
        );
        application::observe(&application(changes)).stale_sync.clone()
    };
    let retrying = json!({"phase": "Running", "retryCount": 2});
    assert_eq!(stale(retrying.clone()), Some(StaleSync::Stuck { started_at: "then".into() }));
    let Some(StaleSync::Unfinished { operation, .. }) = stale(json!({"phase": "Failed"})) else {
        panic!("no sync is asked for");
    };
    assert_eq!(operation["sync"]["syncOptions"], json!(["ServerSideApply=true"]));
    assert_eq!(stale(json!({"phase": "Failed", "operation": operation})), None);
    let migration = json!({"resources": [{"hookType": "PreSync", "hookPhase": "Running"}]});
    let in_a_hook =
        stale(json!({"phase": "Running", "retryCount": 2, "syncResult": migration})).unwrap();
    assert!(in_a_hook.request(false).is_none() && in_a_hook.request(true).is_some());
    let waiting =
        json!({"phase": "Running", "message": "waiting for healthy state of apps/StatefulSet/db"});
    assert_eq!(stale(waiting), Some(StaleSync::Stuck { started_at: "then".into() }));
    assert_eq!(stale(json!({"phase": "Running"})), None);
    assert_eq!(
        stale(json!({"phase": "Failed", "operation": {"initiatedBy": {"automated": false}}})),
        None
    );
    assert_eq!(
        application::observe(&application(json!({"status": {"operationState": retrying}})))
            .stale_sync,
        None
    );
}

#[test]
fn a_failed_poll_is_a_warning_for_a_source_that_was_ready_without_a_sync() {
    let unsynced = |version: &str, conditions: Value| {
        let source = json!({"targetRevision": version});
        let status = json!({"conditions": conditions, "sync": {"comparedTo": {"source": source}}});
        application::observe(&application(json!({"spec": {"source": source}, "status": status})))
            .health
            .clone()
    };
    let (ready, error) = (unsynced("3", json!([])), json!([{"type": "ComparisonError"}]));
    let warned = unsynced("3", error.clone()).after(Some(&ready));
    assert_eq!((warned.state, warned.reason.as_str()), (State::Ready, "ComparisonError"));
    assert_eq!(unsynced("3", error.clone()).after(Some(&warned)), warned);
    assert_eq!(unsynced("4", error).after(Some(&warned)).state, State::Failed);
}
