//! The preview as it is shown: for each component a summary, its risks, and its objects.

use std::collections::BTreeSet;

use itertools::Itertools;
use platform_mesh_subroutines::base::some_of;
use platform_mesh_subroutines::model::content::Counts;
use platform_mesh_subroutines::model::revision::{ReleaseChange, Succession};
use platform_mesh_subroutines::object::Key;
use serde::Serialize;

use super::compare::{ComponentChange, ObjectChange};
use super::pods;
use super::risks::{self, RiskKind};
use crate::view::diff::DiffEntry;
use crate::view::mask::Hiding;

/// The components with the gravest risks come first, and then those that were not previewed.
#[derive(Default, Serialize)]
pub(crate) struct ManifestPreview(Vec<ComponentPreview>);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ComponentPreview {
    pub component: Key,
    /// Why the release could not be rendered. The other fields then say nothing about its objects.
    pub not_previewed: Option<String>,
    /// The release was rendered without some of its values.
    pub lacks_values: bool,
    counts: Counts,
    /// The plan leaves the release's objects on the cluster.
    left_running: bool,
    restarts: Vec<String>,
    /// The workloads that restart if a value that differs at each rendering really does so on the cluster.
    may_restart: Vec<String>,
    images: Vec<ImageChange>,
    risks: Vec<Risk>,
    caveats: BTreeSet<String>,
    pub objects: Vec<DiffEntry>,
}

#[derive(Serialize)]
struct ImageChange {
    object: String,
    container: String,
    from: Option<String>,
    to: String,
}

#[derive(Serialize)]
pub(crate) struct Risk {
    pub kind: RiskKind,
    pub message: String,
}

/// Why a release has no preview.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NotPreviewed {
    pub cause: String,
    /// The installer would fail in the same way.
    pub is_risk: bool,
}

impl ComponentPreview {
    pub fn of(
        release: &ReleaseChange,
        change: Result<ComponentChange, NotPreviewed>,
        hiding: Hiding,
    ) -> Self {
        let mut preview = Self {
            component: release.component.clone(),
            left_running: release.succession == Succession::LeftRunning,
            ..Self::default()
        };
        match change {
            Ok(ComponentChange { objects, unsteady_workloads, caveats, lacks_values }) => {
                objects.into_iter().for_each(|object| preview.add(object, release, hiding));
                let may_restart = unsteady_workloads.iter().map(ToString::to_string);
                preview.may_restart =
                    may_restart.filter(|it| !preview.restarts.contains(it)).collect();
                (preview.caveats, preview.lacks_values) = (caveats, lacks_values);
            }
            Err(NotPreviewed { cause, is_risk }) => {
                preview.risks.extend(
                    is_risk.then(|| Risk { kind: RiskKind::Chart, message: cause.clone() }),
                );
                preview.not_previewed = Some(cause);
            }
        }
        preview
    }

    fn add(&mut self, change: ObjectChange, release: &ReleaseChange, hiding: Hiding) {
        let (id, (before, after)) = (&change.shown_id, change.sides());
        self.risks.extend(
            risks::of(&change, release).into_iter().map(|(kind, message)| Risk { kind, message }),
        );
        match (&change.before, &change.after) {
            (None, _) => self.counts.add += 1,
            (_, None) => self.counts.remove += 1,
            _ => {
                self.counts.change += 1;
                let is_manual = after["spec"]["updateStrategy"]["type"] == "OnDelete"
                    || after["spec"]["replicas"] == 0;
                if id.has_pods_that_roll()
                    && before["spec"]["template"] != after["spec"]["template"]
                    && !is_manual
                {
                    self.restarts.push(id.to_string());
                }
            }
        }
        // A CRD has only a schema, whose field names would all look like secrets and images.
        let hiding = if id.is_crd() { Hiding::Nothing } else { hiding };
        let (shown_before, shown_after) =
            hiding.masked_pair(change.before.as_ref(), change.after.as_ref());
        if let Some(after) =
            shown_after.as_ref().filter(|_| !id.is_crd() && !id.is("", &["ConfigMap", "Secret"]))
        {
            let old = shown_before.as_ref().map(pods::images).unwrap_or_default();
            let changed = pods::images(after)
                .into_iter()
                .filter(|(name, image)| old.get(name) != Some(image));
            self.images.extend(changed.map(|(container, image)| ImageChange {
                object: id.to_string(),
                from: old.get(&container).map(ToString::to_string),
                container,
                to: image.into(),
            }));
        }
        let title = format!("{id} of {}", self.component.name());
        self.objects.push(DiffEntry::of_installed(
            (&id.kind, &id.key),
            title,
            (shown_before, shown_after),
        ));
    }

    /// What happens to the component's objects, in a few words.
    pub fn summary(&self) -> String {
        match &self.not_previewed {
            Some(cause) => format!("not previewed: {cause}"),
            None if self.left_running && self.objects.is_empty() => {
                "the objects stay, without a release".into()
            }
            None if self.objects.is_empty() && self.caveats.is_empty() => {
                "no object changes".into()
            }
            None if self.objects.is_empty() => "no change was found".into(),
            None => self.counts.to_string(),
        }
    }

    /// The restarts, the images and the caveats, in sentences.
    pub fn details(&self) -> Vec<String> {
        let image = |ImageChange { from, to, .. }: &ImageChange| match from {
            Some(from) => format!("{from} → {to}"),
            None => to.clone(),
        };
        let lists = [
            ("Restarts", some_of(&self.restarts, ", ")),
            ("May restart", some_of(&self.may_restart, ", ")),
            ("Images", some_of(self.images.iter().map(image).unique(), ", ")),
        ];
        let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
        lists
            .map(|(title, list)| format!("{title}: {list}."))
            .chain(self.caveats.iter().cloned())
            .collect()
    }

    pub fn has_news(&self) -> bool {
        !self.objects.is_empty() || self.not_previewed.is_some()
    }
}

impl ManifestPreview {
    pub fn new(mut components: Vec<ComponentPreview>) -> Self {
        components.sort_by_cached_key(|it| {
            let gravest = it.risks.iter().map(|risk| risk.kind).min();
            (gravest.is_none(), gravest, it.not_previewed.is_none(), it.component.clone())
        });
        Self(components)
    }

    /// Leaves out each component without news, unless the component `is_planned`.
    pub fn retain_news_or(&mut self, is_planned: impl Fn(&Key) -> bool) {
        self.0.retain(|it| it.has_news() || is_planned(&it.component));
    }

    pub fn components(&self) -> &[ComponentPreview] {
        &self.0
    }

    /// Each risk with its component, the gravest first.
    pub fn risks(&self) -> Vec<(&Key, &Risk)> {
        let all = self.0.iter().flat_map(|it| it.risks.iter().map(|risk| (&it.component, risk)));
        all.sorted_by_key(|(_, risk)| risk.kind).collect()
    }

    pub fn count_not_previewed(&self) -> usize {
        self.0.iter().filter(|it| it.not_previewed.is_some()).count()
    }

    /// What the plan's first line adds about the preview.
    pub fn headline(&self) -> String {
        let counted = |count: usize, one: &str, many: &str| match count {
            0 => String::new(),
            1 => format!("; 1 {one}"),
            _ => format!("; {count} {many}"),
        };
        counted(self.risks().len(), "risk", "risks")
            + &counted(
                self.count_not_previewed(),
                "component not previewed",
                "components not previewed",
            )
    }
}
