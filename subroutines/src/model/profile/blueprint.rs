//! A valid input: everything about the platform but the versions.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use platform_mesh_api::{Pin, PlatformMeshSpec};
use serde_json::Value;

use super::component::{ComponentSpec, Draft};
use super::layers::{MergedInput, merged_profile};
use super::overlay::{self, warn_of_unused};
use super::release_index::IndexEntry;
use super::section::Section;
use super::slips::Slips;
use super::values::{HelmValues, misfit_images, warn_of_replaced_tags};
use super::{
    Input, Invalid, Problem, ReleaseIndex, ResourceBinding, Suppliers, dependencies, infra, lint,
    modules, pins, services, size, tenant,
};
use crate::base::Path;
use crate::model::argo::project::ProjectSpec;
use crate::model::content::{Content, PlatformSettings, RemovalPolicy};
use crate::model::managers::is_from_a_profile;
use crate::model::node::{Findings, Node};
use crate::model::ocm::Pinned;
use crate::model::release;
use crate::model::technology::Technology;
use crate::object::{DesiredObject, Key, Kind, Live};
use crate::settings::{Settings, Tenancy, Tenant};

/// What a valid input describes.
#[derive(Clone)]
pub struct Blueprint {
    pub(crate) components: Arc<BTreeMap<Key, ComponentSpec>>,
    pub(crate) release_index: Arc<ReleaseIndex>,
    /// The profile's Resources that are inputs to its components.
    pub(crate) bindings: Arc<[ResourceBinding]>,
    pub(crate) project: Option<ProjectSpec>,
    /// The entries that are disabled and have a `removal`, so that one edit can set both.
    pub(crate) disabled: BTreeMap<Key, RemovalPolicy>,
    pub(crate) settings: PlatformSettings,
    /// `spec.pins`, by Resource.
    pub(crate) pins: BTreeMap<Key, Pin>,
    /// The OCM Component whose version is the platform's.
    pub(super) ocm_component: Key,
    /// The operator's flags.
    pub(crate) flags: Settings,
    pub(super) tenancy: Tenancy,
    pub(super) warnings: Vec<Problem>,
    pub(super) slips: Arc<Slips>,

    // `edit.rs` needs the remaining fields.
    pub(super) spec: Arc<PlatformMeshSpec>,
    pub(super) below_spec: BTreeMap<String, HelmValues>,
    /// These values replace the components' own values.
    pub(super) edited_values: BTreeMap<Key, HelmValues>,
    /// The input's size, as the size limit counts it.
    pub(super) size: size::InputSize,
}

impl Blueprint {
    /// Reads, templates, merges and checks the input.
    pub fn new(input: Input<'_>) -> Result<Self, Invalid> {
        let settings = &input.settings.for_namespace(input.namespace);
        let tenancy = &settings.tenancy;
        let (input, findings) = (Input { settings, ..input }, Findings::default());
        let tenant = tenancy.tenant(input.namespace);
        for (path, why) in tenant.into_iter().flat_map(|t| tenant::spec_objections(t, input.spec)) {
            findings.error(path, why);
        }
        let MergedInput { mut profile, warnings: mut about_texts, below_spec } =
            merged_profile(input, &findings)?;
        let size = size::check(&profile, &findings);
        profile = size.map_or(Value::Null, |_| profile);
        let blueprint = Self::from_merged(&profile, input, tenancy, &findings);
        let reaches = Slips::reaches(findings.slips.take(), &profile);
        let mut slips = Slips::default();
        // Locating a finding reads the texts again, and two trees need not be in memory at once.
        drop(profile);

        let (errors, warnings) = (findings.errors.take(), findings.warnings.take());
        if !errors.is_empty() || !warnings.is_empty() {
            let suppliers = Suppliers::new(input);
            let locate = |(path, message)| suppliers.locate(&path, message);
            if !errors.is_empty() {
                return Err(Invalid(errors.into_iter().map(locate).collect()));
            }
            about_texts.extend(warnings.into_iter().map(locate));
            slips = Slips::located(reaches, locate);
        }
        let (slips, size) = (slips.into(), size.unwrap_or_default());
        Ok(Self { warnings: about_texts, slips, below_spec, size, ..blueprint })
    }

