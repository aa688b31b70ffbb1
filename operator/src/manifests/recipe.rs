//! What a HelmRelease, a Kustomization or an Application says about how its objects are made.

use std::collections::BTreeMap;
use std::fmt;

use platform_mesh_subroutines::base::{merge, yaml};
use platform_mesh_subroutines::model::revision::WrittenRelease;
use platform_mesh_subroutines::object::Kind;
use serde::Deserialize;
use serde_json::{Value, json};

use super::programs::Previewed;
use crate::view::manifests::{CrdPolicy, NotPreviewed};

/// The fields that Flux and Argo CD hand to Kustomize as they are.
const KUSTOMIZE_FIELDS: [&str; 6] =
    ["namePrefix", "nameSuffix", "namespace", "patches", "images", "components"];

/// Of what Flux leaves out of an artifact by default, these files could be taken for manifests.
const IGNORED_BY_FLUX: &str = ".github/\n.circleci/\n.travis.yml\n.gitlab-ci.yml\nappveyor.yml\n.drone.yml\ncloudbuild.yaml\n.goreleaser.yml\n.sops.yaml";

#[derive(Default)]
pub(super) struct Recipe {
    pub location: SourceLocation,
    /// The folder in a git repository.
    pub path: String,
    pub tool: RenderingTool,
    /// The namespace of the objects that name none, and the release's name for Helm.
    pub namespace: String,
    pub name: String,
    /// The Helm values or the variables that the release has itself.
    pub values: Value,
    pub references: Vec<ValuesReference>,
    pub helm: HelmOptions,
    /// The kustomizations that are laid over the objects, in order.
    pub overlays: Vec<Value>,
    pub metadata: CommonMetadata,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum SourceLocation {
    #[default]
    Nowhere,
    /// A chart, by its address without the scheme, and its tag or digest.
    Registry {
        address: String,
        reference: String,
        is_plain_http: bool,
    },
    HelmRepository {
        url: String,
        chart: String,
        version: String,
    },
    Git {
        url: String,
        revision: String,
        /// The patterns of what Flux leaves out, with a line for each. `None` under Argo CD.
        ignored: Option<String>,
    },
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum RenderingTool {
    #[default]
    FluxHelm,
    /// With or without `postBuild`.
    FluxKustomize { substitutes: bool },
    /// Argo CD chooses by the files that it finds.
    Argo { recurses: bool },
}

#[derive(Default)]
pub(super) struct HelmOptions {
    /// Flux puts the source's digest or commit into the chart's version.
    pub stamps_version: bool,
    /// The files that Flux merges in place of the chart's `values.yaml`, or that Argo CD merges over it.
    pub values_files: Vec<String>,
    pub skips_schema: bool,
    pub skips_hooks: bool,
    pub crds: CrdPolicy,
}

/// An entry of `valuesFrom` or `substituteFrom`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ValuesReference {
    pub kind: String,
    pub name: String,
    pub values_key: Option<String>,
    pub target_path: Option<String>,
    pub optional: bool,
    pub literal: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CommonMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Recipe {
    pub fn of(written: &WrittenRelease, is_upgrade: bool) -> Previewed<Self> {
        let (target, spec) = (written.release.target(), &written.spec);
        let source = written.source.as_ref().map(|it| it.value()).unwrap_or_default();
        let mut recipe = match target.kind {
            Kind::HELM_RELEASE => Self::of_helm_release(spec, &source, is_upgrade)?,
            Kind::KUSTOMIZATION => Self::of_kustomization(spec, &source)?,
            _ => Self::of_application(&spec["source"])?,
        };
        (recipe.name, recipe.namespace) = (written.name.clone(), written.namespace.clone());
        if target.kind != Kind::APPLICATION {
            recipe.metadata = read(spec, "/commonMetadata")?;
            let group = target.kind.api_resource().group;
            let origin = [("name", target.key.name()), ("namespace", target.key.namespace())];
            recipe
                .metadata
                .labels
                .extend(origin.map(|(key, value)| (format!("{group}/{key}"), value.into())));
        }
        Ok(recipe)
    }

    fn of_helm_release(spec: &Value, source: &Value, is_upgrade: bool) -> Previewed<Self> {
        let (template, from) = (&spec["chart"]["spec"], &source["spec"]);
        let (chart, is_plain_http) = (text(&template["chart"]), from["insecure"] == true);
        let location = match source["kind"].as_str() {
            Some("OCIRepository") => SourceLocation::Registry {
                address: text(&from["url"]).replacen("oci://", "", 1),
                reference: first_of(&from["ref"], &["digest", "tag"]),
                is_plain_http,
            },
            Some("HelmRepository") => SourceLocation::of_chart(
                &text(&from["url"]),
                &chart,
                &text(&template["version"]),
                is_plain_http,
            ),
            _ => SourceLocation::of_git_repository(source)?,
        };
        let is_from_git = matches!(location, SourceLocation::Git { .. });
        let action = &spec[if is_upgrade { "upgrade" } else { "install" }];
        if action["preserveValues"] == true {
            return Err(NotPreviewed::because(
                "only Flux has the values that `upgrade.preserveValues` keeps",
            ));
        }
        let helm = HelmOptions {
            stamps_version: template.is_null()
                || (is_from_git && template["reconcileStrategy"] == "Revision"),
            values_files: read(template, "/valuesFiles")?,
            skips_schema: action["disableSchemaValidation"] == true,
            skips_hooks: action["disableHooks"] == true,
            crds: if action["skipCRDs"] == true { CrdPolicy::Skip } else { read(action, "/crds")? },
        };
        let mut post_renderers: Vec<Value> = read(spec, "/postRenderers")?;
        post_renderers.pop_if(|last| WrittenRelease::is_guard(last));
        Ok(Self {
            location,
            path: if is_from_git { chart } else { String::new() },
            values: spec["values"].clone(),
            references: read(spec, "/valuesFrom")?,
            helm,
            overlays: post_renderers
                .iter()
                .map(|entry| fields_of(&entry["kustomize"], &["patches", "images"]))
                .collect(),
            ..Self::default()
        })
    }

    fn of_kustomization(spec: &Value, source: &Value) -> Previewed<Self> {
        let mut overlay = fields_of(spec, &KUSTOMIZE_FIELDS);
        if spec["targetNamespace"].is_string() {
            overlay["namespace"] = spec["targetNamespace"].clone();
        }
        Ok(Self {
            location: SourceLocation::of_git_repository(source)?,
            path: text(&spec["path"]),
            tool: RenderingTool::FluxKustomize { substitutes: spec["postBuild"].is_object() },
            values: spec["postBuild"]["substitute"].clone(),
            references: read(spec, "/postBuild/substituteFrom")?,
            overlays: vec![overlay],
            ..Self::default()
        })
    }

    fn of_application(source: &Value) -> Previewed<Self> {
        let (url, revision, helm) =
            (text(&source["repoURL"]), text(&source["targetRevision"]), &source["helm"]);
        let kustomize =
            source["kustomize"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let unknown = kustomize
            .filter(|key| *key == "images" || !KUSTOMIZE_FIELDS.contains(key))
            .map(|key| format!("kustomize.{key}"));
        let unread = [
            "/plugin",
            "/directory/include",
            "/directory/exclude",
            "/directory/jsonnet",
            "/helm/namespace",
        ];
        let unread = unread
            .iter()
            .filter(|at| source.pointer(at).is_some())
            .map(|at| at[1..].replace('/', "."));
        if let Some(field) = unknown.chain(unread).next() {
            return Err(NotPreviewed::because(format!(
                "only Argo CD can render a source with `{field}`"
            )));
        }
        // Argo CD has that setting in a Secret of its own. No registry on this machine has a certificate.
        let is_plain_http = ["localhost:", "127.0.0.1:"]
            .iter()
            .any(|host| url.trim_start_matches("oci://").starts_with(host));
        let location = match (source["chart"].as_str(), url.strip_prefix("oci://")) {
            (_, Some(address)) => SourceLocation::Registry {
                address: address.into(),
                reference: revision,
                is_plain_http,
            },
            (Some(chart), _) if url.contains("://") => {
                SourceLocation::of_chart(&url, chart, &revision, false)
            }
            (Some(chart), _) => {
                SourceLocation::of_chart(&format!("oci://{url}"), chart, &revision, is_plain_http)
            }
            (None, None) => SourceLocation::Git { url, revision, ignored: None },
        };
        let mut values = yaml::parse(&text(&helm["values"]))
            .map_err(|error| NotPreviewed::broken(format!("helm.values: {error}")))?;
        if helm["valuesObject"].is_object() {
            merge(&mut values, helm["valuesObject"].clone());
        }
        let crds =
            if helm["skipCrds"] == true { CrdPolicy::Skip } else { CrdPolicy::CreateReplace };
        Ok(Self {
            path: if matches!(location, SourceLocation::Git { .. }) {
                text(&source["path"])
            } else {
                String::new()
            },
            location,
            tool: RenderingTool::Argo { recurses: source["directory"]["recurse"] == true },
            values,
            helm: HelmOptions {
                values_files: read(helm, "/valueFiles")?,
                skips_schema: helm["skipSchemaValidation"] == true,
                crds,
                ..HelmOptions::default()
            },
            overlays: vec![fields_of(&source["kustomize"], &KUSTOMIZE_FIELDS)],
            ..Self::default()
        })
    }
}

impl SourceLocation {
    /// A chart in a Helm repository, which may be a registry.
    pub fn of_chart(url: &str, chart: &str, version: &str, is_plain_http: bool) -> Self {
        let url = url.trim_end_matches('/');
        match url.strip_prefix("oci://") {
            Some(folder) => Self::Registry {
                address: format!("{folder}/{chart}"),
                reference: version.into(),
                is_plain_http,
            },
            None => Self::HelmRepository {
                url: url.into(),
                chart: chart.into(),
                version: version.into(),
            },
        }
    }

    fn of_git_repository(source: &Value) -> Previewed<Self> {
        let spec = &source["spec"];
        if source["kind"] != Kind::GIT_REPOSITORY.name() {
            return Err(NotPreviewed::because(
                "the release has no source among the platform's objects",
            ));
        }
        if !spec["include"].is_null() || spec["recurseSubmodules"] == true {
            return Err(NotPreviewed::because(
                "only Flux can fetch a GitRepository with `include` or submodules",
            ));
        }
        Ok(Self::Git {
            url: text(&spec["url"]),
            revision: first_of(&spec["ref"], &["commit", "name", "tag", "branch"]),
            ignored: Some(spec["ignore"].as_str().unwrap_or(IGNORED_BY_FLUX).into()),
        })
    }

    /// The digest or the commit, if the location names its content.
    pub fn digest(&self) -> Option<&str> {
        match self {
            Self::Registry { reference, .. } => reference.strip_prefix("sha256:"),
            Self::Git { revision, .. } => Some(&**revision)
                .filter(|it| it.len() >= 40 && it.chars().all(|c| c.is_ascii_hexdigit())),
            _ => None,
        }
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A URL may have a password before its host.
        let without_login = |url: &str| url.rsplit('@').next().unwrap_or_default().to_owned();
        match self {
            Self::Nowhere => Ok(()),
            Self::Registry { address, reference, .. } => {
                write!(f, "the chart {address} at {reference}")
            }
            Self::HelmRepository { url, chart, version } => {
                write!(f, "the chart {chart} {version} in {}", without_login(url))
            }
            Self::Git { url, revision, .. } => write!(f, "{revision} in {}", without_login(url)),
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn first_of(map: &Value, keys: &[&str]) -> String {
    keys.iter().find_map(|key| map[key].as_str()).unwrap_or_default().to_owned()
}

fn fields_of(map: &Value, keys: &[&str]) -> Value {
    let mut fields = json!({});
    keys.iter().filter(|key| !map[key].is_null()).for_each(|key| fields[key] = map[key].clone());
    fields
}

/// An overlay can put anything into a field, and the API server would refuse that.
fn read<T: Default + for<'de> Deserialize<'de>>(map: &Value, pointer: &str) -> Previewed<T> {
    let Some(field) = map.pointer(pointer).filter(|field| !field.is_null()) else {
        return Ok(T::default());
    };
    let malformed = |_| {
        NotPreviewed::broken(format!(
            "the release's `{}` is malformed",
            pointer[1..].replace('/', ".")
        ))
    };
    T::deserialize(field).map_err(malformed)
}
