//! Where the state is kept: in the default backend, or in a backend that the module declares.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::cipher::StateCipher;
use super::inputs::ModuleInputs;
use super::inputs::WORKSPACE_VARIABLE;
use super::lock::StateLock;
use super::namespace::RunNamespace;
use super::tofu::{DATA_FOLDER, Invocation, Tofu};
use super::{RunStep, RunnerPod, write_file};
use crate::base::{Digest, is_object_name};
use crate::model::module::{
    DEFAULT_WORKSPACE, MAX_SECRET, ModuleObjects, PulledState, RunRequest, RunResult, STATE_KEY,
    data_of, gzip,
};
use crate::object::{DesiredObject, Key};

/// Each setting otherwise comes from a `KUBE_*` variable, which is meant for the module's provider.
const UNUSED_SETTINGS: &str = "host token username password client_certificate client_key \
    cluster_ca_certificate config_context config_context_auth_info config_context_cluster";
/// The settings with which OpenTofu's backends say where a state is. The others are mostly credentials.
const LOCATING_SETTINGS: &str = "address bucket container_name endpoint endpoints host hostname key namespace \
    organization path prefix schema_name secret_suffix storage_account_name table_name \
    workspace_key_prefix workspaces";
/// The variables that can take the place of such settings, and hold no credentials.
const LOCATING_VARIABLES: &str =
    "CONSUL_HTTP_ADDR PGDATABASE PGHOST PG_SCHEMA_NAME PG_TABLE_NAME TF_HTTP_ADDRESS";

/// OpenTofu leaves this file when its backend has failed it.
pub(super) const UNSAVED_STATE: &str = "errored.tfstate";
pub(super) const OVERRIDE_FILE: &str = "zz_backend_override.tf.json";

pub(super) struct StateBackend<'a> {
    pub cipher: StateCipher<'a>,
    /// A digest of where the state is kept.
    pub location: Digest,
    tofu: &'a Tofu,
    module: &'a Key,
    namespace: &'a RunNamespace,
    is_in_a_secret: bool,
    /// `None` for the module's own backend, which OpenTofu locks by itself.
    lock: Option<StateLock<'a>>,
}

impl<'a> StateBackend<'a> {
    /// Installs the providers, and finds out whether the module declares a backend. If not, the default
    /// backend is added but not initialised: initialising would make a new state where the state is lost.
    pub async fn prepare(
        (tofu, inputs): (&'a Tofu, &ModuleInputs),
        (pod, request): (&RunnerPod, &RunRequest),
        namespace: &'a RunNamespace,
        module: &'a Key,
    ) -> RunStep<Self> {
        let refusal = |what: &str| Err(RunResult::Refused(format!("the module has {what}")));
        if tofu.folder.join(UNSAVED_STATE).exists() {
            return refusal(
                "a file errored.tfstate, which would be taken for this run's state; remove it from the source",
            );
        }
        let settings = inputs
            .backend_settings
            .iter()
            .map(|(key, value)| format!("-backend-config={key}={value}"));
        let settings = Vec::from_iter(settings);
        init(tofu, &Vec::from_iter(settings.iter().map(String::as_str))).await?;
        let declared =
            fs::read(tofu.folder.join(DATA_FOLDER).join("terraform.tfstate")).unwrap_or_default();
        let declared =
            serde_json::from_slice::<Value>(&declared).unwrap_or_default()["backend"].take();
        let lock = match declared["type"].as_str() {
            Some("local") => {
                return refusal("the backend `local`, and that state would be lost with the Pod");
            }
            Some(_) => None,
            None if tofu.folder.join("terraform.tfstate").exists() => {
                return refusal(
                    "a file terraform.tfstate, and that state would be lost with the Pod",
                );
            }
            None if !request.backend_config_from.is_empty() => {
                return refusal(
                    "no backend block for spec.backendConfigFrom; Flux drops symbolic links",
                );
            }
            // The operator watches the state of the default backend, and so must know its workspace.
            None if request.workspace.as_deref().unwrap_or(DEFAULT_WORKSPACE)
                != tofu.workspace() =>
            {
                return refusal(&format!(
                    "{WORKSPACE_VARIABLE} in its environment; set spec.workspace instead"
                ));
            }
            None if !is_object_name(tofu.workspace()) => {
                return refusal(
                    "the default backend, whose workspace must be a valid name for a Secret; change spec.workspace",
                );
            }
            None => {
                add_default_backend(tofu, pod, module)?;
                Some(StateLock::new(
                    namespace,
                    ModuleObjects(module).lock(tofu.workspace()),
                    &pod.name,
                ))
            }
        };
        let place =
            LOCATING_SETTINGS.split_whitespace().map(|key| (key, declared["config"][key].clone()));
        let variable = |name| (name, json!(inputs.environment.get(name)));
        let of_variables = LOCATING_VARIABLES.split_whitespace().filter(|_| lock.is_none());
        let place = place.chain(of_variables.map(variable));
        let place = Value::from_iter(place.filter(|(_, value)| !value.is_null()));
        Ok(Self {
            cipher: StateCipher::new(tofu),
            location: Digest::of(
                json!([request.salt, declared["type"], place, tofu.workspace()]).to_string(),
            ),
            is_in_a_secret: lock.is_some() || declared["type"] == "kubernetes",
            tofu,
            module,
            namespace,
            lock,
        })
    }

    pub fn is_modules_own(&self) -> bool {
        self.lock.is_none()
    }

    /// The caller must not hold the lock, which OpenTofu takes itself if it has to make the state.
    pub async fn initialise(&self) -> RunStep<()> {
        if self.is_modules_own() { Ok(()) } else { init(self.tofu, &["-lock=false"]).await }
    }

    /// The flag for the commands that are run inside [`locked`](Self::locked).
    pub fn lock_flag(&self) -> &'static str {
        if self.is_modules_own() { "-lock=true" } else { "-lock=false" }
    }