    fn from_merged(
        profile: &Value,
        input: Input<'_>,
        tenancy: &Tenancy,
        findings: &Findings,
    ) -> Self {
        let root = Node::root(profile, findings);
        lint::misspelt_keys(&root);
        let (infra_node, services_node) = (root.get("infra"), root.get("components"));
        let infra = Section::read(&infra_node, input.namespace);
        let services = Section::read(&services_node, input.namespace);

        let mut draft = Draft::default();
        infra::read(&infra_node, &infra, &mut draft);
        services::read(&services_node, &services, &mut draft);
        modules::read(&services_node, &services, &mut draft);
        for (node, section) in [(&infra_node, &infra), (&services_node, &services)] {
            lint::unknown_keys(node, section.technology());
            warn_of_unused(node, &kinds_of(section.technology()));
        }
        let mut components = distinct(draft.components, findings);
        let tenant = tenancy.tenant(input.namespace);
        if let Some(tenant) = tenant {
            tenant::check_profile(tenant, profile, &components, findings);
        }
        let without_release = draft.without_release.keys().cloned().collect();
        modules::check_outputs(&components, findings);
        lint::unknown_names(&components, &without_release, findings);
        dependencies::settle(&mut components, &without_release, findings);
        let mut disabled = draft.without_release;
        disabled.retain(|key, removal| !removal.is_default() && !components.contains_key(key));
        let settings = PlatformSettings::of(input.spec);
        super::settings::check(&settings, &input.settings.kcp, findings);
        super::settings::check_controls(input.spec, findings);
        super::settings::refuse_unsupported(input, components.keys().map(Key::name), findings);

        let release_index = release_index(&components, [&infra, &services], input.spec);
        let mut bindings: Vec<ResourceBinding> =
            components.values().flat_map(|c| c.bindings(&release_index, findings)).collect();
        if input.spec.pin_chart_digests == Some(true) {
            for binding in &mut bindings {
                binding.need = binding.need.with_digest();
            }
        }
        check_images(profile, &components, &bindings, findings);
        let has_services = components.values().any(|c| c.is_service);
        let ocm = if has_services { &services.ocm } else { &infra.ocm };
        Self {
            pins: pins::read(input, &bindings, findings),
            ocm_component: Key::new(input.namespace, &ocm.component),
            project: project(&components, &infra, &services).filter(|_| tenant.is_none()),
            components: components.into(),
            release_index: Arc::new(release_index),
            bindings: bindings.into(),
            disabled,
            settings,
            flags: input.settings.clone(),
            tenancy: tenancy.clone(),
            warnings: Vec::new(),
            slips: Arc::default(),
            spec: input.spec.clone().into(),
            below_spec: BTreeMap::new(),
            edited_values: BTreeMap::new(),
            size: size::InputSize::default(),
        }
    }

    pub(crate) fn values_of<'a>(&'a self, component: &'a ComponentSpec) -> &'a HelmValues {
        self.edited_values.get(&component.key).unwrap_or(&component.values)
    }

    /// Whether `spec.pinChartDigests` is false.
    pub(crate) fn pulls_by_tag(&self) -> bool {
        self.release_index.pulls_by_tag
    }

    /// Whether the two blueprints differ at most in Helm values.
    pub(crate) fn has_components_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.components, &other.components)
    }

    /// The tenant that the blueprint belongs to, unless its namespace is trusted.
    pub(crate) fn tenant(&self) -> Option<Tenant<'_>> {
        self.tenancy.tenant(&self.release_index.home)
    }

    /// What looks like a mistake, but is valid.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The OCM Resources that the input asks for.
    pub fn resources(&self) -> impl Iterator<Item = &DesiredObject> {
        self.components.values().flat_map(|component| &component.lookups).map(|l| &l.object)
    }

    /// The OCM Component whose version is the platform's. `None` if nothing follows OCM.
    pub(crate) fn ocm_component(&self) -> Option<&Key> {
        self.bindings.iter().any(|b| !self.can_do_without_ocm(b)).then_some(&self.ocm_component)
    }

    /// Whether the Resource has a pin with a location.
    pub(crate) fn can_do_without_ocm(&self, binding: &ResourceBinding) -> bool {
        let pin = self.pins.get(&binding.resource);
        pin.is_some_and(|pin| Pinned::new(pin, binding.need).is_ok_and(|pin| !pin.needs_ocm()))
    }

    /// The components of the input or of `in_force` that a slip keeps unchanged, each with that slip.
    pub fn held_by_slips(&self, in_force: Option<&Content>) -> BTreeMap<Key, &Problem> {
        self.slips.held(&self.components, in_force)
    }

    pub fn is_pinned(&self, resource: &Key) -> bool {
        self.pins.contains_key(resource)
    }

    /// Each component, with its key in the merged profile.
    pub fn origins(&self) -> impl Iterator<Item = (&Key, &Path)> {
        self.components.values().map(|component| (&component.key, &component.origin))
    }

    /// The `removal` of the entry with that component's name, enabled or not.
    pub(crate) fn removal_of(&self, component: &Key) -> RemovalPolicy {
        let enabled = self.components.iter().map(|(key, c)| (key, &c.removal));
        let named = enabled.chain(&self.disabled).filter(|(key, _)| key.name() == component.name());
        named.map(|(_, removal)| *removal).max().unwrap_or_default()
    }

    /// The key of one of the profile's modules, if the profile has any.
    pub(crate) fn first_module(&self) -> Option<&Path> {
        self.components.values().find(|c| c.has_release_of(Kind::MODULE)).map(|c| &c.origin)
    }

    /// Whether the blueprint has a component of the technology that `kind` belongs to.
    pub(crate) fn may_use(&self, kind: Kind) -> bool {
        self.components.values().any(|component| is_for(kind, component.technology))
            || kind == Kind::RESOURCE
    }

    /// The namespaces whose Resources may be inputs to the platform. `None` means all namespaces.
    pub(crate) fn resource_namespaces(&self) -> Vec<Option<&str>> {
        if self.flags.render.allow_cross_namespace_resources {
            return vec![None];
        }
        self.release_index.allowed_namespaces().into_iter().map(Some).collect()
    }

    /// How a user's own Resource is an input to one of the platform's releases, if it is.
    pub(crate) fn user_binding(&self, resource: &Live) -> Option<ResourceBinding> {
        if resource.deleting
            || is_from_a_profile(resource)
            || self.release_index.has_resource(&resource.key)
            || !self.flags.handles(resource)
            || !self.tenancy.may_reach(resource.key.namespace(), &self.release_index.home)
        {
            return None;
        }
        let view = resource.as_resource();
        let role = view.role.as_ref().ok()?.as_ref()?;
        self.release_index.bind(
            &resource.key,
            role,
            self.flags.render.allow_cross_namespace_resources,
        )
    }
}

