//! Converts between the entries of `spec.pins` and artifacts.

use platform_mesh_api::Pin;

use super::artifact::SourceKind;
use super::reference::Reference;
use super::{Artifact, Coordinates, Need, ResolvedArtifact};
use crate::base::Digest;
use crate::object::Key;

/// An entry of `spec.pins` that fits its Resource.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pinned {
    version: String,
    digest: Option<String>,
    need: Need,
    /// The pin's own location, if the pin needs none from OCM.
    location: Option<Artifact>,
}

/// The key in `spec.pins` for a Resource, of a PlatformMesh in the namespace `home`.
pub(crate) fn pin_name(resource: &Key, home: &str) -> String {
    if resource.namespace() == home { resource.name().to_owned() } else { resource.to_string() }
}

impl Pinned {
    /// The error says what is wrong with `pin`, for a Resource that has to meet `need`.
    pub fn new(pin: &Pin, need: Need) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._+-/".contains(c);
        let is_image = matches!(need, Need::FluxImage | Need::ArgoImage);
        let is_range =
            !is_image && pin.version.split('.').take(3).any(|part| part.eq_ignore_ascii_case("x"));
        if pin.version.is_empty()
            || pin.version.len() > 128
            || is_range
            || !pin.version.chars().all(is_plain)
        {
            return Err("`version` must be one version, tag or commit, and no range".into());
        }
        let is_hex = |text: &str| text.len() >= 7 && text.chars().all(|c| c.is_ascii_hexdigit());
        // Flux does not expand a short commit. The longer form is that of SHA-256.
        let is_commit = is_hex(&pin.version) && matches!(pin.version.len(), 40 | 64);
        if need == Need::FluxChart(SourceKind::Git) && !is_commit {
            return Err(
                "`version` must be a commit with all 40 digits, since the chart is in git".into()
            );
        }
        if pin
            .digest
            .as_ref()
            .is_some_and(|digest| !digest.split_once(':').is_some_and(|(_, hex)| is_hex(hex)))
        {
            return Err("`digest` must be written like sha256:<hex digits>".into());
        }

        let is_not_oci = matches!(need, Need::FluxChart(SourceKind::Helm | SourceKind::Git))
            || pin.helm_repository.is_some()
            || pin.git_repository.is_some();
        if pin.digest.is_some() && is_not_oci {
            return Err("`digest` is only for images and for charts in an OCI registry".into());
        }

        let location = match (location(pin)?, need) {
            // Argo CD gets only the tag.
            (None | Some(Artifact::Image { .. }), Need::ArgoImage) => {
                Some(Artifact::Image { tag: String::new(), coordinates: None })
            }
            (Some(location), _) if !need.is_met_by(&location) => {
                return Err(format!(
                    "the pin's location must be given by {}",
                    need.location_fields()
                ));
            }
            (location, _) => location,
        };
        Ok(Self { version: pin.version.clone(), digest: pin.digest.clone(), need, location })
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn needs_ocm(&self) -> bool {
        self.location.is_none()
    }

    /// The artifact that replaces OCM's `answer`. `None` if the pin needs an answer, and OCM has given none.
    pub fn replace(&self, answer: Option<&ResolvedArtifact>) -> Option<ResolvedArtifact> {
        let (lookup, mut artifact) = match &self.location {
            // No answer of OCM's has this lookup, so the artifact is not used once the pin is gone.
            Some(location) => (Digest::of("pinned"), location.clone()),
            None => answer.map(|answer| (answer.lookup, answer.artifact.clone()))?,
        };
        match &mut artifact {
            Artifact::Oci { tag, digest, verified, .. } => {
                *verified = None;
                // Flux is given the tag, and Argo CD the version that Helm makes the tag from.
                let is_argo = matches!(self.need, Need::ArgoChart | Need::PinnedArgoChart);
                let (from, to) = if is_argo { ("_", "+") } else { ("+", "_") };
                (*tag, *digest) = (self.version.replace(from, to), self.digest.clone());
            }
            Artifact::Image { tag, coordinates } => {
                tag.clone_from(&self.version);
                if let Some(coordinates) = coordinates {
                    coordinates.digest.clone_from(&self.digest);
                }
            }
            Artifact::Helm { version, .. } | Artifact::Git { revision: version, .. } => {
                version.clone_from(&self.version);
            }
            Artifact::Nothing => {}
        }
        Some(ResolvedArtifact { lookup, artifact })
    }
}

