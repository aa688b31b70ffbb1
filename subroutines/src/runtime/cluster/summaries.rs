//! The cache of a watch that keeps only a [`Summary`] of each object.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::object::{Key, Kind, Live, Summary};

type AnySummary = Arc<dyn Any + Send + Sync>;

/// A [`Summary`] type as a value, so that a scope can name it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Summarizer {
    type_: TypeId,
    pub reads_only_metadata: bool,
    of: fn(Kind, &Live) -> Option<SummaryEntry>,
    are_equal: fn(&AnySummary, &AnySummary) -> bool,
}

/// The summaries that a reader asks for.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    Object(&'a Key),
    Group(&'a Key),
}

pub(super) struct Summaries {
    kind: Kind,
    summarizer: Summarizer,
    current: SummaryIndex,
    /// A list that is coming in. Readers see the old state until the list is complete.
    relist: Option<SummaryIndex>,
}

#[derive(Default)]
struct SummaryIndex {
    objects: BTreeMap<Key, SummaryEntry>,
    /// Each group with each of its objects.
    members: BTreeSet<(Key, Key)>,
}

struct SummaryEntry {
    version: u64,
    group: Option<Key>,
    summary: AnySummary,
}

impl Summarizer {
    pub fn of<T: Summary>() -> Self {
        Self {
            type_: TypeId::of::<T>(),
            reads_only_metadata: T::READS_ONLY_METADATA,
            of: |kind, live| {
                let summary = T::of(kind, live)?;
                Some(SummaryEntry {
                    version: live.version,
                    group: summary.group().cloned(),
                    summary: Arc::new(summary),
                })
            },
            are_equal: |one, other| one.downcast_ref::<T>() == other.downcast_ref(),
        }
    }
}

impl PartialEq for Summarizer {
    fn eq(&self, other: &Self) -> bool {
        self.type_ == other.type_
    }
}

impl Eq for Summarizer {}

impl Hash for Summarizer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.type_.hash(state);
    }
}

impl Wanted<'_> {
    pub(super) fn key(&self) -> &Key {
        let (Self::Object(key) | Self::Group(key)) = self;
        key
    }
}

impl Summaries {
    pub fn new(kind: Kind, summarizer: Summarizer) -> Self {
        Self { kind, summarizer, current: SummaryIndex::default(), relist: None }
    }

    /// The summaries in `namespace`, or in all namespaces, in the order of the objects' keys.
    pub fn get<T: Summary>(&self, wanted: Wanted<'_>, namespace: Option<&str>) -> Vec<Arc<T>> {
        let summary = |key: &Key| {
            let entry = self
                .current
                .objects
                .get(key)
                .filter(|_| namespace.is_none_or(|own| own == key.namespace()))?;
            entry.summary.clone().downcast().ok()
        };
        match wanted {
            Wanted::Object(key) => Vec::from_iter(summary(key)),
            Wanted::Group(group) => {
                let from_here = self.current.members.range((group.clone(), Key::default())..);
                from_here
                    .take_while(|(found, _)| found == group)
                    .filter_map(|(_, key)| summary(key))
                    .collect()
            }
        }
    }

    /// Takes in a watch event. Returns the keys of the object and of its groups, if the summary has changed.
    pub fn changed(&mut self, live: &Live) -> Vec<Key> {
        // The answer to our own write may have come before an earlier event.
        if live.version > 0
            && self.current.objects.get(&live.key).is_some_and(|kept| kept.version >= live.version)
        {
            return Vec::new();
        }
        self.replace(&live.key, (self.summarizer.of)(self.kind, live))
    }

    /// Like [`changed`](Self::changed), for a response. Only the watch tells which objects are in its scope.
    pub fn answered(&mut self, live: &Live) -> Vec<Key> {
        if self.current.objects.contains_key(&live.key) { self.changed(live) } else { Vec::new() }
    }

    pub fn deleted(&mut self, live: &Live) -> Vec<Key> {
        self.replace(&live.key, None)
    }

    pub fn begin_list(&mut self) {
        self.relist = Some(SummaryIndex::default());
    }

    pub fn listed(&mut self, live: &Live) {
        if let Some(relist) = &mut self.relist {
            relist.put(&live.key, (self.summarizer.of)(self.kind, live));
        }
    }

    pub fn finish_list(&mut self) {
        self.current = self.relist.take().unwrap_or_default();
    }

    fn replace(&mut self, key: &Key, new: Option<SummaryEntry>) -> Vec<Key> {
        let old = self.current.put(key, new);
        match (old.as_ref(), self.current.objects.get(key)) {
            (None, None) => Vec::new(),
            (Some(old), Some(new)) if (self.summarizer.are_equal)(&old.summary, &new.summary) => {
                Vec::new()
            }
            (old, new) => old
                .into_iter()
                .chain(new)
                .filter_map(|entry| entry.group.clone())
                .chain([key.clone()])
                .collect(),
        }
    }
}

impl SummaryIndex {
    /// Returns the entry that the object had.
    fn put(&mut self, key: &Key, new: Option<SummaryEntry>) -> Option<SummaryEntry> {
        let member = |entry: &SummaryEntry| Some((entry.group.clone()?, key.clone()));
        let old = self.objects.remove(key);
        if let Some(member) = old.as_ref().and_then(member) {
            self.members.remove(&member);
        }
        if let Some(new) = new {
            self.members.extend(member(&new));
            self.objects.insert(key.clone(), new);
        }
        old
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Keeps the label `team`, and nothing of an object without that label.
    #[derive(Debug, PartialEq)]
    struct Team(Key);

    impl Summary for Team {
        fn of(_: Kind, live: &Live) -> Option<Self> {
            live.label("team").map(|team| Self(Key::new("", team)))
        }

        fn group(&self) -> Option<&Key> {
            Some(&self.0)
        }
    }

    fn pod(version: u64, team: Option<&str>) -> Live {
        let labels = team.map(|team| json!({"team": team}));
        let metadata = json!({"namespace": "ns", "name": "pod", "resourceVersion": version.to_string(), "labels": labels});
        Live::from_value(&json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn only_a_change_of_the_summary_is_news_and_both_groups_hear_of_it() {
        let mut summaries = Summaries::new(Kind::POD, Summarizer::of::<Team>());
        let [a, b, key] = [Key::new("", "a"), Key::new("", "b"), Key::new("ns", "pod")];
        let count = |summaries: &Summaries, group, namespace| {
            summaries.get::<Team>(Wanted::Group(group), namespace).len()
        };

        assert_eq!(summaries.changed(&pod(1, None)), []);
        assert_eq!(summaries.answered(&pod(2, Some("a"))), []);
        assert_eq!(summaries.changed(&pod(2, Some("a"))), [a.clone(), key.clone()]);
        assert_eq!(summaries.changed(&pod(3, Some("a"))), []);
        assert_eq!(summaries.answered(&pod(5, Some("b"))), [a.clone(), b.clone(), key.clone()]);
        assert_eq!(summaries.changed(&pod(4, Some("a"))), [], "the event is older than the answer");
        assert_eq!(
            [
                count(&summaries, &a, None),
                count(&summaries, &b, None),
                count(&summaries, &b, Some("other"))
            ],
            [0, 1, 0]
        );

        assert_eq!(summaries.changed(&pod(6, None)), [b.clone(), key]);
        assert_eq!(count(&summaries, &b, None), 0);
    }
}
