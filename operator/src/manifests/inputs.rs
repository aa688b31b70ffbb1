//! A release's Helm values or variables, with those of its `valuesFrom` or `substituteFrom`, merged as Flux does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use itertools::Itertools;
use platform_mesh_subroutines::base::{is_object_name, merge, yaml};
use platform_mesh_subroutines::object::{DesiredObject, Kind, ObjectRef};
use platform_mesh_subroutines::runtime::cluster::Cluster;
use serde_json::{Value, json};

use super::chart::texts_in;
use super::programs::Previewed;
use super::recipe::{Recipe, RenderingTool, ValuesReference};
use super::scramble::{collect_keys, scramble, scramble_keys};
use crate::view::manifests::NotPreviewed;

/// Stands for a value that cannot be read.
const UNKNOWN: &str = "unknown";
const VALUES_KEY: &str = "values.yaml";
/// Helm refuses a higher index too.
const MAX_INDEX: usize = 65536;
const READS_AT_ONCE: usize = 16;

/// The ConfigMaps and Secrets that are in files.
pub(crate) type ValueFiles = HashMap<ObjectRef, Value>;

type ObjectData = BTreeMap<String, String>;

pub(super) struct ReleaseInputs {
    pub values: Value,
    /// The values with other texts and numbers in place of those from Secrets, if there are any.
    pub scrambled: Option<Value>,
    /// The keys of the maps that come from Secrets.
    secret_keys: BTreeSet<String>,
    pub unread: Vec<UnreadReference>,
}

#[derive(PartialEq)]
pub(super) struct UnreadReference {
    reference: ValuesReference,
    pub object: ObjectRef,
    /// A sentence that says why the object was not read.
    pub why: String,
}

/// The objects whose data the files change, as far as that can be told. `before` has the base's files, if there is
/// no `cluster`.
pub(crate) async fn edited_objects(
    (before, after): &(ValueFiles, ValueFiles),
    cluster: Option<&Arc<Cluster>>,
) -> Vec<ObjectRef> {
    let is_edited = async |target: &ObjectRef| {
        let old = match cluster {
            Some(cluster)
                if [target.key.namespace(), target.key.name()].into_iter().all(is_object_name) =>
            {
                cluster.get_uncached(target).await.ok()?.and_then(|live| live.decode().ok())
            }
            _ => before.get(target).cloned(),
        };
        (old.as_ref().map(data_of) != after.get(target).map(data_of)).then(|| target.clone())
    };
    let checks = stream::iter(before.keys().chain(after.keys()).unique())
        .map(is_edited)
        .buffered(READS_AT_ONCE);
    checks.filter_map(std::future::ready).collect().await
}

/// Whether the `release` takes values or variables from one of the `objects`.
pub(crate) fn reads_any_of(release: &DesiredObject, objects: &[ObjectRef]) -> bool {
    let (home, spec) = (release.target().key.namespace(), release.value()["spec"].take());
    let lists = [&spec["valuesFrom"], &spec["postBuild"]["substituteFrom"]];
    lists.into_iter().filter_map(Value::as_array).flatten().any(|entry| {
        let is_it = |it: &ObjectRef| {
            entry["kind"] == it.kind.name()
                && entry["name"] == it.key.name()
                && it.key.namespace() == home
        };
        objects.iter().any(is_it)
    })
}

impl ReleaseInputs {
    /// Each object comes from the `files` if they have it, and else from the `cluster`.
    pub async fn of(
        recipe: &Recipe,
        namespace: &str,
        (files, cluster): (&ValueFiles, Option<&Arc<Cluster>>),
        reads_secrets: bool,
    ) -> Previewed<Self> {
        let (mut found, mut unread) = (Vec::new(), Vec::new());
        for reference in &recipe.references {
            let kind = if reference.kind == "Secret" { Kind::SECRET } else { Kind::CONFIG_MAP };
            let target = ObjectRef::new(kind, namespace, &reference.name);
            let read = match (files.get(&target), cluster) {
                _ if kind == Kind::SECRET && !reads_secrets => {
                    Err("--secret-values=false leaves out")
                }
                (Some(object), _) if !object["sops"].is_null() => Err("is encrypted"),
                (Some(object), _) => Ok(Some(object.clone())),
                _ if !is_object_name(&reference.name) => Ok(None),
                (None, Some(cluster)) => match cluster.get_uncached(&target).await {
                    Ok(live) => Ok(live.and_then(|live| live.decode().ok())),
                    Err(failure) if failure.status_code() == Some(403) => Err("you may not read"),
                    Err(failure) => {
                        return Err(NotPreviewed::because(format!(
                            "{target} cannot be read: {failure}"
                        )));
                    }
                },
                (None, None) => Err("is not in the files"),
            };
            match read {
                Ok(Some(object)) => found.push((reference, Some(data_of(&object)))),
                Ok(None) if reference.optional => {}
                Ok(None) | Err(_) => {
                    let why = read.err().unwrap_or("does not exist, and which Flux will wait for");
                    let why = format!("The release was rendered without {target}, which {why}.");
                    unread.push(UnreadReference {
                        reference: reference.clone(),
                        object: target,
                        why,
                    });
                    found.push((reference, None));
                }
            }
        }
        let merged = |scrambles| match recipe.tool {
            RenderingTool::FluxKustomize { .. } => Ok(variables(&recipe.values, &found, scrambles)),
            _ => helm_values(&recipe.values, &found, scrambles),
        };
        let (values, scrambled) = (merged(false)?, merged(true)?);
        let mut secret_keys = BTreeSet::new();
        let files = found.iter().filter(|(it, _)| it.kind == "Secret" && it.target_path.is_none());
        for text in files.filter_map(|(reference, data)| {
            data.as_ref()?.get(reference.values_key.as_deref().unwrap_or(VALUES_KEY))
        }) {
            collect_keys(&yaml::parse(text).unwrap_or_default(), &mut secret_keys);
        }
        Ok(Self {
            scrambled: (scrambled != values).then_some(scrambled),
            values,
            secret_keys,
            unread,
        })
    }

