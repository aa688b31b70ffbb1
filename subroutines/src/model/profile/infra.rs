//! The seven fixed entries of `infra`.

use super::component::{ComponentSpec, Draft, never_goes_back, removal_policy};
use super::lookup::{Lookup, LookupSpec, WITH_DIGEST, WITHOUT_DIGEST, chart_labels, pairs};
use super::overlay::Overlays;
use super::section::Section;
use super::values::HelmValues;
use crate::base::duration::FLUX_DURATION;
use crate::base::{HELM_RELEASE_NAME, NAMESPACE};
use crate::model::argo::project::Destination;
use crate::model::guard::Protection;
use crate::model::node::Node;
use crate::model::ocm::SourceKind;
use crate::model::release::application::ArgoSpec;
use crate::model::release::helm_release::HelmSpec;
use crate::model::release::kustomization::KustomizationSpec;
use crate::model::release::{Dependency, ReleaseSpec};
use crate::model::technology::Technology;
use crate::model::workload::HealthCheck;
use crate::object::Key;

/// What sets one entry apart from the others.
struct InfraEntry {
    key: &'static str,
    /// The chart's name in a Helm repository, under Argo CD, if OCM gives none. Default: the
    /// entry's name.
    chart: Option<&'static str>,
    /// Whether the last step of the reference path is `ocmComponentName` rather than the entry's name.
    has_component_name: bool,
    after: After,
    /// Whether Argo CD installs the entry in `targetNamespace` rather than beside the PlatformMesh.
    argo_uses_target: bool,
    can_skip_crds: bool,
    images: &'static [Image],
}

/// An entry's `dependsOn` under Flux. Installed clusters have `[]` for some entries, and leaving that out
/// would raise the generations of those releases.
enum After {
    Unsaid,
    Nothing,
    EntryIfEnabled(&'static str),
}

/// The Resource name's suffix, the OCM resource (default: the entry's name), the tag's path.
struct Image(&'static str, Option<&'static str>, Option<&'static str>);

const PLAIN: InfraEntry = InfraEntry {
    key: "",
    chart: None,
    has_component_name: false,
    after: After::Nothing,
    argo_uses_target: false,
    can_skip_crds: false,
    images: &[],
};

const CERT_MANAGER: &str = "certManager";
const ETCD_DRUID: &str = "etcdDruid";
const GATEWAY_API: &str = "gatewayApi";
const OPENTELEMETRY: &str = "opentelemetryOperator";

const ENTRIES: [InfraEntry; 7] = [
    InfraEntry {
        key: CERT_MANAGER,
        chart: Some("cert-manager"),
        after: After::Unsaid,
        can_skip_crds: true,
        images: &[
            Image("controller-image", Some("controller-image"), None),
            Image("webhook-image", Some("webhook-image"), Some("webhook.image.tag")),
            Image("cainjector-image", Some("cainjector-image"), Some("cainjector.image.tag")),
        ],
        ..PLAIN
    },
    InfraEntry {
        key: "traefik",
        chart: Some("traefik"),
        after: After::EntryIfEnabled("traefikCRDs"),
        can_skip_crds: true,
        images: &[Image("image", Some("image"), Some("image.tag"))],
        ..PLAIN
    },
    InfraEntry {
        key: "traefikCRDs",
        chart: Some("traefik-crds"),
        has_component_name: true,
        ..PLAIN
    },
    InfraEntry { key: GATEWAY_API, ..PLAIN },
    InfraEntry {
        key: ETCD_DRUID,
        chart: Some("etcd-druid"),
        after: After::Unsaid,
        argo_uses_target: true,
        images: &[Image("image", None, Some("image.tag"))],
        ..PLAIN
    },
    InfraEntry {
        key: "prometheusOperatorCRDs",
        chart: Some("prometheus-operator-crds"),
        has_component_name: true,
        argo_uses_target: true,
        ..PLAIN
    },
    InfraEntry {
        key: OPENTELEMETRY,
        chart: Some("opentelemetry-operator"),
        has_component_name: true,
        after: After::EntryIfEnabled(CERT_MANAGER),
        argo_uses_target: true,
        images: &[
            Image("image", Some("manager-image"), Some("manager.image.tag")),
            Image("collector-image", Some("collector-image"), Some("manager.collectorImage.tag")),
            Image(
                "target-allocator-image",
                Some("target-allocator-image"),
                Some("manager.targetAllocatorImage.tag"),
            ),
        ],
        ..PLAIN
    },
];

pub(super) fn read(infra: &Node<'_>, section: &Section<'_>, draft: &mut Draft) {
    for entry in &ENTRIES {
        let node = infra.get(entry.key);

        if node.get("enabled").is_on() {
            let name = node.get("name").required(Some(HELM_RELEASE_NAME));
            draft.components.push(
                EntryReader { entry, infra, node: &node, section, name }.component().checked(&node),
            );
        } else if let Some(name) = node.value["name"].as_str() {
            draft
                .without_release
                .insert(Key::new(section.release_namespace(), name), removal_policy(&node));
        }
    }
}

struct EntryReader<'a> {
    entry: &'a InfraEntry,
    infra: &'a Node<'a>,
    node: &'a Node<'a>,
    section: &'a Section<'a>,
    name: String,
}

impl EntryReader<'_> {
    fn component(&self) -> ComponentSpec {
        let from_git = self.entry.key == GATEWAY_API && self.node.get("kustomization").is_on();
        let release: Box<dyn ReleaseSpec> = match self.section.technology() {
            Technology::Argo => Box::new(self.application(from_git)),
            Technology::Flux if from_git => Box::new(self.kustomization()),
            Technology::Flux => Box::new(self.helm_release()),
        };
        let overlays = self.section.overlays.followed_by(self.node);
        ComponentSpec {
            key: Key::new(self.section.release_namespace(), &self.name),
            origin: self.node.path(),
            is_service: false,
            outputs: Vec::new(),
            technology: self.section.technology(),
            lookups: self
                .lookups(if from_git { SourceKind::Git } else { SourceKind::Oci }, &overlays),
            values: Some(HelmValues::read(&self.node.get("values")))
                .filter(|_| !from_git)
                .unwrap_or_default(),
            depends_on: self.dependencies(),
            install_after: Vec::new(),
            wave: None,
            rollout_wave: self.node.get("wave").integer(),
            release: Some(release),
            removal: removal_policy(self.node),
            never_goes_back: never_goes_back(self.node),
            health_checks: HealthCheck::all_of(&self.node.get("healthChecks")),
            protect: Protection::read(&self.node.get("protect")),
            overlays,
        }
    }

