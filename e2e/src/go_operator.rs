//! Running a binary of the Go operator, to compare it with ours.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use crate::kcp::kinds::{FRONT_PROXY, ROOT_SHARD, condition};
use crate::kcp::{NAMESPACE, surroundings};
use crate::{Launch, Platform, crds};

impl Platform {
    /// Installs the Go operator's CRDs and what it waits for, so that it has only delivery to do.
    /// `binary` has the folders `gotemplates` and `manifests` beside it. It needs `REFERENCE_DATA`.
    pub async fn go_operator(&self, binary: &Path) -> Result<Launch> {
        let folders = ["platform-mesh", "providers", "cert-manager", "kcp-operator"];
        self.install_crds(&crds::real(&folders)?).await?;
        for object in surroundings::kcp_objects() {
            self.apply_object(&object).await?;
        }
        let ca =
            surroundings::secret("rebac-authz-webhook-cert", json!({"ca.crt": self.plane.ca()}));
        self.apply_object(&ca).await?;
        for (kind, name) in [(ROOT_SHARD, "root"), (FRONT_PROXY, "frontproxy")] {
            let status = json!({"conditions": [condition("Available", true)]});
            self.patch_status(kind, NAMESPACE, name, status).await?;
        }
        let binary = binary.canonicalize().with_context(|| binary.display().to_string())?;
        let flags = [
            format!("--workspace-dir={}/", binary.parent().unwrap_or(&binary).display()),
            "--subroutines-deployment-enable-istio=false".into(),
            "--shutdown-timeout=0s".into(),
        ];
        Ok(self.operator().binary(binary).args(flags))
    }
}
