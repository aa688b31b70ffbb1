//! What Flux's kinds of release share: their sources, and the way that Flux reports health.

pub(crate) mod health;
mod source;
pub(crate) mod status;

pub(crate) use source::{SOURCE_KINDS, SOURCE_VERSION, index_request, source};

use crate::object::Rules;

/// The annotation that makes Flux reconcile an object at once.
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// For every kind of Flux's. A request to reconcile is made once, and is never desired state.
pub(crate) const RULES: Rules =
    Rules { ignored: &[&["metadata", "annotations", REQUESTED_AT]], ..Rules::DEFAULT };

pub(crate) const SOURCE_RULES: Rules = Rules {
    // Flux prefers some of them to the tag.
    exclusive: &[
        &["spec", "ref", "digest"],
        &["spec", "ref", "semver"],
        &["spec", "ref", "name"],
        &["spec", "ref", "branch"],
    ],
    ..RULES
};
