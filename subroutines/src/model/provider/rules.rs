//! How a provider's objects are compared.

use crate::model::flux::AWAITING_CHART;
use crate::model::flux::first_install::FAILED_INSTALL;
use platform_mesh_api::EXPIRING_TOKEN_ANNOTATION;
use serde_json::Value;

use crate::base::is_on;
use crate::go_operator;
use crate::model::managers::is_operator;
use crate::model::release::helm_release;
use crate::model::{flux, ocm};
use crate::object::{Kind, Live, Rules};

const RELEASE: Rules = Rules { is_default: stays, ..helm_release::KIND.rules };
const SOURCE: Rules = Rules { is_default: stays, ..flux::SOURCE_RULES };
const OCM: Rules = Rules { is_default: stays, ..ocm::RESOURCE_RULES };
const IN_KCP: Rules = Rules { is_default: stays, ..Rules::DEFAULT };

pub(crate) fn rules(kind: Kind) -> &'static Rules {
    match kind {
        Kind::HELM_RELEASE => &RELEASE,
        Kind::OCI_REPOSITORY | Kind::HELM_REPOSITORY => &SOURCE,
        Kind::OCM_REPOSITORY | Kind::OCM_COMPONENT | Kind::RESOURCE => &OCM,
        Kind::SECRET => &Rules::DEFAULT,
        _ => &IN_KCP,
    }
}

/// The Go operator's plain creates made it the manager of every default too. So only the fields that
/// can leave a provider's spec, or that delivery adds for a while, are ever removed.
fn stays(field: &[&str], value: &Value) -> bool {
    match field {
        ["spec", "values"] => !is_on(value),
        ["spec", "values" | "kubeConfig" | "chartRef" | "type" | "hostOverride", ..]
        | ["spec", "install" | "upgrade", ..]
        | ["spec", "chart" | "suspend"]
        | ["spec", "ref", "digest"]
        | ["spec", "resource", "byReference", "referencePath", ..]
        | [
            "metadata",
            "annotations",
            EXPIRING_TOKEN_ANNOTATION | AWAITING_CHART | FAILED_INSTALL,
        ] => false,
        _ => true,
    }
}

/// Whether the fields of `manager` count as the operator's, on an object that a provider owns.
pub(crate) fn is_own_manager(live: &Live, manager: &str) -> bool {
    [Kind::PROVIDER, Kind::MANAGED_PROVIDER].iter().any(|kind| kind.has_manager(manager))
        || go_operator::is_go_provider_manager(manager)
        || is_operator(live, manager)
}