/// Whether platforms of that technology have objects of this kind.
fn is_for(kind: Kind, technology: Technology) -> bool {
    match kind {
        Kind::RESOURCE => true,
        Kind::APP_PROJECT => technology == Technology::Argo,
        _ => {
            technology == release::find(kind).map_or(Technology::Flux, |release| release.technology)
        }
    }
}

fn kinds_of(technology: Technology) -> Vec<Kind> {
    overlay::kinds().filter(|kind| is_for(*kind, technology)).collect()
}

fn check_images(
    profile: &Value,
    components: &BTreeMap<Key, ComponentSpec>,
    bindings: &[ResourceBinding],
    findings: &Findings,
) {
    let mut by_release = BTreeMap::<_, Vec<_>>::new();
    for binding in bindings {
        by_release.entry(&binding.release).or_default().push(binding);
    }
    for (release, bindings) in by_release {
        let Some(ComponentSpec { origin, .. }) = components.get(release) else { continue };
        let values = origin.find(profile).map(|v| &v["values"]).filter(|v| v.is_object());
        let values = values.unwrap_or(&Value::Null);
        for (resource, why) in misfit_images(values, bindings.iter().copied()) {
            let mut lookups = components.values().flat_map(|component| &component.lookups);
            if let Some(lookup) = lookups.find(|lookup| lookup.object.target().key == *resource) {
                findings
                    .error(lookup.origin.clone(), format!("Resource {}: {why}", resource.name()));
            }
        }
        warn_of_replaced_tags((origin, values), bindings, findings);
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
            Entry::Vacant(place) => {
                place.insert(component);
            }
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
    let has_application = components.values().any(|c| c.application().is_some());
    let section = match infra.technology() {
        Technology::Argo => infra,
        Technology::Flux if has_application => services,
        Technology::Flux => return None,
    };
    let namespace = infra.argocd_namespace.as_ref().or(services.argocd_namespace.as_ref());
    Some(ProjectSpec {
        namespace: namespace.map_or("argocd", String::as_str).to_owned(),
        server: section.destination_server.clone(),
    })
}

fn release_index(
    components: &BTreeMap<Key, ComponentSpec>,
    sections: [&Section<'_>; 2],
    spec: &PlatformMeshSpec,
) -> ReleaseIndex {
    let entry = |c: &ComponentSpec| IndexEntry {
        technology: c.technology,
        has_release: c.release.is_some(),
    };
    let lookups = components.values().flat_map(|component| &component.lookups);
    ReleaseIndex {
        home: sections[0].home.to_owned(),
        is_suspended: false,
        pulls_by_tag: spec.pin_chart_digests == Some(false),
        namespaces: sections.map(|section| section.release_namespace().to_owned()).into(),
        fallback: sections.iter().find_map(|section| section.release_namespace.clone()),
        technology: sections.iter().find_map(|section| section.technology).unwrap_or_default(),
        components: components.values().map(|c| (c.key.clone(), entry(c))).collect(),
        resources: lookups.map(|lookup| lookup.object.target().key.clone()).collect(),
    }
}
