//! Which components a slip blocks. Blocked components keep what they have, and the others go on.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ComponentSpec, Problem};
use crate::base::{Path, Step, nearest};
use crate::model::content::Content;
use crate::model::keys::{PROFILE, Shape};
use crate::model::node::Slip;
use crate::object::Key;

/// The first slip for each component and for each section.
#[derive(Clone, Default)]
pub(super) struct Slips(BTreeMap<Reach, Problem>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// The component of this name.
    Component(String),
    /// Every component of `components`, or every component of `infra`.
    Section { is_services: bool },
}

impl Slips {
    pub fn held(
        &self,
        components: &BTreeMap<Key, ComponentSpec>,
        in_force: Option<&Content>,
    ) -> BTreeMap<Key, &Problem> {
        let slips = &self.0;
        if slips.is_empty() {
            return BTreeMap::new();
        }
        let running = in_force.into_iter().flat_map(|content| &content.components);
        let slip_of = |key: &Key| {
            let in_section = |is_services| slips.get(&Reach::Section { is_services });
            slips.get(&Reach::Component(key.name().to_owned())).or_else(|| {
                match components.get(key) {
                    Some(component) => in_section(component.is_service),
                    // The slip may be why the input lacks the component.
                    None => in_section(true).or_else(|| in_section(false)),
                }
            })
        };
        let keys = components.keys().chain(running.clone().map(|(key, _)| key));
        let mut held =
            BTreeMap::from_iter(keys.filter_map(|key| Some((key.clone(), slip_of(key)?))));

        // A component's Resource may give its image to another component.
        let mut slipped_resources = BTreeMap::new();
        for (key, component) in running.clone() {
            if let Some(slip) = held.get(key) {
                slipped_resources
                    .extend(component.resources.iter().map(|resource| (resource, *slip)));
            }
        }
        for (key, component) in running {
            if let Some(slip) = component.artifacts.keys().find_map(|r| slipped_resources.get(r)) {
                held.entry(key.clone()).or_insert(slip);
            }
        }
        held
    }

    /// The first of `slips` for each component and section of the merged `profile`.
    pub fn reaches(slips: Vec<Slip>, profile: &Value) -> BTreeMap<Reach, (Path, String)> {
        let mut first = BTreeMap::new();
        for Slip { path, message, component } in slips {
            if let Some(reach) =
                component.map(Reach::Component).or_else(|| reach_of(&path, profile))
            {
                first.entry(reach).or_insert((path, message));
            }
        }
        first
    }

    /// `locate` says where a key of the merged profile is written.
    pub fn located(
        reaches: BTreeMap<Reach, (Path, String)>,
        locate: impl Fn((Path, String)) -> Problem,
    ) -> Self {
        Self(reaches.into_iter().map(|(reach, slip)| (reach, locate(slip))).collect())
    }
}

/// `None` for a key outside the sections, which nothing reads.
fn reach_of(path: &Path, profile: &Value) -> Option<Reach> {
    let key = |index: usize| match path.0.get(index) {
        Some(Step::Key(key)) => Some(key.as_str()),
        _ => None,
    };
    let meant = |shape: &Shape, key: &str| nearest(key, shape.keys().map(|(name, ..)| *name));
    let section = meant(&PROFILE, key(0)?)?;
    let entry = key(1).filter(|_| key(0) == Some(section));
    let name = match (section, entry) {
        ("components", Some("services" | "modules")) => key(2),
        ("infra", Some(entry)) => profile["infra"][entry]["name"].as_str(),
        _ => None,
    };
    let whole = Reach::Section { is_services: section == "components" };
    Some(name.map_or(whole, |name| Reach::Component(name.to_owned())))
}
