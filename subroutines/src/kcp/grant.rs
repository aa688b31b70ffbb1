//! What one connection needs in kcp, as far as kcp's present state decides it.

use serde_json::{Value, json};

use super::Admin;
use crate::go_operator;
use crate::model::kcp::connection::{AccessScope, Connection, Rights};
use crate::model::kcp::rbac::{self, WORKSPACE_ACCESS};
use crate::model::kcp::{Account, Address, CLUSTER_ANNOTATION, WorkspacePath};
use crate::object::{Key, Kind};
use crate::runtime::Blocked;

/// A connection with its slice and exports looked up.
pub(crate) struct Grant {
    /// The URL in the kubeconfig.
    pub server: String,
    /// The ServiceAccount, for a scoped connection.
    pub account: Option<Account>,
    /// The ServiceAccount and its RBAC objects, each with its body.
    pub objects: Vec<(Address, Value)>,
    /// Why the kubeconfig does less than its user may expect.
    pub warning: Option<String>,
}

impl Admin<'_> {
    /// Writes the account and the RBAC of a scoped connection.
    pub async fn establish(&self, account: &Account, grant: &Grant) -> Result<(), Blocked> {
        let (own, first) = (account.address(), Account::first(&account.workspace, &account.secret));
        self.create_namespace_of(&own).await?;
        self.create(&own, json!({}), &first.address()).await?;
        for (address, body) in &grant.objects {
            self.apply(address, body).await?;
        }
        for kind in [Kind::CLUSTER_ROLE_BINDING, Kind::CLUSTER_ROLE] {
            let older = self.find(&Address::new(&own.workspace, kind, "", &first.name())).await?;
            if let Some(live) = older.filter(|live| go_operator::is_old_role(live)) {
                let cluster = self.enter(&own.workspace).await?;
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
        let Slice { url, warning, .. } = Slice::read(self, workspace, slice).await?;
        Ok(Grant { warning, ..Grant::to(connection, url.path()) })
    }

    pub async fn grant_scope(
        &self,
        secret: &Key,
        connection: &Connection,
        workspace: &WorkspacePath,
        rights: &Rights,
    ) -> Result<Grant, Blocked> {
        let prefix = Account::first(workspace, secret.name()).name();
        let mut grant = Grant::to(connection, &workspace.url_path());
        // The name of each role, and its export.
        let exports: Vec<(String, String)> = match &rights.scope {
            AccessScope::Slice(name) => {
                let Slice { url, export, elsewhere, warning } =
                    Slice::read(self, workspace, name).await?;
                // kcp asks for the right to a virtual workspace where its export is.
                if let Some(home) = elsewhere {
                    return Err(Blocked::invalid(format!(
                        "a token of {workspace} cannot use the export {export}, which is in {home}; \
                         name a slice in that workspace"
                    )));
                }
                let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
                let path = format!("{}{query}", url.path().trim_end_matches('/'));
                grant = Grant { warning, ..Grant::to(connection, &path) };
                vec![(prefix, export)]
            }
            AccessScope::Export(export) => vec![(prefix, export.clone())],
            AccessScope::Exports { names, optional } => {
                let mut names = names.clone();
                if let Some(name) = optional {
                    let found =
                        self.find(&Address::new(workspace, Kind::API_EXPORT, "", name)).await?;
                    names.extend(found.map(|_| name.to_string()));
                }
                names
                    .into_iter()
                    .map(|name| (format!("{prefix}-{}", name.replace('.', "-")), name))
                    .collect()
            }
        };
        let mut roles = Vec::new();
        for (role, export) in exports {
            roles.push((
                role,
                self.export(workspace, &export).await?.role(&export, rights.is_read_only),
            ));
        }
        Ok(grant.with_account(self.current_account(secret, workspace).await?, roles))
    }
}

impl Grant {
    /// Admin access to a URL path.
    pub fn to(connection: &Connection, path: &str) -> Self {
        let server = format!("{}{path}", connection.origin);
        Self { server, account: None, objects: Vec::new(), warning: None }
    }

    fn with_account(mut self, account: Account, roles: Vec<ClusterRole>) -> Self {
        let address = |kind, name: &str| Address::new(&account.workspace, kind, "", name);
        self.objects.push((account.address(), json!({})));
        for (name, body) in roles {
            self.objects.extend([
                (address(Kind::CLUSTER_ROLE, &name), body),
                (address(Kind::CLUSTER_ROLE_BINDING, &name), rbac::binding(&name, &account.name())),
            ]);
        }
        self.objects
            .push((account.access_binding(), rbac::binding(WORKSPACE_ACCESS, &account.name())));
        Self { account: Some(account), ..self }
    }
}

/// A ClusterRole's name and body.
type ClusterRole = (String, Value);

/// An APIExportEndpointSlice that has an endpoint.
struct Slice {
    url: http::Uri,
    export: String,
    /// The export's workspace, if the export and the slice are in different workspaces.
    elsewhere: Option<WorkspacePath>,
    warning: Option<String>,
}

impl Slice {
    async fn read(
        admin: &Admin<'_>,
        workspace: &WorkspacePath,
        name: &str,
    ) -> Result<Self, Blocked> {
        let address = Address::new(workspace, Kind::ENDPOINT_SLICE, "", name);
        Self::decode(&address, &admin.get(&address).await?.decode_named(&address)?)
    }

    fn decode(address: &Address, slice: &Value) -> Result<Self, Blocked> {
        let workspace = &address.workspace;
        let url = slice["status"]["endpoints"][0]["url"].as_str().and_then(|url| url.parse().ok());
        let empty = || {
            Blocked::waiting(format!("{address} has no endpoint until something binds its export"))
        };
        let export = &slice["spec"]["export"];
        let home = workspace.resolve(export["path"].as_str()).map_err(Blocked::invalid)?;
        let is_here = home == *workspace
            || slice["metadata"]["annotations"][CLUSTER_ANNOTATION] == export["path"];
        let shards = slice["status"]["endpoints"].as_array().map_or(0, Vec::len);
        Ok(Self {
            url: url.ok_or_else(empty)?,
            elsewhere: (!is_here).then_some(home),
            warning: (shards > 1).then(|| {
                format!(
                    "{address} has {shards} endpoints, and the kubeconfig reaches only one shard"
                )
            }),
            export: export["name"].as_str().unwrap_or_default().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_of_several_shards_gets_a_warning() {
        let address = Address::new(&WorkspacePath::root(), Kind::ENDPOINT_SLICE, "", "toys");
        let warning = |endpoints: Value| {
            let slice =
                json!({"spec": {"export": {"name": "toys"}}, "status": {"endpoints": endpoints}});
            Slice::decode(&address, &slice).unwrap().warning
        };
        let [first, second] = ["https://a/x", "https://b/x"].map(|url| json!({"url": url}));
        assert_eq!(warning(json!([first])), None);
        assert!(warning(json!([first, second])).unwrap().contains("has 2 endpoints"));
    }
}
