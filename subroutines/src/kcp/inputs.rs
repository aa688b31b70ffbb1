//! Collects what the manifests' templates ask for, and renders them.

use super::memory::CachedManifests;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::model::kcp::manifest::{Folder, Manifests, Renderer};

use super::{Admin, Session, tree};
use crate::model::content::PlatformSettings;
use crate::model::kcp::variables::{
    ACCOUNT_WEBHOOK_CAS, AUDIENCES, DOMAIN_CA, DOMAIN_CA_PEM, HASHES, IDP_WEBHOOK_CAS,
    PLATFORM_HASHES, Variables, scalar,
};
use crate::model::kcp::{Address, SYSTEM_NAMESPACE, WorkspacePath, toggles};
use crate::object::Kind;
use crate::runtime::Blocked;
use crate::settings::Settings;

/// No watch tells when a mounted volume changes.
const REREAD_INTERVAL: Duration = Duration::from_secs(60);

impl Session<'_> {
    /// Reads a tree under `--workspace-dir`.
    pub fn read_tree(self, name: &str) -> Result<Vec<Folder>, Blocked> {
        self.wake_in(REREAD_INTERVAL);
        tree::read(self.flags.workspace_dir.as_ref(), name).map_err(Blocked::invalid)
    }
}

/// A rendered tree, and what it still lacks.
pub(crate) struct RenderedTree {
    pub manifests: Arc<Manifests>,
    /// Why some files cannot be rendered yet.
    pub unrendered: Vec<Blocked>,
    /// Why some extra default bindings are left out.
    pub unbound: Vec<Blocked>,
}