    /// A key that the `chart` never names is data, such as the name of a user. So such keys are scrambled too.
    pub fn scramble_keys_unknown_to(&mut self, chart: &Path) {
        let mut unknown = std::mem::take(&mut self.secret_keys);
        for (_, text) in texts_in(chart).take(if unknown.is_empty() { 0 } else { usize::MAX }) {
            let is_word = |(start, key): (usize, &str)| {
                !text[..start].ends_with(char::is_alphanumeric)
                    && !text[start + key.len()..].starts_with(char::is_alphanumeric)
            };
            unknown.retain(|key| !text.match_indices(key.as_str()).any(is_word));
        }
        if !unknown.is_empty() {
            scramble_keys(self.scrambled.get_or_insert_with(|| self.values.clone()), &unknown);
        }
    }
}

fn data_of(object: &Value) -> ObjectData {
    let entries = |key: &str| {
        let all = object[key].as_object().into_iter().flatten();
        all.map(|(key, text)| (key.clone(), text.as_str().unwrap_or_default().to_owned()))
    };
    let decoded = |(key, text): (String, String)| match object["kind"] == "Secret" {
        true => (
            key,
            String::from_utf8_lossy(&BASE64_STANDARD.decode(text).unwrap_or_default()).into_owned(),
        ),
        false => (key, text),
    };
    entries("data").map(decoded).chain(entries("stringData")).collect()
}

/// The release's own values win over a whole file of values, and mostly lose against a `targetPath`.
fn helm_values(
    own: &Value,
    found: &[(&ValuesReference, Option<ObjectData>)],
    scrambles: bool,
) -> Previewed<Value> {
    let (mut values, mut own) =
        (json!({}), own.as_object().cloned().map_or(json!({}), Value::from));
    for (reference @ ValuesReference { kind, name, target_path, .. }, data) in found {
        let key = reference.values_key.as_deref().unwrap_or(VALUES_KEY);
        let broken = |why: &str| {
            NotPreviewed::broken(format!("valuesFrom: the key {key} of {kind} {name} {why}"))
        };
        let text = match data.as_ref().map(|data| data.get(key)) {
            Some(Some(text)) => text,
            Some(None) if reference.optional => continue,
            Some(None) => return Err(broken("is missing")),
            None if target_path.is_some() => UNKNOWN,
            None => continue,
        };
        let mut value = match target_path {
            Some(_) if reference.literal => text.into(),
            Some(_) if !text.starts_with('{') && text.replace("\\,", "").contains(',') => {
                return Err(broken(
                    "has a comma, at which Flux cuts the value; add `literal: true`",
                ));
            }
            Some(_) => as_helm_sets(&text.replace("\\,", ",")),
            None => yaml::parse(text)
                .ok()
                .filter(|it| it.is_object() || it.is_null())
                .ok_or_else(|| broken("is no map of values"))?,
        };
        if scrambles && kind == "Secret" && data.is_some() {
            scramble(&mut value);
        }
        match target_path {
            Some(path) => {
                let steps = steps_of(path).ok_or_else(|| broken("has a malformed targetPath"))?;
                // Flux's merge shares each map and list of the release's own values that it has nothing to merge
                // with. Only inside those does the value outlast the last merge.
                let is_shared = |length: usize| match find_in(&own, &steps[..length]) {
                    Value::Object(_) => !find_in(&values, &steps[..length]).is_object(),
                    other => other.is_array(),
                };
                if (1..steps.len()).any(is_shared) {
                    *place_in(&mut own, &steps) = value.clone();
                }
                merge(&mut values, own.clone());
                *place_in(&mut values, &steps) = value;
            }
            None if value.is_null() => {}
            None => merge(&mut values, value),
        }
    }
    merge(&mut values, own);
    Ok(values)
}

