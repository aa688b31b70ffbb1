//! Awkward JSON for property tests.

use proptest::prelude::*;
use serde_json::Value;

pub(crate) fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        prop_oneof![-2..3_i64, any::<i64>()].prop_map(Value::from),
        (-9..9).prop_map(|whole| Value::from(f64::from(whole) + 0.25)),
        r#"|yes|1\.10|0755|~|<<|[-a-c0-9:#'"{é\n ]{0,8}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("[a-c]|a\\.b|a/~b|on|1|<<", inner), 0..4)
                .prop_map(Value::from_iter),
        ]
    })
}
