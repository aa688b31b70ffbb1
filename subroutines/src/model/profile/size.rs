//! Refuses an input that would take too much memory, before any object is made from it.

use crate::base::effort;
use serde_json::Value;

use crate::base::{Path, Size, Step, is_on};
use crate::model::node::Findings;
use crate::model::technology::Technology;

/// The operator needs up to eight times this size: for the input, two revisions and the live objects.
const MAX_PLATFORM: usize = 32 << 20;
/// Comparing a release takes several trees of its values.
const MAX_VALUES_IN_MEMORY: usize = 24 << 20;
/// What etcd stores of one object, by default.
const MAX_VALUES: usize = 1536 << 10;
/// The fixed size that each component and each Resource adds.
const PER_OBJECT: usize = 2 << 10;

/// How much of the limits an input takes.
#[derive(Clone, Copy, Default)]
pub(super) struct InputSize {
    total: usize,
    /// All values count as Argo CD holds them if either section uses Argo CD.
    is_argo: bool,
    /// The most that any component takes besides its values: in its release, and in memory.
    largest_in_release: usize,
    largest_in_memory: usize,
}

impl InputSize {
    /// The size once a component's values have changed. `None` unless the size is surely within the limits.
    pub fn after_edit(self, before: Size, after: Size) -> Option<Self> {
        let technology = if self.is_argo { Technology::Argo } else { Technology::Flux };
        // The size is rounded up, so that only a whole reading decides near a limit.
        let total = (self.total + in_platform(after, technology) + 64)
            .saturating_sub(in_platform(before, technology));
        let fits = total < MAX_PLATFORM
            && after.memory + self.largest_in_memory < MAX_VALUES_IN_MEMORY
            && in_release(after, technology) + self.largest_in_release < MAX_VALUES;
        fits.then_some(Self { total, ..self })
    }
}

/// The bytes that Helm values take in a release.
fn in_release(values: Size, technology: Technology) -> usize {
    match technology {
        Technology::Flux => values.text,
        Technology::Argo => values.text + values.indentation,
    }
}

/// What Helm values add to the platform's size. Argo CD repeats the values in an Application's status.
fn in_platform(values: Size, technology: Technology) -> usize {
    in_release(values, technology) * if technology == Technology::Argo { 2 } else { 1 }
}

/// The size of the enabled entries of a merged profile. `None` if that is past a limit.
pub(super) fn check(profile: &Value, findings: &Findings) -> Option<InputSize> {
    let is_argo = |section: &str| {
        let name = profile[section]["deploymentTechnology"].as_str();
        name.and_then(Technology::named) == Some(Technology::Argo)
    };
    let technology =
        if is_argo("infra") || is_argo("components") { Technology::Argo } else { Technology::Flux };
    let mut size = InputSize { is_argo: technology == Technology::Argo, ..InputSize::default() };
    for group in [&["infra"][..], &["components", "services"], &["components", "modules"]] {
        let (section, group) = (&profile[group[0]], Path::of(group.iter().copied()));
        let entries = group.find(profile).and_then(Value::as_object).into_iter().flatten();
        let shared = Size::of(&section["overlay"]).text + Size::of(&section["ocm"]).text;
        for (name, entry) in entries.filter(|(_, entry)| is_on(&entry["enabled"])) {
            let values = Size::of(&entry["values"]);
            let path = || group.join(&[Step::Key(name.clone())]);
            let others =
                entry.as_object().into_iter().flatten().filter(|(key, _)| *key != "values");
            let others: usize = others.map(|(_, value)| Size::of(value).memory).sum();
            if values.memory + others > MAX_VALUES_IN_MEMORY {
                let limit = MAX_VALUES_IN_MEMORY >> 20;
                findings.error(path(), format!("needs more than {limit} MiB in memory, which is the limit for one component"));
                return None;
            }
            let copied = ["postRenderers", "ignoreDifferences", "overlay"];
            let copied: usize = copied.iter().map(|key| Size::of(&entry[key]).text).sum();
            if in_release(values, technology) + copied > MAX_VALUES {
                findings.error(path(), "the values, post-renderers and overlay take more than 1.5 MiB, which is all that the API server stores of a release");
                return None;
            }
            size.largest_in_release = size.largest_in_release.max(copied);
            size.largest_in_memory = size.largest_in_memory.max(others);
            let resources = 1 + entry["imageResources"].as_array().map_or(0, Vec::len);
            let copied = [&entry["overlay"]["Resource"], &entry["referencePath"]]
                .map(|value| Size::of(value).text);
            size.total += in_platform(values, technology)
                + others
                + PER_OBJECT
                + resources * (PER_OBJECT + shared + copied[0] + copied[1]);
            if size.total > MAX_PLATFORM {
                let limit = MAX_PLATFORM >> 20;
                findings.error(path(), format!("takes the platform past its limit of {limit} MiB, with aliases expanded; split the platform into several PlatformMeshes"));
                return None;
            }
        }
    }
    effort::spend(size.total);
    Some(size)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fits(technology: &str, services: usize, values: &Value) -> bool {
        let entry = |n| (format!("s{n}"), json!({"enabled": true, "values": values}));
        let services = Value::from_iter((0..services).map(entry));
        let section = json!({"deploymentTechnology": technology, "services": services});
        check(&json!({"components": section}), &Findings::default()).is_some()
    }

    #[test]
    fn values_count_as_the_release_holds_them() {
        let text = |letter: &str, count| json!({"text": letter.repeat(count)});
        assert!(
            fits("fluxcd", 20, &text("x", 1 << 20)) && !fits("argocd", 20, &text("x", 1 << 20))
        );
        assert!(fits("argocd", 10, &text("x", 1 << 20)));
        assert!(
            !fits("fluxcd", 1, &text("x", 2 << 20)) && !fits("fluxcd", 1, &text("\"", 1 << 20))
        );
        let deep = (0..50).fold(json!(vec![0; 20_000]), |inner, _| json!({"a": inner}));
        assert!(fits("fluxcd", 1, &deep) && !fits("argocd", 1, &deep));
    }
}
