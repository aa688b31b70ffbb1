//! What the OpenAPI schema of a kind tells about the controller that is installed.

use serde_json::Value;

/// Whether the server would refuse or drop the field at these keys.
pub(crate) fn schema_lacks(schema: &Value, keys: &[&str]) -> bool {
    let Some((key, rest)) = keys.split_first() else { return false };
    match schema["properties"].get(key) {
        Some(field) => schema_lacks(field, rest),
        None => {
            schema["properties"].is_object()
                && schema["x-kubernetes-preserve-unknown-fields"] != true
        }
    }
}
