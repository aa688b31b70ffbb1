//! What must be done before a component moves.

use std::collections::BTreeMap;

use crate::model::content::Content;
use crate::object::Key;

/// All components, changed or not, since an order can lead through one that stays as it is.
pub(super) struct Order<'a> {
    /// Each after its prerequisites.
    pub sequence: Vec<&'a Key>,
    /// Its dependencies, or in a rollback its dependants.
    prerequisites: BTreeMap<&'a Key, Vec<&'a Key>>,
    waves: BTreeMap<&'a Key, i64>,
}

impl<'a> Order<'a> {
    pub fn new(content: &'a Content, is_reversed: bool) -> Self {
        let mut prerequisites = BTreeMap::<_, Vec<_>>::new();
        for (key, component) in &content.components {
            for dependency in
                component.depends_on.iter().filter(|it| content.components.contains_key(it))
            {
                let (later, earlier) =
                    if is_reversed { (dependency, key) } else { (key, dependency) };
                prerequisites.entry(later).or_default().push(earlier);
            }
        }
        let sequence = sort(content.components.keys(), &mut prerequisites);

        // A component that OCM has not resolved keeps an older entry, whose wave may not fit.
        let mut waves = BTreeMap::new();
        for &key in &sequence {
            let own = content.components.get(key).map_or(0, |it| it.rollout_wave);
            let own = if is_reversed { own.saturating_neg() } else { own };
            let earlier =
                prerequisites.get(key).into_iter().flatten().filter_map(|it| waves.get(it));
            waves.insert(key, earlier.copied().fold(own, i64::max));
        }
        Self { sequence, prerequisites, waves }
    }

    pub fn prerequisites(&self, component: &Key) -> &[&'a Key] {
        self.prerequisites.get(component).map_or(&[], Vec::as_slice)
    }

    /// Lower ones move first.
    pub fn wave(&self, component: &Key) -> i64 {
        self.waves.get(component).copied().unwrap_or_default()
    }

    /// For each component that has one: a prerequisite, near or far, that `is_open`.
    pub fn first_open(&self, is_open: impl Fn(&Key) -> bool) -> BTreeMap<&'a Key, &'a Key> {
        let mut found = BTreeMap::new();
        for &key in &self.sequence {
            let open = |it: &&'a Key| if is_open(it) { Some(*it) } else { found.get(it).copied() };
            if let Some(open) = self.prerequisites(key).iter().find_map(open) {
                found.insert(key, open);
            }
        }
        found
    }
}

/// Entries of different ages can form a cycle. Its components then lose their `prerequisites`.
fn sort<'a>(
    all: impl Iterator<Item = &'a Key>,
    prerequisites: &mut BTreeMap<&'a Key, Vec<&'a Key>>,
) -> Vec<&'a Key> {
    let (mut followers, mut missing) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for (&key, earlier) in prerequisites.iter() {
        missing.insert(key, earlier.len());
        for &earlier in earlier {
            followers.entry(earlier).or_default().push(key);
        }
    }
    let (mut sequence, mut next) =
        (Vec::from_iter(all.filter(|key| !missing.contains_key(key))), 0);
    while let Some(key) = sequence.get(next) {
        for follower in followers.remove(key).unwrap_or_default() {
            if *missing.entry(follower).and_modify(|count| *count -= 1).or_default() == 0 {
                sequence.push(follower);
            }
        }
        next += 1;
    }
    for (key, _) in missing.into_iter().filter(|(_, count)| *count > 0) {
        prerequisites.remove(key);
        sequence.push(key);
    }
    sequence
}
