//! The entries of `components.modules`, and the outputs that services take from them.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::ModuleRunner;
use serde_json::{Value, json};

use super::component::{ComponentSpec, Draft, OutputReference, never_goes_back, removal_policy};
use super::lookup::{Lookup, LookupSpec, pairs};
use super::overlay::Overlays;
use super::section::{Section, reference_path};
use super::services::dependency;
use crate::base::duration::FLUX_DURATION;
use crate::base::{NAMESPACE, OBJECT_NAME, Rule, nearest};
use crate::model::content::RemovalPolicy;
use crate::model::guard::Protection;
use crate::model::module::{DesiredModule, ModuleObjects, check_runner};
use crate::model::node::{Findings, Node};
use crate::model::ocm::SourceKind;
use crate::model::release::module::ModuleRelease;
use crate::model::technology::Technology;
use crate::object::{Key, Kind};

const OUTPUT_NAME: Rule = Rule {
    allows: |name| {
        name.len() <= 253 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    },
    expected: "an output's name (letters, digits, '-' and '_')",
};

/// The rule for `targetPath` in the CRD of HelmRelease.
const TARGET_PATH: Rule = Rule {
    allows: |path| {
        path.len() <= 250
            && path.chars().all(|c| c.is_ascii_alphanumeric() || r"-_./\[]".contains(c))
    },
    expected: "a path in the values, such as `database.password`",
};

pub(super) fn read(components: &Node<'_>, section: &Section<'_>, draft: &mut Draft) {
    let modules = components.get("modules");
    // A profile may have this key as a variable for its templates.
    let entries = modules.value.is_object().then(|| modules.entries()).into_iter().flatten();
    for (name, node) in entries.filter(|(_, node)| node.value.get("enabled").is_some()) {
        let own = node.get("deploymentNamespace").checked(NAMESPACE);
        let key = Key::new(own.as_deref().unwrap_or(section.release_namespace()), name);
        if node.get("enabled").is_on() {
            let mut spec = spec(&node);
            // Flux reads values only from a Secret beside the HelmRelease.
            let readers = draft
                .components
                .iter()
                .filter(|it| it.outputs.iter().any(|output| output.module == name));
            let others =
                readers.map(|it| it.key.namespace()).filter(|other| *other != key.namespace());
            let others = BTreeSet::from_iter(others);
            if !others.is_empty() {
                spec["copyOutputsTo"] = json!(others);
            }
            draft.components.push(component(key, spec, &node, section).checked(&node));
        } else {
            draft.without_release.insert(key, removal(&node));
        }
    }
}

fn component(key: Key, spec: Value, node: &Node<'_>, section: &Section<'_>) -> ComponentSpec {
    if let Err(why) = DesiredModule::check_name(key.name()) {
        node.error(why);
    }
    let overlays = section.overlays.followed_by(node);
    let dependencies: Vec<_> = node.get("dependsOn").items().map(|d| dependency(&d)).collect();
    ComponentSpec {
        origin: node.path(),
        is_service: true,
        technology: Technology::Flux,
        lookups: vec![lookup(key.name(), node, section, &overlays)],
        values: Default::default(),
        outputs: Vec::new(),
        depends_on: Some(dependencies).filter(|list| !list.is_empty()),
        install_after: Vec::new(),
        wave: None,
        rollout_wave: node.get("wave").integer(),
        release: Some(Box::new(ModuleRelease(spec))),
        removal: removal(node),
        never_goes_back: never_goes_back(node),
        health_checks: Vec::new(),
        protect: Protection::default(),
        overlays,
        key,
    }
}

fn lookup(name: &str, node: &Node<'_>, section: &Section<'_>, overlays: &Overlays) -> Lookup {
    let source = if node.get("gitRepo").is_on() { SourceKind::Git } else { SourceKind::Oci };
    let path = reference_path(&node.get("absoluteReferencePath")).unwrap_or_else(|| {
        let own = reference_path(&node.get("referencePath")).unwrap_or_else(|| vec![name.into()]);
        [section.ocm.base_path.clone(), own].concat()
    });
    let spec = LookupSpec {
        name: format!("{name}-module"),
        labels: pairs([("artifact", "module"), ("repo", source.setting())]),
        resource_name: node.get("resource").text().unwrap_or_else(|| "module".into()),
        path,
        ..LookupSpec::default()
    };
    spec.build(section.home, &section.ocm.clone().with_names_of(&node.get("ocm")), overlays, node)
}

