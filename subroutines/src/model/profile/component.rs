//! One infra entry or service, as the input describes it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::lookup::Lookup;
use super::overlay::{Overlays, warn_of_unused};
use super::values::HelmValues;
use super::{ReleaseIndex, ResourceBinding};
use crate::base::Path;
use crate::model::content::{RemovalPolicy, Wave};
use crate::model::flux::FOR_EVER;
use crate::model::guard::Protection;
use crate::model::node::{Findings, Node};
use crate::model::ocm::{Role, SourceKind};
use crate::model::release::application::ArgoSpec;
use crate::model::release::{Dependency, ReleaseSpec};
use crate::model::technology::Technology;
use crate::model::workload::HealthCheck;
use crate::model::written::safeguards::uninstalling_settings;
use crate::object::{Key, Kind};

/// An infra entry, service or module that is enabled.
pub(crate) struct ComponentSpec {
    /// The namespace and name of the component's release and source.
    pub key: Key,
    /// The component's key in the merged profile.
    pub origin: Path,
    /// The component is an entry of `components`, and not of `infra`.
    pub is_service: bool,
    pub technology: Technology,
    /// The chart, then the images.
    pub lookups: Vec<Lookup>,
    /// Read the values through `Blueprint::values_of`, which knows of later edits.
    pub(super) values: HelmValues,
    /// The outputs of modules that are values too.
    pub outputs: Vec<OutputReference>,
    pub depends_on: Option<Vec<Dependency>>,
    /// The dependencies that the release's own controller cannot wait for.
    pub install_after: Vec<Key>,
    pub wave: Option<Wave>,
    /// `None` only until the wave is derived from the dependencies.
    pub rollout_wave: Option<i64>,
    pub release: Option<Box<dyn ReleaseSpec>>,
    pub removal: RemovalPolicy,
    pub never_goes_back: bool,
    pub health_checks: Vec<HealthCheck>,
    pub protect: Protection,
    pub overlays: Overlays,
}

pub(super) fn removal_policy(entry: &Node<'_>) -> RemovalPolicy {
    let node = entry.get("removal");
    match node.text().as_deref() {
        None | Some("Uninstall") => RemovalPolicy::Uninstall,
        Some("Keep") => RemovalPolicy::Keep,
        Some("Forbid") => RemovalPolicy::Forbid,
        Some(_) => {
            node.error("must be `Uninstall`, `Keep` or `Forbid`");
            RemovalPolicy::Forbid
        }
    }
}

pub(super) fn never_goes_back(entry: &Node<'_>) -> bool {
    let node = entry.get("automaticRollback");
    !node.value.is_null() && !node.is_on()
}

impl ComponentSpec {
    /// Checks the overlay of the component's `entry`, and applies the overlay's `dependsOn`.
    pub(super) fn checked(mut self, entry: &Node<'_>) -> Self {
        warn_of_unused(entry, &self.kinds());
        let kind = self.release.as_ref().map(|release| release.kind().kind);
        if let Some(list) = kind.and_then(|kind| self.overlays.field(kind, "/spec/dependsOn")) {
            match Option::<Vec<Dependency>>::deserialize(list) {
                Ok(dependencies) => self.depends_on = dependencies,
                Err(_) => {
                    entry.error("`dependsOn` in the overlay must be a list of {name, namespace}")
                }
            }
        }
        if kind == Some(Kind::HELM_RELEASE) && self.removal.is_default() {
            self.warn_of_uninstalls(entry);
        }
        for OutputReference { module, .. } in &self.outputs {
            let dependencies = self.depends_on.get_or_insert_default();
            if dependencies.iter().all(|dependency| dependency.name != *module) {
                dependencies.push(Dependency { name: module.clone(), namespace: None });
            }
        }
        self
    }

