//! Every key of the profile. The parser may read no other key, the lint warns of all other keys, and the JSON
//! Schema is generated from this table.

use self::OtherKeys::{Misplaced, Mistakes, Variables};
use self::Shape::{Choice, Integer, Keys, List, Map, Named, Overlay, Switch, Text, Unused};
use crate::base::{Path, Step};

/// What may stand at a key.
pub(crate) enum Shape {
    Switch,
    Text,
    Integer,
    Choice(&'static [&'static str]),
    /// A map with any keys.
    Map,
    List(&'static Shape),
    /// A map from names to values of this shape.
    Named(&'static Shape),
    /// A map with the keys of these groups.
    Keys(&'static [&'static [ProfileKey]], OtherKeys),
    /// A map from kinds to partial objects.
    Overlay,
    /// The key has no effect, but real profiles have it, so it gets no warning.
    Unused,
}

/// A key's name, shape and description.
pub(crate) type ProfileKey = (&'static str, Shape, &'static str);

/// What a key that is not listed is taken for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OtherKeys {
    /// A variable for templates.
    Variables,
    /// A Helm value, or a field of the release, that is in the wrong place.
    Misplaced,
    Mistakes,
}

impl Shape {
    pub fn keys(&self) -> impl Iterator<Item = &'static ProfileKey> + use<> {
        let groups = if let Keys(groups, _) = self { *groups } else { &[] };
        groups.iter().copied().flatten()
    }

    /// What may stand at that key. `None` if there may be no such key.
    pub fn at(&self, key: &str) -> Option<&'static Shape> {
        match self {
            Map | Overlay => Some(&Map),
            Named(shape) => Some(shape),
            _ => self.keys().find(|(name, ..)| *name == key).map(|(_, shape, _)| shape),
        }
    }

    pub fn at_path(&'static self, path: &Path) -> Option<&'static Shape> {
        path.0.iter().try_fold(self, |shape, step| match step {
            Step::Key(key) => shape.at(key),
            Step::Index(_) => Some(shape.of_items()),
        })
    }

    pub fn of_items(&self) -> &'static Shape {
        if let List(shape) = self { shape } else { &Map }
    }
}

#[rustfmt::skip]
pub(crate) const PROFILE: Shape = Keys(&[&[
    ("infra", Keys(&[SECTION, INFRA], Variables), "The fixed entries that the platform stands on."),
    ("components", Keys(&[SECTION, COMPONENTS], Variables), "The services."),
]], Variables);

#[rustfmt::skip]
const SECTION: &[ProfileKey] = &[
    ("deploymentTechnology", Text, "`fluxcd` (default) or `argocd`."),
    ("deploymentNamespace", Text, "Where releases and sources go. Default: the PlatformMesh's namespace."),
    ("destinationServer", Text, "Argo CD: the cluster to install to."),
    ("argocdNamespace", Text, "Where Argo CD runs. Default: `argocd`."),
    ("ocm", Keys(&[OCM_NAMES, &[
        ("referencePath", REFERENCE_PATH, "The references to follow before each component's own."),
    ]], Variables), "Where OCM looks for charts and images."),
    ("overlay", Overlay, "By kind, what to merge over the objects of every component of this section."),
];

#[rustfmt::skip]
const OCM_NAMES: &[ProfileKey] = &[
    ("repo", OCM_OBJECT, "The OCM Repository. Default: `platform-mesh`."),
    ("component", OCM_OBJECT, "The OCM Component. Default: `platform-mesh`."),
];
const OCM_OBJECT: Shape = Keys(&[&[("name", Text, "The object's name.")]], Variables);
const REFERENCE_PATH: Shape = List(&Keys(&[&[("name", Text, "The reference's name.")]], Mistakes));

#[rustfmt::skip]
const COMPONENTS: &[ProfileKey] = &[
    ("timeout", Text, "The timeout of each HelmRelease. Default: `15m`."),
    ("services", Named(&Keys(&[COMPONENT, SERVICE], Misplaced)), "The services, by name."),
    ("modules", Named(&MODULE), "The OpenTofu modules, by name."),
];

