//! The objects of one watch. Events, lists and the answers to our own writes arrive in any order,
//! and the cache never goes back to an older state.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::Scope;
use super::scope::{CachePolicy, Filter};
use crate::object::{Key, Live};

const DELETIONS_REMEMBERED: usize = 4096;

pub(super) struct Cache {
    scope: Scope,
    policy: &'static CachePolicy,
    current: Contents,
    /// A list that is coming in. Readers see the old state until the list is complete.
    relist: Option<Contents>,
    /// Objects that are kept only because someone asked for them.
    asked: HashSet<Key>,
    /// Hashes of UIDs, so that a late answer or event cannot bring a deleted object back.
    deleted: VecDeque<u64>,
    hasher: RandomState,
}

#[derive(Default)]
struct Contents {
    objects: BTreeMap<Key, Arc<Live>>,
    /// Hashes of the keys of objects that exist and are not kept.
    not_kept: HashSet<u64>,
    /// The hash of each term that an object has or had, with the object.
    terms: BTreeSet<(u64, Key)>,
}

pub(super) enum Cached {
    Present(Arc<Live>),
    Absent,
    /// The object exists, and must be fetched.
    NotKept,
}

impl Cache {
    pub fn new(scope: Scope, policy: &'static CachePolicy) -> Self {
        let (current, relist, asked, deleted, hasher) = Default::default();
        Self { scope, policy, current, relist, asked, deleted, hasher }
    }

    pub fn get(&mut self, key: &Key) -> Cached {
        if let Some(live) = self.current.objects.get(key) {
            return Cached::Present(live.clone());
        }
        if !self.current.not_kept.contains(&self.hasher.hash_one(key)) {
            return Cached::Absent;
        }
        self.asked.insert(key.clone());
        Cached::NotKept
    }

    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<Live>> {
        let objects = &self.current.objects;
        let Some(namespace) = namespace else { return objects.values().cloned().collect() };
        let from_here = objects.range(Key::new(namespace, "")..);
        let inside = from_here.take_while(|(key, _)| key.namespace() == namespace);
        inside.map(|(_, live)| live.clone()).collect()
    }

    /// The objects that have this term, and perhaps some objects that had it earlier.
    pub fn find(&self, term: &Key) -> impl Iterator<Item = &Key> {
        let hash = self.hasher.hash_one(term);
        let from_here = self.current.terms.range((hash, Key::new("", ""))..);
        from_here.take_while(move |(found, _)| *found == hash).map(|(_, key)| key)
    }

    fn terms_of(&self, live: &Live) -> Vec<(u64, Key)> {
        let terms = match self.scope.filter {
            Filter::All => (self.policy.terms)(self.scope.kind, live),
            _ => Vec::new(),
        };
        terms.iter().map(|term| (self.hasher.hash_one(term), live.key.clone())).collect()
    }

    /// Stores the object from a response. Returns whether the cache has changed.
    pub fn answered(&mut self, live: &Arc<Live>) -> bool {
        if !self.scope.admits(live) {
            return false;
        }
        let keep = self.scope.filter != Filter::Metadata || self.is_worth_keeping(live);
        let live = &self.to_keep(live);
        // A list that is coming in may be from before the request.
        self.add_to_relist(live, keep);
        self.put(live, keep)
    }

    /// Stores the object from a watch event. Returns whether the cache has changed.
    pub fn changed(&mut self, live: &Arc<Live>) -> bool {
        self.put(&self.to_keep(live), self.is_worth_keeping(live))
    }

    pub fn deleted(&mut self, live: &Live) {
        // Under a label selector an object also "goes" when it stops matching, and may come back.
        if !self.scope.filter.is_by_labels() {
            self.deleted.push_front(self.hasher.hash_one(&live.uid));
            self.deleted.truncate(DELETIONS_REMEMBERED);
        }
        self.current.not_kept.remove(&self.hasher.hash_one(&live.key));
        let own_terms = self.terms_of(live);
        for Contents { objects, terms, .. } in self.relist.iter_mut().chain([&mut self.current]) {
            // A newer object of the same name stays.
            if objects.get(&live.key).is_none_or(|kept| kept.uid == live.uid) {
                objects.remove(&live.key);
                for term in &own_terms {
                    terms.remove(term);
                }
            }
        }
    }

    pub fn begin_list(&mut self) {
        self.relist = Some(Contents::default());
        self.deleted.clear();
    }

    pub fn listed(&mut self, live: &Arc<Live>) {
        let live = &self.to_keep(live);
        // The old copy has its memos, so it is kept. An equal version is not enough: after a CRD is
        // upgraded, the same version has other fields.
        let old = self.current.objects.get(&live.key).filter(|old| old.has_same_text(live));
        self.add_to_relist(&old.unwrap_or(live).clone(), self.is_worth_keeping(live));
    }

    pub fn finish_list(&mut self) {
        self.current = self.relist.take().unwrap_or_default();
        self.asked.retain(|key| self.current.objects.contains_key(key));
    }

    fn put(&mut self, live: &Arc<Live>, keep: bool) -> bool {
        let hash = self.hasher.hash_one(&live.key);
        if self.is_deleted(live) {
            return false;
        }
        let kept = self.current.objects.get(&live.key);
        if kept.is_none_or(|kept| (&kept.uid, kept.generation) != (&live.uid, live.generation)) {
            self.current.terms.extend(self.terms_of(live));
        }
        if !keep {
            self.current.not_kept.insert(hash);
            return true;
        }
        let is_newer = self.current.keep_if_newer(live);
        if is_newer {
            self.current.not_kept.remove(&hash);
        }
        is_newer
    }

    fn add_to_relist(&mut self, live: &Arc<Live>, keep: bool) {
        if self.relist.is_none() || self.is_deleted(live) {
            return;
        }
        let terms = self.terms_of(live);
        let Some(relist) = &mut self.relist else { return };
        relist.terms.extend(terms);
        if keep {
            relist.keep_if_newer(live);
        } else {
            relist.not_kept.insert(self.hasher.hash_one(&live.key));
        }
    }

    fn is_worth_keeping(&self, live: &Live) -> bool {
        let is_wanted = match self.scope.filter {
            Filter::All => (self.policy.keeps)(self.scope.kind, live),
            Filter::Metadata => false,
            _ => true,
        };
        is_wanted || self.current.objects.contains_key(&live.key) || self.asked.contains(&live.key)
    }

    fn to_keep(&self, live: &Arc<Live>) -> Arc<Live> {
        match self.scope.filter {
            Filter::Metadata | Filter::LabelledMetadata(_) => live.only_metadata().into(),
            Filter::Conditions(_) => live.only_conditions().into(),
            _ => live.clone(),
        }
    }

    fn is_deleted(&self, live: &Live) -> bool {
        self.deleted.contains(&self.hasher.hash_one(&live.uid))
    }
}

impl Contents {
    fn keep_if_newer(&mut self, live: &Arc<Live>) -> bool {
        // Versions that are no numbers cannot be compared, so the later arrival counts.
        let is_newer = live.version == 0
            || self.objects.get(&live.key).is_none_or(|kept| kept.version < live.version);
        if is_newer {
            self.objects.insert(live.key.clone(), live.clone());
        }
        is_newer
    }
}
