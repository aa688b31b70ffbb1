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
    /// The environment without what Secrets give, since credentials may be renewed while a plan waits.
    pub settings: BTreeMap<String, String>,
    /// The values that came from Secrets.
    pub secrets: Vec<String>,
}

impl ModuleInputs {
    pub async fn read(namespace: &RunNamespace, request: &RunRequest) -> RunStep<Self> {
        let mut secrets = Vec::new();
        let mut read =
            async |targets: &[ObjectRef]| read_all(namespace, targets, &mut secrets).await;
        let texts =
            |all: BTreeMap<String, InputEntry>| all.into_iter().map(|(key, it)| (key, it.text));
        let spec_variables = request.variables.as_object().cloned().unwrap_or_default();
        let text_variables = texts(read(&request.variables_from).await?);
        let text_variables =
            text_variables.filter(|(name, _)| !spec_variables.contains_key(name)).collect();
        let backend_settings = texts(read(&request.backend_config_from).await?).collect();

        let mut entries = read(&request.env_from).await?;
        let workspace = request.workspace.clone().map(|text| InputEntry { text, is_secret: false });
        entries.extend(workspace.map(|entry| (WORKSPACE_VARIABLE.into(), entry)));
        let environment = texts(entries.clone()).collect();
        entries.retain(|_, entry| !entry.is_secret);
        let settings = texts(entries).collect();
        Ok(Self {
            text_variables,
            spec_variables,
            environment,
            settings,
            backend_settings,
            secrets,
        })
    }

    pub fn variables(&self) -> Value {
        let texts = self.text_variables.iter().map(|(name, text)| (name.clone(), json!(text)));
        texts.chain(self.spec_variables.clone()).collect()
    }
}

#[derive(Clone)]
struct InputEntry {
    text: String,
    is_secret: bool,
}

async fn read_all(
    namespace: &RunNamespace,
    targets: &[ObjectRef],
    secrets: &mut Vec<String>,
) -> RunStep<BTreeMap<String, InputEntry>> {
    let mut all = BTreeMap::new();
    for target in targets {
        let live = namespace.get(target).await.map_err(RunResult::Failed)?;
        let live = live.ok_or_else(|| RunResult::Failed(format!("{target} does not exist")))?;
        if target.kind == Kind::CONFIG_MAP {
            let data = live.decode::<Value>().unwrap_or_default()["data"].take();
            let data = serde_json::from_value::<BTreeMap<_, _>>(data).unwrap_or_default();
            all.extend(
                data.into_iter().map(|(key, text)| (key, InputEntry { text, is_secret: false })),
            );
            continue;
        }
        for (key, bytes) in data_of(&live) {
            let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
            let text = text.ok_or_else(|| {
                RunResult::Refused(format!("the key {key} of {target} is no text"))
            })?;
            secrets.push(text.clone());
            all.insert(key, InputEntry { text, is_secret: true });
        }
    }
    Ok(all)
}
