//! The part of a resolution that reaches a source or release. Nothing else in a status can cause
//! a write.

use serde::{Deserialize, Serialize};

use super::reference::Reference;
use crate::base::Digest;
use crate::object::Kind;

/// What is needed from a Resource's status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Need {
    FluxChart(SourceKind),
    /// A chart in an OCI registry, with its digest.
    PinnedFluxChart,
    FluxImage,
    ArgoChart,
    /// Any chart, with its digest if it is in an OCI registry.
    PinnedArgoChart,
    ArgoImage,
    /// The Resource sets versions in none of the platform's releases.
    Nothing,
}

/// What a Resource resolved to. Revisions store this type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Artifact {
    Oci {
        location: String,
        tag: String,
        insecure: bool,
        /// Set only if the input or the reference demands that the chart is pulled by digest.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<String>,
        /// If `digest` is unset: the digest that OCM verified, by which Flux pulls the chart by default.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        verified: Option<String>,
    },
    Helm {
        url: String,
        version: String,
        /// The chart's name, if OCM gave it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        chart: Option<String>,
    },
    Git {
        url: String,
        revision: String,
    },
    Image {
        tag: String,
        coordinates: Option<Coordinates>,
    },
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coordinates {
    pub registry: String,
    pub repository: String,
    pub digest: Option<String>,
}

/// An artifact, and the spec that resolved to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ResolvedArtifact {
    /// Digest of the Resource's spec: tells a version bump from a spec change.
    pub lookup: Digest,
    pub artifact: Artifact,
}

impl ResolvedArtifact {
    /// Whether this artifact equals `stored`, which an operator that kept no verified digests has recorded.
    pub fn only_adds_digest_to(&self, stored: &Self) -> bool {
        self.lookup == stored.lookup && self.artifact.by_tag() == stored.artifact
    }
}

impl Artifact {
    pub fn verified_digest(&self) -> Option<&str> {
        match self {
            Self::Oci { verified, .. } => verified.as_deref(),
            _ => None,
        }
    }

    /// The same artifact, to be pulled by the digest that OCM verified.
    pub fn by_digest(&self) -> Self {
        let mut artifact = self.clone();
        if let Self::Oci { digest, verified, .. } = &mut artifact {
            *digest = digest.take().or(verified.take());
        }
        artifact
    }

    fn by_tag(&self) -> Self {
        let mut artifact = self.clone();
        if let Self::Oci { verified, .. } = &mut artifact {
            *verified = None;
        }
        artifact
    }

    /// What users call the artifact's version.
    pub fn version(&self) -> &str {
        match self {
            Self::Oci { tag, .. } | Self::Image { tag, .. } => tag,
            Self::Helm { version, .. } => version,
            Self::Git { revision, .. } => revision,
            Self::Nothing => "",
        }
    }
}