    fn lookups(&self, source: SourceKind, overlays: &Overlays) -> Vec<Lookup> {
        let Self { entry, node, section, name, .. } = self;
        let step = if entry.has_component_name {
            node.get("ocmComponentName").required(None)
        } else {
            name.clone()
        };
        let path = [section.ocm.base_path.clone(), vec![step]].concat();
        let chart = LookupSpec {
            name: name.clone(),
            labels: chart_labels(source),
            resource_name: node.get("ocmResourceName").required(None),
            resource_type: (entry.key == ETCD_DRUID).then_some("helmChart"),
            path: path.clone(),
            ..LookupSpec::default()
        };
        let images = entry.images.iter().map(|Image(suffix, resource, tag_path)| {
            let mut labels = pairs([("artifact", "image"), ("repo", "oci"), ("for", name)]);
            let mut annotations = tag_path.map(|path| pairs([("path", path)])).unwrap_or_default();
            if matches!(entry.key, ETCD_DRUID | OPENTELEMETRY) {
                annotations.insert("image-ref".into(), "combined".into());
            }
            if entry.key == ETCD_DRUID {
                annotations.append(&mut labels);
            }
            LookupSpec {
                name: format!("{name}-{suffix}"),
                labels,
                annotations,
                resource_name: resource.unwrap_or(name).to_owned(),
                resource_type: None,
                path: path.clone(),
                status_fields: if entry.key == CERT_MANAGER { WITH_DIGEST } else { WITHOUT_DIGEST },
            }
        });
        let specs = std::iter::once(chart).chain(images);
        specs.map(|spec| spec.build(section.home, &section.ocm, overlays, node)).collect()
    }

    fn dependencies(&self) -> Option<Vec<Dependency>> {
        let earlier = match self.entry.after {
            After::Unsaid => return None,
            After::Nothing => return Some(Vec::new()),
            After::EntryIfEnabled(key) => self.infra.get(key),
        };
        let name = earlier.get("enabled").is_on().then(|| earlier.get("name").text()).flatten();
        Some(name.into_iter().map(|name| Dependency { name, namespace: None }).collect())
    }

    fn helm_release(&self) -> HelmSpec {
        HelmSpec {
            interval: self.node.get("interval").required(Some(FLUX_DURATION)),
            target_namespace: self.node.get("targetNamespace").required(Some(NAMESPACE)),
            create_namespace: self.entry.key == ETCD_DRUID,
            ..HelmSpec::default()
        }
    }

    fn kustomization(&self) -> KustomizationSpec {
        let settings = self.node.get("kustomization");
        KustomizationSpec {
            interval: settings.get("interval").required(Some(FLUX_DURATION)),
            path: settings.get("path").text(),
        }
    }

    fn application(&self, from_git: bool) -> ArgoSpec {
        let Self { entry, node, section, name, .. } = self;
        let kustomization = node.get("kustomization");
        let is_tunable = entry.key != ETCD_DRUID;
        let ignore_differences = node.get("ignoreDifferences").maps().filter(|_| is_tunable);
        let is_gateway = entry.key == GATEWAY_API;
        let skips_crds = from_git && kustomization.value["install"]["crds"] == "Skip";
        let default_options = [
            Some("CreateNamespace=true"),
            is_gateway.then_some("ServerSideApply=true"),
            ignore_differences.is_some().then_some("RespectIgnoreDifferences=true"),
            skips_crds.then_some("SkipDryRunOnMissingResource=true"),
        ];
        let target =
            entry.argo_uses_target.then(|| node.get("targetNamespace").required(Some(NAMESPACE)));
        ArgoSpec {
            destination: Destination {
                namespace: target.unwrap_or_else(|| section.home.to_owned()),
                server: section.destination_server.clone(),
            },
            chart: None,
            default_chart: entry.chart.unwrap_or(name).to_owned(),
            path: kustomization.value["path"].as_str().unwrap_or(name).to_owned(),
            wave: node.get("syncWave").integer(),
            sync_options: (node.get("syncOptions").texts().filter(|_| is_tunable))
                .unwrap_or_else(|| default_options.into_iter().flatten().map(Into::into).collect()),
            ignore_differences,
            skip_crds: entry.can_skip_crds && node.get("skipCrds").is_on(),
        }
    }
}
