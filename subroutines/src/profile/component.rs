//! One infra entry or service, as the input describes it.

use serde::Serialize;
use serde_json::Value;

use super::lookup::Lookup;
use super::problem::Findings;
use super::{Directory, Steer};
use crate::object::Key;
use crate::ocm::Role;
use crate::path::Path;
use crate::revision::Wave;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Technology {
    #[default]
    Flux,
    Argo,
}

/// An infra entry or service that is enabled.
#[derive(PartialEq)]
pub(crate) struct ComponentSpec {
    /// The namespace and name of its release and source.
    pub key: Key,
    /// Its key in the merged profile.
    pub origin: Path,
    pub technology: Technology,
    /// The chart, then the images.
    pub lookups: Vec<Lookup>,
    pub values: Option<Value>,
    pub depends_on: Option<Vec<Dependency>>,
    /// The dependencies that the release's own controller cannot wait for.
    pub install_after: Vec<Key>,
    pub wave: Option<Wave>,
    pub release: Option<ReleaseSpec>,
}

/// Argo CD's AppProject.
pub(crate) struct ProjectSpec {
    /// Where Argo CD runs.
    pub namespace: String,
    pub server: String,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct Dependency {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(PartialEq)]
pub(crate) enum ReleaseSpec {
    Helm(HelmSpec),
    Kustomization { interval: String, path: Option<String> },
    Application(ArgoSpec),
}

#[derive(PartialEq)]
pub(crate) struct HelmSpec {
    pub interval: String,
    pub timeout: String,
    pub target_namespace: String,
    /// The chart's name in a Helm repository, if the input gives it.
    pub chart: Option<String>,
    /// The chart's path in a git repository.
    pub path: String,
    pub create_namespace: bool,
    pub install_retries: i64,
    pub upgrade_retries: i64,
    pub post_renderers: Option<Value>,
    pub suspend: bool,
}

#[derive(PartialEq)]
pub(crate) struct ArgoSpec {
    pub server: String,
    pub namespace: String,
    /// The chart's name in a Helm repository, if the input gives it.
    pub chart: Option<String>,
    /// Its name if OCM gives none either.
    pub default_chart: String,
    /// The chart's path in a git repository.
    pub path: String,
    /// `None` only until it is derived from the dependencies.
    pub wave: Option<i64>,
    pub sync_options: Vec<String>,
    pub ignore_differences: Option<Value>,
    pub skip_crds: bool,
}

impl ComponentSpec {
    pub fn is_service(&self) -> bool {
        self.origin.0.len() > 2
    }

    pub fn dependency_keys(&self) -> impl Iterator<Item = Key> {
        self.depends_on.iter().flatten().map(|dependency| dependency.key(self.key.namespace()))
    }

    /// The `dependsOn` of its HelmRelease. Flux looks only for HelmReleases there.
    pub fn helm_dependencies(&self) -> Option<Vec<&Dependency>> {
        let namespace = self.key.namespace();
        let all = self.depends_on.as_ref()?.iter();
        let kept: Vec<_> =
            all.filter(|it| !self.install_after.contains(&it.key(namespace))).collect();
        (!kept.is_empty() || self.install_after.is_empty()).then_some(kept)
    }

    pub(super) fn steers(&self, directory: &Directory, findings: &Findings) -> Vec<Steer> {
        let Some((chart, images)) = self.lookups.split_first() else { return Vec::new() };
        let own = |lookup: &Lookup, role: &Role| {
            let (resource, release) = (lookup.object.target().key.clone(), self.key.clone());
            Some(Steer { resource, release, role: role.clone(), need: role.need(self.technology)? })
        };
        let chart_role = chart.role.as_ref().filter(|role| matches!(role, Role::Chart { .. }));
        let chart = chart_role.and_then(|role| own(chart, role));
        if chart.is_none() {
            let message =
                "its chart Resource needs `artifact: chart` and `repo: oci`, `helm` or `git`";
            findings.error(self.origin.clone(), message);
        }
        let images = images.iter().filter_map(|lookup| {
            let role = lookup.role.as_ref().filter(|role| matches!(role, Role::Image(_)))?;
            // Both sections may have this name, each in its own namespace.
            let target = role.release();
            if self.release.is_some()
                && target.namespace.is_none()
                && target.name == self.key.name()
            {
                return own(lookup, role);
            }
            directory.steer(&lookup.object.target().key, role, true)
        });
        chart.into_iter().chain(images).collect()
    }
}

impl Dependency {
    pub(super) fn key(&self, default_namespace: &str) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or(default_namespace), &self.name)
    }
}

impl Default for HelmSpec {
    fn default() -> Self {
        Self {
            interval: "1m".into(),
            timeout: "15m".into(),
            target_namespace: String::new(),
            chart: None,
            path: String::new(),
            create_namespace: false,
            install_retries: -1,
            upgrade_retries: 3,
            post_renderers: None,
            suspend: false,
        }
    }
}
