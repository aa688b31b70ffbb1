//! A plan's changes, object by object. Secrets are hidden here, so that no caller can forget.

use platform_mesh_subroutines::model::revision::SafeguardChange;
use std::time::Duration;

use platform_mesh_api::{GuardedObject, ImpactStatus, ImpactType};
use platform_mesh_subroutines::base::yaml;
use platform_mesh_subroutines::model::content::Counts;
use platform_mesh_subroutines::model::revision::{Change, Impact, Plan};
use platform_mesh_subroutines::object::{DesiredObject, Key, Kind, ObjectRef};
use serde::Serialize;
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::mask::Hiding;
use super::versions::{PlatformVersion, Versions};

/// After this deadline the diff of one object is still right, but may be longer than it need be.
const DIFF_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Default, Serialize)]
pub(crate) struct Diff {
    #[serde(flatten)]
    pub versions: Versions,
    counts: Counts,
    pub changes: Vec<DiffEntry>,
    impacts: Vec<ImpactStatus>,
}

#[derive(Serialize)]
pub(crate) struct DiffEntry {
    pub action: ChangeKind,
    /// `None` for an object that a release installs.
    #[serde(skip_serializing_if = "Option::is_none")]
    impact: Option<ImpactType>,
    kind: String,
    /// `namespace/name`; empty for a part of the PlatformMesh.
    object: String,
    before: Option<Value>,
    after: Option<Value>,
    #[serde(skip)]
    pub title: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChangeKind {
    Add,
    Change,
    Remove,
}

impl Diff {
    pub fn of(plan: &Plan, hiding: Hiding) -> Self {
        let Plan { impacts, policies, .. } = plan;
        let mut changes = Vec::new();
        for Change { target, before, after } in &plan.changes {
            let created = after.as_ref().filter(|_| before.is_none());
            let created = created.map(|object| plan.as_created(object));
            let after = created.as_ref().or(after.as_ref());
            let bodies =
                hiding.masked_pair(before.as_ref().map(body).as_ref(), after.map(body).as_ref());
            changes.push(DiffEntry::of_object(target, bodies, impacts));
        }
        for (key, before, after) in policies {
            let bodies = (Some(json!({"removal": before})), Some(json!({"removal": after})));
            let entry = DiffEntry::of_mesh(format!("the removal policy of {key}"), bodies);
            changes.push(DiffEntry { kind: "Component".into(), object: key.to_string(), ..entry });
        }
        for SafeguardChange { component, key, before, after } in &plan.safeguards {
            let bodies = (Some(json!({*key: before})), Some(json!({*key: after})));
            let entry = DiffEntry::of_mesh(format!("a safeguard of {component}"), bodies);
            changes.push(DiffEntry {
                kind: "Component".into(),
                object: component.to_string(),
                ..entry
            });
        }
        changes.extend(plan.dropped_objects().map(DiffEntry::of_dropped));
        for impact in impacts.iter().filter(|impact| impact.type_ == ImpactType::Revocation) {
            let entry = DiffEntry::of_object(&impact.object, (None, None), impacts);
            changes.push(DiffEntry { action: ChangeKind::Remove, ..entry });
        }
        if let Some((before, after)) = &plan.settings {
            let bodies =
                hiding.masked_pair(Some(&json!({"spec": before})), Some(&json!({"spec": after})));
            changes.push(DiffEntry::of_mesh("the settings for kcp and Wait".into(), bodies));
        }
        Self {
            versions: Versions { versions: plan.versions.clone(), ..Versions::default() },
            counts: plan.counts(),
            changes,
            impacts: impacts.iter().map(Impact::status).collect(),
        }
    }

    /// Also shows the version of the platform's own OCM component.
    pub fn with_platform(mut self, (from, to): (Option<String>, Option<String>)) -> Self {
        self.versions.platform_version = PlatformVersion { from, to };
        self
    }

    /// Also shows a change of the fields that say what the operator may do.
    pub fn with_controls(mut self, controls: Option<(Value, Value)>) -> Self {
        let title = "what the operator may do";
        let entry = |(before, after)| DiffEntry::of_mesh(title.into(), (Some(before), Some(after)));
        self.changes.extend(controls.map(entry));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn summary(&self) -> String {
        let has_settings = |entry: &DiffEntry| entry.object.is_empty() || entry.kind == "Component";
        if self.changes.is_empty() {
            "No changes".into()
        } else if self.changes.iter().any(has_settings) {
            format!("{}, and new settings", self.counts)
        } else {
            self.counts.to_string()
        }
    }
}

impl DiffEntry {
    fn of_object(
        target: &ObjectRef,
        (before, after): (Option<Value>, Option<Value>),
        impacts: &[Impact],
    ) -> Self {
        let own = impacts.iter().find(|impact| impact.object == *target);
        let succeeded = impacts.iter().find(|impact| impact.successor.as_ref() == Some(target));
        let noun = if target.kind == Kind::SECRET { "kubeconfig" } else { "release" };
        let title = match (own, succeeded) {
            (Some(impact), _) => {
                format!("{target} ({} the {}{})", impact.verb(), noun, impact.detail())
            }
            (None, Some(impact)) => format!("{target} (takes the place of {})", impact.object),
            (None, None) => target.to_string(),
        };
        let impact = own.or(succeeded).map_or(ImpactType::Update, |impact| impact.type_);
        Self {
            impact: Some(impact),
            ..Self::of_installed((target.kind.name(), &target.key), title, (before, after))
        }
    }