impl Admin<'_> {
    pub async fn render(
        &self,
        name: &'static str,
        folders: Vec<Folder>,
        settings: &PlatformSettings,
        flags: &Settings,
    ) -> Result<RenderedTree, Blocked> {
        let (variables, unknown) = self.variables(&folders, settings, flags).await?;
        let (extra_bindings, unbound) =
            self.possible_bindings(&settings.kcp.extra_default_api_bindings).await?;
        let renderer = Renderer {
            variables,
            unknown: unknown.keys().copied().collect(),
            features: settings.feature_toggles.clone(),
            extra_bindings,
        };
        let mut cache = self.session.memory.manifests.lock();
        let known =
            cache.get(name).filter(|old| old.renderer == renderer && old.folders == folders);
        let content = match known {
            Some(known) => known.content.clone(),
            None => Arc::new(renderer.render(&folders).map_err(Blocked::invalid)?),
        };
        cache.insert(name, CachedManifests { folders, renderer, content: content.clone() });
        Ok(RenderedTree {
            manifests: content,
            unrendered: unknown.into_values().collect(),
            unbound,
        })
    }

    /// Only what some file names is looked up. What cannot be read is unknown, and never empty.
    async fn variables(
        &self,
        folders: &[Folder],
        settings: &PlatformSettings,
        all_flags: &Settings,
    ) -> Result<(Variables, BTreeMap<&'static str, Blocked>), Blocked> {
        let (flags, features) = (self.session.flags, &settings.feature_toggles);
        let exposure = settings.exposure.clone().unwrap_or_default();
        let mut variables = Variables::new(&exposure, all_flags, &all_flags.user_claim)
            .map_err(Blocked::invalid)?;
        let mut unknown = BTreeMap::new();
        let is_used = |name: &str| {
            folders.iter().flat_map(|dir| &dir.files).any(|file| file.text.contains(name))
        };

        for (name, export) in HASHES.into_iter().filter(|(name, _)| is_used(name)) {
            variables.set(name, scalar(&self.identity_hash(&WorkspacePath::root(), export).await?));
        }

        for (name, export) in PLATFORM_HASHES.into_iter().filter(|(name, _)| is_used(name)) {
            match self.identity_hash(&WorkspacePath::system(), export).await {
                Ok(hash) => variables.set(name, scalar(&hash)),
                Err(blocked) => {
                    unknown.insert(name, blocked);
                }
            }
        }

        let account = ("account-operator-webhook-server-cert", "ca.crt");
        let domain =
            (&*flags.domain_certificate_ca_secret_name, &*flags.domain_certificate_ca_secret_key);
        let authorities = (ACCOUNT_WEBHOOK_CAS.map(|name| (name, account)).into_iter())
            .chain(IDP_WEBHOOK_CAS.map(|name| (name, ("security-operator-ca-secret", "ca.crt"))))
            .chain([(DOMAIN_CA, domain), (DOMAIN_CA_PEM, domain)]);
        for (name, (secret, key)) in authorities.filter(|(name, _)| is_used(name)) {
            if IDP_WEBHOOK_CAS.contains(&name) && toggles::is_on(features, toggles::NO_IDP_WEBHOOK)
            {
                variables.set(name, "");
                continue;
            }
            match self.session.secret(SYSTEM_NAMESPACE, secret).await.and_then(|ca| ca.text(key)) {
                Ok(pem) if name == DOMAIN_CA_PEM => variables.set(name, pem),
                Ok(pem) => variables.set_base64(name, &pem),
                Err(blocked) => {
                    unknown.insert(name, blocked);
                }
            }
        }

        if is_used(AUDIENCES) {
            // Until the kind is bound, every pass repeats discovery, and must leave time for the binding.
            match self.session.unbudgeted(Box::pin(self.client_ids())).await {
                Ok(ids) => variables.set_list(AUDIENCES, &ids),
                Err(blocked) => {
                    unknown.insert(AUDIENCES, blocked);
                }
            }
        }
        Ok((variables, unknown))
    }

    pub async fn identity_hash(
        &self,
        path: &WorkspacePath,
        export: &str,
    ) -> Result<String, Blocked> {
        let hash = self.export(path, export).await?.identity_hash().map(String::from);
        hash.ok_or_else(|| {
            Blocked::waiting(format!("APIExport {export} in {path} has no identity hash yet"))
        })
    }

    /// The clients that security-operator has registered, sorted.
    async fn client_ids(&self) -> Result<Vec<String>, Blocked> {
        let workspace = WorkspacePath::system();
        if matches!(
            self.phase(&workspace).await?.as_deref(),
            None | Some("Scheduling" | "Initializing")
        ) {
            return Ok(Vec::new());
        }
        let address = Address {
            workspace,
            api_version: "core.platform-mesh.io/v1alpha1".into(),
            kind: super::install::IDENTITY_PROVIDER.into(),
            namespace: String::new(),
            name: "welcome".into(),
        };
        // An unserved kind is normal before the first binding, and a fault once there are audiences.
        if !self.serves(&address).await? && self.audiences().await? != Some(true) {
            return Ok(Vec::new());
        }
        let Some(provider) = self.find_json(&address).await? else { return Ok(Vec::new()) };
        let clients = provider["status"]["managedClients"]
            .as_object()
            .into_iter()
            .flat_map(|map| map.values());
        let ids =
            clients.filter_map(|client| client["clientId"].as_str()).filter(|id| !id.is_empty());
        let mut ids: Vec<String> = ids.map(String::from).collect();
        ids.sort();
        ids.dedup();
        Ok(ids)
    }

    /// Waits until the workspaces of organizations accept someone's tokens.
    pub async fn has_audiences(&self) -> Result<(), Blocked> {
        match self.audiences().await? {
            Some(false) => Err(Blocked::waiting(format!(
                "{} has no audiences until security-operator has registered the clients of welcome",
                authentication()
            ))),
            _ => Ok(()),
        }
    }

    /// Whether the issuer for organizations has audiences, or `None` if there is no such issuer.
    async fn audiences(&self) -> Result<Option<bool>, Blocked> {
        let object = self.find_json(&authentication()).await?;
        let issuer = object.as_ref().and_then(|object| object.pointer("/spec/jwt/0/issuer"));
        let is_real = |audience: &Value| audience != "<placeholder>";
        Ok(issuer.map(|issuer| {
            issuer["audiences"].as_array().is_some_and(|all| all.iter().any(is_real))
        }))
    }
}

fn authentication() -> Address {
    Address::new(&WorkspacePath::root(), Kind::WORKSPACE_AUTHENTICATION, "", "orgs-authentication")
}
