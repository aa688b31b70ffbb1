//! The metrics that vanish with their object.

use std::collections::BTreeMap;
use std::sync::Arc;

use metrics::{Label, describe_gauge, gauge};
use parking_lot::Mutex;

use crate::object::ObjectRef;

/// The gauges that each object's latest pass has set.
#[derive(Clone, Default)]
pub struct Gauges(Arc<Mutex<BTreeMap<ObjectRef, Vec<Sample>>>>);

/// A gauge's name without the prefix, and the gauge's help text.
pub(crate) type GaugeFamily = (&'static str, &'static str);

#[derive(Clone)]
pub(crate) struct Sample {
    pub family: GaugeFamily,
    pub labels: Vec<Label>,
    pub value: f64,
}

impl Sample {
    pub fn new(family: GaugeFamily, labels: &[&[(&'static str, &str)]], value: f64) -> Self {
        let labels =
            labels.concat().into_iter().map(|(key, text)| Label::new(key, text.to_owned()));
        Self { family, labels: labels.collect(), value }
    }
}

impl Gauges {
    pub(super) fn set(&self, object: ObjectRef, samples: Vec<Sample>) {
        self.0.lock().insert(object, samples);
    }

    pub(super) fn remove(&self, object: &ObjectRef) {
        self.0.lock().remove(object);
    }

    /// Sets all gauges in the current recorder. A recorder never forgets a series, so use a new
    /// recorder for each scrape.
    pub fn record(&self) {
        for Sample { family: (name, help), labels, value } in self.0.lock().values().flatten() {
            let name = format!("platform_mesh_operator_{name}");
            describe_gauge!(name.clone(), *help);
            gauge!(name, labels.clone()).set(*value);
        }
    }
}
