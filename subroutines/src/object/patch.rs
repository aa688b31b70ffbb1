//! JSON patches (RFC 6902).

use serde_json::{Value, json};

/// A patch that asks an object's controller to act, through a field that is not part of the
/// desired state.
#[derive(Debug, PartialEq)]
pub(crate) struct ControllerRequest {
    /// The field that it changes, for messages.
    pub field: String,
    pub operations: Vec<Value>,
}

/// Makes a patch fail unless the object has `value` at `pointer`.
pub(crate) fn test_operation(pointer: &str, value: impl Into<Value>) -> Value {
    json!({"op": "test", "path": pointer, "value": value.into()})
}
