//! A Module's spec and annotations, checked, and its source's artifact.

use std::time::Duration;

use platform_mesh_api::{
    ADOPT_STATE_ANNOTATION, APPROVE_PLAN_ANNOTATION, ApprovalMode, DeletionPolicy, ModuleInputRef,
    ModuleRunner, ModuleSourceKind, ModuleSpec, RESTORE_STATE_ANNOTATION,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::check_runner;
use crate::base::{Digest, NAMESPACE, OBJECT_NAME, duration, is_on};
use crate::model::flux::REQUESTED_AT;
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::settings::Tenant;

pub(crate) const DEFAULT_WORKSPACE: &str = "default";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct DesiredModule {
    pub key: Key,
    uid: String,
    pub source: ObjectRef,
    /// The module's folder, relative to the artifact's root. Empty for the root itself.
    pub path: String,
    pub variables: Value,
    pub variables_from: Vec<ObjectRef>,
    pub env_from: Vec<ObjectRef>,
    /// Relative to the artifact's root.
    pub var_files: Vec<String>,
    pub backend_config_from: Vec<ObjectRef>,
    /// Whether the spec confirms that the state is meant to be in the default backend.
    pub expects_default_backend: bool,
    pub workspace: Option<String>,
    pub copy_outputs_to: Vec<String>,
    pub runner: ModuleRunner,
    pub service_account: String,
    pub is_automatic: bool,
    /// The ids in the spec and in the annotation.
    pub approved: Vec<String>,
    pub drift_interval: Option<Duration>,
    pub timeout: Duration,
    pub is_suspended: bool,
    /// Whether the Module is being deleted, and its resources are to be destroyed.
    pub destroys: bool,
    requested_at: Option<String>,
    pub adopt: Option<String>,
    pub restore: Option<String>,
}

/// What Flux has fetched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceArtifact {
    pub url: String,
    pub digest: String,
    pub revision: String,
    pub size: u64,
}

/// All that a run depends on, apart from the state and the approval.
pub(crate) struct RunInput {
    pub artifact: SourceArtifact,
    /// A digest of the spec and the artifact.
    pub code: Digest,
    /// A digest of `code`, the revision, the Secrets and ConfigMaps, and the annotations that ask for a run.
    pub digest: Digest,
}

impl DesiredModule {
    pub fn spec_of(live: &Live) -> Result<ModuleSpec, String> {
        #[derive(Deserialize)]
        struct WithModuleSpec {
            spec: ModuleSpec,
        }
        let read = live.decode::<WithModuleSpec>();
        read.map(|module| module.spec).map_err(|why| format!("the spec cannot be read: {why}"))
    }

    pub fn read(live: &Live, tenant: Option<Tenant<'_>>) -> Result<Self, String> {
        let (spec, namespace) = (Self::spec_of(live)?, live.key.namespace());
        Self::check_name(live.key.name())?;
        let named = |field: &str, kind, name: &str| match (OBJECT_NAME.allows)(name) {
            true => Ok(ObjectRef::new(kind, namespace, name)),
            false => Err(format!("spec.{field} must be {}", OBJECT_NAME.expected)),
        };
        let inputs = |field: &str, list: &[ModuleInputRef]| -> Result<Vec<_>, String> {
            let read = |(index, input): (_, &ModuleInputRef)| match (
                &input.secret_ref,
                &input.config_map_ref,
            ) {
                (Some(secret), None) => {
                    named(&format!("{field}[{index}].secretRef.name"), Kind::SECRET, &secret.name)
                }
                (None, Some(map)) => named(
                    &format!("{field}[{index}].configMapRef.name"),
                    Kind::CONFIG_MAP,
                    &map.name,
                ),
                _ => Err(format!("spec.{field}[{index}]: give either secretRef or configMapRef")),
            };
            list.iter().enumerate().map(read).collect()
        };
        let variables = spec.variables.unwrap_or_else(|| json!({}));
        if !variables.is_object() {
            return Err("spec.variables must be a map".into());
        }
        let source = match spec.source_ref.kind {
            ModuleSourceKind::GitRepository => Kind::GIT_REPOSITORY,
            _ => Kind::OCI_REPOSITORY,
        };
        let account = spec.service_account_name.filter(|name| !name.is_empty());
        let account = account.unwrap_or(tenant.map_or("default", |t| t.service_account).into());
        if let Some(tenant) = tenant.filter(|tenant| tenant.service_account != account) {
            return Err(format!(
                "spec.serviceAccountName: {}",
                tenant.wrong_identity(Kind::MODULE)
            ));
        }
        named("serviceAccountName", Kind::SERVICE_ACCOUNT, &account)?;
        let path = Self::relative_path(spec.path.as_deref().unwrap_or_default())
            .map_err(|why| format!("spec.path {why}"))?;
        let var_file = |(index, file)| {
            Self::relative_path(&format!("{path}/{file}"))
                .map_err(|why| format!("spec.varFiles[{index}] {why}"))
        };
        let var_files =
            spec.var_files.iter().enumerate().map(var_file).collect::<Result<_, _>>()?;
        let workspace = spec.workspace.filter(|name| !name.is_empty());
        if !workspace.as_deref().is_none_or(is_workspace_name) {
            return Err("spec.workspace must have 1 to 63 letters, digits, '-', '_' and '.'".into());
        }
        for (index, other) in spec.copy_outputs_to.iter().enumerate() {
            let is_valid = (NAMESPACE.allows)(other).then_some(());
            is_valid
                .ok_or_else(|| format!("must be {}", NAMESPACE.expected))
                .and(tenant.map_or(Ok(()), |tenant| tenant.check_namespace(other)))
                .map_err(|why| format!("spec.copyOutputsTo[{index}]: {why}"))?;
        }
        let runner = spec.runner.unwrap_or_default();
        check_runner(&runner, tenant.is_some()).map_err(|why| format!("spec.runner.{why}"))?;
        let approval = spec.approval.unwrap_or_default();
        let annotation =
            |key| Some(live.annotation(key)?.trim().to_owned()).filter(|v| !v.is_empty());
        let approved = approval.approve_plan.map(|id| id.trim().to_owned());
        Ok(Self {
            key: live.key.clone(),
            uid: live.uid.clone(),
            source: named("sourceRef.name", source, &spec.source_ref.name)?,
            path,
            var_files,
            backend_config_from: inputs("backendConfigFrom", &spec.backend_config_from)?,
            expects_default_backend: spec.state_backend.is_some(),
            workspace,
            copy_outputs_to: spec.copy_outputs_to,
            runner,
            variables,
            variables_from: inputs("variablesFrom", &spec.variables_from)?,
            env_from: inputs("envFrom", &spec.env_from)?,
            service_account: account,
            is_automatic: approval.mode != Some(ApprovalMode::Manual),
            approved: approved.into_iter().chain(annotation(APPROVE_PLAN_ANNOTATION)).collect(),
            drift_interval: interval("driftInterval", spec.drift_interval)?,
            timeout: interval("timeout", spec.timeout)?.unwrap_or(DEFAULT_TIMEOUT),
            is_suspended: spec.suspend,
            destroys: live.deleting && spec.deletion_policy == Some(DeletionPolicy::Delete),
            requested_at: live.annotation(REQUESTED_AT).map(String::from),
            adopt: annotation(ADOPT_STATE_ANNOTATION),
            restore: annotation(RESTORE_STATE_ANNOTATION),
        })
    }

