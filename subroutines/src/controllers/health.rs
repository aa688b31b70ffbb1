//! Reading a release together with what its chart comes through.

use std::sync::Arc;

use crate::model::health::{Health, ReleaseObjects, State};
use crate::model::release;
use crate::object::ObjectRef;
use crate::runtime::cluster::{Cluster, Failure, Reader};

/// The health of a release; `None` if it does not exist.
pub(super) async fn read_health(
    reader: &Reader,
    cluster: &Arc<Cluster>,
    target: &ObjectRef,
) -> Result<Option<Health>, Failure> {
    let kind = target.kind;
    let Some(live) = reader.get(cluster, target).await? else { return Ok(None) };
    let source = match release::source_of(kind, &live) {
        Some(source) => reader.get(cluster, &source).await?,
        None => None,
    };
    let objects =
        ReleaseObjects { kind, release: &live, source: source.as_deref(), helm_chart: None };
    let health = release::health(objects);

    // HelmCharts are watched only while one may explain a wait. Where RBAC does not allow it, the
    // wait goes without its cause.
    if health.state == State::Progressing
        && let Some(chart) = release::helm_chart_of(kind, &live)
        && let Ok(Some(chart)) = reader.get(cluster, &chart).await
    {
        return Ok(Some(release::health(ReleaseObjects { helm_chart: Some(&chart), ..objects })));
    }
    Ok(Some(health))
}
