//! The entries of `components.services`.

use super::component::{ComponentSpec, Draft, OutputReference, never_goes_back, removal_policy};
use super::lint;
use super::lookup::{Lookup, LookupSpec, WITH_DIGEST, chart_labels};
use super::overlay::Overlays;
use super::section::{Section, reference_path};
use super::values::HelmValues;
use crate::base::duration::FLUX_DURATION;
use crate::base::{HELM_RELEASE_NAME, LABEL_VALUE, NAMESPACE, OBJECT_NAME};
use crate::model::guard::Protection;
use crate::model::node::Node;
use crate::model::ocm::SourceKind;
use crate::model::release::{Dependency, RELEASE_KINDS, ReleaseSpec, ServiceEntry};
use crate::model::technology::Technology;
use crate::model::workload::HealthCheck;
use crate::object::Key;

pub(super) fn read(components: &Node<'_>, section: &Section<'_>, draft: &mut Draft) {
    let timeout = components.get("timeout").checked(FLUX_DURATION);
    for (name, node) in components.get("services").entries() {
        let key = Key::new(section.release_namespace(), name);
        let service = Service { name, node: &node, section, timeout: timeout.as_deref() };
        let component =
            node.get("enabled").is_on().then(|| service.component(key.clone()).checked(&node));
        if component.as_ref().is_none_or(|component| component.release.is_none()) {
            draft.without_release.insert(key, removal_policy(&node));
        }
        draft.components.extend(component);
    }
}

struct Service<'a> {
    name: &'a str,
    node: &'a Node<'a>,
    section: &'a Section<'a>,
    timeout: Option<&'a str>,
}

impl Service<'_> {
    fn component(&self, key: Key) -> ComponentSpec {
        let Self { name, node, section, .. } = self;
        let technology = section.technology();
        let has_release = !node.get("skipHelmRelease").is_on();
        // Argo CD passes the name to Helm too, but what it takes from git need not be a chart.
        let may_lack_chart = technology == Technology::Argo && node.get("gitRepo").is_on();
        let rule = if has_release && !may_lack_chart { HELM_RELEASE_NAME } else { OBJECT_NAME };
        if !(rule.allows)(name) {
            node.error(format!("the service's name must be {}", rule.expected));
        }

        let overlays = section.overlays.followed_by(node);
        let images = node.get("imageResources");
        let images = images.items().map(|image| self.image(&image, &overlays));
        let dependencies: Vec<_> = node.get("dependsOn").items().map(|d| dependency(&d)).collect();
        ComponentSpec {
            key,
            origin: node.path(),
            is_service: true,
            technology,
            lookups: std::iter::once(self.chart(&overlays)).chain(images).collect(),
            values: HelmValues::read(&node.get("values")),
            outputs: OutputReference::all_of(node, has_release && technology == Technology::Flux),
            depends_on: Some(dependencies).filter(|list| !list.is_empty()),
            install_after: Vec::new(),
            wave: None,
            rollout_wave: node.get("wave").integer(),
            release: if has_release { self.release() } else { None },
            removal: removal_policy(node),
            never_goes_back: never_goes_back(node),
            health_checks: HealthCheck::all_of(&node.get("healthChecks")),
            protect: Protection::read(&node.get("protect")),
            overlays,
        }
    }

    fn release(&self) -> Option<Box<dyn ReleaseSpec>> {
        let Self { name, node, section, timeout } = *self;
        let (home, destination_server) = (section.home, &section.destination_server);
        let entry = ServiceEntry { name, node, home, destination_server, timeout };
        let mut kinds = RELEASE_KINDS.iter().filter(|kind| kind.technology == section.technology());
        kinds.find_map(|kind| (kind.read_service)(&entry))
    }

    fn chart(&self, overlays: &Overlays) -> Lookup {
        let Self { name, node, section, .. } = self;
        let source = match (node.get("gitRepo").is_on(), node.get("helmRepo").is_on()) {
            (true, _) => SourceKind::Git,
            (false, true) => SourceKind::Helm,
            (false, false) => SourceKind::Oci,
        };
        let spec = LookupSpec {
            name: format!("{name}-chart"),
            labels: chart_labels(source),
            annotations: node.get("chartResources").get("annotations").metadata(None),
            resource_name: "chart".into(),
            path: self.path(node, "chart"),
            ..LookupSpec::default()
        };
        spec.build(
            section.home,
            &section.ocm.clone().with_names_of(&node.get("ocm")),
            overlays,
            node,
        )
    }

    fn image(&self, image: &Node<'_>, overlays: &Overlays) -> Lookup {
        let spec = LookupSpec {
            name: image.get("name").text().unwrap_or_else(|| format!("{}-image", self.name)),
            labels: image.get("labels").metadata(Some(LABEL_VALUE)),
            annotations: image.get("annotations").metadata(None),
            resource_name: image.get("resource").text().unwrap_or_else(|| "image".into()),
            resource_type: None,
            path: self.path(image, "image"),
            status_fields: WITH_DIGEST,
        };
        lint::misspelt_settings(&image.get("annotations"));
        let lookup = spec.build(self.section.home, &self.section.ocm, overlays, image);
        if lookup.role.as_ref().and_then(|role| role.need(self.section.technology())).is_none() {
            image.warn(
                "sets no image tag; the entry needs the annotations `artifact: image` and `repo: oci`",
            );
        }
        lookup
    }

    /// The reference path of a Resource, whose own settings are at `own`.
    fn path(&self, own: &Node<'_>, last_step: &str) -> Vec<String> {
        reference_path(&own.get("absoluteReferencePath")).unwrap_or_else(|| {
            let middle =
                [own, self.node].into_iter().find_map(|n| reference_path(&n.get("referencePath")));
            let mut path = self.section.ocm.base_path.clone();
            path.extend(middle.unwrap_or_else(|| vec![self.name.to_owned()]));
            if !self.node.get("external").is_on() {
                path.push(last_step.to_owned());
            }
            path
        })
    }
}

pub(super) fn dependency(node: &Node<'_>) -> Dependency {
    Dependency {
        name: node.get("name").required(Some(OBJECT_NAME)),
        namespace: node.get("namespace").checked(NAMESPACE),
    }
}
