//! What a Resource's annotations and labels ask for.

use super::Need;
use super::artifact::SourceKind;
use crate::base::{NAMESPACE, OBJECT_NAME, Path, Step};
use crate::model::technology::Technology;

/// The release that a Resource sets versions in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ResourceTarget {
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    Chart { release: ResourceTarget, source: Option<SourceKind>, unsuspend: bool },
    Image(ImageRole),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ImageRole {
    pub release: ResourceTarget,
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
                release: ResourceTarget::parse(stem)?,
                source,
                unsuspend: unsuspend && source == Some(SourceKind::Helm),
            }),
            // A module is fetched as a chart is.
            Some("module") => Some(Self::Chart {
                release: ResourceTarget::parse(name.strip_suffix("-module").unwrap_or(name))?,
                source,
                unsuspend: false,
            }),
            Some("image") => Some(Self::Image(ImageRole {
                release: ResourceTarget::parse(setting("for").unwrap_or(stem))?,
                path: parse_path(setting("path").unwrap_or("image.tag"))?,
                combined: setting("image-ref") == Some("combined"),
                takes_digest: false,
                unsuspend,
                for_flux: matches!(source, Some(SourceKind::Oci | SourceKind::Helm)),
            })),
            _ => None,
        })
    }

    pub fn release(&self) -> &ResourceTarget {
        match self {
            Self::Chart { release, .. } | Self::Image(ImageRole { release, .. }) => release,
        }
    }

    pub fn unsuspends(&self) -> bool {
        let (Self::Chart { unsuspend, .. } | Self::Image(ImageRole { unsuspend, .. })) = self;
        *unsuspend
    }

    /// What the status must hold for a release of that technology; `None` if the Resource is ignored.
    pub fn need(&self, technology: Technology) -> Option<Need> {
        match (self, technology) {
            (Self::Chart { source, .. }, Technology::Flux) => source.map(Need::FluxChart),
            (Self::Chart { .. }, Technology::Argo) => Some(Need::ArgoChart),
            (Self::Image(image), Technology::Flux) => image.for_flux.then_some(Need::FluxImage),
            (Self::Image(_), Technology::Argo) => Some(Need::ArgoImage),
        }
    }
}

impl ResourceTarget {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(ns, n)| (Some(ns), n));
        if !namespace.is_none_or(NAMESPACE.allows) || !(OBJECT_NAME.allows)(name) {
            return Err("the setting `for` must be a release's name, or namespace/name");
        }
        Ok(Self { namespace: namespace.map(str::to_owned), name: name.to_owned() })
    }
}

/// Deeper values would be refused on the way back from the server.
const MAX_PATH_STEPS: usize = 32;

/// Reads the setting `path`. A number between dots is a key here: only the values tell whether the number
/// means an item of a list.
pub(super) fn parse_path(text: &str) -> Result<Path, &'static str> {
    const EXPECTED: &str = r"the setting `path` must be up to 32 steps, like helpers[0].image.tag or labels.example\.com/version";
    let (mut steps, mut rest) = (Vec::new(), text);
    while steps.len() < MAX_PATH_STEPS {
        let (step, after) = match rest.strip_prefix('[') {
            Some(inside) => bracketed(inside),
            None if steps.is_empty() => key(rest),
            None => rest.strip_prefix('.').and_then(key),
        }
        .ok_or(EXPECTED)?;
        steps.push(step);
        if after.is_empty() {
            return Ok(Path(steps));
        }
        rest = after;
    }
    Err(EXPECTED)
}

/// `0]` or `"key"]`, as messages write them.
fn bracketed(text: &str) -> Option<(Step, &str)> {
    match text.strip_prefix('"') {
        Some(quoted) => quoted.split_once("\"]").map(|(key, rest)| (Step::Key(key.into()), rest)),
        None => {
            text.split_once(']').and_then(|(n, rest)| Some((Step::Index(n.parse().ok()?), rest)))
        }
    }
}

/// A backslash makes the next character a part of the key, as in Helm's `--set`.
fn key(text: &str) -> Option<(Step, &str)> {
    let (mut key, mut chars) = (String::new(), text.chars());
    while !chars.as_str().is_empty() && !chars.as_str().starts_with(['.', '[']) {
        key.push(chars.next().filter(|c| *c != '\\').or_else(|| chars.next())?);
    }
    (!key.is_empty()).then_some((Step::Key(key), chars.as_str()))
}
