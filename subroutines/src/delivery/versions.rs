//! Putting versions into a release that someone else has written, and that stays theirs.
//!
//! Such a release is never suspended: if its Resource went away meanwhile, nobody would resume it.

use serde_json::Value;

use super::courier::Delivery;
use crate::base::Digest;
use crate::model::content::{Component, Content, Supplements};
use crate::model::release;
use crate::model::release::VersionEdit;
use crate::object::{DesiredObject, Kind, ObjectRef};
use crate::runtime::Blocked;

impl Delivery<'_> {
    /// Writes the `source` of the release's chart, and then the versions in the release. `digest`
    /// identifies the `edit`.
    pub async fn set_versions(
        &self,
        target: &ObjectRef,
        source: Option<DesiredObject>,
        edit: &VersionEdit<'_>,
        digest: Digest,
    ) -> Result<(), Blocked> {
        let Some(set_versions) = release::find(target.kind).and_then(|kind| kind.set_versions)
        else {
            return Ok(());
        };
        let is_only_in_source =
            source.as_ref().is_some_and(|source| source.target().kind != Kind::HELM_REPOSITORY)
                && edit.images.is_empty();
        let live = self.access.get_if_installed(target).await?;
        if let Some(live) = &live {
            // Through a release with more rights, a tenant's chart or values would have those rights too.
            if let Some(why) = self.access.tenant_objection(target, live)? {
                return Err(Blocked::invalid(why));
            }
            // A new chart must not meet its old image, so the images are checked before the source moves.
            let misfit = |why| Blocked::invalid(format!("an image does not fit {target}: {why}"));
            set_versions(&mut live.decode_named(target)?, edit).map_err(misfit)?;
        }
        if let Some(source) = source {
            let kind = source.target().kind;
            let component = Component {
                source: Some(source),
                supplements: Some(Supplements::default()),
                ..Component::default()
            };
            let reports = self.write_sources(&Content::of(&target.key, component), kind).await;
            Blocked::any_of(
                reports.values().filter_map(|report| report.source.blocked()).cloned(),
            )?;
        }
        if is_only_in_source {
            return Ok(());
        }
        let change = |release: &mut Value| {
            let mut edited = release.clone();
            if set_versions(&mut edited, edit).is_ok() {
                *release = edited;
            }
        };
        self.access
            .applier
            .edit(&self.access.target.controllers, target, digest, &change)
            .await
            .map(drop)
    }
}
