//! From the input's documents to one merged profile.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::templating::{Style, TemplateLayer, VALUES, render_all};
use super::values::HelmValues;
use super::{Input, Origin, Problem};
use crate::base::template::Templates;
use crate::base::{Path, Step, is_on, merge, nearest};
use crate::model::kcp::variables::addresses;
use crate::model::node::Findings;

pub(super) struct MergedInput {
    /// The profile with every template rendered and every layer merged in.
    pub profile: Value,
    /// The warnings about the YAML texts themselves.
    pub warnings: Vec<Problem>,
    /// For each service that has Helm values in the spec: the values of the lower layers.
    pub below_spec: BTreeMap<String, HelmValues>,
}

pub(super) fn merged_profile(
    input: Input<'_>,
    findings: &Findings,
) -> Result<MergedInput, Problem> {
    let mut warnings = Vec::new();
    let mut documents = input.documents(Origin::Profile, &mut warnings, findings)?.into_iter();
    let whole = |message: &str| Problem {
        origin: Origin::Profile,
        path: Path::default(),
        line: None,
        message: message.into(),
    };
    let mut profile = Value::from(documents.next().ok_or_else(|| whole("the file is empty"))?);
    if documents.next().is_some() {
        findings.warning(
            Path::default(),
            "only the first YAML document is read; remove the later `---`",
        );
    }
    let lowest = input
        .documents(Origin::OcmConfiguration, &mut warnings, findings)?
        .into_iter()
        .next()
        .unwrap_or_default();

    let mut layers =
        Layers { input, findings, templates: Templates::default(), below_spec: BTreeMap::new() };
    let infra = layers.infra(profile["infra"].take());
    let components = layers.components(profile["components"].take(), lowest);
    for (name, mut section) in [("infra", infra), ("components", components)] {
        layers.override_ocm(&mut section);
        profile[name] = section;
    }
    Ok(MergedInput { profile, warnings, below_spec: layers.below_spec })
}

struct Layers<'a> {
    input: Input<'a>,
    findings: &'a Findings,
    templates: Templates,
    below_spec: BTreeMap<String, HelmValues>,
}