#[rustfmt::skip]
const MODULE: Shape = Keys(&[&[
    ("enabled", Switch, "Whether the module is applied."),
    ("gitRepo", Switch, "The module is in git, and not in an OCI registry."),
    ("path", Text, "The module's folder in the artifact. Default: the root."),
    ("resource", Text, "The module's name among the OCM component's resources. Default: `module`."),
    ("referencePath", REFERENCE_PATH, "Replaces the module's name in the reference path."),
    ("absoluteReferencePath", REFERENCE_PATH, "The whole reference path to the OCM resource."),
    ("ocm", Keys(&[OCM_NAMES], Mistakes), "Replaces the section's `ocm`."),
    ("variables", Map, "Values for the module's variables."),
    ("templates", Switch, "With `false`, the variables are taken literally."),
    ("variablesFrom", List(&MODULE_INPUT), "Secrets and ConfigMaps whose keys are variables."),
    ("envFrom", List(&MODULE_INPUT), "Secrets and ConfigMaps whose keys are environment variables."),
    ("varFiles", List(&Text), "Files of variables, relative to `path`."),
    ("backendConfigFrom", List(&MODULE_INPUT), "Secrets and ConfigMaps whose keys are settings of the backend."),
    ("stateBackend", Choice(&["Kubernetes"]), "Confirms that the module has no backend of its own."),
    ("workspace", Text, "OpenTofu's workspace. Default: `default`."),
    ("deploymentNamespace", Text, "Where the Module, its source and its Jobs go. Default: the section's."),
    ("runner", Keys(&[&[
        ("labels", Map, "Further labels of the Pod."),
        ("annotations", Map, "Further annotations of the Pod."),
        ("resources", Map, "The container's `requests` and `limits`."),
        ("nodeSelector", Map, "The Pod's `nodeSelector`."),
        ("affinity", Map, "The Pod's `affinity`."),
        ("tolerations", List(&Map), "The Pod's `tolerations`."),
        ("priorityClassName", Text, "The Pod's `priorityClassName`."),
        ("runtimeClassName", Text, "The Pod's `runtimeClassName`."),
        ("volumes", List(&Map), "Further `volumes` of the Pod."),
        ("volumeMounts", List(&Map), "Where the container mounts those volumes."),
    ]], Mistakes), "Settings of the Pods of the module's Jobs."),
    ("serviceAccountName", Text, "The ServiceAccount of the module's Jobs. Default: `default`."),
    ("approval", Keys(&[&[
        ("mode", Choice(&["Automatic", "Manual"]), "Whether every plan waits, or only one that destroys."),
        ("approvePlan", Text, "The id of the plan to apply."),
    ]], Mistakes), "The approval of the module's own plans."),
    ("driftInterval", Text, "How often to plan although nothing has changed. Default: never."),
    ("timeout", Text, "How long one Job may take. Default: `1h`."),
    ("suspend", Switch, "Keeps the module from running."),
    ("deletionPolicy", Choice(&["Orphan", "Delete"]), "Whether removing the module destroys its resources."),
    ("removal", Choice(&["Forbid"]), "Rules out removing the module."),
    ("dependsOn", List(&DEPENDENCY), "The components that must be ready before this component is created."),
    ("wave", Integer, "In an ordered rollout, the component moves after all lower waves."),
    AUTOMATIC_ROLLBACK,
    ("overlay", Overlay, "By kind, what to merge over the component's objects."),
]], Mistakes);

#[rustfmt::skip]
const MODULE_INPUT: Shape = Keys(&[&[
    ("secretRef", LOCAL_OBJECT, "A Secret beside the Module."),
    ("configMapRef", LOCAL_OBJECT, "A ConfigMap beside the Module."),
]], Mistakes);
const LOCAL_OBJECT: Shape = Keys(&[&[("name", Text, "The object's name.")]], Mistakes);

#[rustfmt::skip]
const OUTPUT: Shape = Keys(&[&[
    ("module", Text, "The name of a module of the profile."),
    ("output", Text, "The name of one of the module's outputs."),
    ("targetPath", Text, "Where in the values the output goes, such as `database.password`."),
]], Mistakes);

#[rustfmt::skip]
const INFRA: &[ProfileKey] = &[
    ("certManager", INFRA_ENTRY, "cert-manager."),
    ("traefik", INFRA_ENTRY, "Traefik."),
    ("traefikCRDs", INFRA_ENTRY, "Traefik's CRDs."),
    ("gatewayApi", INFRA_ENTRY, "The CRDs of the Gateway API."),
    ("etcdDruid", INFRA_ENTRY, "etcd-druid."),
    ("prometheusOperatorCRDs", INFRA_ENTRY, "The Prometheus Operator's CRDs."),
    ("opentelemetryOperator", INFRA_ENTRY, "The OpenTelemetry Operator."),
];

#[rustfmt::skip]
const AUTOMATIC_ROLLBACK: ProfileKey =
    ("automaticRollback", Switch, "With `false`, the operator never takes the component or its dependencies back by itself.");

/// The keys that services and infra entries share.
#[rustfmt::skip]
const COMPONENT: &[ProfileKey] = &[
    ("enabled", Switch, "Whether the component is installed."),
    ("values", Map, "The Helm values."),
    ("templates", Switch, "With `false`, the values are taken literally."),
    ("overlay", Overlay, "By kind, what to merge over the component's objects."),
    ("removal", Choice(&["Uninstall", "Keep", "Forbid"]), "What may happen to the component's workloads."),
    ("wave", Integer, "In an ordered rollout, the component moves after all lower waves. Default: the highest wave of its dependencies, or 0."),
    AUTOMATIC_ROLLBACK,
    ("healthChecks", List(&HEALTH_CHECK), "Further objects or conditions that count for the component's health, and objects that do not count."),
    ("protect", Named(&Switch), "By `Kind.group`, whether an object stays when the chart drops it."),
    ("targetNamespace", Text, "The namespace to install into."),
    ("syncWave", Integer, "Argo CD: the Application's sync wave."),
    ("syncOptions", List(&Text), "Argo CD: replaces the default sync options."),
    ("ignoreDifferences", List(&Map), "Argo CD: copied into the Application."),
    ("skipCrds", Switch, "Argo CD: leaves out the chart's CRDs."),
];

