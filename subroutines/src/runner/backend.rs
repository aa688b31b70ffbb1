//! Where the state is kept: in the default backend, or in a backend that the module declares.

use std::fs;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::artifact::code_files;
use super::lock::StateLock;
use super::namespace::RunNamespace;
use super::tofu::Tofu;
use super::{RunStep, RunnerPod};
use crate::model::module::{ModuleObjects, RunResult, STATE_KEY, data_of, gunzip, gzip};
use crate::object::{DesiredObject, Key};

/// Each setting otherwise comes from a `KUBE_*` variable, which is meant for the module's provider.
const UNUSED_SETTINGS: &str = "host token username password client_certificate client_key \
    cluster_ca_certificate config_context config_context_auth_info config_context_cluster";

/// OpenTofu leaves this file when its backend has failed it.
pub(super) const UNSAVED_STATE: &str = "errored.tfstate";

pub(super) struct StateBackend<'a> {
    module: &'a Key,
    namespace: &'a RunNamespace,
    /// `None` for the module's own backend, which OpenTofu locks by itself.
    lock: Option<StateLock<'a>>,
}

impl<'a> StateBackend<'a> {
    /// Installs the providers, and finds out whether the module declares a backend. If not, the default
    /// backend is added but not initialised: initialising would make a new state where the state is lost.
    pub async fn prepare(
        tofu: &mut Tofu,
        pod: &RunnerPod,
        namespace: &'a RunNamespace,
        module: &'a Key,
    ) -> RunStep<Self> {
        if tofu.folder.join(UNSAVED_STATE).exists() {
            return Err(RunResult::Refused(format!(
                "the module has a file {UNSAVED_STATE}, which would be taken for this run's state; remove it from the source"
            )));
        }
        tofu.run("init", &[]).await?;
        let declared = fs::read(tofu.scratch.join("data/terraform.tfstate")).unwrap_or_default();
        let declared: Value = serde_json::from_slice(&declared).unwrap_or_default();
        let refusal = |what: &str| {
            RunResult::Refused(format!(
                "the module has {what}, and that state would be lost with the Pod"
            ))
        };
        match declared["backend"]["type"].as_str() {
            Some("local") => return Err(refusal("the backend `local`")),
            Some(_) => return Ok(Self { module, namespace, lock: None }),
            None if tofu.folder.join("terraform.tfstate").exists() => {
                return Err(refusal("a file terraform.tfstate"));
            }
            None => {}
        }

        let mut settings = json!({
            "namespace": namespace.name(),
            "secret_suffix": module.name(),
            "in_cluster_config": pod.kubeconfig.is_none(),
            "config_path": pod.kubeconfig.clone().unwrap_or_default(),
            "insecure": false,
        });
        for name in UNUSED_SETTINGS.split_whitespace() {
            settings[name] = "".into();
        }
        tofu.remove_variable("TF_WORKSPACE");
        let block = json!({"terraform": {"backend": {"kubernetes": settings}}});
        write_file(&tofu.folder.join("zz_backend_override.tf.json"), block.to_string().as_bytes())?;
        let lock = StateLock::new(namespace, ModuleObjects(module).lock(), &pod.name);
        Ok(Self { module, namespace, lock: Some(lock) })
    }

    pub fn is_modules_own(&self) -> bool {
        self.lock.is_none()
    }

    /// The caller must not hold the lock, which OpenTofu takes itself if it has to make the state.
    pub async fn initialise(&self, tofu: &Tofu) -> RunStep<()> {
        if self.is_modules_own() {
            Ok(())
        } else {
            tofu.run("init", &["-lock=false"]).await.map(drop)
        }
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

    /// The state, packed with gzip.
    pub async fn read(&self, tofu: &Tofu) -> RunStep<Option<Vec<u8>>> {
        if self.is_modules_own() {
            let state = tofu.finish("state pull", &[]).await?;
            return Ok((!state.trim_ascii().is_empty()).then(|| gzip(&state)));
        }
        let secret = self.namespace.get(&ModuleObjects(self.module).state()).await;
        Ok(secret.map_err(RunResult::Failed)?.and_then(|live| data_of(&live).remove(STATE_KEY)))
    }

    /// Whether [`read`](Self::read) may have decrypted the state, which must then not be stored.
    pub fn may_decrypt(&self, tofu: &Tofu) -> bool {
        let opens_the_block = |line: &str| {
            line.contains("\"encryption\"")
                || line.split_whitespace().collect::<String>().contains("encryption{")
        };
        let mut code = code_files(&tofu.folder).filter_map(|file| fs::read_to_string(file).ok());
        self.is_modules_own()
            && (tofu.has_variable("TF_ENCRYPTION")
                || code.any(|text| text.lines().any(opens_the_block)))
    }

    /// Replaces the state, whatever its lineage and serial.
    pub async fn write(&self, tofu: &Tofu, packed: &[u8]) -> RunStep<()> {
        if self.is_modules_own() {
            let (file, mut state) = (tofu.scratch.join("restored.tfstate"), Vec::new());
            let unpacked = gunzip(packed).read_to_end(&mut state);
            unpacked.map_err(|error| {
                RunResult::Refused(format!("the snapshot cannot be read: {error}"))
            })?;
            write_file(&file, &state)?;
            return tofu.finish("state push", &["-force", &file.to_string_lossy()]).await.map(drop);
        }
        // The backend finds its Secrets by these labels.
        let labels = json!({
            "tfstate": "true",
            "tfstateSecretSuffix": self.module.name(),
            "tfstateWorkspace": "default",
            "app.kubernetes.io/managed-by": "terraform",
        });
        let metadata = json!({"labels": labels, "annotations": {"encoding": "gzip"}});
        let body =
            json!({"metadata": metadata, "data": {STATE_KEY: BASE64_STANDARD.encode(packed)}});
        let (target, namespace) = (ModuleObjects(self.module).state(), self.namespace);
        let written = async {
            let secret = DesiredObject::new(target.clone(), body.clone());
            Ok(namespace.create(&secret).await? || namespace.patch(&target, body).await?)
        };
        match written.await.map_err(RunResult::Failed)? {
            true => Ok(()),
            false => Err(RunResult::Failed(format!("{target} keeps changing"))),
        }
    }
}

pub(super) fn write_file(path: &std::path::Path, content: &[u8]) -> RunStep<()> {
    let written = fs::write(path, content);
    written.map_err(|error| RunResult::Failed(format!("cannot write {}: {error}", path.display())))
}
