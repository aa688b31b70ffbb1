//! Flux's Kustomization, which applies manifests from git. Only `infra.gatewayApi` uses this kind.

use serde_json::json;

use super::installation::{Installation, kubeconfig_of, last_part, renaming_by, text_or};
use super::kind::{
    ReleaseInput, ReleaseKind, ReleaseSpec, is_unseen_by_flux, prepare_flux_deletion,
};
use crate::model::flux;
use crate::model::flux::health::{Attempt, Judge, not_picked_up, with_ready_condition};
use crate::model::health::{Health, State};
use crate::model::ocm::USE_A_PIN;
use crate::model::technology::Technology;
use crate::object::{DesiredObject, Kind, Rules, kinds};

kinds! { KUSTOMIZATION = "kustomize.toolkit.fluxcd.io/v1" "Kustomization" "kustomizations" true; }

pub(crate) const KIND: ReleaseKind = ReleaseKind {
    kind: Kind::KUSTOMIZATION,
    technology: Technology::Flux,
    read_service: |_| None,
    waits_for_own_kind: false,
    health: |objects| {
        flux::health::release_health(objects, &Judge { rules: &RULES, has_tried, health })
    },
    installation: |kustomization, source| Installation {
        namespace: text_or(kustomization, "/spec/targetNamespace", ""),
        chart: Some(last_part(kustomization, "/spec/path"))
            .filter(|part| !part.is_empty())
            .unwrap_or(".".into()),
        repository: last_part(source, "/spec/url"),
        is_remote: kustomization["spec"]["kubeConfig"].is_object(),
        kubeconfig: kubeconfig_of(kustomization),
        renaming: renaming_by(
            kustomization,
            &["/spec/targetNamespace", "/spec/namePrefix", "/spec/nameSuffix"],
        ),
        ..Installation::default()
    },
    looks_rendered: |body| body["spec"]["sourceRef"]["name"] == body["metadata"]["name"],
    storage_key: None,
    order_field: None,
    is_unseen: is_unseen_by_flux,
    prepare_deletion: prepare_flux_deletion,
    version: &[],
    finalizers: &[],
    rules: RULES,
    request: |_, _| None,
    retry: flux::retry_request,
    apply_again: flux::retry_request,
    set_versions: None,
};

const RULES: Rules = Rules {
    suspend: Some("suspend"),
    reserved: &[(&["sourceRef"], USE_A_PIN)],
    spec_keys: "commonMetadata components decryption deletionPolicy dependsOn force healthCheckExprs \
        healthChecks images interval kubeConfig namePrefix nameSuffix patches path postBuild prune \
        retryInterval serviceAccountName sourceRef suspend targetNamespace timeout wait",
    sensitive: &["/spec/postBuild/substitute", "/spec/patches"],
    public: &["/spec/targetNamespace", "/status/lastAttemptedRevision"],
    ..flux::RULES
};

pub(crate) struct KustomizationSpec {
    pub interval: String,
    pub path: Option<String>,
}

impl ReleaseSpec for KustomizationSpec {
    fn kind(&self) -> &'static ReleaseKind {
        &KIND
    }

    fn render(&self, input: ReleaseInput<'_>) -> DesiredObject {
        let mut spec = json!({
            "interval": self.interval,
            "force": false,
            "prune": true,
            "sourceRef": {"kind": Kind::GIT_REPOSITORY.name(), "name": input.key.name()},
        });
        if let Some(path) = &self.path {
            spec["path"] = path.as_str().into();
        }
        input.flux_object(Kind::KUSTOMIZATION, spec)
    }
}

fn health(health: Health, attempt: &Attempt<'_>) -> Health {
    let (status, revision) = (attempt.release, attempt.source_revision);
    let health = with_ready_condition(health, status);
    let is_applied = status.is_observed && has_tried(attempt);
    match health.state {
        // `Ready` is Unknown during every run, also the one at each interval.
        State::Progressing if health.is_in_a_try && is_applied => health.with(State::Ready, "", ""),
        State::Ready if !is_applied => not_picked_up(health),
        // Flux had the artifact, so this is a failure and no wait. For example, the path does not exist.
        State::Progressing if health.reason == "ArtifactFailed" && status.will_retry => {
            Health { state: State::Failed, ..health }
        }
        State::Failed if status.will_retry && status.attempted_revision != revision => {
            not_picked_up(health)
        }
        _ => health,
    }
}

fn has_tried(attempt: &Attempt<'_>) -> bool {
    attempt.release.applied_revision == attempt.source_revision
}
