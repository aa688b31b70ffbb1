//! Templating and merging: from the input's documents to one merged profile.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::problem::Findings;
use super::{Input, Origin, Problem};
use crate::path::{Path, Step};
use crate::template::{self, Templates};
use crate::yaml::MAX_DEPTH;

/// The profile with every template rendered and every layer merged in.
pub(crate) fn merged_profile(input: Input<'_>, findings: &Findings) -> Result<Value, Problem> {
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

    let mut layers = Layers { input, findings, templates: Templates::new() };
    let infra = layers.infra(profile["infra"].take());
    let components = layers.components(profile["components"].take(), lowest);
    for (name, mut section) in [("infra", infra), ("components", components)] {
        layers.override_ocm(&mut section);
        profile[name] = section;
    }
    Ok(profile)
}

/// Maps merge key by key. Anything else, null too, replaces what is below it.
pub(crate) fn merge(lower: &mut Value, higher: Value) {
    match (lower, higher) {
        (Value::Object(lower), Value::Object(higher)) => {
            for (key, value) in higher {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, higher) => *lower = higher,
    }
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
        // The Go operator let such keys leak into `infra`, so old PlatformMeshes have them.
        values.as_object_mut().into_iter().for_each(|entries| {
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
        });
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
        // Profiles for the Go operator's later releases use these two.
        let fallbacks = Map::from_iter([
            (
                "traefikClusterIP".into(),
                self.input.settings.gateway_service_cluster_ip.as_str().into(),
            ),
            ("kcpFrontProxyClusterIP".into(), "10.96.0.100".into()),
        ]);
        let own_keys = layer.as_object().filter(|_| style != Style::SpecValues);
        let mut walk = Walk {
            templates: &mut self.templates,
            findings: self.findings,
            scopes: [&fallbacks].into_iter().chain(own_keys).chain([variables]).collect(),
            style,
            root,
            place: Vec::new(),
            results: HashMap::new(),
        };
        walk.visit(layer);
        let results = walk.results;
        if !results.is_empty() {
            substitute(layer, &results, style);
        }
    }
}

/// The Go operator treats the templates of each layer in its own way, and profiles rely on it.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Keys are templates too, and a broken template is an error.
    Components,
    /// A broken template stays as written.
    Infra,
    /// Like `Infra`, and templates cannot read the layer itself.
    SpecValues,
}

type Results = HashMap<String, Result<String, template::Error>>;

struct Walk<'a> {
    templates: &'a mut Templates,
    findings: &'a Findings,
    scopes: Vec<&'a Map<String, Value>>,
    style: Style,
    root: Path,
    place: Vec<Result<&'a str, usize>>,
    results: Results,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, value: &'a Value) {
        if self.place.len() > MAX_DEPTH {
            return self
                .findings
                .error(self.path(), format!("is nested more than {MAX_DEPTH} deep"));
        }
        match value {
            Value::String(text) => self.render(text),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.place.push(Err(index));
                    self.visit(item);
                    self.place.pop();
                }
            }
            Value::Object(entries) => {
                for (key, entry) in entries {
                    self.place.push(Ok(key));
                    if self.style == Style::Components {
                        self.render(key);
                    }
                    self.visit(entry);
                    self.place.pop();
                }
            }
            _ => {}
        }
    }

    fn render(&mut self, text: &str) {
        if !text.contains("{{") {
            return;
        }
        match self.results.get_mut(text) {
            Some(result) => {
                *result = std::mem::replace(result, Ok(String::new()))
                    .and_then(|output| self.templates.charge(output))
            }
            None => drop(
                self.results.insert(text.to_owned(), self.templates.render(text, &self.scopes)),
            ),
        }
        match self.results.get(text) {
            Some(Err(error @ template::Error::PastLimit(_))) => {
                self.findings.error(self.path(), error)
            }
            Some(Err(error @ template::Error::Broken { .. }))
                if self.style == Style::Components =>
            {
                self.findings.error(self.path(), error);
            }
            Some(Err(error)) => {
                self.findings.warning(self.path(), format!("{error}, so it stays as written"));
            }
            _ => {}
        }
    }

    fn path(&self) -> Path {
        let step =
            |step: &Result<&str, usize>| step.map_or_else(Step::Index, |key| Step::Key(key.into()));
        self.root.join(&self.place.iter().map(step).collect::<Vec<_>>())
    }
}

fn substitute(value: &mut Value, results: &Results, style: Style) {
    let rendered = |text: &str| {
        let result = if text.contains("{{") { results.get(text) } else { None };
        result.cloned().and_then(Result::ok)
    };
    match value {
        Value::String(text) => {
            if let Some(output) = rendered(text) {
                *text = output;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| substitute(item, results, style)),
        Value::Object(entries) => {
            entries.values_mut().for_each(|entry| substitute(entry, results, style));
            if style == Style::Components && entries.keys().any(|key| key.contains("{{")) {
                let rename = |(key, entry): (String, Value)| (rendered(&key).unwrap_or(key), entry);
                *entries = std::mem::take(entries).into_iter().map(rename).collect();
            }
        }
        _ => {}
    }
}
