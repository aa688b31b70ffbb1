//! Reads the variables and the environment of a run.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::RunStep;
use super::namespace::RunNamespace;
use crate::model::module::{RunRequest, RunResult, data_of};
use crate::object::{Kind, ObjectRef};

pub(super) struct ModuleInputs {
    pub variables: Value,
    pub environment: BTreeMap<String, String>,
    /// The values that came from Secrets.
    pub secrets: Vec<String>,
}

impl ModuleInputs {
    pub async fn read(namespace: &RunNamespace, request: &RunRequest) -> RunStep<Self> {
        let mut secrets = Vec::new();
        let from = read_all(namespace, &request.variables_from, &mut secrets).await?;
        let environment = read_all(namespace, &request.env_from, &mut secrets).await?;
        let mut variables: Map<_, _> =
            from.into_iter().map(|(key, text)| (key, json!(text))).collect();
        variables.extend(request.variables.as_object().cloned().unwrap_or_default());
        Ok(Self { variables: variables.into(), environment, secrets })
    }
}

async fn read_all(
    namespace: &RunNamespace,
    targets: &[ObjectRef],
    secrets: &mut Vec<String>,
) -> RunStep<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    for target in targets {
        let live = namespace.get(target).await.map_err(RunResult::Failed)?;
        let live = live.ok_or_else(|| RunResult::Failed(format!("{target} does not exist")))?;
        if target.kind == Kind::CONFIG_MAP {
            let data = live.decode::<Value>().unwrap_or_default()["data"].take();
            all.extend(serde_json::from_value::<BTreeMap<_, _>>(data).unwrap_or_default());
            continue;
        }
        for (key, bytes) in data_of(&live) {
            let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
            let text = text.ok_or_else(|| {
                RunResult::Refused(format!("the key {key} of {target} is no text"))
            })?;
            secrets.push(text.clone());
            all.insert(key, text);
        }
    }
    Ok(all)
}
