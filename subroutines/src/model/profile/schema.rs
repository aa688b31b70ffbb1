//! The JSON Schema of the profile, for editors.

use serde_json::{Value, json};

use super::overlay;
use crate::model::keys::{OtherKeys, PROFILE, ProfileKey, Shape};

/// A JSON Schema (draft 7) of `profile.yaml`.
pub fn json_schema() -> Value {
    let mut schema = schema_of(&PROFILE);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "The profile of a PlatformMesh".into();
    schema
}

/// Null is allowed everywhere, since it counts as absent.
fn schema_of(shape: &Shape) -> Value {
    match shape {
        Shape::Switch => json!({"type": ["boolean", "null"]}),
        Shape::Text => json!({"type": ["string", "null"]}),
        // A template's result is text.
        Shape::Integer => json!({"type": ["integer", "string", "null"]}),
        Shape::Choice(choices) => {
            json!({"enum": choices.iter().map(|v| json!(v)).chain([Value::Null]).collect::<Value>()})
        }
        Shape::Map => json!({"type": ["object", "null"]}),
        Shape::List(item) => json!({"type": ["array", "null"], "items": schema_of(item)}),
        Shape::Named(entry) => {
            json!({"type": ["object", "null"], "additionalProperties": schema_of(entry)})
        }
        Shape::Keys(_, other_keys) => {
            map_of(shape.keys().map(property).collect(), *other_keys == OtherKeys::Variables)
        }
        Shape::Overlay => {
            let parts = ["metadata", "spec"].map(|key| (key, schema_of(&Shape::Map)));
            let object = map_of(Value::from_iter(parts), false);
            map_of(overlay::kinds().map(|kind| (kind.name(), object.clone())).collect(), false)
        }
        Shape::Unused => json!({"description": "Has no effect."}),
    }
}

fn property((name, shape, description): &ProfileKey) -> (&str, Value) {
    let mut schema = schema_of(shape);
    if !description.is_empty() {
        schema["description"] = (*description).into();
    }
    (name, schema)
}

fn map_of(properties: Value, allows_others: bool) -> Value {
    json!({"type": ["object", "null"], "properties": properties, "additionalProperties": allows_others})
}
