//! The reference cases: real input, with the objects that it must produce.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::cluster::text;
use crate::kinds::DELIVERED;
use crate::{Cluster, parse_yaml, repository};

/// What the server fills in: the kind, the path with `[]` for any item, and the value.
const SERVER_DEFAULTS: [(&str, &str, &str); 8] = [
    ("Resource", ".spec.verificationPolicy", "Always"),
    ("Resource", ".spec.ocmConfig[].policy", "Propagate"),
    ("OCIRepository", ".spec.provider", "generic"),
    ("OCIRepository", ".spec.timeout", "60s"),
    ("HelmRepository", ".spec.provider", "generic"),
    ("GitRepository", ".spec.timeout", "60s"),
    ("HelmRelease", ".spec.chart.spec.version", "*"),
    ("HelmRelease", ".spec.chart.spec.reconcileStrategy", "ChartVersion"),
];

/// The folder that `REFERENCE_DATA` names. A test that calls this carries
/// `#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]`.
pub fn reference_data() -> Result<PathBuf> {
    Ok(repository().join(std::env::var_os("REFERENCE_DATA").context("REFERENCE_DATA is not set")?))
}

/// One case of the reference data.
pub struct Case {
    /// What the user applies, as YAML.
    pub input: String,
    /// The status of each Resource, by `namespace/name`.
    pub resolved: BTreeMap<String, Value>,
    /// The settled objects.
    pub expected: Vec<Value>,
    /// The operator's flags.
    pub flags: Vec<String>,
    /// Takes out of an object what is not compared.
    pub ignore: fn(&mut Value),
}

impl Case {
    /// Reads a case, such as `local-setup`.
    pub fn load(name: &str) -> Result<Self> {
        let folder = reference_data()?.join("compat/cases").join(name);
        let read = |file| {
            let path = folder.join(file);
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let flags = if folder.join("flags").exists() { read("flags")? } else { String::new() };
        Ok(Self {
            input: read("input.yaml")?,
            resolved: serde_json::from_str(&read("resolved.json")?)?,
            expected: serde_json::from_str(&read("expected.json")?)?,
            flags: flags.lines().map(Into::into).collect(),
            ignore: |_| {},
        })
    }

    /// Fails with every difference, unless the cluster has exactly the expected objects.
    pub async fn check(&self, cluster: &Cluster) -> Result<()> {
        self.check_objects(&cluster.delivered().await?)
    }

    /// Like [`Self::check`], for objects from anywhere.
    pub fn check_objects(&self, objects: &[Value]) -> Result<()> {
        let (mut expected, mut found) = (by_identity(&self.expected)?, by_identity(objects)?);
        expected.values_mut().chain(found.values_mut()).for_each(self.ignore);
        let mut differences = Vec::new();
        for id in expected.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
            let lines = match (expected.get(id), found.get(id)) {
                (Some(expected), Some(found)) => {
                    compare(text(found, "/kind"), "", Some(expected), Some(found))
                }
                (Some(_), None) => vec!["is missing".into()],
                (None, _) => vec!["is not expected".into()],
            };
            differences.extend(lines.iter().map(|line| format!("{id} {line}")));
        }
        ensure!(differences.is_empty(), "the objects differ:\n{}", differences.join("\n"));
        Ok(())
    }
}

impl Cluster {
    /// Every Resource, source, release and Argo CD object, without status and without the
    /// metadata that the server keeps. Two equal platforms give equal lists.
    pub async fn delivered(&self) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for kind in DELIVERED {
            objects.extend(self.list(kind, "").await?.iter().map(declared));
        }
        Ok(objects)
    }
}

fn declared(object: &Value) -> Value {
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    for key in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
        metadata.remove(key);
    }
    metadata.remove("annotations");
    metadata.extend(annotations(object).map(|it| ("annotations".to_owned(), it)));
    let (api_version, kind, spec) = (&object["apiVersion"], &object["kind"], &object["spec"]);
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// An object's annotations, without the digest that goes with each of the operator's writes.
pub fn annotations(object: &Value) -> Option<Value> {
    let mut annotations = object["metadata"]["annotations"].as_object()?.clone();
    annotations.remove("core.platform-mesh.io/applied");
    (!annotations.is_empty()).then(|| annotations.into())
}

fn by_identity(objects: &[Value]) -> Result<BTreeMap<String, Value>> {
    let entry = |object| {
        let [kind, namespace, name] =
            ["/kind", "/metadata/namespace", "/metadata/name"].map(|path| text(object, path));
        let mut object = declared(object);
        if let Some(values) = object.pointer_mut("/spec/source/helm/values") {
            *values = parse_yaml(text(values, ""))?.pop().unwrap_or_default();
        }
        Ok((format!("{kind} {namespace}/{name}"), object))
    };
    objects.iter().map(entry).collect()
}

fn compare(kind: &str, path: &str, expected: Option<&Value>, found: Option<&Value>) -> Vec<String> {
    match (expected, found) {
        (Some(Value::Object(expected)), Some(Value::Object(found))) => {
            let keys: BTreeSet<_> = expected.keys().chain(found.keys()).collect();
            let field =
                |key| compare(kind, &format!("{path}.{key}"), expected.get(key), found.get(key));
            keys.into_iter().flat_map(field).collect()
        }
        (Some(Value::Array(expected)), Some(Value::Array(found)))
            if expected.len() == found.len() =>
        {
            let item = |(a, b)| compare(kind, &format!("{path}[]"), Some(a), Some(b));
            expected.iter().zip(found).flat_map(item).collect()
        }
        (None, Some(Value::String(value))) if SERVER_DEFAULTS.contains(&(kind, path, value)) => {
            vec![]
        }
        _ if expected == found => vec![],
        _ => {
            let [expected, found] =
                [expected, found].map(|value| value.map_or("nothing".into(), Value::to_string));
            vec![format!("{path}: expected {expected}, found {found}")]
        }
    }
}
