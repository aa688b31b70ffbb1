//! What one connection needs in kcp, as far as kcp's present state decides it.

use serde_json::{Value, json};

use super::Admin;
use crate::go_operator;
use crate::model::kcp::connection::{AccessScope, Connection, account_name};
use crate::model::kcp::rbac::{self, ACCOUNT_NAMESPACE, WORKSPACE_ACCESS};
use crate::model::kcp::{Address, WorkspacePath};
use crate::object::{Key, Kind};
use crate::runtime::Blocked;

/// A connection with its slice and exports looked up.
pub(crate) struct Grant {
    /// The URL in the kubeconfig.
    pub server: String,
    /// The ServiceAccount, for a scoped connection.
    pub account: Option<Address>,
    /// That account and its RBAC, each with its body.
    pub objects: Vec<(Address, Value)>,
}

impl Admin<'_> {
    /// Writes the account and the RBAC of a scoped connection.
    pub async fn establish(&self, account: &Address, grant: &Grant) -> Result<(), Blocked> {
        let namespace = Address::new(&account.workspace, Kind::NAMESPACE, "", &account.namespace);
        if self.find(&namespace).await?.is_none() {
            self.apply(&namespace, &json!({})).await?;
        }
        for (address, body) in &grant.objects {
            self.apply(address, body).await?;
        }
        for kind in [Kind::CLUSTER_ROLE_BINDING, Kind::CLUSTER_ROLE] {
            let older =
                self.find(&Address::new(&account.workspace, kind, "", &account.name)).await?;
            if let Some(live) = older.filter(|live| go_operator::is_its_old_role(live)) {
                let cluster = self.enter(&account.workspace).await?;
                self.session.writing(self.session.applier.delete(&cluster, kind, &live)).await?;
            }
        }
        Ok(())
    }

    pub async fn grant_slice(
        &self,
        connection: &Connection,
        workspace: &WorkspacePath,
        slice: &str,
    ) -> Result<Grant, Blocked> {
        Ok(Grant::to(connection, Slice::read(self, workspace, slice).await?.url.path()))
    }

    pub async fn grant_scope(
        &self,
        secret: &Key,
        connection: &Connection,
        workspace: &WorkspacePath,
        scope: &AccessScope,
    ) -> Result<Grant, Blocked> {
        let (path, roles) = roles(self, &account_name(secret), workspace, scope).await?;
        Ok(Grant::to(connection, &path).with_account(secret, workspace, roles))
    }
}

impl Grant {
    /// Admin access to a URL path.
    pub fn to(connection: &Connection, path: &str) -> Self {
        Self { server: format!("{}{path}", connection.origin), account: None, objects: Vec::new() }
    }

    fn with_account(
        mut self,
        secret: &Key,
        workspace: &WorkspacePath,
        roles: Vec<ClusterRole>,
    ) -> Self {
        let account = account(secret, workspace);
        let binding = |name: &str, role: &str| {
            (
                Address::new(workspace, Kind::CLUSTER_ROLE_BINDING, "", name),
                rbac::binding(role, &account.name),
            )
        };
        self.objects.push((account.clone(), json!({})));
        for (name, body) in roles {
            let role = (Address::new(workspace, Kind::CLUSTER_ROLE, "", &name), body);
            self.objects.extend([role, binding(&name, &name)]);
        }
        self.objects.push(binding(
            &format!("platform-mesh-workspace-access-{}", secret.name()),
            WORKSPACE_ACCESS,
        ));
        Self { account: Some(account), ..self }
    }
}

/// The ServiceAccount of a scoped connection.
pub(super) fn account(secret: &Key, workspace: &WorkspacePath) -> Address {
    Address::new(workspace, Kind::SERVICE_ACCOUNT, ACCOUNT_NAMESPACE, &account_name(secret))
}

/// A ClusterRole's name and body.
type ClusterRole = (String, Value);

/// The URL path and the roles of a scoped connection.
async fn roles(
    admin: &Admin<'_>,
    account: &str,
    workspace: &WorkspacePath,
    scope: &AccessScope,
) -> Result<(String, Vec<ClusterRole>), Blocked> {
    let role = async |name: String, home: &WorkspacePath, export: &str| {
        Ok::<_, Blocked>((name, admin.export(home, export).await?.role(export)))
    };
    let mut roles = Vec::new();
    let mut path = workspace.url_path();
    match scope {
        AccessScope::Slice(name) => {
            let Slice { url, home, export } = Slice::read(admin, workspace, name).await?;
            let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
            path = format!("{}{query}", url.path().trim_end_matches('/'));
            roles.push(role(account.into(), &home, &export).await?);
        }
        AccessScope::Export(export) => roles.push(role(account.into(), workspace, export).await?),
        AccessScope::Exports { names, optional } => {
            let mut exports: Vec<&str> = names.iter().map(String::as_str).collect();
            if let Some(name) = optional {
                let found =
                    admin.find(&Address::new(workspace, Kind::API_EXPORT, "", name)).await?;
                exports.extend(found.map(|_| name));
            }
            for export in exports {
                roles.push(
                    role(format!("{account}-{}", export.replace('.', "-")), workspace, export)
                        .await?,
                );
            }
        }
    }
    Ok((path, roles))
}

/// An APIExportEndpointSlice that has an endpoint.
struct Slice {
    url: http::Uri,
    /// The export's workspace.
    home: WorkspacePath,
    export: String,
}

impl Slice {
    async fn read(
        admin: &Admin<'_>,
        workspace: &WorkspacePath,
        name: &str,
    ) -> Result<Self, Blocked> {
        let address = Address::new(workspace, Kind::ENDPOINT_SLICE, "", name);
        let slice: Value = admin.get(&address).await?.decode_named(&address)?;
        let url = slice["status"]["endpoints"][0]["url"].as_str().and_then(|url| url.parse().ok());
        let empty = || {
            Blocked::waiting(format!("{address} has no endpoint until something binds its export"))
        };
        let export = &slice["spec"]["export"];
        Ok(Self {
            url: url.ok_or_else(empty)?,
            home: workspace.resolve(export["path"].as_str()).map_err(Blocked::invalid)?,
            export: export["name"].as_str().unwrap_or_default().into(),
        })
    }
}
