//! The part of a resolution that reaches a source or release. Nothing else in a status can cause
//! a write.

use serde::{Deserialize, Serialize};

use super::SourceKind;
use super::reference::Reference;
use super::view::Status;
use crate::digest::Digest;

/// What is needed from a Resource's status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Need {
    FluxChart(SourceKind),
    FluxImage,
    ArgoChart,
    ArgoImage,
    /// It steers none of the platform's releases.
    Nothing,
}

/// What a Resource resolved to. Revisions store this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Artifact {
    Oci { location: String, tag: String, insecure: bool },
    Helm { url: String, version: String },
    Git { url: String, revision: String },
    Image { tag: String, coordinates: Option<Coordinates> },
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coordinates {
    pub registry: String,
    pub repository: String,
    pub digest: Option<String>,
}

/// An artifact, and the question that it answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pin {
    /// Tells a new version for the same question from the answer to a new one.
    pub lookup: Digest,
    pub artifact: Artifact,
}

impl Artifact {
    /// What users call its version.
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
    /// Enters a stored digest, so these words are part of the revision format.
    pub(super) fn tag(self) -> &'static str {
        match self {
            Self::FluxChart(source) => source.setting(),
            Self::FluxImage => "flux-image",
            Self::ArgoChart => "argo-chart",
            Self::ArgoImage => "argo-image",
            Self::Nothing => "",
        }
    }

    /// The artifact, or what the status lacks.
    pub(super) fn extract(self, status: &Status) -> Result<Artifact, &'static str> {
        let Status { helm_repository, repo_url, commit, .. } = status;
        let chosen_version = || need(&status.chosen_version, "the version");
        let version = || need(&status.version, "resource.version");
        let reference = || {
            let parsed = status.image_reference.as_deref().and_then(Reference::parse);
            parsed.ok_or("a usable resource.access.imageReference")
        };
        Ok(match self {
            Self::FluxChart(SourceKind::Oci) => {
                let Reference { location, tag, insecure } = reference()?;
                // A tag cannot hold '+', so Helm pushes such a version with '_'.
                let from_version = || chosen_version().map(|version| version.replace('+', "_"));
                let tag = tag.map_or_else(from_version, |tag| Ok(tag.to_owned()))?;
                Artifact::Oci { location: location.to_owned(), tag, insecure }
            }
            Self::FluxChart(SourceKind::Helm) => Artifact::Helm {
                url: need(helm_repository, "resource.access.helmRepository")?,
                version: chosen_version()?,
            },
            Self::FluxChart(SourceKind::Git) => Artifact::Git {
                url: need(repo_url, "resource.access.repoUrl")?,
                revision: need(commit, "resource.access.commit")?,
            },
            Self::FluxImage => Artifact::Image {
                tag: status.tag.clone().map_or_else(chosen_version, Ok)?,
                coordinates: status.coordinates.clone(),
            },
            Self::ArgoChart => match (helm_repository.clone(), repo_url.clone()) {
                (Some(url), _) => Artifact::Helm { url, version: version()? },
                (None, Some(url)) => {
                    let choices =
                        [&status.git_ref, &status.component_version, &status.version, commit];
                    let revision = choices.into_iter().find_map(Clone::clone);
                    Artifact::Git { url, revision: revision.ok_or("resource.access.commit")? }
                }
                (None, None) => {
                    let location = reference()?.location.to_owned();
                    Artifact::Oci { location, tag: version()?, insecure: false }
                }
            },
            Self::ArgoImage => Artifact::Image { tag: version()?, coordinates: None },
            Self::Nothing => Artifact::Nothing,
        })
    }
}

fn need(field: &Option<String>, name: &'static str) -> Result<String, &'static str> {
    field.clone().ok_or(name)
}
