//! kcp refuses a WorkspaceType that gains a default binding to a workspace that does not exist. The
//! export itself may come later.

use platform_mesh_api::DefaultApiBinding;
use serde_json::Value;

use super::Admin;
use crate::model::kcp::{Address, WorkspacePath};
use crate::object::Kind;
use crate::runtime::Blocked;

impl Admin<'_> {
    /// The `spec.kcp.extraDefaultAPIBindings` that kcp accepts now, and why each other binding is left out.
    pub(super) async fn possible_bindings(
        &self,
        extras: &[DefaultApiBinding],
    ) -> Result<(Vec<DefaultApiBinding>, Vec<Blocked>), Blocked> {
        let (mut possible, mut waits) = (Vec::new(), Vec::new());
        for (index, extra) in extras.iter().enumerate() {
            let type_path = WorkspacePath::parse(&extra.workspace_type_path).ok();
            let Some((home, name)) = type_path.as_ref().and_then(WorkspacePath::split) else {
                continue;
            };
            let type_ = Address::new(&home, Kind::WORKSPACE_TYPE, "", name);
            let live = match self.enter(&home).await {
                Ok(_) => self.find_json(&type_).await?.unwrap_or_default(),
                Err(_) => Value::Null,
            };
            match self.check_binding(&home, &live, &extra.path, &extra.export).await {
                Ok(()) => possible.push(extra.clone()),
                Err(wait) => waits
                    .push(wait.about(format_args!("spec.kcp.extraDefaultAPIBindings[{index}]"))),
            }
        }
        Ok((possible, waits))
    }

    /// Waits until kcp accepts the default bindings in a WorkspaceType's `body`.
    pub(super) async fn check_default_bindings(
        &self,
        type_: &Address,
        body: &Value,
    ) -> Result<(), Blocked> {
        let live = self.find_json(type_).await?.unwrap_or_default();
        for (path, export) in default_bindings(body) {
            self.check_binding(&type_.workspace, &live, path, export).await?;
        }
        Ok(())
    }

    async fn check_binding(
        &self,
        home: &WorkspacePath,
        live: &Value,
        path: &str,
        export: &str,
    ) -> Result<(), Blocked> {
        if default_bindings(live).any(|binding| binding == (path, export)) {
            return Ok(());
        }
        self.enter(&home.resolve(Some(path)).map_err(Blocked::invalid)?).await.map(drop)
    }
}

/// The path and the export of each default binding.
fn default_bindings(type_: &Value) -> impl Iterator<Item = (&str, &str)> {
    let bindings = type_["spec"]["defaultAPIBindings"].as_array().into_iter().flatten();
    bindings.map(|item| ["path", "export"].map(|key| item[key].as_str().unwrap_or_default()).into())
}