/// The release's own variables win.
fn variables(
    own: &Value,
    found: &[(&ValuesReference, Option<ObjectData>)],
    scrambles: bool,
) -> Value {
    let mut variables = json!({});
    for (reference, data) in found {
        for (name, text) in data.iter().flatten() {
            variables[name] = text.as_str().into();
            if scrambles && reference.kind == "Secret" {
                scramble(&mut variables[name]);
            }
        }
    }
    own.as_object().into_iter().flatten().for_each(|(name, text)| variables[name] = text.clone());
    variables
}

/// A value as `helm --set` reads it. A value in quotes is always a text.
fn as_helm_sets(text: &str) -> Value {
    if text.len() > 1
        && ['\'', '"'].iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote))
    {
        return text.trim_matches(['\'', '"']).into();
    }
    if let Some(list) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        return list.split(',').map(as_helm_sets).collect();
    }
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        digits if digits.len() > 1 && digits.starts_with('0') => text.into(),
        // Helm reads a file's numbers as floats, and would print a larger one with an exponent.
        _ => text
            .parse::<i64>()
            .ok()
            .filter(|number| number.unsigned_abs() < 1_000_000)
            .map_or(text.into(), Value::from),
    }
}

/// The keys and indexes of a path such as `a.b\.c[0].d`.
fn steps_of(path: &str) -> Option<Vec<Value>> {
    let mut steps = Vec::new();
    for part in path.replace("\\.", "\0").split('.') {
        let mut pieces = part.split('[');
        steps.push(pieces.next().filter(|key| !key.is_empty())?.replace('\0', ".").into());
        for index in pieces {
            steps.push(
                index
                    .strip_suffix(']')?
                    .parse::<usize>()
                    .ok()
                    .filter(|it| *it <= MAX_INDEX)?
                    .into(),
            );
        }
    }
    Some(steps)
}

fn find_in<'a>(values: &'a Value, steps: &[Value]) -> &'a Value {
    steps.iter().fold(values, |at, step| {
        step.as_u64().map_or(&at[step.as_str().unwrap_or_default()], |index| &at[index as usize])
    })
}

/// The place at the end of `steps`, which is made if need be.
fn place_in<'a>(values: &'a mut Value, steps: &[Value]) -> &'a mut Value {
    steps.iter().fold(values, |at, step| match step.as_u64() {
        Some(index) => {
            let mut items = at.as_array().cloned().unwrap_or_default();
            items.resize(items.len().max(index as usize + 1), Value::Null);
            *at = items.into();
            &mut at[index as usize]
        }
        None => {
            if !at.is_object() {
                *at = json!({});
            }
            &mut at[step.as_str().unwrap_or_default()]
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(own: Value, entries: &[(Value, &str)], scrambles: bool) -> Previewed<Value> {
        let references = Vec::from_iter(
            entries.iter().map(|(entry, _)| serde_json::from_value(entry.clone()).unwrap()),
        );
        let data =
            entries.iter().map(|(_, text)| Some([("values.yaml".into(), text.to_string())].into()));
        helm_values(&own, &Vec::from_iter(references.iter().zip(data)), scrambles)
    }

    #[test]
    fn own_values_win_over_a_file_and_lose_against_a_nested_target_path() {
        let entries = [
            (json!({"kind": "ConfigMap"}), "{a: 1, b: 1}"),
            (json!({"kind": "Secret", "targetPath": "db.user"}), "007"),
            (json!({"kind": "Secret", "targetPath": "a"}), "3"),
            (json!({"kind": "Secret", "targetPath": "list[1].k\\.x", "literal": true}), "true"),
        ];
        let own = json!({"a": 2, "db": {"user": "own"}});
        let expected =
            json!({"a": 2, "b": 1, "db": {"user": "007"}, "list": [null, {"k.x": "true"}]});
        assert_eq!(merged(own, &entries, false), Ok(expected));
    }

    #[test]
    fn only_what_comes_from_a_secret_is_scrambled() {
        let entries = [
            (json!({"kind": "ConfigMap"}), "plain: abc"),
            (json!({"kind": "Secret"}), "{a: fZ9-, b: '!!', c: 7, d: true}"),
        ];
        let expected = json!({"plain": "abc", "a": "aG1-", "b": "x!!", "c": 8, "d": true});
        assert_eq!(merged(Value::Null, &entries, true), Ok(expected));
    }

    #[test]
    fn a_malformed_reference_is_named_without_its_content() {
        for entry in [
            json!({"name": "db"}),
            json!({"name": "db", "targetPath": "a[99999999]"}),
            json!({"name": "db", "valuesKey": "x"}),
        ] {
            let NotPreviewed { cause, is_risk } =
                merged(Value::Null, &[(entry, "hunter2")], false).unwrap_err();
            assert!(is_risk && cause.contains(" db ") && !cause.contains("hunter2"), "{cause}");
        }
    }
}
