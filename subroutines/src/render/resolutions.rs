//! What OCM has answered for one blueprint.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::object::{Comparison, Key, Kind, Live, Object, Ownership, Strictness};
use crate::ocm::{Answer, Need, Pin};
use crate::profile::{Blueprint, Steer};

pub(crate) type Pins = BTreeMap<Key, Arc<Pin>>;

/// The state of every Resource that a blueprint has or is steered by.
#[derive(Default, PartialEq)]
pub struct Resolutions {
    /// Users' own Resources that aim at the platform's releases.
    pub(crate) guests: Vec<Steer>,
    pub(crate) pins: Pins,
    pub(crate) unresolved: BTreeMap<Key, Unresolved>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unresolved {
    Pending,
    Failed(String),
}

impl Resolutions {
    /// Reads `resources`, which may include unrelated ones. A Resource of the profile counts only
    /// if it asks what the blueprint asks.
    pub fn new(blueprint: &Blueprint, resources: &[Arc<Live>]) -> Self {
        let by_key: BTreeMap<&Key, &Live> =
            resources.iter().map(|live| (&live.key, &**live)).collect();
        let is_guest = |live: &&&Live| !live.deleting && !live.is_from_a_profile();
        let guests =
            by_key.values().filter(is_guest).filter_map(|live| blueprint.guest_steer(live));
        let mut found = Self { guests: guests.collect(), ..Self::default() };

        let needs: BTreeMap<&Key, Need> =
            blueprint.steers.iter().map(|s| (&s.resource, s.need)).collect();
        let own = blueprint.resources().map(|wanted| {
            let key = &wanted.target().key;
            let live = by_key.get(key).filter(|live| asks_the_same(wanted, live));
            (key, needs.get(key).copied().unwrap_or(Need::Nothing), live)
        });
        let guests = found.guests.iter().map(|s| (&s.resource, s.need, by_key.get(&s.resource)));
        for (key, need, live) in own.chain(guests) {
            match live.map_or(Answer::Pending, |live| live.as_resource().answer(need)) {
                Answer::Resolved(_) if need == Need::Nothing => {}
                Answer::Resolved(pin) => drop(found.pins.insert(key.clone(), pin)),
                Answer::Failed(why) => {
                    drop(found.unresolved.insert(key.clone(), Unresolved::Failed(why)))
                }
                Answer::Pending => drop(found.unresolved.insert(key.clone(), Unresolved::Pending)),
            }
        }
        found
    }

    /// Each Resource that is not resolved, with OCM's reason if it gave one.
    pub fn unresolved(&self) -> impl Iterator<Item = (&Key, Option<&str>)> {
        self.unresolved.iter().map(|(key, state)| (key, state.reason()))
    }
}

impl Unresolved {
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Pending => None,
            Self::Failed(why) => Some(why),
        }
    }
}

fn asks_the_same(wanted: &Object, live: &Live) -> bool {
    live.satisfies(wanted.digest())
        || live.decode().is_ok_and(|live: serde_json::Value| {
            let wanted = wanted.value();
            let comparison = Comparison::new(Kind::RESOURCE, Strictness::AllowDefaults);
            comparison.differences(&wanted["spec"], &live["spec"], &Ownership::default()).is_empty()
        })
}
