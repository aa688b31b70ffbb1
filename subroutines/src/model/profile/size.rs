//! Refuses an input that would take too much memory, before any object is made from it.

use serde_json::Value;

use crate::base::json::is_on;
use crate::base::path::{Path, Step};
use crate::base::size::Size;
use crate::model::node::Findings;

/// The operator needs up to eight times this: for the input, two revisions and the live objects.
pub(super) const MAX_PLATFORM: usize = 32 << 20;
/// Comparing a release takes several trees of its values.
pub(super) const MAX_VALUES_IN_MEMORY: usize = 24 << 20;
/// What a component or a Resource counts for as such.
const PER_OBJECT: usize = 2 << 10;

/// The size of the enabled entries of a merged profile. `None` if that is past a limit.
pub(super) fn check(profile: &Value, findings: &Findings) -> Option<usize> {
    let mut total = 0;
    for group in [&["infra"][..], &["components", "services"], &["components", "modules"]] {
        let (section, group) = (&profile[group[0]], Path::of(group.iter().copied()));
        let entries = group.find(profile).and_then(Value::as_object).into_iter().flatten();
        let shared = Size::of(&section["overlay"]).text + Size::of(&section["ocm"]).text;
        for (name, entry) in entries.filter(|(_, entry)| is_on(&entry["enabled"])) {
            let (values, path) =
                (Size::of(&entry["values"]), || group.join(&[Step::Key(name.clone())]));
            let others =
                entry.as_object().into_iter().flatten().filter(|(key, _)| *key != "values");
            let others: usize = others.map(|(_, it)| Size::of(it).memory).sum();
            if values.memory + others > MAX_VALUES_IN_MEMORY {
                let limit = MAX_VALUES_IN_MEMORY >> 20;
                findings.error(path(), format!("needs more than {limit} MiB in memory, which is the limit for one component"));
                return None;
            }
            let resources = 1 + entry["imageResources"].as_array().map_or(0, Vec::len);
            let copied = [&entry["overlay"]["Resource"], &entry["referencePath"]]
                .map(|it| Size::of(it).text);
            total += values.text
                + others
                + PER_OBJECT
                + resources * (PER_OBJECT + shared + copied[0] + copied[1]);
            if total > MAX_PLATFORM {
                let limit = MAX_PLATFORM >> 20;
                findings.error(path(), format!("takes the platform past its limit of {limit} MiB, with aliases expanded; split it into several PlatformMeshes"));
                return None;
            }
        }
    }
    Some(total)
}