fn spec(node: &Node<'_>) -> Value {
    let (path, approval) = (node.get("path"), node.get("approval"));
    if let Some(Err(why)) = path.text().map(|text| DesiredModule::relative_path(&text)) {
        path.error(why);
    }
    let approval = without_nulls([
        ("mode", json!(choice(&approval.get("mode"), &["Automatic", "Manual"]))),
        ("approvePlan", json!(approval.get("approvePlan").text())),
    ]);
    without_nulls([
        ("path", json!(path.text())),
        ("variables", json!(node.get("variables").map())),
        ("variablesFrom", inputs(&node.get("variablesFrom"))),
        ("envFrom", inputs(&node.get("envFrom"))),
        ("varFiles", json!(node.get("varFiles").texts())),
        ("backendConfigFrom", inputs(&node.get("backendConfigFrom"))),
        ("stateBackend", json!(choice(&node.get("stateBackend"), &["Kubernetes"]))),
        ("workspace", json!(node.get("workspace").text())),
        ("runner", json!(runner(&node.get("runner")))),
        ("serviceAccountName", json!(node.get("serviceAccountName").checked(OBJECT_NAME))),
        ("approval", json!(Some(approval).filter(|map| *map != json!({})))),
        ("driftInterval", json!(node.get("driftInterval").checked(FLUX_DURATION))),
        ("timeout", json!(node.get("timeout").checked(FLUX_DURATION))),
        ("suspend", json!(node.get("suspend").is_on().then_some(true))),
        ("deletionPolicy", json!(deletion_policy(node))),
    ])
}

fn without_nulls<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn inputs(list: &Node<'_>) -> Value {
    let input = |item: Node<'_>| {
        let given =
            ["secretRef", "configMapRef"].into_iter().filter(|key| !item.get(key).value.is_null());
        let [key] = given.collect::<Vec<_>>()[..] else {
            item.error("must have either `secretRef` or `configMapRef`");
            return Value::Null;
        };
        json!({key: {"name": item.get(key).get("name").required(Some(OBJECT_NAME))}})
    };
    json!(Some(list.items().map(input).collect::<Vec<_>>()).filter(|all| !all.is_empty()))
}

/// The Module's `runner`, after the checks that the Module controller makes.
fn runner(node: &Node<'_>) -> Option<ModuleRunner> {
    let read = serde_json::from_value(node.map()?).map_err(|_| {
        "has a field of the wrong type; labels, annotations and nodeSelector take only text"
            .to_owned()
    });
    let checked = read.and_then(|runner| check_runner(&runner, false).map(|()| runner));
    checked.map_err(|why| node.error(why)).ok()
}

fn choice(node: &Node<'_>, choices: &[&str]) -> Option<String> {
    let text = node.text()?;
    if !choices.contains(&&*text) {
        node.error(format!("must be `{}`", choices.join("` or `")));
    }
    Some(text)
}

fn deletion_policy(node: &Node<'_>) -> Option<String> {
    choice(&node.get("deletionPolicy"), &["Orphan", "Delete"])
}

/// Unlike a release, a module keeps what it has made unless the profile says otherwise.
fn removal(node: &Node<'_>) -> RemovalPolicy {
    if node.get("removal").text().is_some() {
        if removal_policy(node) != RemovalPolicy::Forbid {
            node.get("removal").error("can only be `Forbid` for a module; use `deletionPolicy`");
        }
        return RemovalPolicy::Forbid;
    }
    match deletion_policy(node).as_deref() {
        Some("Delete") => RemovalPolicy::Uninstall,
        _ => RemovalPolicy::Keep,
    }
}

impl OutputReference {
    pub(super) fn all_of(service: &Node<'_>, has_helm_release: bool) -> Vec<Self> {
        let list = service.get("valuesFrom");
        let items = list.value.as_array().into_iter().flatten();
        if !items.clone().any(|item| item.get("module").is_some()) {
            if !list.value.is_null() {
                list.slip("is ignored; this key lists modules' outputs, and Flux's own `valuesFrom` goes at overlay.HelmRelease.spec.valuesFrom");
            }
            return Vec::new();
        }
        if !has_helm_release {
            list.error("needs a HelmRelease, since only Flux reads values from a Secret");
        }
        let read = |item: Node<'_>| Self {
            module: item.get("module").required(Some(OBJECT_NAME)),
            output: item.get("output").required(Some(OUTPUT_NAME)),
            target_path: item.get("targetPath").required(Some(TARGET_PATH)),
            origin: item.get("module").path(),
        };
        list.items().map(read).collect()
    }

    /// Without `literal`, Flux would read the commas and brackets of a password as Helm's `--set` does.
    pub fn values_reference(&self, namespace: &str) -> Value {
        let secret = ModuleObjects(&Key::new(namespace, &self.module)).outputs();
        json!({
            "kind": secret.kind.name(),
            "name": secret.key.name(),
            "valuesKey": self.output,
            "targetPath": self.target_path,
            "literal": true,
        })
    }
}

pub(super) fn check_outputs(components: &BTreeMap<Key, ComponentSpec>, findings: &Findings) {
    let modules = components.values().filter(|c| c.has_release_of(Kind::MODULE));
    let modules: Vec<_> = modules.map(|module| module.key.name()).collect();
    let references = components.values().flat_map(|c| &c.outputs);
    for OutputReference { module, origin, .. } in
        references.filter(|output| !modules.contains(&&*output.module))
    {
        let hint = nearest(module, modules.iter().copied())
            .map(|name| format!("; did you mean `{name}`?"));
        findings
            .error(origin.clone(), format!("names no enabled module{}", hint.unwrap_or_default()));
    }
}
