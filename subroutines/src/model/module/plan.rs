//! A plan, as `tofu show -json` prints it: its id, and what a status says about it.

use std::collections::BTreeMap;

use platform_mesh_api::{ImpactStatus, ImpactType, PlanStatus, StateMark};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::gzip;
use crate::base::{Digest, clipped};

const MAX_LISTED: usize = 200;

#[derive(Deserialize, Default)]
#[serde(default)]
pub(crate) struct TofuPlan {
    variables: BTreeMap<String, Value>,
    resource_changes: Vec<ResourceChange>,
    output_changes: BTreeMap<String, ValueChange>,
    checks: Vec<CheckResult>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct CheckResult {
    address: Value,
    status: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
    deposed: Option<String>,
    #[serde(rename = "type")]
    type_: String,
    change: ValueChange,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ValueChange {
    actions: Vec<String>,
    before: Value,
    after: Value,
    after_unknown: Value,
    importing: Value,
}

impl TofuPlan {
    /// Every plan reads the data source of a `check` block, and that changes nothing.
    pub fn is_empty(&self) -> bool {
        self.resources().all(|r| r.change.has("read")) && self.outputs().next().is_none()
    }

    /// The addresses of the `check` blocks that have failed. OpenTofu only warns of these.
    pub fn failed_checks(&self) -> Vec<String> {
        let failed = self.checks.iter().filter(|check| matches!(&*check.status, "fail" | "error"));
        let addresses = failed.filter_map(|check| check.address["to_display"].as_str());
        addresses.map(|address| clipped(address.into(), 200)).take(MAX_LISTED).collect()
    }

    /// A lower bound for the compressed size of the state after the apply, which also has the unknown values.
    pub fn state_size(&self, is_encrypted: bool) -> usize {
        let changes =
            self.resource_changes.iter().map(|it| &it.change).chain(self.output_changes.values());
        let values = json!(Vec::from_iter(changes.map(|change| &change.after))).to_string();
        // Encrypted bytes do not compress.
        if is_encrypted { values.len() } else { gzip(values.as_bytes()).len() }
    }

    /// The values that the resources have or will have.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.resource_changes.iter().flat_map(|r| [&r.change.before, &r.change.after])
    }

    /// `salt` keeps the id from revealing a value that can be guessed. `epoch` counts the applies that
    /// were begun, so that no approval serves twice, even if an apply has left the state as it was. `code` stands
    /// for all that would run, since the plan shows neither providers' settings nor provisioners in full.
    pub fn id(&self, salt: &str, epoch: u64, state: Option<&StateMark>, code: Digest) -> String {
        let resources: Vec<_> = self.resources().map(essence).collect();
        let outputs: Map<_, _> = self
            .outputs()
            .map(|(name, out)| (name.clone(), json!([out.actions, out.after, out.after_unknown])))
            .collect();
        let all = json!([salt, epoch, state, self.variables, resources, outputs, code]);
        format!("plan-{}", Digest::of(all.to_string()).short())
    }

    /// The status has an impact for each resource that is destroyed or replaced, or that leaves the state.
    pub fn status(&self, id: String) -> PlanStatus {
        let count = |actions: &[&str]| {
            self.resources().filter(|r| actions.iter().any(|action| r.change.has(action))).count()
        };
        let impacts: Vec<_> = self.resources().filter_map(impact).take(MAX_LISTED).collect();
        let removals = impacts.iter().filter(|impact| impact.type_ == ImpactType::Removal);
        PlanStatus {
            id,
            add: count(&["create"]) as i64,
            // A resource that is only imported or moved has no action of its own.
            change: count(&["update", "no-op"]) as i64,
            remove: count(&["delete", "forget"]) as i64,
            removals: removals.map(|impact| impact.object.clone()).collect(),
            impacts,
            outputs: self
                .outputs()
                .map(|(name, _)| clipped(name.clone(), 200))
                .take(MAX_LISTED)
                .collect(),
        }
    }

    fn resources(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_changes.iter().filter(|resource| {
            // Every plan opens the ephemeral resources.
            !(resource.change.has("no-op") || resource.change.has("open"))
                || resource.previous_address.is_some()
                || !resource.change.importing.is_null()
        })
    }

    fn outputs(&self) -> impl Iterator<Item = (&String, &ValueChange)> {
        self.output_changes.iter().filter(|(_, change)| !change.has("no-op"))
    }
}

/// Unchanged attributes do not enter the id. Some, such as a disk's usage, differ at each refresh.
fn essence(resource: &ResourceChange) -> Value {
    let ResourceChange { address, previous_address, deposed, change, .. } = resource;
    // The data source of a `check` block has what it has just read, such as a response's date.
    let after = change.after.as_object().filter(|_| !change.has("read")).into_iter().flatten();
    let changed: Map<_, _> = after
        .filter(|(key, value)| change.before[key.as_str()] != **value)
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    json!([
        [address, previous_address, deposed],
        [change.actions, changed, change.after_unknown, change.importing],
    ])
}

impl ValueChange {
    fn has(&self, action: &str) -> bool {
        self.actions.iter().any(|own| own == action)
    }
}

fn impact(ResourceChange { address, type_, change, .. }: &ResourceChange) -> Option<ImpactStatus> {
    let (impact, verb) = match (change.has("delete"), change.has("create")) {
        (true, true) => (ImpactType::Reinstall, "replaces"),
        (true, false) => (ImpactType::Removal, "destroys"),
        _ if change.has("forget") => (ImpactType::Removal, "forgets"),
        _ => return None,
    };
    let object = clipped(address.clone(), 200);
    Some(ImpactStatus {
        deletes: Vec::new(),
        type_: impact,
        kind: type_.clone(),
        uninstalls: change.has("delete"),
        message: format!("the plan {verb} {object}"),
        object,
    })
}
