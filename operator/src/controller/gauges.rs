//! The metrics that vanish with their PlatformMesh.
//!
//! A recorder never forgets a series, so these are written to a fresh one at each scrape.

use std::collections::BTreeMap;
use std::sync::Arc;

use metrics::{Label, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use parking_lot::Mutex;
use platform_mesh_subroutines::chain::Report;
use platform_mesh_subroutines::object::Key;

#[derive(Clone, Default)]
pub(crate) struct Gauges(Arc<Mutex<BTreeMap<Key, Vec<Sample>>>>);

struct Sample {
    family: Family,
    labels: Vec<Label>,
    value: f64,
}

/// A name, less its prefix, and the help text.
type Family = (&'static str, &'static str);

const CONDITION: Family = ("condition", "1 for the status and reason that each condition has now.");
const COMPONENTS: Family = ("components", "How many components are in each state.");
const CONTESTED: Family =
    ("contested_objects", "Objects that someone else holds or keeps changing.");
const PLAN_WAITING: Family = ("plan_waiting", "1 while a plan waits for approval.");
const PENDING_REMOVAL: Family =
    ("pending_removal", "1 for each release whose removal waits for approval.");
const REVISION: Family = ("revision", "The revision in force.");
const TOKEN_EXPIRY: Family =
    ("token_expiry_timestamp_seconds", "When the token in each kubeconfig Secret expires.");

impl Gauges {
    pub fn set(&self, mesh: &Key, report: &Report) {
        let mut samples = Vec::new();
        let mut add = |family, labels: &[(&'static str, &str)], value: f64| {
            let labels = labels.iter().map(|(key, value)| Label::new(*key, value.to_string()));
            let labels =
                [Label::new("platformmesh", mesh.to_string())].into_iter().chain(labels).collect();
            samples.push(Sample { family, labels, value });
        };

        let status = &report.status;
        for c in &status.conditions {
            add(
                CONDITION,
                &[("type", &c.type_), ("status", &c.status), ("reason", &c.reason)],
                1.0,
            );
        }
        let mut states = BTreeMap::new();
        for component in &status.components {
            *states.entry(component.state).or_insert(0.0) += 1.0;
        }
        for (state, count) in states {
            add(COMPONENTS, &[("state", &format!("{state:?}"))], count);
        }
        add(CONTESTED, &[], report.contested as f64);
        add(PLAN_WAITING, &[], status.plan.is_some().into());
        for release in status.plan.iter().flat_map(|plan| &plan.removals) {
            add(PENDING_REMOVAL, &[("release", release)], 1.0);
        }
        if let Some(revision) = status.revision {
            add(REVISION, &[], revision as f64);
        }
        for (secret, expiry) in &report.tokens {
            add(TOKEN_EXPIRY, &[("secret", &secret.to_string())], expiry.as_second() as f64);
        }
        self.0.lock().insert(mesh.clone(), samples);
    }

    pub fn remove(&self, mesh: &Key) {
        self.0.lock().remove(mesh);
    }

    /// Prometheus text, which `/metrics` appends.
    pub fn render(&self) -> String {
        let recorder = PrometheusBuilder::new().build_recorder();
        metrics::with_local_recorder(&recorder, || {
            for Sample { family: (name, help), labels, value } in self.0.lock().values().flatten() {
                let name = format!("platform_mesh_operator_{name}");
                describe_gauge!(name.clone(), *help);
                gauge!(name, labels.clone()).set(*value);
            }
        });
        recorder.handle().render()
    }
}
