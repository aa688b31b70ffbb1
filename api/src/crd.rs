use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;

use crate::{ManagedProvider, Module, PlatformMesh};

/// The PlatformMesh CRD, which accepts whatever the Go operator's CRD accepts.
pub fn crd() -> CustomResourceDefinition {
    edit_schemas(PlatformMesh::crd(), |root| {
        // A PlatformMesh without a spec is valid: the profile can say everything.
        root.required = None;
        settle_nulls(root);
    })
}

/// Every CRD that the chart installs, with the PlatformMesh CRD first.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let others = [ManagedProvider::crd(), Module::crd()].map(|crd| edit_schemas(crd, settle_nulls));
    [crd()].into_iter().chain(others).collect()
}

fn edit_schemas(
    mut crd: CustomResourceDefinition,
    edit: fn(&mut JSONSchemaProps),
) -> CustomResourceDefinition {
    let schemas = crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut());
    schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()).for_each(edit);
    crd
}

fn settle_nulls(root: &mut JSONSchemaProps) {
    forbid_nulls(root);
    if let Some(spec) = root.properties.as_mut().and_then(|fields| fields.get_mut("spec")) {
        allow_emptied(spec);
    }
}

/// A server-side apply that empties a map or a list stores null, and is refused unless the field is nullable.
fn allow_emptied(schema: &mut JSONSchemaProps) {
    let required = schema.required.clone().unwrap_or_default();
    for (key, field) in schema.properties.iter_mut().flatten() {
        if matches!(field.type_.as_deref(), Some("object" | "array")) && !required.contains(key) {
            field.nullable = Some(true);
        }
        allow_emptied(field);
    }
}

/// Where a field is not nullable the server drops a null, so `key:` with nothing means "absent".
fn forbid_nulls(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    if let Some(choices) = &mut schema.enum_ {
        choices.retain(|choice| !choice.0.is_null());
    }
    schema.properties.iter_mut().flat_map(|map| map.values_mut()).for_each(forbid_nulls);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        forbid_nulls(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(entry)) = &mut schema.additional_properties {
        forbid_nulls(entry);
    }
}
