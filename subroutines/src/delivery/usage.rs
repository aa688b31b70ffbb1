//! Whether a release still needs a Namespace or a CRD that another release has dropped.

use platform_mesh_api::GuardedObject;

use super::inspector::Inspector;
use crate::model::content::Content;
use crate::model::inventory::{InventoryEntry, ReleaseInventory};
use crate::object::Kind;

impl Inspector<'_> {
    /// Whether `object` is a Namespace or a CRD whose deletion would take with it what a release of `content` has.
    pub async fn is_in_use(&self, object: &GuardedObject, content: &Content) -> bool {
        let is =
            |kind: Kind| object.kind == kind.name() && object.api_version == kind.api_version();
        if !is(Kind::NAMESPACE) && !is(Kind::CRD) {
            return false;
        }
        for release in content.components.values().filter_map(|entry| entry.release.as_ref()) {
            let release = release.target();
            let Ok(live) = self.access.get_if_installed(release).await else { return true };
            let Some(inventory) = live.and_then(|live| ReleaseInventory::of(release.kind, &live))
            else {
                continue;
            };
            let mut entries = inventory.entries().iter().filter(|entry| !entry.is_dropped);
            let uses = match object.name.split_once('.').filter(|_| is(Kind::CRD)) {
                Some((plural, group)) => {
                    let of_group = Vec::from_iter(entries.filter(|it| it.kind.group == group));
                    self.has_one_of(plural, &of_group, &inventory).await
                }
                None => {
                    [release.key.namespace(), &inventory.installation.namespace]
                        .contains(&&*object.name)
                        || entries.any(|entry| entry.key.namespace() == object.name)
                }
            };
            if uses {
                return true;
            }
        }
        false
    }

    /// An entry whose kind cannot be looked up counts.
    async fn has_one_of(
        &self,
        plural: &str,
        entries: &[&InventoryEntry],
        inventory: &ReleaseInventory,
    ) -> bool {
        let Ok(site) = self.site(inventory) else { return !entries.is_empty() };
        for entry in entries {
            if site.kind_of(entry).await.ok().is_none_or(|kind| kind.plural() == plural) {
                return true;
            }
        }
        false
    }
}
