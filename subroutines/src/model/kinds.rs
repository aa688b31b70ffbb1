//! The kinds that a platform is made of, and the rules for each.

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::release::{self, RELEASE_KINDS};
use super::{flux, ocm};
use crate::object::{DesiredObject, Kind, ObjectRef, Rules};

/// The kinds that a revision can hold: releases, their sources, and Argo CD's AppProject.
pub(crate) fn delivered() -> impl Iterator<Item = Kind> {
    let releases = RELEASE_KINDS.iter().map(|release| release.kind);
    releases.chain(flux::SOURCE_KINDS).chain([Kind::APP_PROJECT])
}

pub(crate) fn is_delivered(kind: Kind) -> bool {
    delivered().any(|other| other == kind)
}

/// How objects of a kind are compared, written and quoted.
pub(crate) fn rules(kind: Kind) -> &'static Rules {
    match release::find(kind) {
        Some(release) => &release.rules,
        None if flux::SOURCE_KINDS.contains(&kind) => &flux::SOURCE_RULES,
        None if kind == Kind::RESOURCE => &ocm::RESOURCE_RULES,
        None => &Rules::DEFAULT,
    }
}

impl Kind {
    /// The `Kind` constant with this API version and name, if there is one.
    pub fn known(api_version: &str, name: &str) -> Option<Self> {
        delivered().find(|kind| kind.is(api_version, name)).or(Self::built_in(api_version, name))
    }

    pub fn is_release(self) -> bool {
        release::find(self).is_some()
    }
}

// Only revisions are deserialized, and they name no kind but the constants.
impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let known = text.rsplit_once('/').and_then(|(version, name)| Self::known(version, name));
        known.ok_or_else(|| de::Error::custom("unknown kind"))
    }
}

impl<'de> Deserialize<'de> for DesiredObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct TypeAndName {
            api_version: String,
            kind: String,
            metadata: Identity,
        }
        #[derive(Deserialize)]
        struct Identity {
            namespace: String,
            name: String,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let TypeAndName { api_version, kind, metadata } =
            serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        let kind =
            Kind::known(&api_version, &kind).ok_or_else(|| de::Error::custom("unknown kind"))?;
        Ok(Self::from_json(ObjectRef::new(kind, &metadata.namespace, &metadata.name), json))
    }
}
