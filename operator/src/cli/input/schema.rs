//! Checks a spec from a file against the CRD, as the API server would.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use platform_mesh_subroutines::base::{Path, Step};
use serde_json::Value;

pub(super) struct Finding {
    pub is_error: bool,
    pub path: Path,
    pub message: String,
}

/// Also drops the nulls that the server drops, so that the result is what the operator would read.
pub(super) fn check(spec: &mut Value) -> Vec<Finding> {
    let versions = platform_mesh_api::crd().spec.versions;
    let schema = versions
        .into_iter()
        .find_map(|version| version.schema?.open_api_v3_schema?.properties?.remove("spec"));
    let mut findings = Vec::new();
    if !spec.is_null() {
        visit(&schema.unwrap_or_default(), spec, Path::of(["spec"]), &mut findings);
    }
    findings
}

fn visit(schema: &JSONSchemaProps, value: &mut Value, path: Path, findings: &mut Vec<Finding>) {
    if schema.x_kubernetes_preserve_unknown_fields == Some(true) {
        return;
    }
    if let Some(expected) = unmet(schema, value) {
        return findings.push(Finding {
            is_error: true,
            path,
            message: format!("must be {expected}"),
        });
    }
    let below = |key: &str| path.join(&[Step::Key(key.into())]);
    match (value, &schema.items) {
        (Value::Array(items), Some(JSONSchemaPropsOrArray::Schema(schema))) => {
            for (index, item) in items.iter_mut().enumerate() {
                visit(schema, item, path.join(&[Step::Index(index)]), findings);
            }
        }
        (Value::Object(entries), _) => {
            entries.retain(|_, entry| !entry.is_null());
            let missing =
                schema.required.iter().flatten().filter(|key| !entries.contains_key(*key));
            findings.extend(missing.map(|key| Finding {
                is_error: true,
                path: below(key),
                message: "is required".into(),
            }));
            for (key, entry) in entries {
                match (
                    schema.properties.as_ref().and_then(|known| known.get(key)),
                    &schema.additional_properties,
                ) {
                    (Some(schema), _) => visit(schema, entry, below(key), findings),
                    (_, Some(JSONSchemaPropsOrBool::Schema(schema))) => {
                        visit(schema, entry, below(key), findings)
                    }
                    _ => {
                        let message = "is not a field; the API server refuses or drops it".into();
                        findings.push(Finding { is_error: false, path: below(key), message });
                    }
                }
            }
        }
        _ => {}
    }
}

/// What the value should be, if it is not.
fn unmet(schema: &JSONSchemaProps, value: &Value) -> Option<String> {
    let (fits, expected) = match schema.type_.as_deref()? {
        "object" => (value.is_object(), "a map"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "a string"),
        "integer" => (value.is_i64(), "a whole number"),
        "boolean" => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    if let Some(choices) =
        schema.enum_.as_ref().filter(|choices| choices.iter().all(|choice| choice.0 != *value))
    {
        let choices: Vec<_> = choices.iter().filter_map(|choice| choice.0.as_str()).collect();
        return Some(choices.join(" or "));
    }
    match schema.minimum.filter(|minimum| value.as_f64().is_some_and(|number| number < *minimum)) {
        Some(minimum) => Some(format!("at least {minimum}")),
        None => (!fits).then(|| expected.to_owned()),
    }
}
