//! What Flux's kinds of release share: their sources, and the way that Flux reports health.

pub(crate) mod first_install;
pub(crate) mod health;
mod requests;
mod source;
pub(crate) mod status;
pub(crate) mod takeover;
mod version;

pub(crate) use requests::{
    awaits_index, force_request, index_request, index_token, retry_request, suspension_request,
};
pub(crate) use source::{SOURCE_KINDS, SOURCE_VERSION, source};
pub(crate) use version::FluxVersion;

use crate::model::ocm::USE_A_PIN;
use crate::object::{OWNER_REFERENCES, Rules};

/// The annotation that makes Flux reconcile an object at once.
pub(crate) const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// Gives a HelmRelease new retries, if set to the same value as [`REQUESTED_AT`].
pub(crate) const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
/// Makes Helm upgrade a release that is up to date, if set to the same value as [`REQUESTED_AT`].
pub(crate) const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
/// On a release that the operator has suspended until Flux has the chart of this version.
pub(crate) const AWAITING_CHART: &str = "core.platform-mesh.io/awaiting-chart";

/// On a release of any kind: its objects that own claims and are of no guarded kind, each as `Kind.group/name`. The list only
/// grows, since it also tells among which kinds to look for what the release has dropped.
pub(crate) const CLAIM_OWNERS: &str = "core.platform-mesh.io/claim-owners";
/// On a release of any kind: its StatefulSets that had `whenScaled: Delete`, in the same form.
pub(crate) const RETAINS_CLAIMS: &str = "core.platform-mesh.io/retains-claims";
/// On a release that has got the guard's patches ahead of a change, until Flux has applied them.
pub(crate) const AWAITING_GUARD: &str = "core.platform-mesh.io/awaiting-guard";
/// On a HelmRelease that takes over objects which exist: its [`takeover::Takeover`].
pub(crate) const TAKES_OBJECTS: &str = "core.platform-mesh.io/takes-objects";

/// The rules for every Flux kind. A request to reconcile is made once, and is never desired state.
pub(crate) const RULES: Rules = Rules {
    ignored: &[
        &["metadata", "annotations", REQUESTED_AT],
        &["metadata", "annotations", RESET_AT],
        &["metadata", "annotations", FORCE_AT],
        &["metadata", "annotations", CLAIM_OWNERS],
        &["metadata", "annotations", RETAINS_CLAIMS],
        &["metadata", "annotations", AWAITING_GUARD],
        &["metadata", "annotations", TAKES_OBJECTS],
    ],
    exclusive: &[OWNER_REFERENCES],
    is_stamped: true,
    ..Rules::DEFAULT
};

pub(crate) const SOURCE_RULES: Rules = Rules {
    // Flux prefers some of these `ref` fields to the tag.
    exclusive: &[
        &["spec", "ref", "digest"],
        &["spec", "ref", "semver"],
        &["spec", "ref", "name"],
        &["spec", "ref", "branch"],
        OWNER_REFERENCES,
    ],
    reserved: &[(&["ref"], USE_A_PIN), (&["suspend"], USE_A_PIN)],
    spec_keys: "accessFrom certSecretRef ignore include insecure interval layerSelector \
        passCredentials provider proxySecretRef recurseSubmodules ref secretRef serviceAccountName \
        sparseCheckout suspend timeout type url verify",
    ..RULES
};

/// The `chartNameChangeStrategy` with which Flux does not reinstall.
pub(crate) const IN_PLACE: &str = "InPlaceUpdate";
/// The default `install.remediation.retries` that the operator renders.
pub(crate) const FOR_EVER: i64 = -1;
