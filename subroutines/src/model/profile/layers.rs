//! From the input's documents to one merged profile.

use serde_json::{Map, Value, json};

use super::templating::{Style, render_all};
use super::{Input, Origin, Problem};
use crate::base::path::{Path, Step};
use crate::base::template::{Stopwatch, Templates};
use crate::model::node::Findings;

use crate::base::json::merge;

/// The profile with every template rendered and every layer merged in.
pub(crate) fn merged_profile(
    input: Input<'_>,
    stopwatch: Stopwatch,
    findings: &Findings,
) -> Result<Value, Problem> {
    let mut documents = input.documents(Origin::Profile)?.into_iter();
    let whole = |message: &str| Problem {
        origin: Origin::Profile,
        path: Path::default(),
        line: None,
        message: message.into(),
    };
    let mut profile = Value::from(documents.next().ok_or_else(|| whole("it is empty"))?);
    if documents.next().is_some() {
        findings.warning(Path::default(), "only its first YAML document is read");
    }
    let lowest = input.documents(Origin::OcmConfiguration)?.into_iter().next().unwrap_or_default();

    let mut layers = Layers { input, findings, templates: Templates::new(stopwatch) };
    let infra = layers.infra(profile["infra"].take());
    let components = layers.components(profile["components"].take(), lowest);
    for (name, mut section) in [("infra", infra), ("components", components)] {
        layers.override_ocm(&mut section);
        profile[name] = section;
    }
    Ok(profile)
}

struct Layers<'a> {
    input: Input<'a>,
    findings: &'a Findings,
    templates: Templates,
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
        self.render(&mut section, Path::of(["infra"]), &variables, Style::Infra);
        section
    }

    fn components(&mut self, section: Value, lowest: Map<String, Value>) -> Value {
        let mut section = self.as_map(section, &Path::of(["components"]));
        let mut variables = self.variables(self.input.namespace);
        self.render(&mut section, Path::of(["components"]), &variables, Style::Components);

        let (values_path, values) = self.input.spec_services();
        let mut values = self.as_map(values.clone(), &values_path);
        variables.insert("Values".into(), variables.clone().into());
        self.render(&mut values, values_path.clone(), &variables, Style::SpecValues);

        let mut services = Value::from(lowest);
        let written = section["services"].take();
        merge(&mut services, self.as_map(written, &Path::of(["components", "services"])));
        // Older PlatformMeshes have keys here that are meant for `infra`.
        if let Value::Object(entries) = &mut values {
            entries.retain(|name, entry| {
                let is_service =
                    entry.is_object() || entry.is_null() || services.get(name).is_some();
                if !is_service {
                    self.findings.warning(
                        values_path.join(&[Step::Key(name.clone())]),
                        "is not a service, and is ignored",
                    );
                }
                is_service
            });
        }
        merge(&mut services, values);
        section["services"] = services;
        section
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
        let variables = [
            ("baseDomain", exposure.base_domain().to_owned()),
            ("port", exposure.port().to_string()),
            ("protocol", exposure.protocol().to_owned()),
            ("baseDomainPort", exposure.authority(&[80, 443])),
            ("baseDomainWithPort", exposure.authority(&[443])),
            ("helmReleaseNamespace", release_namespace.to_owned()),
            ("internalFrontProxyUrl", settings.kcp.front_proxy_url()),
            ("gatewayServiceClusterIP", settings.gateway_service_cluster_ip.clone()),
        ];
        variables.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect()
    }

    /// Templates read the unrendered layer, so they are all rendered before any is replaced.
    fn render(
        &mut self,
        layer: &mut Value,
        root: Path,
        variables: &Map<String, Value>,
        style: Style,
    ) {
        // Newer profiles use these two.
        let fallbacks = Map::from_iter([
            (
                "traefikClusterIP".into(),
                self.input.settings.gateway_service_cluster_ip.as_str().into(),
            ),
            ("kcpFrontProxyClusterIP".into(), "10.96.0.100".into()),
        ]);
        let own_keys = layer.as_object().filter(|_| style != Style::SpecValues);
        let scopes = [&fallbacks].into_iter().chain(own_keys).chain([variables]).collect();
        let outputs = render_all(layer, scopes, root, style, &mut self.templates, self.findings);
        outputs.substitute_in(layer);
    }
}
