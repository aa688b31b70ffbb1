//! What OCM has resolved for a chart. A failure leaves OCM's earlier result in place, so a result counts only
//! if the Component and the Resource both say that it is current.

use platform_mesh_api::OcmChart;
use serde_json::Value;

use crate::controllers::providers::env::ProviderEnv;
use crate::model::ocm::{Artifact, Need, RESOURCE_RULES, SourceKind};
use crate::model::provider::ProviderChart;
use crate::object::Kind;
use crate::object::redact::controller_message;
use crate::runtime::Blocked;

pub(super) async fn resolved(
    env: &ProviderEnv<'_>,
    chart: &ProviderChart,
    ocm: &OcmChart,
) -> Result<Artifact, Blocked> {
    let waiting = |kind, cause: Option<String>| {
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        Blocked::waiting(format!("waiting for OCM to resolve {}{cause}", chart.target(kind)))
    };
    let read = async |kind| {
        env.applier
            .reader
            .get(env.home, &chart.target(kind))
            .await?
            .ok_or_else(|| waiting(kind, None))
    };
    let live = read(Kind::OCM_COMPONENT).await?;
    let (status, component) = (live.status(&live.key)?, live.decode_named::<Value>(&live.key)?);
    if let Some(ready) = status.condition("Ready").filter(|ready| ready.status != "True") {
        let cause = controller_message(
            &format!("{}: {}", ready.reason, ready.message),
            &RESOURCE_RULES,
            &component,
        );
        return Err(waiting(Kind::OCM_COMPONENT, Some(cause)));
    }
    if status.observed_generation != Some(live.generation) {
        return Err(waiting(Kind::OCM_COMPONENT, None));
    }

    let resource = read(Kind::RESOURCE).await?.as_resource();
    let answer = resource
        .answer(Need::FluxChart(SourceKind::Oci))
        .map_err(|error| waiting(Kind::RESOURCE, error.cause))?;
    // A Resource names the component at the end of its path, which has a version of its own.
    let version = component["status"]["component"]["version"].as_str();
    if ocm.reference_path.is_empty() && resource.component_version() != version {
        return Err(waiting(Kind::RESOURCE, None));
    }
    Ok(answer.artifact.by_digest())
}
