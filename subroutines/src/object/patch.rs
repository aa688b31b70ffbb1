//! JSON patches (RFC 6902).

use serde_json::{Value, json};

use crate::base::Path;

/// A patch that asks an object's controller to act, through a field that is not part of the
/// desired state.
#[derive(Debug, PartialEq)]
pub(crate) struct ControllerRequest {
    /// The field that the patch changes, for messages.
    pub field: String,
    pub operations: Vec<Value>,
}

/// Makes a patch fail unless the object has `value` at `pointer`.
pub(crate) fn test_operation(pointer: &str, value: impl Into<Value>) -> Value {
    json!({"op": "test", "path": pointer, "value": value.into()})
}

/// Sets one annotation. If the object had no annotations, the patch fails rather than lose an
/// annotation that has been added since.
pub(crate) fn annotate_operations(has_annotations: bool, key: &str, value: &str) -> Vec<Value> {
    let map = "/metadata/annotations";
    if has_annotations {
        let path = Path::of(["metadata", "annotations", key]).pointer();
        return vec![json!({"op": "add", "path": path, "value": value})];
    }
    vec![test_operation(map, Value::Null), json!({"op": "add", "path": map, "value": {key: value}})]
}

/// Removes those of the `fields` that the `object` has.
pub(crate) fn remove_operations(
    object: &Value,
    fields: impl IntoIterator<Item = Path>,
) -> Vec<Value> {
    let present = fields.into_iter().filter(|field| field.find(object).is_some());
    present.map(|field| json!({"op": "remove", "path": field.pointer()})).collect()
}
