use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;

use super::cache::{Cache, Cached};
use super::{CachePolicy, Scope};
use crate::object::{Key, Kind, Live};

const ONLY_OURS: CachePolicy =
    CachePolicy { keeps: |_, live| !live.uid.starts_with("theirs"), ..CachePolicy::DEFAULT };

fn cache() -> Cache {
    Cache::new(Scope::all(Kind::POD), &ONLY_OURS)
}

/// A version of `ns/a`.
fn version(uid: &str, version: u64) -> Arc<Live> {
    let metadata =
        json!({"namespace": "ns", "name": "a", "uid": uid, "resourceVersion": version.to_string()});
    Arc::new(Live::from_value(&json!({"metadata": metadata})).unwrap())
}

fn read(cache: &mut Cache) -> String {
    match cache.get(&Key::new("ns", "a")) {
        Cached::Present(live) => format!("{} {}", live.uid, live.version),
        Cached::Absent => "absent".into(),
        Cached::NotKept => "not kept".into(),
    }
}

#[test]
fn an_event_that_lags_behind_our_write_is_ignored() {
    let mut cache = cache();
    assert!(cache.answered(&version("u", 5)));
    assert!(!cache.changed(&version("u", 4)) && !cache.changed(&version("u", 5)));
    assert_eq!(read(&mut cache), "u 5");
}

#[test]
fn a_late_answer_does_not_bring_a_deleted_object_back() {
    let mut cache = cache();
    cache.deleted(&version("u", 6));
    assert!(!cache.answered(&version("u", 5)));
    assert_eq!(read(&mut cache), "absent");
}

#[test]
fn a_late_deletion_leaves_the_successor_of_the_same_name() {
    let mut cache = cache();
    cache.answered(&version("new", 7));
    cache.deleted(&version("old", 6));
    assert_eq!(read(&mut cache), "new 7");
}

#[test]
fn readers_see_the_old_state_until_a_list_is_whole() {
    let mut cache = cache();
    cache.changed(&version("u", 1));
    cache.begin_list();
    assert_eq!(read(&mut cache), "u 1");
    cache.finish_list();
    assert_eq!(read(&mut cache), "absent");
}

#[test]
fn a_write_during_a_list_outlasts_the_list() {
    for listed in [None, Some(version("u", 4))] {
        let mut cache = cache();
        cache.begin_list();
        cache.answered(&version("u", 5));
        if let Some(live) = &listed {
            cache.listed(live);
        }
        cache.finish_list();
        assert_eq!(read(&mut cache), "u 5");
    }
}

#[test]
fn a_deletion_during_a_list_outlasts_the_list() {
    for is_listed_first in [true, false] {
        let (mut cache, live) = (cache(), version("u", 4));
        cache.begin_list();
        if is_listed_first {
            cache.listed(&live);
        }
        cache.deleted(&live);
        cache.listed(&live);
        cache.finish_list();
        assert_eq!(read(&mut cache), "absent");
    }
}

#[test]
fn someone_elses_object_is_never_absent_and_is_kept_once_it_is_asked_for() {
    let mut cache = cache();
    cache.changed(&version("theirs", 1));
    assert!(cache.list(None).is_empty());
    assert_eq!(read(&mut cache), "not kept");
    cache.changed(&version("theirs", 2));
    assert_eq!(read(&mut cache), "theirs 2");
}

#[test]
fn an_object_that_matches_its_selector_again_comes_back() {
    let mut cache = Cache::new(Scope::labelled(Kind::POD, None, "a=b".into()), &ONLY_OURS);
    cache.deleted(&version("u", 1));
    cache.changed(&version("u", 2));
    assert_eq!(read(&mut cache), "u 2");
}

proptest! {
    #[test]
    fn in_any_order_the_newest_version_stays(
        arrivals in prop::collection::vec((any::<bool>(), 1..20_u64), 1..12),
    ) {
        let (mut cache, mut newest) = (cache(), 0);
        for (is_answer, number) in arrivals {
            let live = version("u", number);
            let has_changed = if is_answer { cache.answered(&live) } else { cache.changed(&live) };
            prop_assert_eq!(has_changed, number > newest);
            newest = newest.max(number);
            prop_assert_eq!(read(&mut cache), format!("u {newest}"));
        }
    }
}
