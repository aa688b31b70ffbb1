//! Gives OpenTofu the values of the variables.
//!
//! Each value is in a file that every command reads by itself, since a backend, a key or a module's `source` may
//! use a variable. OpenTofu reads such files in the order of their names, and `~` comes after every letter.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::inputs::ModuleInputs;
use super::tofu::Tofu;
use super::{RunStep, parse, write_file};
use crate::base::{merge, nearest};
use crate::model::module::RunResult;

#[derive(Deserialize)]
struct ModuleOutline {
    root_module: RootModule,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RootModule {
    variables: BTreeMap<String, DeclaredVariable>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct DeclaredVariable {
    /// A word for a primitive type, and a list for any other.
    #[serde(rename = "type")]
    type_: Value,
}

/// `var_files` are relative to the artifact's `root`.
pub(super) async fn provide(
    tofu: &Tofu,
    inputs: &ModuleInputs,
    root: &Path,
    var_files: &[String],
) -> RunStep<()> {
    let file = |name: String, is_json: bool| {
        tofu.folder.join(format!("~~{name}.auto.tfvars{}", if is_json { ".json" } else { "" }))
    };
    for (index, path) in var_files.iter().enumerate() {
        let found = root.join(path).canonicalize().ok().filter(|found| found.starts_with(root));
        let content = found.and_then(|found| std::fs::read(found).ok()).ok_or_else(|| {
            RunResult::Refused(format!("spec.varFiles[{index}]: the artifact has no file {path}"))
        })?;
        write_file(&file(format!("1-{index:03}"), path.ends_with(".json")), content)?;
    }
    let (all, mut values) = (file("2".into(), true), inputs.variables());
    write_file(&all, values.to_string())?;

    let show = async || tofu.run("show", &["-json", "-module=."]).await;
    let mut outline = show().await;
    if outline.is_err() {
        // A key or a module's `source` may need a structured variable before its type is known here.
        let parsed = inputs.text_variables.iter().filter_map(|(name, text)| {
            let value = serde_json::from_str::<Value>(text).ok()?;
            (value.is_object() || value.is_array()).then(|| (name.clone(), value))
        });
        let mut guessed = values.clone();
        merge(&mut guessed, parsed.collect());
        write_file(&all, guessed.to_string())?;
        outline = show().await.or(outline);
    }
    let outline: ModuleOutline = parse(&outline?, "module")?;
    let declared = &outline.root_module.variables;
    check_names(inputs, declared)?;
    let is_structured =
        |name: &String| declared.get(name).is_some_and(|variable| variable.type_.is_array());
    for (name, text) in inputs.text_variables.iter().filter(|(name, _)| is_structured(name)) {
        // A Module's output is JSON, in which `${` is no template.
        let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
        let content = if is_json {
            format!("{{{}: {text}}}", json!(name))
        } else {
            format!("{name} = {}\n", text.trim())
        };
        write_file(&file(format!("3-{name}"), is_json), content)?;
        tofu.hide(&serde_json::from_str(text).unwrap_or_default());
        values.as_object_mut().map(|values| values.remove(name));
    }
    write_file(&all, values.to_string())
}

/// OpenTofu only warns of a misspelt variable, and goes on with the default of the intended variable.
fn check_names(
    inputs: &ModuleInputs,
    declared: &BTreeMap<String, DeclaredVariable>,
) -> RunStep<()> {
    let Some(unknown) = inputs.spec_variables.keys().find(|name| !declared.contains_key(*name))
    else {
        return Ok(());
    };
    let hint = nearest(unknown, declared.keys().map(String::as_str))
        .map(|name| format!("; did you mean {name}?"));
    Err(RunResult::Refused(format!(
        "spec.variables.{unknown}: the module declares no such variable{}",
        hint.unwrap_or_default()
    )))
}
