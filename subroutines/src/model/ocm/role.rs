//! What a Resource's annotations and labels ask for.

use super::Need;
use super::images::parse_path;
use crate::base::names::{NAMESPACE, OBJECT_NAME};
use crate::base::path::Path;
use crate::model::technology::Technology;
use crate::object::Kind;

/// The release that a Resource sets versions in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    Chart { release: Target, source: Option<SourceKind>, unsuspend: bool },
    Image(ImageRole),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ImageRole {
    pub release: Target,
    /// Where in the values the tag goes. Never empty.
    pub path: Path,
    /// The chart has no separate value for the registry.
    pub combined: bool,
    /// The chart is known to accept the value `digest` beside the tag. A strict schema may refuse it.
    pub takes_digest: bool,
    pub unsuspend: bool,
    /// Flux ignores an image whose `repo` is neither `oci` nor `helm`.
    pub for_flux: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SourceKind {
    Oci,
    Helm,
    Git,
}

impl SourceKind {
    /// Flux's source for it.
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

impl Role {
    /// The role of the Resource `name`, if it has one. `setting` gives the annotation or label.
    pub fn of<'a>(
        name: &str,
        setting: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<Option<Self>, &'static str> {
        let stem =
            name.strip_suffix("-image").or_else(|| name.strip_suffix("-chart")).unwrap_or(name);
        let sources = [SourceKind::Oci, SourceKind::Helm, SourceKind::Git];
        let source = sources.into_iter().find(|source| setting("repo") == Some(source.setting()));
        let unsuspend = setting("unsuspend") == Some("true");
        Ok(match setting("artifact") {
            Some("chart") => Some(Self::Chart {
                release: Target::parse(stem)?,
                source,
                unsuspend: unsuspend && source == Some(SourceKind::Helm),
            }),
            // It is fetched as a chart is.
            Some("module") => Some(Self::Chart {
                release: Target::parse(name.strip_suffix("-module").unwrap_or(name))?,
                source,
                unsuspend: false,
            }),
            Some("image") => Some(Self::Image(ImageRole {
                release: Target::parse(setting("for").unwrap_or(stem))?,
                path: parse_path(setting("path").unwrap_or("image.tag"))?,
                combined: setting("image-ref") == Some("combined"),
                takes_digest: false,
                unsuspend,
                for_flux: matches!(source, Some(SourceKind::Oci | SourceKind::Helm)),
            })),
            _ => None,
        })
    }

    pub fn release(&self) -> &Target {
        match self {
            Self::Chart { release, .. } | Self::Image(ImageRole { release, .. }) => release,
        }
    }

    pub fn unsuspends(&self) -> bool {
        let (Self::Chart { unsuspend, .. } | Self::Image(ImageRole { unsuspend, .. })) = self;
        *unsuspend
    }

    /// What the status must hold for a release of that technology; `None` if it is ignored.
    pub fn need(&self, technology: Technology) -> Option<Need> {
        match (self, technology) {
            (Self::Chart { source, .. }, Technology::Flux) => source.map(Need::FluxChart),
            (Self::Chart { .. }, Technology::Argo) => Some(Need::ArgoChart),
            (Self::Image(image), Technology::Flux) => image.for_flux.then_some(Need::FluxImage),
            (Self::Image(_), Technology::Argo) => Some(Need::ArgoImage),
        }
    }
}

impl Target {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(ns, n)| (Some(ns), n));
        if !namespace.is_none_or(NAMESPACE.allows) || !(OBJECT_NAME.allows)(name) {
            return Err("the setting `for` must be a release's name, or namespace/name");
        }
        Ok(Self { namespace: namespace.map(str::to_owned), name: name.to_owned() })
    }
}