impl Layers<'_> {
    fn infra(&mut self, section: Value) -> Value {
        let mut section = self.as_map(section, &Path::of(["infra"]));
        let overrides = self.input.spec.infra_values.clone().unwrap_or_default();
        merge(&mut section, self.as_map(overrides, &Path::of(["spec", "infraValues"])));

        let namespace = self.input.namespace;
        let release_namespace = section["deploymentNamespace"].as_str().filter(|ns| !ns.is_empty());
        let mut variables = self.variables(release_namespace.unwrap_or(namespace));
        variables.insert("releaseNamespace".into(), namespace.into());
        let literal = &literal_values([&section], "values");
        self.render(
            &mut section,
            TemplateLayer { root: Path::of(["infra"]), style: Style::Infra, literal },
            &variables,
        );
        section
    }

    fn components(&mut self, section: Value, lowest: Map<String, Value>) -> Value {
        let mut section = self.as_map(section, &Path::of(["components"]));
        let (values_path, values) = self.input.spec_services();
        let mut values = self.as_map(values.clone(), &values_path);
        let mut services = Value::from(lowest);
        let literal = json!({
            "services": literal_values([&services, &section["services"], &values], "values"),
            "modules": literal_values([&section["modules"]], "variables"),
        });

        let mut variables = self.variables(self.input.namespace);
        let (root, style) = (Path::of(["components"]), Style::Components);
        self.render(&mut section, TemplateLayer { root, style, literal: &literal }, &variables);

        variables.insert(VALUES.into(), variables.clone().into());
        let (root, style) = (values_path.clone(), Style::SpecValues);
        self.render(
            &mut values,
            TemplateLayer { root, style, literal: &literal["services"] },
            &variables,
        );
        if let Some((root, overlay)) = self.input.spec_overlay() {
            let mut overlay = overlay.clone();
            self.render(
                &mut overlay,
                TemplateLayer { root, style, literal: &Value::Null },
                &variables,
            );
            merge(&mut section["overlay"], overlay);
        }

        let written = section["services"].take();
        merge(&mut services, self.as_map(written, &Path::of(["components", "services"])));
        if let Value::Object(entries) = &mut values {
            entries.retain(|name, entry| self.is_service(&values_path, (name, entry), &services));
            for (name, _) in entries.iter().filter(|(_, entry)| entry.get("values").is_some()) {
                self.below_spec.insert(name.clone(), HelmValues::of(&services[name]["values"]));
            }
        }
        merge(&mut services, values);
        section["services"] = services;
        section
    }

    /// Checks an entry of `spec.values`, which stands at `root`, against the `services` below it.
    fn is_service(&self, root: &Path, (name, entry): (&str, &Value), services: &Value) -> bool {
        let path = root.join(&[Step::Key(name.into())]);
        if self.input.spec_overlay().is_some_and(|(overlay, _)| overlay == path) {
            return false;
        }
        let is_own_entry = entry.get("enabled").or(entry.get("removal")).is_some();
        if services.get(name).is_some() || entry.is_null() || is_own_entry {
            return true;
        }
        // Older PlatformMeshes have keys here that are meant for `infra`.
        let known = services.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let meant = nearest(name, known);
        let remedy = match meant {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if entry.is_object() => "a new service needs `enabled: true`".into(),
            None => format!("a Helm value goes at {root}.<service>.values"),
        };
        let message = format!("is not a service, and is ignored; {remedy}");
        match meant {
            Some(meant) => self.findings.slip_about(path, meant, message),
            None => self.findings.warning(path, message),
        }
        entry.is_object()
    }

    fn override_ocm(&self, section: &mut Value) {
        let Some(ocm) = &self.input.spec.ocm else { return };
        for (key, object) in [("repo", &ocm.repo), ("component", &ocm.component)] {
            if let Some(object) = object.as_ref().filter(|object| !object.name.is_empty()) {
                merge(section, json!({"ocm": {key: object}}));
            }
        }
        if !ocm.reference_path.is_empty() {
            merge(section, json!({"ocm": {"referencePath": ocm.reference_path}}));
        }
    }

    fn as_map(&self, value: Value, path: &Path) -> Value {
        if value.is_object() {
            return value;
        }
        if !value.is_null() {
            self.findings.error(path.clone(), "must be a map");
        }
        json!({})
    }

    fn variables(&self, release_namespace: &str) -> Map<String, Value> {
        let exposure = self.input.spec.exposure.clone().unwrap_or_default();
        let settings = self.input.settings;
        let mut variables = addresses(&exposure, settings);
        variables.insert("helmReleaseNamespace".into(), release_namespace.into());
        variables
    }

    /// Templates read the unrendered layer, so they are all rendered before any is replaced.
    fn render(
        &mut self,
        content: &mut Value,
        layer: TemplateLayer<'_>,
        variables: &Map<String, Value>,
    ) {
        // Newer profiles use these two variables.
        let fallbacks = Map::from_iter([
            (
                "traefikClusterIP".into(),
                self.input.settings.render.gateway_service_cluster_ip.as_str().into(),
            ),
            ("kcpFrontProxyClusterIP".into(), "10.96.0.100".into()),
        ]);
        let own_keys = content.as_object().filter(|_| layer.style != Style::SpecValues);
        let scopes = [&fallbacks].into_iter().chain(own_keys).chain([variables]).collect();
        let treatments = render_all(content, &layer, scopes, &mut self.templates, self.findings);
        treatments.substitute_in(content, layer.style, layer.literal);
    }
}

/// Marks the map at `key` in the components that have `templates: false`. Of the `layers` of those
/// components, the last layer that sets `templates` decides for all.
fn literal_values<const N: usize>(layers: [&Value; N], key: &str) -> Value {
    let mut literal = Map::new();
    for (name, entry) in layers.into_iter().filter_map(Value::as_object).flatten() {
        if let Some(templates) = entry.get("templates") {
            literal.insert(name.clone(), json!({key: !templates.is_null() && !is_on(templates)}));
        }
    }
    literal.into()
}

impl Input<'_> {
    pub(crate) fn merged(self) -> Result<Value, Problem> {
        Ok(merged_profile(self, &Default::default())?.profile)
    }
}
