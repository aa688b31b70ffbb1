//! A plan, as `tofu show -json` prints it: its id, and what a status says about it.

use std::collections::BTreeMap;

use platform_mesh_api::{ImpactStatus, ImpactType, PlanStatus, StateMark};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::base::{Digest, clipped};

const MAX_LISTED: usize = 200;

#[derive(Deserialize, Default)]
#[serde(default)]
pub(crate) struct TofuPlan {
    variables: BTreeMap<String, Value>,
    resource_changes: Vec<ResourceChange>,
    output_changes: BTreeMap<String, ValueChange>,
    configuration: Value,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
    deposed: Option<String>,
    #[serde(rename = "type")]
    type_: String,
    name: String,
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

    pub fn declared_variables(&self) -> impl Iterator<Item = &str> + Clone {
        self.variables.keys().map(String::as_str)
    }

    /// The values that the resources have or will have.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.resource_changes.iter().flat_map(|r| [&r.change.before, &r.change.after])
    }

    /// `salt` keeps the id from revealing a value that can be guessed. `epoch` counts the applies that
    /// were begun, so that no approval serves twice, even if an apply has left the state as it was.
    pub fn id(
        &self,
        salt: &str,
        epoch: u64,
        state: Option<&StateMark>,
        variables: &Value,
    ) -> String {
        let resources: Vec<_> = self.resources().map(|r| self.essence(r)).collect();
        let outputs: Map<_, _> = self
            .outputs()
            .map(|(name, out)| (name.clone(), json!([out.actions, out.after, out.after_unknown])))
            .collect();
        // The same actions have another effect in another account or region.
        let providers = self.configuration["provider_config"].as_object().into_iter().flatten();
        let providers: Map<_, _> =
            providers.map(|(name, p)| (name.clone(), p["expressions"].clone())).collect();
        // The plan also has the variables from defaults, files and the environment.
        let variables = json!([variables, self.variables]);
        let all = json!([salt, epoch, state, variables, resources, outputs, providers]);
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
            change: count(&["update"]) as i64,
            remove: count(&["delete", "forget"]) as i64,
            removals: removals.map(|impact| impact.object.clone()).collect(),
            impacts,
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

    /// Unchanged attributes do not enter the id. Some, such as a disk's usage, differ at each refresh.
    fn essence(&self, resource: &ResourceChange) -> Value {
        let ResourceChange { address, previous_address, deposed, change, .. } = resource;
        let after = change.after.as_object().into_iter().flatten();
        let changed: Map<_, _> = after
            .filter(|(key, value)| change.before[key.as_str()] != **value)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        // The plan shows neither what an unknown value is made of, nor what a provisioner runs.
        let mut blocks = Vec::new();
        find_blocks(&self.configuration["root_module"], resource, &mut blocks);
        let code = blocks.iter().map(|block| {
            let expressions = block["expressions"].as_object().into_iter().flatten();
            let unknown =
                expressions.filter(|(key, _)| has_true(&change.after_unknown[key.as_str()]));
            json!([unknown.collect::<Vec<_>>(), block["provisioners"]])
        });
        json!([
            [address, previous_address, deposed],
            [change.actions, changed, change.after_unknown, change.importing],
            code.collect::<Vec<_>>(),
        ])
    }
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

/// The blocks with a resource's type and name, in `module` and in the modules that it calls.
fn find_blocks<'a>(module: &'a Value, resource: &ResourceChange, found: &mut Vec<&'a Value>) {
    let blocks = module["resources"].as_array().into_iter().flatten();
    found.extend(blocks.filter(|b| b["type"] == *resource.type_ && b["name"] == *resource.name));
    for call in module["module_calls"].as_object().into_iter().flat_map(Map::values) {
        find_blocks(&call["module"], resource, found);
    }
}

fn has_true(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_true),
        Value::Object(entries) => entries.values().any(has_true),
        value => value == true,
    }
}
