//! What a HelmRelease is written with while it takes over objects. `flux::takeover` has the stages.

use serde_json::Value;

use crate::base::{Digest, add_once, remove_entries};
use crate::model::content::Component;
use crate::model::flux::takeover::{self, Takeover};
use crate::model::guard::patches;
use crate::model::inventory::Installer;
use crate::model::ocm::ImageFixes;
use crate::object::{DesiredObject, Live};

/// Names the chart and the values that Helm's check was lifted for. An edit may name further objects.
pub(crate) fn content_id(component: &Component) -> String {
    Digest::of_parts(component.objects().map(|object| object.digest().bytes())).short()
}

/// The `release` with the post-renderer of its `takeover`, after the entries that may rename objects.
pub(super) fn added_to(release: DesiredObject, takeover: Option<&Takeover>) -> DesiredObject {
    let Some(takeover) = takeover.cloned() else { return release };
    release.amended(format!("{takeover:?}"), move |body| {
        if let Some(entry) = takeover.post_renderer(body) {
            add_once(&mut body["spec"]["postRenderers"], entry);
        }
    })
}

/// Whether someone has added the `live` release's post-renderers by hand. The operator does not write to such a list.
pub(crate) fn has_foreign_post_renderers(asked: &DesiredObject, live: &Live) -> bool {
    let found = live.decode::<Value>().unwrap_or_default();
    let is_ours = |entry: &Value| {
        patches::is_ours(entry)
            || ImageFixes::is_post_renderer(entry)
            || takeover::is_post_renderer(entry)
    };
    asked.value()["spec"]["postRenderers"].is_null()
        && found["spec"]["postRenderers"].as_array().is_some_and(|all| !all.iter().any(is_ours))
        && patches::is_someone_elses(live, &found, Installer::Helm)
}

/// Takes the post-renderer out of a release that was read back from a cluster.
pub(super) fn remove_from(release: &mut Value) {
    remove_entries(release, "postRenderers", takeover::is_post_renderer);
}