    /// The bodies are as they may be shown.
    pub(super) fn of_installed(
        (kind, key): (&str, &Key),
        title: String,
        (before, after): (Option<Value>, Option<Value>),
    ) -> Self {
        let action = match (&before, &after) {
            (None, _) => ChangeKind::Add,
            (_, None) => ChangeKind::Remove,
            _ => ChangeKind::Change,
        };
        Self {
            action,
            impact: None,
            kind: kind.into(),
            object: key.to_string(),
            before,
            after,
            title,
        }
    }

    fn of_dropped(object: &GuardedObject) -> Self {
        let (uid, component) = (object.uid.as_deref().unwrap_or_default(), &object.component);
        Self {
            action: ChangeKind::Remove,
            impact: Some(ImpactType::Deletion),
            kind: object.kind.clone(),
            object: Key::new(&object.namespace, &object.name).to_string(),
            before: None,
            after: None,
            title: format!("{object} (UID {uid}, which {component} has dropped)"),
        }
    }

    fn of_mesh(title: String, (before, after): (Option<Value>, Option<Value>)) -> Self {
        let (action, impact, kind) =
            (ChangeKind::Change, Some(ImpactType::Update), Kind::PLATFORM_MESH.name().into());
        Self { action, impact, kind, object: String::new(), before, after, title }
    }

    /// The lines that differ, under the keys that lead to them.
    pub fn lines(&self) -> Vec<(ChangeTag, String)> {
        let Some(after) = &self.after else { return Vec::new() };
        changed_lines(
            &self.before.as_ref().map(yaml::to_string).unwrap_or_default(),
            &yaml::to_string(after),
        )
    }
}

/// The object without what its title says. Argo CD's values are text, and become a tree.
fn body(object: &DesiredObject) -> Value {
    let mut body = object.value();
    if let Some(metadata) = body["metadata"].as_object_mut() {
        metadata.retain(|key, _| key != "name" && key != "namespace");
    }
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|key, value| key != "apiVersion" && key != "kind" && *value != json!({}));
    }
    if let Some(values) = body.pointer_mut("/spec/source/helm/values")
        && let Some(Ok(tree)) = values.as_str().map(yaml::parse)
    {
        *values = tree;
    }
    body
}

fn changed_lines(before: &str, after: &str) -> Vec<(ChangeTag, String)> {
    let diff = TextDiff::configure().timeout(DIFF_DEADLINE).diff_lines(before, after);
    let all: Vec<_> = diff.iter_all_changes().collect();
    // Reading upwards, a line leads to a shown line if it is the first that is less deep.
    let (mut old_depth, mut new_depth) = (0, 0);
    let mut shown = Vec::new();
    for change in all.iter().rev() {
        let line = change.value().trim_end_matches('\n');
        let content = line.trim_start_matches(' ');
        // A list's dashes stand as deep as its key.
        let depth = line.len() - content.len() + usize::from(content.starts_with("- "));
        match change.tag() {
            ChangeTag::Equal if content.is_empty() || depth >= old_depth.max(new_depth) => continue,
            ChangeTag::Equal => (old_depth, new_depth) = (depth, depth),
            _ if content.is_empty() => {}
            ChangeTag::Delete => old_depth = depth,
            ChangeTag::Insert => new_depth = depth,
        }
        shown.push((change.tag(), line.to_owned()));
    }
    shown.reverse();
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(before: Value, after: Value) -> DiffEntry {
        DiffEntry::of_mesh("title".into(), (Some(before), Some(after)))
    }

    #[test]
    fn a_change_stands_under_its_keys_and_its_list_item() {
        let values = |level| json!({"a": 1, "env": [{"name": "A", "value": 1}, {"name": "LEVEL", "value": level}], "z": {"z": 1}});
        let lines = entry(json!({"spec": values(1)}), json!({"spec": values(2)})).lines();
        let lines: Vec<_> = lines.iter().map(|(tag, line)| format!("{tag}{line}")).collect();
        assert_eq!(
            lines,
            [" spec:", "   env:", "   - name: LEVEL", "-    value: 1", "+    value: 2"]
        );
    }
}
