//! A whole delivery, and the reports at its end.

use super::WorkloadMemory;
use super::courier::Delivery;
use super::releases::ReleaseOrder;
use super::report::{ComponentReport, Reports};
use crate::model::content::Content;
use crate::model::flux::SOURCE_KINDS;
use crate::object::DesiredObject;

impl Delivery<'_> {
    /// Writes the sources, then the releases, and reads the releases' health. A caller that wants a
    /// condition for each step makes these calls itself. `earlier` are the reports of the previous pass.
    pub async fn deliver(
        &self,
        content: &Content,
        earlier: &Reports,
        memory: &WorkloadMemory,
    ) -> Reports {
        // Sources go first: Flux holds an upgrade while its source has a change that it has not seen.
        let mut reports = Reports::new();
        for kind in SOURCE_KINDS {
            reports.extend(self.write_sources(content, kind).await);
        }
        let reports = self.write_releases(content, reports, &ReleaseOrder::default()).await;
        self.with_health(content, reports, earlier, memory).await
    }

    /// Completes the `reports` of the writes, so that every component with a release has a report.
    pub async fn with_health(
        &self,
        content: &Content,
        mut reports: Reports,
        earlier: &Reports,
        memory: &WorkloadMemory,
    ) -> Reports {
        let mut complete = Vec::with_capacity(content.components.len());
        for (key, component) in &content.components {
            let Some(release) = component.release.as_ref().map(DesiredObject::target) else {
                continue;
            };
            let mut report: ComponentReport = reports.remove(key).unwrap_or_default();
            let before = earlier.get(key).and_then(|report| report.health.as_ref());
            let vitals = async {
                report.health = self.take_health(release).await?.map(|health| health.after(before));
                self.inspector.vitals((component, release), report.health.as_ref(), memory).await
            };
            report.vitals = Some(vitals.await);
            complete.push((key.clone(), report));
        }
        reports.into_iter().chain(complete).collect()
    }
}
