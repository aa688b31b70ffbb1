//! A valid input: everything about the platform but the versions.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::component::{ComponentSpec, ProjectSpec, ReleaseSpec, Technology};
use super::directory::Listing;
use super::layers::merged_profile;
use super::node::Node;
use super::problem::Findings;
use super::section::Section;
use super::{Directory, Input, Invalid, Problem, Steer, Suppliers, dependencies, infra, services};
use crate::object::{Key, Kind, Live, Object};
use crate::path::Path;
use crate::revision::PlatformSettings;
use crate::settings::SecretKeyRef;

/// What a valid input describes.
pub struct Blueprint {
    pub(crate) components: BTreeMap<Key, ComponentSpec>,
    pub(crate) directory: Arc<Directory>,
    /// The profile's Resources that are inputs to its components.
    pub(crate) steers: Vec<Steer>,
    pub(crate) project: Option<ProjectSpec>,
    pub(crate) remote_runtime: Option<SecretKeyRef>,
    pub(crate) settings: PlatformSettings,
    allow_far: bool,
    warnings: Vec<Problem>,
}

/// What the two sections yield, before it is checked as a whole.
#[derive(Default)]
pub(super) struct Draft {
    pub components: Vec<ComponentSpec>,
    /// Entries that are disabled or skip their release.
    pub without_release: BTreeSet<Key>,
}

impl Blueprint {
    /// Reads, templates, merges and checks the input.
    pub fn new(input: Input<'_>) -> Result<Self, Invalid> {
        let findings = Findings::default();
        let mut blueprint = Self::read(&merged_profile(input, &findings)?, input, &findings);

        let (errors, warnings) = (findings.errors.take(), findings.warnings.take());
        if errors.is_empty() && warnings.is_empty() {
            return Ok(blueprint);
        }
        let suppliers = Suppliers::new(input);
        let locate = |(path, message)| suppliers.locate(&path, message);
        if !errors.is_empty() {
            return Err(Invalid(errors.into_iter().map(locate).collect()));
        }
        blueprint.warnings = warnings.into_iter().map(locate).collect();
        Ok(blueprint)
    }

    fn read(profile: &Value, input: Input<'_>, findings: &Findings) -> Self {
        let root = Node::root(profile, findings);
        root.warn_of_typos("infra components");
        let (infra_node, services_node) = (root.get("infra"), root.get("components"));
        let infra = Section::read(&infra_node, input.namespace);
        let services = Section::read(&services_node, input.namespace);

        let mut draft = Draft::default();
        infra::read(&infra_node, &infra, &mut draft);
        services::read(&services_node, &services, &mut draft);
        let mut components = distinct(draft.components, findings);
        dependencies::settle(&mut components, &draft.without_release, findings);

        let directory = directory(&components, [&infra, &services]);
        let mut steers: Vec<Steer> =
            components.values().flat_map(|c| c.steers(&directory, findings)).collect();
        if input.spec.pin_chart_digests {
            steers.iter_mut().for_each(|steer| steer.need = steer.need.pinned());
        }
        Self {
            project: project(&components, &infra, &services),
            components,
            directory: Arc::new(directory),
            steers,
            remote_runtime: input.settings.remote_runtime_secret.clone(),
            settings: PlatformSettings::of(input.spec),
            allow_far: input.settings.allow_cross_namespace_resources,
            warnings: Vec::new(),
        }
    }

    /// What looks like a mistake, but is valid.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The OCM Resources that the input asks for.
    pub fn resources(&self) -> impl Iterator<Item = &Object> {
        self.components.values().flat_map(|component| &component.lookups).map(|l| &l.object)
    }

    /// Each component, with its key in the merged profile.
    pub fn origins(&self) -> impl Iterator<Item = (&Key, &Path)> {
        self.components.values().map(|component| (&component.key, &component.origin))
    }

    /// Whether it has a component of the technology that a kind belongs to.
    pub(crate) fn may_use(&self, kind: Kind) -> bool {
        let technology = match kind {
            Kind::RESOURCE => return true,
            Kind::APPLICATION | Kind::APP_PROJECT => Technology::Argo,
            _ => Technology::Flux,
        };
        self.components.values().any(|component| component.technology == technology)
    }

    /// How a Resource that is not the profile's steers one of the platform's releases, if it does.
    pub(crate) fn guest_steer(&self, resource: &Live) -> Option<Steer> {
        if self.directory.has_resource(&resource.key) {
            return None;
        }
        let view = resource.as_resource();
        let role = view.role.as_ref().ok()?.as_ref()?;
        self.directory.steer(&resource.key, role, self.allow_far)
    }
}

/// Reports two entries that make the same object, and keeps the first.
fn distinct(drafts: Vec<ComponentSpec>, findings: &Findings) -> BTreeMap<Key, ComponentSpec> {
    let mut askers = BTreeMap::new();
    for lookup in drafts.iter().flat_map(|component| &component.lookups) {
        if let Some(first) = askers.insert(&lookup.object.target().key, &lookup.origin) {
            let message = format!("makes {}, as {first} does", lookup.object.target());
            findings.error(lookup.origin.clone(), message);
        }
    }
    let mut components = BTreeMap::<Key, ComponentSpec>::new();
    for component in drafts {
        match components.entry(component.key.clone()) {
            Entry::Vacant(place) => drop(place.insert(component)),
            Entry::Occupied(first) => {
                let message =
                    format!("makes the release {}, as {} does", first.key(), first.get().origin);
                findings.error(component.origin, message);
            }
        }
    }
    components
}

/// The AppProject, which is made when `infra` uses Argo CD or a service has an Application.
fn project(
    components: &BTreeMap<Key, ComponentSpec>,
    infra: &Section<'_>,
    services: &Section<'_>,
) -> Option<ProjectSpec> {
    let is_application =
        |it: &ComponentSpec| matches!(it.release, Some(ReleaseSpec::Application(_)));
    let section = match infra.technology() {
        Technology::Argo => infra,
        Technology::Flux => components.values().any(is_application).then_some(services)?,
    };
    let namespace = infra.argocd_namespace.as_ref().or(services.argocd_namespace.as_ref());
    Some(ProjectSpec {
        namespace: namespace.map_or("argocd", String::as_str).to_owned(),
        server: section.destination_server.clone(),
    })
}

fn directory(components: &BTreeMap<Key, ComponentSpec>, sections: [&Section<'_>; 2]) -> Directory {
    let listing =
        |c: &ComponentSpec| Listing { technology: c.technology, has_release: c.release.is_some() };
    let lookups = components.values().flat_map(|component| &component.lookups);
    Directory {
        home: sections[0].home.to_owned(),
        is_suspended: false,
        namespaces: sections.map(|section| section.release_namespace().to_owned()).into(),
        fallback: sections.iter().find_map(|section| section.release_namespace.clone()),
        technology: sections.iter().find_map(|section| section.technology).unwrap_or_default(),
        components: components.values().map(|c| (c.key.clone(), listing(c))).collect(),
        resources: lookups.map(|lookup| lookup.object.target().key.clone()).collect(),
    }
}