impl Need {
    /// The tag enters a stored digest, so these words are part of the revision format.
    pub(super) fn tag(self) -> &'static str {
        match self {
            Self::FluxChart(source) => source.setting(),
            Self::PinnedFluxChart => "oci-digest",
            Self::PinnedArgoChart => "argo-chart-digest",
            Self::FluxImage => "flux-image",
            Self::ArgoChart => "argo-chart",
            Self::ArgoImage => "argo-image",
            Self::Nothing => "",
        }
    }

    /// The same need under `spec.pinChartDigests: true`.
    pub fn with_digest(self) -> Self {
        match self {
            Self::FluxChart(SourceKind::Oci) => Self::PinnedFluxChart,
            Self::ArgoChart => Self::PinnedArgoChart,
            other => other,
        }
    }

    /// The artifact, or what the status lacks.
    pub(super) fn extract(self, status: &ResolvedFields) -> Result<Artifact, &'static str> {
        match self {
            Self::FluxChart(SourceKind::Oci) | Self::PinnedFluxChart => self.flux_oci_chart(status),
            Self::FluxChart(SourceKind::Helm) if status.has_version_path => {
                helm_chart(status, [&status.chosen_version])
            }
            Self::FluxChart(SourceKind::Helm) => {
                helm_chart(status, [&status.chart_version, &status.version])
            }
            Self::FluxChart(SourceKind::Git) => git_chart(status, [&status.commit]),
            Self::FluxImage => Ok(Artifact::Image {
                tag: first_of([&status.tag, &status.chosen_version], "the version")?,
                coordinates: status.coordinates.clone(),
            }),
            Self::ArgoChart | Self::PinnedArgoChart => self.argo_chart(status),
            Self::ArgoImage => Ok(Artifact::Image {
                tag: first_of([&status.tag, &status.version], "resource.version")?,
                coordinates: None,
            }),
            Self::Nothing => Ok(Artifact::Nothing),
        }
    }

    fn flux_oci_chart(self, status: &ResolvedFields) -> Result<Artifact, &'static str> {
        let reference = reference(status)?;
        let (tag, digest) = match reference.tag {
            Some(tag) => (tag.to_owned(), None),
            // A tag cannot hold '+', so Helm pushes such a version with '_'. That tag is a guess,
            // so the digest is what counts.
            None => (
                first_of([&status.chosen_version], "the version")?.replace('+', "_"),
                reference.digest,
            ),
        };
        let digest = self.pinned_digest(&reference)?.or(digest.map(str::to_owned));
        Ok(Artifact::Oci {
            location: reference.location.to_owned(),
            tag,
            insecure: reference.insecure,
            verified: reference.digest.filter(|_| digest.is_none()).map(str::to_owned),
            digest,
        })
    }

    fn argo_chart(self, status: &ResolvedFields) -> Result<Artifact, &'static str> {
        if status.helm_repository.is_some() {
            return helm_chart(status, [&status.chart_version, &status.version]);
        }
        if status.repo_url.is_some() {
            // Only the commit is verified. A branch would move outside any plan.
            let ResolvedFields { commit, git_ref, component_version, version, .. } = status;
            return git_chart(status, [commit, git_ref, component_version, version]);
        }
        let reference = reference(status)?;
        // Argo CD passes the revision to Helm as a version, and Helm derives the tag from the version.
        let version = reference.tag.map(|tag| tag.replace('_', "+"));
        Ok(Artifact::Oci {
            location: reference.location.to_owned(),
            tag: first_of([&version, &status.version], "resource.version")?,
            insecure: false,
            digest: self.pinned_digest(&reference)?,
            verified: None,
        })
    }

    fn pinned_digest(self, reference: &Reference<'_>) -> Result<Option<String>, &'static str> {
        if !matches!(self, Self::PinnedFluxChart | Self::PinnedArgoChart) {
            return Ok(None);
        }
        let lacking =
            "a digest in resource.access.imageReference, which spec.pinChartDigests needs";
        Ok(Some(reference.digest.ok_or(lacking)?.to_owned()))
    }
}

fn reference(status: &ResolvedFields) -> Result<Reference<'_>, &'static str> {
    let parsed = status.image_reference.as_deref().and_then(Reference::parse);
    parsed.ok_or(if status.is_local_blob {
        "resource.access.imageReference, as a local blob does; transfer it with --upload-as ociArtifact"
    } else {
        "a usable resource.access.imageReference"
    })
}

fn helm_chart<const N: usize>(
    status: &ResolvedFields,
    versions: [&Option<String>; N],
) -> Result<Artifact, &'static str> {
    Ok(Artifact::Helm {
        url: first_of([&status.helm_repository], "resource.access.helmRepository")?,
        version: first_of(versions, "the version")?,
        chart: status.chart_name.clone(),
    })
}

fn git_chart<const N: usize>(
    status: &ResolvedFields,
    revisions: [&Option<String>; N],
) -> Result<Artifact, &'static str> {
    Ok(Artifact::Git {
        url: first_of([&status.repo_url], "resource.access.repoUrl")?,
        revision: first_of(revisions, "resource.access.commit")?,
    })
}

fn first_of<const N: usize>(
    fields: [&Option<String>; N],
    name: &'static str,
) -> Result<String, &'static str> {
    fields.into_iter().find_map(Clone::clone).ok_or(name)
}

/// The fields of a status that are ever used. An empty field is `None`.
pub(super) struct ResolvedFields {
    pub version: Option<String>,
    /// What `version-path` points at.
    pub chosen_version: Option<String>,
    pub has_version_path: bool,
    /// Stands for the OCM component at the end of the reference path, and the way there.
    pub component: Digest,
    pub component_version: Option<String>,
    pub image_reference: Option<String>,
    pub is_local_blob: bool,
    pub helm_repository: Option<String>,
    pub chart_name: Option<String>,
    pub chart_version: Option<String>,
    pub repo_url: Option<String>,
    pub commit: Option<String>,
    pub git_ref: Option<String>,
    pub tag: Option<String>,
    pub coordinates: Option<Coordinates>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SourceKind {
    Oci,
    Helm,
    Git,
}

impl SourceKind {
    /// The kind of the Flux source.
    pub fn kind(self) -> Kind {
        match self {
            Self::Oci => Kind::OCI_REPOSITORY,
            Self::Helm => Kind::HELM_REPOSITORY,
            Self::Git => Kind::GIT_REPOSITORY,
        }
    }

    /// The value of the setting `repo`.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Oci => "oci",
            Self::Helm => "helm",
            Self::Git => "git",
        }
    }
}