    fn warn_of_uninstalls(&self, entry: &Node<'_>) {
        let retries =
            entry.value.pointer("/install/remediation/retries").filter(|_| self.is_service);
        let retries = retries.and_then(|n| n.as_i64().or_else(|| n.as_str()?.trim().parse().ok()));
        let mut release =
            json!({"spec": {"install": {"remediation": {"retries": retries.unwrap_or(FOR_EVER)}}}});
        self.overlays.merge_over(Kind::HELM_RELEASE, &mut release);
        for (field, occasion) in uninstalling_settings(&release["spec"]) {
            let inside = ["overlay", Kind::HELM_RELEASE.name(), "spec"].into_iter();
            let in_overlay = Path::of(inside.chain(field.iter().copied()));
            let section = Path(self.origin.0[..1].to_vec());
            let path = match field {
                _ if in_overlay.find(entry.value).is_some() => self.origin.join(&in_overlay.0),
                ["install"] if retries.is_some() => self.origin.join(&Path::of(["install"]).0),
                _ => section.join(&in_overlay.0),
            };
            entry.warn_at(
                path,
                format!(
                    "makes Flux uninstall the release, with its volumes, {occasion}; remove this setting, or \
                     set `removal` to `Keep` or `Forbid`"
                ),
            );
        }
    }

    pub fn has_release_of(&self, kind: Kind) -> bool {
        self.release.as_ref().is_some_and(|release| release.kind().kind == kind)
    }

    /// The kinds that are written for the component.
    pub fn kinds(&self) -> Vec<Kind> {
        let source = match self.lookups.first().and_then(|chart| chart.role.as_ref()) {
            Some(Role::Chart { source, .. }) if self.technology == Technology::Flux => *source,
            _ => None,
        };
        let release = self.release.as_ref().map(|release| release.kind().kind);
        [Some(Kind::RESOURCE), source.map(SourceKind::kind), release]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The component's release, if that is an Application.
    pub fn application(&self) -> Option<&ArgoSpec> {
        ArgoSpec::of(self.release.as_deref()?)
    }

    pub fn dependency_keys(&self) -> impl Iterator<Item = Key> {
        self.depends_on.iter().flatten().map(|dependency| dependency.key(self.key.namespace()))
    }

    /// The release's `dependsOn`: the dependencies that the release's own controller waits for.
    pub fn controller_dependencies(&self) -> Option<Vec<&Dependency>> {
        let namespace = self.key.namespace();
        let all = self.depends_on.as_ref()?.iter();
        let kept: Vec<_> =
            all.filter(|dep| !self.install_after.contains(&dep.key(namespace))).collect();
        if kept.is_empty() && !self.install_after.is_empty() { None } else { Some(kept) }
    }

    pub(super) fn bindings(
        &self,
        release_index: &ReleaseIndex,
        findings: &Findings,
    ) -> Vec<ResourceBinding> {
        let Some((chart, images)) = self.lookups.split_first() else { return Vec::new() };
        let own = |lookup: &Lookup, role: &Role| {
            let (resource, release) = (lookup.object.target().key.clone(), self.key.clone());
            Some(ResourceBinding {
                resource,
                release,
                role: role.clone(),
                need: role.need(self.technology)?,
            })
        };
        let chart_role = chart.role.as_ref().filter(|role| matches!(role, Role::Chart { .. }));
        let chart = chart_role.and_then(|role| own(chart, role));
        if chart.is_none() {
            let message =
                "the chart's Resource needs `artifact: chart` and `repo: oci`, `helm` or `git`";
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
            release_index.bind(&lookup.object.target().key, role, true)
        });
        chart.into_iter().chain(images).collect()
    }
}

/// What the two sections yield, before the profile is checked as a whole.
#[derive(Default)]
pub(super) struct Draft {
    pub components: Vec<ComponentSpec>,
    /// Entries that are disabled or skip their release, with their `removal`.
    pub without_release: BTreeMap<Key, RemovalPolicy>,
}

/// An entry of a service's `valuesFrom`.
pub(crate) struct OutputReference {
    pub(super) module: String,
    pub(super) output: String,
    pub(super) target_path: String,
    pub(super) origin: Path,
}