    pub async fn locked<T>(&self, work: impl Future<Output = RunStep<T>>) -> RunStep<T> {
        let Some(lock) = &self.lock else { return work.await };
        lock.take().await?;
        let result = work.await;
        // The operator releases what is left, so the result of the work matters more.
        if lock.release().await.is_err() {
            tracing::warn!("cannot release the lock");
        }
        result
    }

    /// Why the backend cannot hold a state of this compressed `size`, if that is known.
    pub fn lack_of_room(&self, size: usize) -> Option<String> {
        (self.is_in_a_secret && size > MAX_SECRET).then(|| {
            format!(
                "a state of {} KiB does not fit into a Secret of 1024 KiB; give the module another backend",
                size >> 10
            )
        })
    }

    /// The state, packed with gzip. OpenTofu decrypts the state of the module's own backend.
    pub async fn read(&self) -> RunStep<Option<Vec<u8>>> {
        if self.is_modules_own() {
            return Ok(self.pull().await?.map(|state| gzip(&state)));
        }
        let secret =
            self.namespace.get(&ModuleObjects(self.module).state(self.tofu.workspace())).await;
        Ok(secret.map_err(RunResult::Failed)?.and_then(|live| data_of(&live).remove(STATE_KEY)))
    }

    /// Puts the state under the current key. OpenTofu writes only if it has had to read through a fallback, but
    /// takes a state with check results only as a new version.
    pub async fn renew_encryption(&self) -> RunStep<()> {
        let Some(state) = self.pull().await? else { return Ok(()) };
        let with_checks = PulledState::read(&state[..]).filter(PulledState::has_check_results);
        let state = with_checks.and_then(PulledState::with_next_serial).unwrap_or(state);
        if self.is_in_a_secret
            && let Some(why) = self.lack_of_room(self.cipher.seal(&gzip(&state)).await?.len())
        {
            return Err(RunResult::Refused(format!("the state is not encrypted, because {why}")));
        }
        self.push(&state, "-force=false").await
    }

    /// Replaces the state, whatever its lineage and serial. The default backend gets the state as it is.
    pub async fn write(&self, packed: &[u8]) -> RunStep<()> {
        if self.is_modules_own() {
            return self.push(&self.cipher.open(packed).await?, "-force").await;
        }
        // The backend finds its Secrets by these labels.
        let labels = json!({
            "tfstate": "true",
            "tfstateSecretSuffix": self.module.name(),
            "tfstateWorkspace": self.tofu.workspace(),
            "app.kubernetes.io/managed-by": "terraform",
        });
        let metadata = json!({"labels": labels, "annotations": {"encoding": "gzip"}});
        let body =
            json!({"metadata": metadata, "data": {STATE_KEY: BASE64_STANDARD.encode(packed)}});
        let (target, namespace) =
            (ModuleObjects(self.module).state(self.tofu.workspace()), self.namespace);
        let written = async {
            let secret = DesiredObject::new(target.clone(), body.clone());
            Ok(namespace.create(&secret).await? || namespace.patch(&target, body).await?)
        };
        match written.await.map_err(RunResult::Failed)? {
            true => Ok(()),
            false => Err(RunResult::Failed(format!("{target} keeps changing"))),
        }
    }

    async fn pull(&self) -> RunStep<Option<Vec<u8>>> {
        let state = self.tofu.finish(Invocation::of("state pull", &[])).await?;
        Ok((!state.trim_ascii().is_empty()).then_some(state))
    }

    async fn push(&self, input: &[u8], force_flag: &str) -> RunStep<()> {
        let arguments = [self.lock_flag(), force_flag, "-ignore-remote-version", "-"];
        self.tofu
            .finish(Invocation { input, ..Invocation::of("state push", &arguments) })
            .await
            .map(drop)
    }
}

/// OpenTofu makes a missing workspace by itself only while the backend has no other but the default workspace.
async fn init(tofu: &Tofu, arguments: &[&str]) -> RunStep<()> {
    match tofu.attempt("init", arguments).await {
        Err(failure)
            if ["selected workspace", "select workspace"]
                .iter()
                .any(|it| failure.diagnostics.contains(it)) =>
        {
            let data_folder = Some(Path::new(DATA_FOLDER));
            tofu.finish(Invocation { data_folder, ..Invocation::of("init", arguments) }).await?;
            tofu.run("workspace new", &[tofu.workspace()]).await?;
            tofu.run("init", arguments).await.map(drop)
        }
        result => result.map(drop).map_err(|failure| tofu.result_of(failure)),
    }
}

fn add_default_backend(tofu: &Tofu, pod: &RunnerPod, module: &Key) -> RunStep<()> {
    let mut settings = json!({
        "namespace": module.namespace(),
        "secret_suffix": module.name(),
        "in_cluster_config": pod.kubeconfig.is_none(),
        "config_path": pod.kubeconfig.clone().unwrap_or_default(),
        "insecure": false,
    });
    for name in UNUSED_SETTINGS.split_whitespace() {
        settings[name] = "".into();
    }
    let block = json!({"terraform": {"backend": {"kubernetes": settings}}});
    write_file(&tofu.folder.join(OVERRIDE_FILE), block.to_string())
}