    /// A Module's name becomes a label's value, and part of a Pod's hostname.
    pub fn check_name(name: &str) -> Result<(), String> {
        match (NAMESPACE.allows)(name) {
            true => Ok(()),
            false => Err("a Module's name must have no dot and at most 63 characters".into()),
        }
    }

    /// As with Flux, a leading slash means the artifact's root.
    pub fn relative_path(path: &str) -> Result<String, &'static str> {
        let mut parts = Vec::new();
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part != ".." {
                parts.push(part);
            } else if parts.pop().is_none() {
                return Err("leaves the source's artifact");
            }
        }
        Ok(parts.join("/"))
    }

    pub fn workspace(&self) -> &str {
        self.workspace.as_deref().unwrap_or(DEFAULT_WORKSPACE)
    }

    /// The Secrets and ConfigMaps that a run reads.
    pub fn inputs(&self) -> impl Iterator<Item = &ObjectRef> {
        self.variables_from.iter().chain(&self.env_from).chain(&self.backend_config_from)
    }

    /// A digest of what decides whose credentials a run has.
    pub fn identity(&self) -> Digest {
        let ModuleRunner { labels, annotations, volumes, volume_mounts, .. } = &self.runner;
        let pod = json!([labels, annotations, volumes, volume_mounts]);
        Digest::of(json!([self.service_account, self.env_from, pod]).to_string())
    }

    /// `contents` are the digests of [`inputs`](Self::inputs).
    pub fn input(&self, salt: &str, artifact: SourceArtifact, contents: &[Digest]) -> RunInput {
        let required = [
            json!(self.path),
            self.variables.clone(),
            json!(self.variables_from),
            json!(self.env_from),
        ];
        // A field that is not set leaves the digest as a stored record has it.
        let optional = [
            ("varFiles", json!(self.var_files)),
            ("backendConfigFrom", json!(self.backend_config_from)),
            ("stateBackend", json!(self.expects_default_backend)),
            ("workspace", json!(self.workspace)),
            ("runner", json!(self.runner)),
        ];
        let set = optional.into_iter().filter(|(_, value)| is_on(value)).map(|field| json!(field));
        let spec = Value::from_iter(required.into_iter().chain(set));
        let code =
            json!([salt, self.uid, artifact.digest, spec, self.service_account, self.destroys]);
        let code = Digest::of(code.to_string());
        let requests = json!([artifact.revision, self.requested_at, self.adopt, self.restore]);
        RunInput {
            artifact,
            code,
            digest: Digest::of(json!([code, contents, requests]).to_string()),
        }
    }
}

fn is_workspace_name(name: &str) -> bool {
    name.len() <= 63 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// A duration of zero gives `None`.
fn interval(field: &str, text: Option<String>) -> Result<Option<Duration>, String> {
    let parsed = text.map(|text| duration::parse(&text)).transpose();
    match parsed.map_err(|why| format!("spec.{field}: {why}"))?.filter(|d| !d.is_zero()) {
        Some(short) if short < SHORTEST_INTERVAL => Err(format!("spec.{field} must be 1s or more")),
        interval => Ok(interval),
    }
}

impl SourceArtifact {
    pub const MAX_SIZE: u64 = 50 << 20;

    pub fn too_large() -> String {
        format!("the artifact is larger than the limit of {} MiB", Self::MAX_SIZE >> 20)
    }
}

/// `None` if Flux has fetched nothing yet.
pub(crate) fn artifact_of(source: &Live) -> Option<SourceArtifact> {
    #[derive(Deserialize)]
    struct WithArtifact {
        status: ArtifactStatus,
    }
    #[derive(Deserialize)]
    struct ArtifactStatus {
        artifact: SourceArtifact,
    }
    source.decode::<WithArtifact>().ok().map(|source| source.status.artifact)
}
