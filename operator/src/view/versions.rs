//! The table with which a plan begins: components and their versions, from and to.

use platform_mesh_subroutines::model::revision::VersionChange;
use serde::Serialize;

const COMMIT_CHARS: usize = 40;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Versions {
    pub(super) platform_version: PlatformVersion,
    pub(super) versions: Vec<VersionChange>,
}

/// The version of the platform's own OCM component, before and after.
#[derive(Default, Serialize)]
pub(super) struct PlatformVersion {
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Versions {
    /// Each row has a name, the version before and the version after.
    pub fn rows(&self) -> Vec<[String; 3]> {
        let row = |name: String, from: &Option<String>, to: &Option<String>| {
            let [from, to] = [from, to].map(|version| version.as_deref().map_or("-".into(), short));
            [name, from, to]
        };
        // After a move, one name is in two namespaces.
        let first = self.versions.first().map(|change| change.component.namespace());
        let has_one_namespace =
            self.versions.iter().all(|change| Some(change.component.namespace()) == first);
        let of_component = |VersionChange { component, image, from, to }: &VersionChange| {
            let name =
                if has_one_namespace { component.name().into() } else { component.to_string() };
            let image =
                image.as_ref().map(|key| format!(" (image {})", key.name())).unwrap_or_default();
            row(name + image.as_str(), from, to)
        };
        let PlatformVersion { from, to } = &self.platform_version;
        let is_shown = !self.versions.is_empty() && (from.is_some() || to.is_some());
        let platform = is_shown.then(|| row("The platform".into(), from, to));
        platform.into_iter().chain(self.versions.iter().map(of_component)).collect()
    }
}

/// A commit or a digest is abbreviated as git does.
pub(crate) fn short(version: &str) -> String {
    let version = version.strip_prefix("sha256:").unwrap_or(version);
    let is_commit = version.len() >= COMMIT_CHARS && version.chars().all(|c| c.is_ascii_hexdigit());
    version.chars().take(if is_commit { 7 } else { usize::MAX }).collect()
}
