//! A release's Helm values or variables, with those of its `valuesFrom` or `substituteFrom`, merged as Flux does.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_subroutines::base::{is_object_name, merge, yaml};
use platform_mesh_subroutines::object::{DesiredObject, Kind, ObjectRef};
use platform_mesh_subroutines::runtime::cluster::Cluster;
use serde_json::{Value, json};

use super::programs::Previewed;
use super::recipe::{Recipe, RenderingTool, ValuesReference};
use crate::view::manifests::NotPreviewed;

/// Stands for a value that cannot be read.
const UNKNOWN: &str = "unknown";
/// Helm refuses a higher index too.
const MAX_INDEX: usize = 65536;

/// The ConfigMaps and Secrets that are in files.
pub(crate) type ValueFiles = HashMap<ObjectRef, Value>;

type ObjectData = BTreeMap<String, String>;

pub(super) struct ReleaseInputs {
    pub values: Value,
    /// The values with other texts and numbers in place of those from Secrets, if there are any.
    pub scrambled: Option<Value>,
    /// The references that could not be read, each with a sentence that says why.
    pub unread: Vec<(ValuesReference, String)>,
}

/// Whether the `release` takes values or variables from one of the `objects`.
pub(crate) fn reads_any_of(release: &DesiredObject, objects: &[&ObjectRef]) -> bool {
    let (home, spec) = (release.target().key.namespace(), release.value()["spec"].take());
    let lists = [&spec["valuesFrom"], &spec["postBuild"]["substituteFrom"]];
    lists.into_iter().filter_map(Value::as_array).flatten().any(|entry| {
        let is_it = |it: &&ObjectRef| {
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
                    unread.push((
                        reference.clone(),
                        format!("The release was rendered without {target}, which {why}."),
                    ));
                    found.push((reference, None));
                }
            }
        }
        let merged = |scrambles| match recipe.tool {
            RenderingTool::FluxKustomize { .. } => Ok(variables(&recipe.values, &found, scrambles)),
            _ => helm_values(&recipe.values, &found, scrambles),
        };
        let (values, scrambled) = (merged(false)?, merged(true)?);
        Ok(Self { scrambled: (scrambled != values).then_some(scrambled), values, unread })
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
        let key = reference.values_key.as_deref().unwrap_or("values.yaml");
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
            Some(_) => as_helm_sets(text),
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

/// A value as `helm --set` reads it. In quotes it is always a text.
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
        _ => text.parse::<i64>().map_or(text.into(), Value::from),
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

/// Changes each text and number, and keeps its form, so that the chart still takes the value. A switch stays.
fn scramble(value: &mut Value) {
    let next = |c: char| match c {
        'f' => 'a',
        'z' => 'g',
        'F' => 'A',
        'Z' => 'G',
        '9' => '1',
        _ if c.is_ascii_alphanumeric() => char::from(c as u8 + 1),
        _ if c.is_alphanumeric() => 'x',
        _ => c,
    };
    match value {
        Value::Object(entries) => entries.values_mut().for_each(scramble),
        Value::Array(items) => items.iter_mut().for_each(scramble),
        Value::Number(number) => {
            *value =
                number.as_i64().map_or(json!(number.as_f64().unwrap_or_default() * 1.5), |it| {
                    json!(it.wrapping_add(1))
                })
        }
        Value::String(text) if ["", "true", "false"].contains(&text.as_str()) => {}
        Value::String(text) => {
            let other = String::from_iter(text.chars().map(next));
            *text = if other == *text { format!("x{other}") } else { other };
        }
        Value::Bool(_) | Value::Null => {}
    }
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
