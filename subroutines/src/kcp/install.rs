//! Keeps kcp equal to rendered content.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::Admin;
use super::clients::DEADLINE;
use crate::base::{Digest, some_of};
use crate::model::kcp::Address;
use crate::model::kcp::inventory::{self, Inventory, InventorySection};
use crate::model::kcp::manifest::{Manifest, Manifests};
use crate::object::Kind;
use crate::runtime::{Blocked, Category};

pub(super) const IDENTITY_PROVIDER: &str = "IdentityProviderConfiguration";

/// How long to leave an object alone whose webhook does not answer.
const AFTER_A_HANG: Duration = Duration::from_secs(30);

/// The kinds that are deleted when no manifest asks for them, besides webhooks. Any other kind may
/// hold users' data, or delete such data along with itself.
const DISPOSABLE: [&str; 8] = [
    "ContentConfiguration",
    "ProviderMetadata",
    "ProviderPermissions",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "ServiceAccount",
];

/// The subroutine that some content belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ContentSource {
    Setup,
    Features,
}

impl ContentSource {
    /// This source's section of the inventory, and the other source's section.
    fn sections(
        self,
        inventory: &mut Inventory,
    ) -> (&mut InventorySection<String>, &InventorySection<String>) {
        match self {
            Self::Setup => (&mut inventory.setup, &inventory.features),
            Self::Features => (&mut inventory.features, &inventory.setup),
        }
    }
}

#[derive(Default)]
pub(crate) struct Installed {
    pub blockers: Vec<Blocked>,
    /// Waits that must not block ProviderSecret: the services that end them need their kubeconfigs.
    pub deferred: Vec<Blocked>,
    kept: Vec<Address>,
    /// Files that were applied once, and whose names do not have a manifest's extension.
    ignored: Vec<String>,
}

impl Installed {
    /// Notes for the condition, which name what was left in place.
    pub fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let lists = [
            (
                "these objects are no longer desired, but are kept because they may hold user data",
                some_of(&self.kept, ", "),
            ),
            ("no longer read, since the name does not end in .yaml", some_of(&self.ignored, ", ")),
        ];
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(why, list)| format!("{why}: {list}"))
    }
}

impl Admin<'_> {
    /// Applies `content`, then `extras`, and removes what the owner no longer has.
    pub async fn install(
        &self,
        owner: ContentSource,
        content: &Manifests,
        extras: &[Manifest],
    ) -> Result<Installed, Blocked> {
        let mut desired = InventorySection::new();
        for Manifest { source, address, .. } in content.manifests().chain(extras) {
            desired.entry(source.clone()).or_default().insert(address.clone());
        }
        let mut recorded =
            self.session.record(|all| inventory::extend(owner.sections(all).0, &desired)).await?;

        let mut progress = Installed::default();
        for stage in &content.stages {
            let may_create = progress.blockers.is_empty();
            for manifest in stage {
                if manifest.address.kind == IDENTITY_PROVIDER {
                    if let Err(blocked) = self.put_deferred(manifest, may_create).await {
                        progress.deferred.push(blocked);
                    }
                } else if let Err(blocked) = self.put(manifest, may_create).await {
                    progress.blockers.push(blocked);
                }
            }
        }
        for extra in extras {
            if let Err(blocked) = self.put(extra, true).await {
                progress.deferred.push(blocked);
            }
        }

        let (own, others) = owner.sections(&mut recorded);
        let mut remaining = desired.clone();
        for (source, addresses) in &*own {
            progress.ignored.extend(content.ignored.iter().find(|file| *file == source).cloned());
            for address in addresses {
                let is_undecided = content.is_undecided(source);
                let is_claimed =
                    inventory::holds(&desired, address) || inventory::holds(others, address);
                if is_undecided || (!is_claimed && self.retire(address, &mut progress).await) {
                    remaining.entry(source.clone()).or_default().insert(address.clone());
                }
            }
        }
        self.session.record(|all| *owner.sections(all).0 = remaining).await?;
        Ok(progress)
    }

    /// An object that exists is updated whatever else waits, so that a new CA gets everywhere.
    async fn put(
        &self,
        Manifest { address, body, .. }: &Manifest,
        may_create: bool,
    ) -> Result<(), Blocked> {
        let exists = self.find(address).await;
        if !may_create && !matches!(exists, Ok(Some(_))) {
            return Ok(());
        }
        if exists?.is_none()
            && let Some(needed) = prerequisite(address, body)
                .map_err(|why| Blocked::invalid(format!("{address}: {why}")))?
        {
            self.get(&needed)
                .await
                .map_err(|blocked| blocked.about(format_args!("{address} waits")))?;
        }
        if address.kind == Kind::WORKSPACE_TYPE.name() {
            let checked = self.check_default_bindings(address, body).await;
            checked.map_err(|blocked| blocked.about(format_args!("{address} waits")))?;
        }
        self.apply(address, body).await
    }

    /// Applies an object whose webhook refuses or hangs until the webhook's service has its kubeconfig.
    async fn put_deferred(&self, manifest: &Manifest, may_create: bool) -> Result<(), Blocked> {
        let (session, started) = (self.session, Instant::now());
        let digest = Digest::of(manifest.body.to_string());
        session.memory.hanging.lock().retain(|_, (until, _)| started < *until);
        if let Some((until, blocked)) = session.memory.hanging.lock().get(&digest) {
            session.wake_in(*until - started);
            return Err(blocked.clone());
        }
        let Err(mut blocked) = session.unbudgeted(self.put(manifest, may_create)).await else {
            return Ok(());
        };
        if blocked.category == Category::Error {
            blocked.category = Category::Waiting;
        }
        if started.elapsed() >= DEADLINE {
            session
                .memory
                .hanging
                .lock()
                .insert(digest, (Instant::now() + AFTER_A_HANG, blocked.clone()));
        }
        Err(blocked)
    }

    /// Returns whether the object stays on record.
    async fn retire(&self, address: &Address, progress: &mut Installed) -> bool {
        // The kind's APIBinding may be gone for good, or kcp may be starting. Only a later answer can tell.
        if self.serves(address).await == Ok(false) {
            return true;
        }
        let result = match self.remains(address).await {
            Ok(false) => Ok(()),
            Ok(true) if address.is_webhook() || DISPOSABLE.contains(&&*address.kind) => {
                self.remove(address).await
            }
            Ok(true) => {
                progress.kept.push(address.clone());
                return true;
            }
            Err(blocked) => Err(blocked),
        };
        let Err(blocked) = result else { return false };
        progress.blockers.push(blocked);
        true
    }
}

/// The object without which kcp refuses to create the object at `address`.
fn prerequisite(address: &Address, body: &Value) -> Result<Option<Address>, String> {
    let (kind, reference) = match address.kind.as_str() {
        "Workspace" => (Kind::WORKSPACE_TYPE, &body["spec"]["type"]),
        "APIBinding" => (Kind::API_EXPORT, &body["spec"]["reference"]["export"]),
        "APIExportEndpointSlice" => (Kind::API_EXPORT, &body["spec"]["export"]),
        _ => return Ok(None),
    };
    let path = reference["path"].as_str().filter(|path| !path.is_empty());
    // kcp looks for a type without a path in several workspaces.
    let Some(name) =
        reference["name"].as_str().filter(|_| path.is_some() || kind == Kind::API_EXPORT)
    else {
        return Ok(None);
    };
    let workspace = address.workspace.resolve(path)?;
    Ok(Some(Address::new(&workspace, kind, "", name)))
}