#[rustfmt::skip]
const HEALTH_CHECK: Shape = Keys(&[&[
    ("kind", Text, "The kind of the objects that the entry is about."),
    ("apiVersion", Text, "Narrows the kind to one group. With `name`, the chart need not have the object."),
    ("namespace", Text, "Narrows the entry to one namespace."),
    ("name", Text, "Narrows the entry to one object."),
    ("condition", Text, "The type of the condition that tells whether the object is up."),
    ("status", Text, "The status that this condition must have: `True` (default) or `False`."),
    ("ignore", Switch, "The objects do not count."),
]], Mistakes);

#[rustfmt::skip]
const INFRA_ENTRY: Shape = Keys(&[COMPONENT, &[
    ("name", Text, "The name of the component's release."),
    ("interval", Text, "Flux: how often the release is reconciled."),
    ("ocmResourceName", Text, "The chart's name among the OCM component's resources."),
    ("ocmComponentName", Text, "The last step of the component's reference path."),
    ("kustomization", Keys(&[&[
        ("interval", Text, "Flux: how often the release is reconciled."),
        ("path", Text, "The folder in the repository."),
        ("install", Map, "Argo CD: `crds: Skip` skips the dry run of missing kinds."),
    ]], Variables), "`gatewayApi` only: applies manifests from git in place of a chart."),
    ("chart", Unused, ""),
    ("ocmImageResourceName", Unused, ""),
]], Misplaced);

#[rustfmt::skip]
const SERVICE: &[ProfileKey] = &[
    ("helmRepo", Switch, "The chart is in a Helm repository."),
    ("chart", Text, "The chart's name in that repository."),
    ("gitRepo", Switch, "The chart is in git."),
    ("path", Text, "The chart's folder in git. Default: the service's name."),
    ("skipHelmRelease", Switch, "Makes the Resources and the source, and no release."),
    ("referencePath", REFERENCE_PATH, "Replaces the service's name in the reference path."),
    ("absoluteReferencePath", REFERENCE_PATH, "The chart's whole reference path."),
    ("external", Switch, "Leaves `chart` and `image` off the end of the reference paths."),
    ("ocm", Keys(&[OCM_NAMES], Mistakes), "Replaces the section's `ocm`, for the chart."),
    ("chartResources", Keys(&[&[
        ("annotations", Map, "The Resource's annotations."),
    ]], Mistakes), "The chart's Resource."),
    ("imageResources", List(&IMAGE), "One Resource for each image."),
    ("dependsOn", List(&DEPENDENCY), "The releases that must be ready first."),
    ("valuesFrom", List(&OUTPUT), "Flux: the outputs of modules that are Helm values."),
    ("suspend", Switch, "Flux: keeps the release suspended."),
    ("postRenderers", List(&Map), "Flux: copied into the HelmRelease."),
    ("install", HELM_ACTION, "Flux: how a failed install is retried."),
    ("upgrade", HELM_ACTION, "Flux: how a failed upgrade is retried."),
    ("imageResource", Unused, ""),
    ("repoURL", Unused, ""),
];

#[rustfmt::skip]
const HELM_ACTION: Shape = Keys(&[&[
    ("remediation", Keys(&[&[
        ("retries", Integer, "How often; -1 is for ever. Before each of a limited number of installs, Flux uninstalls the release."),
    ]], Misplaced), "What happens after a failure."),
]], Misplaced);

#[rustfmt::skip]
const IMAGE: Shape = Keys(&[&[
    ("name", Text, "The Resource's name. Default: `<service>-image`."),
    ("resource", Text, "The image's name among the OCM component's resources. Default: `image`."),
    ("labels", Map, "The Resource's labels."),
    ("annotations", Map, "The Resource's annotations, such as `artifact`, `repo`, `for` and `path`."),
    ("referencePath", REFERENCE_PATH, "Replaces the service's path."),
    ("absoluteReferencePath", REFERENCE_PATH, "The image's whole reference path."),
    ("resourceName", Unused, ""),
]], Mistakes);

#[rustfmt::skip]
const DEPENDENCY: Shape = Keys(&[&[
    ("name", Text, "The name of a component, or of another release."),
    ("namespace", Text, "The dependency's namespace. Needed for a release that the profile does not make."),
]], Mistakes);
