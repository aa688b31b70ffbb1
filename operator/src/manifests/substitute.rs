//! The `postBuild` of a Kustomization.

use platform_mesh_subroutines::base::yaml;
use serde_json::Value;

use super::programs::Previewed;
use crate::view::manifests::NotPreviewed;

const SWITCH: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// Flux substitutes in an object's text, so a variable can become a number or a switch.
pub(super) fn in_object(object: Value, variables: &Value) -> Previewed<Value> {
    let is_off = ["labels", "annotations"]
        .iter()
        .any(|place| object["metadata"][place][SWITCH] == "disabled");
    // Without any variable, Flux does not substitute at all.
    if is_off
        || variables.as_object().is_none_or(|all| all.is_empty())
        || !object.to_string().contains("${")
    {
        return Ok(object);
    }
    let text = in_text(&yaml::to_string(&object), variables)?;
    yaml::parse(&text).map_err(|error| {
        NotPreviewed::broken(format!("a variable makes an object malformed: {error}"))
    })
}

fn in_text(mut text: &str, variables: &Value) -> Previewed<String> {
    let mut result = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            result.extend([before, "${"]);
            text = rest;
            continue;
        }
        let unknown_form = || {
            NotPreviewed::because(
                "only Flux can substitute more than `${name}` and `${name:=default}`",
            )
        };
        let (expression, after) = rest.split_once('}').ok_or_else(unknown_form)?;
        let end = expression
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(expression.len());
        let (name, operation) = expression.split_at(end);
        let default =
            [":=", ":-", "="].iter().find_map(|operator| operation.strip_prefix(operator));
        let default = default
            .or(operation.is_empty().then_some(""))
            .filter(|it| !it.contains("${"))
            .ok_or_else(unknown_form)?;
        let value = variables[name].as_str().filter(|value| !value.is_empty()).unwrap_or(default);
        result.extend([before, &value.replace('\n', "")]);
        text = after;
    }
    Ok(result + text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_and_defaults_are_substituted_and_other_forms_are_not_guessed() {
        let object = json!({"replicas": "${count}", "text": "${name:=x}-${absent:-y}-${absent}-$${name}-$name"});
        let found = in_object(object, &json!({"count": "3", "name": "a"}));
        assert_eq!(found, Ok(json!({"replicas": 3, "text": "a-y--${name}-$name"})));
        assert!(
            in_object(json!({"text": "${name/a/b}"}), &json!({"name": "a"}))
                .is_err_and(|why| !why.is_risk)
        );
        let off = json!({"metadata": {"labels": {SWITCH: "disabled"}}, "text": "${name}"});
        assert_eq!(in_object(off.clone(), &json!({"name": "a"})), Ok(off));
    }
}
