//! One size of platform: the operator, then the floor, each on a new control plane.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use platform_mesh_e2e::kinds::DELIVERED;
use platform_mesh_e2e::{Build, Operator, Platform, Request};
use serde::Serialize;

use crate::floor;
use crate::observe::{bootstrap, edits_by_operator, usage};
use crate::report::Samples;
use crate::workload::Workload;

const SETTLED: Duration = Duration::from_secs(3);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub name: String,
    pub objects: usize,
    pub bootstrap_ms: Samples,
    pub bootstrap_floor_ms: Samples,
    pub edit_ms: Samples,
    pub edit_floor_ms: Samples,
    pub writes_per_object: Samples,
    pub status_writes: Samples,
    /// Of the latest bootstrap.
    pub requests_by_verb: BTreeMap<String, usize>,
    pub settled_requests: Samples,
    pub bootstrap_cpu_ms: Samples,
    pub peak_mib: Samples,
}

pub async fn start_operator(platform: &Platform) -> Result<Operator> {
    platform.operator().build(Build::Release).quiet().start().await
}

impl Comparison {
    pub fn new(workload: &Workload) -> Self {
        Self { name: workload.name.clone(), ..Self::default() }
    }

    pub async fn add_run(&mut self, workload: &Workload, edits: u16) -> Result<()> {
        let platform = workload.platform().await?;
        let operator = start_operator(&platform).await?;

        let (mark, (idle_cpu, _)) = (platform.audit.mark(), usage(operator.pid())?);
        let (took, status) = bootstrap(&platform, workload).await?;
        self.bootstrap_ms.0.push(took);
        self.bootstrap_cpu_ms.0.push(usage(operator.pid())?.0 - idle_cpu);
        let (requests, objects) =
            (platform.audit.requests_since(mark).await?, platform.delivered().await?);
        self.count(&requests, objects.len());

        self.edit_ms.0.extend(edits_by_operator(&platform, workload, 0..edits).await?);
        let mark = platform.audit.mark();
        tokio::time::sleep(SETTLED).await;
        let settled = platform.audit.requests_since(mark).await?;
        self.settled_requests
            .0
            .push(settled.iter().filter(|r| r.verb != "watch" && !r.is_lease()).count() as f64);
        self.peak_mib.0.push(usage(operator.pid())?.1);
        drop((operator, platform));

        let (bootstrap, edits) = floor::measure(workload, &objects, status, edits).await?;
        self.bootstrap_floor_ms.0.push(bootstrap);
        self.edit_floor_ms.0.extend(edits);
        Ok(())
    }

    fn count(&mut self, requests: &[Request], objects: usize) {
        let writes = || requests.iter().filter(|request| request.is_write());
        let delivered =
            writes().filter(|write| DELIVERED.iter().any(|kind| kind.plural == write.resource));
        self.objects = objects;
        self.writes_per_object.0.push(delivered.count() as f64 / objects as f64);
        self.status_writes
            .0
            .push(writes().filter(|write| write.subresource == "status").count() as f64);
        self.requests_by_verb.clear();
        for request in requests {
            *self.requests_by_verb.entry(request.verb.clone()).or_default() += 1;
        }
    }
}
