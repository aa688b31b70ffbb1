//! What opening a revision would take in memory, found before it is parsed. A tenant can write a
//! revision, and a few kilobytes can unpack to millions of empty maps.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::base::memory_for;

/// The limit is above what the largest platform takes during a rollout.
const MAX_IN_MEMORY: usize = 128 << 20;

/// Sources and releases stay text, so only the rest counts.
pub(super) fn fits_in_memory(json: &str) -> bool {
    let whole = memory_for(json);
    let objects = || serde_json::from_str(json).map_or(0, |r: RevisionOutline| r.objects());
    whole <= MAX_IN_MEMORY || whole.saturating_sub(objects()) <= MAX_IN_MEMORY
}

trait HoldsObjects {
    /// The memory that the sources and releases would take as trees.
    fn objects(&self) -> usize;
}

#[derive(Deserialize)]
struct RevisionOutline {
    content: ContentOutline,
    rollout: Option<RolloutOutline>,
    #[serde(default)]
    failures: Vec<FailureOutline>,
}

#[derive(Deserialize)]
struct ContentOutline {
    components: MapTotal<ComponentOutline>,
}

#[derive(Deserialize)]
struct RolloutOutline {
    members: MapTotal<MemberOutline>,
}

#[derive(Deserialize)]
struct FailureOutline {
    components: MapTotal<MemberOutline>,
}

/// A member of a rollout, or of a rollout that was undone.
#[derive(Deserialize)]
struct MemberOutline {
    before: Option<ComponentOutline>,
    good: Option<ComponentOutline>,
    entry: Option<ComponentOutline>,
}

#[derive(Deserialize)]
struct ComponentOutline {
    source: Option<Box<RawValue>>,
    release: Option<Box<RawValue>>,
}

impl HoldsObjects for RevisionOutline {
    fn objects(&self) -> usize {
        self.content.components.0
            + self.failures.iter().map(|failure| failure.components.0).sum::<usize>()
            + self.rollout.as_ref().map_or(0, |r| r.members.0)
    }
}

impl HoldsObjects for MemberOutline {
    fn objects(&self) -> usize {
        [&self.before, &self.good, &self.entry]
            .into_iter()
            .flatten()
            .map(HoldsObjects::objects)
            .sum()
    }
}

impl HoldsObjects for ComponentOutline {
    fn objects(&self) -> usize {
        self.source.iter().chain(&self.release).map(|json| memory_for(json.get())).sum()
    }
}

/// Adds up the entries of a map, and keeps none.
struct MapTotal<T>(usize, PhantomData<T>);

impl<'de, T: Deserialize<'de> + HoldsObjects> Deserialize<'de> for MapTotal<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(0, PhantomData))
    }
}

impl<'de, T: Deserialize<'de> + HoldsObjects> Visitor<'de> for MapTotal<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, entry)) = map.next_entry::<_, T>()? {
            self.0 += entry.objects();
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_maps_may_be_in_a_release_and_nowhere_else() {
        let many = format!(r#"{{"release":[{}{{}}]}}"#, "{},".repeat(200_000));
        let fits = |component: &str, rest: &str| {
            fits_in_memory(&format!(
                r#"{{"content":{{"components":{{"a/b":{component}}}}}{rest}}}"#
            ))
        };
        assert!(fits(&many, &format!(r#","rollout":{{"members":{{"a/b":{{"before":{many}}}}}}}"#)));
        assert!(!fits("{}", &format!(r#","reclaimed":{{"a/b":{many}}}"#)));
        assert!(!fits(&many.replace("release", "dependsOn"), ""));
    }
}
