//! The order in which objects are deleted: dependants before their dependencies, and a component's
//! release before its source and its Resources.

use std::collections::BTreeSet;

use crate::model::content::Retired;
use crate::object::{Key, Kind};

/// What the objects that still exist keep alive.
#[derive(Default)]
pub(crate) struct InUse {
    dependencies: BTreeSet<Key>,
    with_release: BTreeSet<Key>,
    with_source: BTreeSet<Key>,
    has_applications: bool,
}

impl InUse {
    pub fn by<'a>(existing: impl Iterator<Item = &'a Retired>) -> Self {
        let mut in_use = Self::default();
        for Retired { object, component, depends_on, .. } in existing {
            in_use.dependencies.extend(depends_on.iter().cloned());
            in_use.has_applications |= object.kind == Kind::APPLICATION;
            if object.kind.is_release() {
                in_use.with_release.insert(component.clone());
            } else if object.kind != Kind::RESOURCE {
                in_use.with_source.insert(component.clone());
            }
        }
        in_use
    }

    pub fn can_delete(&self, Retired { object, component, .. }: &Retired) -> bool {
        match object.kind {
            kind if kind.is_release() => !self.dependencies.contains(component),
            Kind::APP_PROJECT => !self.has_applications,
            Kind::RESOURCE => {
                !self.with_release.contains(component) && !self.with_source.contains(component)
            }
            _ => !self.with_release.contains(component),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::content::Content;
    use crate::model::profile::tests::{blueprint, rendered};

    /// What is deleted in each round, when everything goes and `stuck` cannot be deleted.
    fn rounds(technology: &str, stuck: &str) -> Vec<String> {
        let services = "{db: {enabled: true}, web: {enabled: true, dependsOn: [{name: db}]}}";
        let profile =
            format!("components: {{deploymentTechnology: {technology}, services: {services}}}");
        let content = rendered(&blueprint(&profile)).content;
        let mut left = content.retired_by(&Content::default(), |_| Default::default());
        left.sort_by(|a, b| a.object.cmp(&b.object));
        let name = |entry: &Retired| format!("{} {}", entry.object.kind, entry.object.key.name());
        let mut rounds = Vec::new();
        loop {
            let in_use = InUse::by(left.iter());
            let due = left.extract_if(.., |entry| in_use.can_delete(entry) && name(entry) != stuck);
            let due: Vec<String> = due.map(|entry| name(&entry)).collect();
            if due.is_empty() {
                return rounds;
            }
            rounds.push(due.join(", "));
        }
    }

    #[test]
    fn a_dependant_goes_first_and_a_release_before_its_source_and_resources() {
        assert_eq!(
            rounds("fluxcd", ""),
            [
                "HelmRelease web",
                "HelmRelease db, OCIRepository web",
                "OCIRepository db, Resource web-chart",
                "Resource db-chart",
            ]
        );
    }

    #[test]
    fn the_project_outlasts_every_application() {
        assert_eq!(
            rounds("argocd", ""),
            [
                "Application web",
                "Application db, Resource web-chart",
                "AppProject platform-mesh-runtime, Resource db-chart",
            ]
        );
    }

    #[test]
    fn a_release_that_cannot_be_deleted_keeps_all_that_it_needs() {
        assert_eq!(rounds("fluxcd", "HelmRelease web"), [""; 0]);
        assert_eq!(
            rounds("fluxcd", "HelmRelease db"),
            ["HelmRelease web", "OCIRepository web", "Resource web-chart"]
        );
    }
}