/// The artifact that `pin` names, still without a version.
fn location(pin: &Pin) -> Result<Option<Artifact>, &'static str> {
    let (version, mut found) = (String::new, Vec::new());
    if let Some(text) = &pin.oci_repository {
        let reference = Reference::parse(text).filter(|r| r.tag.is_none() && r.digest.is_none());
        let reference =
            reference.ok_or("`ociRepository` must be a host and a path, without a tag")?;
        let (location, insecure) = (reference.location.into(), pin.insecure || reference.insecure);
        found.push(Artifact::Oci {
            location,
            tag: version(),
            insecure,
            digest: None,
            verified: None,
        });
    }
    if let Some(url) = pin.helm_repository.clone() {
        found.push(Artifact::Helm { url, version: version(), chart: pin.chart.clone() });
    }
    found.extend(pin.git_repository.clone().map(|url| Artifact::Git { url, revision: version() }));
    match (pin.registry.clone(), pin.repository.clone()) {
        (Some(registry), Some(repository)) => {
            let coordinates = Some(Coordinates { registry, repository, digest: None });
            found.push(Artifact::Image { tag: version(), coordinates });
        }
        (None, None) => {}
        _ => return Err("`registry` and `repository` must be given together"),
    }
    found.extend(pin.tag_only.then(|| Artifact::Image { tag: version(), coordinates: None }));

    let texts =
        [&pin.helm_repository, &pin.git_repository, &pin.registry, &pin.repository, &pin.chart];
    if texts.into_iter().flatten().any(String::is_empty) {
        Err("a field is empty; remove that field")
    } else if found.len() > 1 {
        Err("the pin has more than one location")
    } else if pin.chart.is_some() && pin.helm_repository.is_none() {
        Err("`chart` needs `helmRepository`")
    } else {
        Ok(found.pop())
    }
}

impl Need {
    fn is_met_by(self, artifact: &Artifact) -> bool {
        let source = match artifact {
            Artifact::Oci { .. } => SourceKind::Oci,
            Artifact::Helm { .. } => SourceKind::Helm,
            Artifact::Git { .. } => SourceKind::Git,
            Artifact::Image { .. } | Artifact::Nothing => return self == Self::FluxImage,
        };
        [
            Self::FluxChart(source),
            Self::FluxChart(source).with_digest(),
            Self::ArgoChart,
            Self::PinnedArgoChart,
        ]
        .contains(&self)
    }

    fn location_fields(self) -> &'static str {
        match self {
            Self::FluxChart(SourceKind::Oci) | Self::PinnedFluxChart => "`ociRepository`",
            Self::FluxChart(SourceKind::Helm) => "`helmRepository`",
            Self::FluxChart(SourceKind::Git) => "`gitRepository`",
            Self::ArgoChart | Self::PinnedArgoChart => {
                "`ociRepository`, `helmRepository` or `gitRepository`"
            }
            Self::FluxImage | Self::ArgoImage | Self::Nothing => "`registry` and `repository`",
        }
    }
}

impl Artifact {
    /// The entry of `spec.pins` that gives this artifact without OCM.
    pub fn to_pin(&self) -> Pin {
        let pin = Pin { version: self.version().to_owned(), ..Pin::default() };
        match self.clone() {
            Self::Oci { location, insecure, digest, .. } => {
                Pin { oci_repository: Some(location), insecure, digest, ..pin }
            }
            Self::Helm { url, chart, .. } => Pin { helm_repository: Some(url), chart, ..pin },
            Self::Git { url, .. } => Pin { git_repository: Some(url), ..pin },
            Self::Image {
                coordinates: Some(Coordinates { registry, repository, digest }), ..
            } => Pin { registry: Some(registry), repository: Some(repository), digest, ..pin },
            Self::Image { coordinates: None, .. } | Self::Nothing => Pin { tag_only: true, ..pin },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_in_a_helm_repository_takes_no_range_and_no_digest() {
        let check = |version: &str, digest: Option<&str>, need| {
            let pin =
                Pin { version: version.into(), digest: digest.map(Into::into), ..Pin::default() };
            Pinned::new(&pin, need).map(drop)
        };
        let helm = Need::FluxChart(SourceKind::Helm);
        assert!(check("1.x", None, helm).unwrap_err().contains("no range"));
        assert!(
            check("1.0.0", Some("sha256:abcdef12"), helm).unwrap_err().contains("only for images")
        );
        assert_eq!(
            (check("1.0.0-rc.x", None, helm), check("1.x", None, Need::FluxImage)),
            (Ok(()), Ok(()))
        );
    }
}
