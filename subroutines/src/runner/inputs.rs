//! Reads the variables and the environment of a run.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::RunStep;
use super::namespace::RunNamespace;
use crate::model::module::{RunRequest, RunResult, data_of};
use crate::object::{Kind, ObjectRef};

pub(super) const WORKSPACE_VARIABLE: &str = "TF_WORKSPACE";

pub(super) struct ModuleInputs {
    /// From `variablesFrom`, without those that `spec.variables` has too.
    pub text_variables: BTreeMap<String, String>,
    pub spec_variables: Map<String, Value>,
    pub environment: BTreeMap<String, String>,
    pub backend_settings: BTreeMap<String, String>,
    /// The values that came from Secrets.
    pub secrets: Vec<String>,
}

impl ModuleInputs {
    pub async fn read(namespace: &RunNamespace, request: &RunRequest) -> RunStep<Self> {
        let mut secrets = Vec::new();
        let mut text_variables = read_all(namespace, &request.variables_from, &mut secrets).await?;
        let mut environment = read_all(namespace, &request.env_from, &mut secrets).await?;
        let backend_settings =
            read_all(namespace, &request.backend_config_from, &mut secrets).await?;
        let spec_variables = request.variables.as_object().cloned().unwrap_or_default();
        text_variables.retain(|name, _| !spec_variables.contains_key(name));
        environment.extend(request.workspace.clone().map(|name| (WORKSPACE_VARIABLE.into(), name)));
        Ok(Self { text_variables, spec_variables, environment, backend_settings, secrets })
    }

    pub fn variables(&self) -> Value {
        let texts = self.text_variables.iter().map(|(name, text)| (name.clone(), json!(text)));
        texts.chain(self.spec_variables.clone()).collect()
    }

    /// The environment without what Secrets give, since credentials may be renewed while a plan waits.
    pub fn settings(&self) -> Value {
        json!(Vec::from_iter(
            self.environment.iter().filter(|(_, value)| !self.secrets.contains(value))
        ))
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
