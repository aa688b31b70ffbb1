//! A plan's changes, object by object. Secrets are hidden here, so that no caller can forget.

use std::fmt::Write;
use std::time::Duration;

use clap::Args;
use platform_mesh_api::{ImpactStatus, ImpactType};
use platform_mesh_subroutines::base::yaml;
use platform_mesh_subroutines::model::content::Counts;
use platform_mesh_subroutines::model::revision::{Assessment, Change, Impact};
use platform_mesh_subroutines::object::{DesiredObject, Kind, ObjectRef};
use serde::Serialize;
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::mask::Hiding;
use super::versions::{PlatformVersion, Versions};
use super::{Page, Tone};

/// After this the diff of one object is still right, but may be longer than it need be.
const DIFF_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(crate) struct DiffFlags {
    /// Also show the values that look secret
    #[arg(long)]
    show_secrets: bool,
}

impl DiffFlags {
    pub fn hiding(&self) -> Hiding {
        if self.show_secrets { Hiding::Nothing } else { Hiding::Secrets }
    }
}

#[derive(Serialize)]
pub(crate) struct Diff {
    #[serde(flatten)]
    pub versions: Versions,
    counts: Counts,
    changes: Vec<DiffEntry>,
    impacts: Vec<ImpactStatus>,
}

#[derive(Serialize)]
struct DiffEntry {
    action: ChangeKind,
    impact: ImpactType,
    kind: &'static str,
    /// `namespace/name`; empty for a part of the PlatformMesh.
    object: String,
    before: Option<Value>,
    after: Option<Value>,
    #[serde(skip)]
    title: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum ChangeKind {
    Add,
    Change,
    Remove,
}

impl Diff {
    pub fn of(change: &Assessment, hiding: Hiding) -> Self {
        let Assessment { plan, impacts, policies, .. } = change;
        let masked_unless_asked = |before: Option<Value>, after: Option<Value>| {
            (
                before.as_ref().map(|it| hiding.masked(it, None)),
                after.map(|it| hiding.masked(&it, before.as_ref())),
            )
        };
        let mut changes = Vec::new();
        for Change { target, before, after } in &plan.changes {
            let created = after.as_ref().filter(|_| before.is_none());
            let created = created.map(|object| change.as_created(object));
            let after = created.as_ref().or(after.as_ref());
            let bodies = masked_unless_asked(before.as_ref().map(body), after.map(body));
            changes.push(DiffEntry::of_object(target, bodies, impacts));
        }
        for (key, before, after) in policies {
            let bodies = (Some(json!({"removal": before})), Some(json!({"removal": after})));
            let entry = DiffEntry::of_mesh(format!("the removal policy of {key}"), bodies);
            changes.push(DiffEntry { kind: "Component", object: key.to_string(), ..entry });
        }
        for impact in impacts.iter().filter(|it| it.type_ == ImpactType::Revocation) {
            let entry = DiffEntry::of_object(&impact.object, (None, None), impacts);
            changes.push(DiffEntry { action: ChangeKind::Remove, ..entry });
        }
        if let Some((before, after)) = &plan.settings {
            let bodies =
                masked_unless_asked(Some(json!({"spec": before})), Some(json!({"spec": after})));
            changes.push(DiffEntry::of_mesh("the settings for kcp and Wait".into(), bodies));
        }
        Self {
            versions: Versions { versions: change.versions.clone(), ..Versions::default() },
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

    /// Adds the versions and then each object, with an empty line after each.
    pub fn add_to(&self, page: &mut Page) {
        self.versions.add_to(page);
        for entry in &self.changes {
            let (sign, tone) = match entry.action {
                ChangeKind::Add => ('+', Tone::Good),
                ChangeKind::Change => ('~', Tone::Waiting),
                ChangeKind::Remove => ('-', Tone::Bad),
            };
            page.line().push(tone, sign).push(Tone::Strong, format!(" {}", entry.title));
            for (tag, text) in entry.lines() {
                let tone = match tag {
                    ChangeTag::Insert => Tone::Good,
                    ChangeTag::Delete => Tone::Bad,
                    ChangeTag::Equal => Tone::Faint,
                };
                page.line().push(tone, format!("  {tag} {text}"));
            }
            page.line();
        }
    }

    pub fn markdown(&self) -> String {
        let mut text = String::new();
        for entry in &self.changes {
            let verb = match entry.action {
                ChangeKind::Add => "Add",
                ChangeKind::Change => "Change",
                ChangeKind::Remove => "Remove",
            };
            let _ = write!(text, "**{verb}** {}\n\n", escaped(&entry.title));
            let lines: String =
                entry.lines().iter().map(|(tag, line)| format!("{tag} {line}\n")).collect();
            if !lines.is_empty() {
                // Longer than any run of backticks in the values, so that none can close it.
                let longest = lines.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                let fence = "`".repeat(longest.max(2) + 1);
                let _ = write!(text, "{fence}diff\n{lines}{fence}\n\n");
            }
        }
        text
    }
}

impl DiffEntry {
    fn of_object(
        target: &ObjectRef,
        (before, after): (Option<Value>, Option<Value>),
        impacts: &[Impact],
    ) -> Self {
        let action = match (&before, &after) {
            (None, _) => ChangeKind::Add,
            (_, None) => ChangeKind::Remove,
            _ => ChangeKind::Change,
        };
        let own = impacts.iter().find(|it| it.object == *target);
        let succeeded = impacts.iter().find(|it| it.successor.as_ref() == Some(target));
        let title = match (own, succeeded) {
            (Some(impact), _) => format!("{target} ({} it{})", impact.verb(), impact.detail()),
            (None, Some(impact)) => format!("{target} (takes the place of {})", impact.object),
            (None, None) => target.to_string(),
        };
        let impact = own.or(succeeded).map_or(ImpactType::Update, |impact| impact.type_);
        Self {
            action,
            impact,
            kind: target.kind.name(),
            object: target.key.to_string(),
            before,
            after,
            title,
        }
    }

    fn of_mesh(title: String, (before, after): (Option<Value>, Option<Value>)) -> Self {
        let (action, impact, kind) =
            (ChangeKind::Change, ImpactType::Update, Kind::PLATFORM_MESH.name());
        Self { action, impact, kind, object: String::new(), before, after, title }
    }

    fn lines(&self) -> Vec<(ChangeTag, String)> {
        let Some(after) = &self.after else { return Vec::new() };
        changed_lines(
            &self.before.as_ref().map(yaml::to_string).unwrap_or_default(),
            &yaml::to_string(after),
        )
    }
}

/// For Markdown, in which file names, paths and OCM's messages must stay text.
pub(crate) fn escaped(text: &str) -> String {
    text.chars()
        .flat_map(|c| ["\\`*_<>[]@|".contains(c).then_some('\\'), Some(c)])
        .flatten()
        .collect()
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

/// The lines that differ, under the keys that lead to them.
fn changed_lines(before: &str, after: &str) -> Vec<(ChangeTag, String)> {
    let diff = TextDiff::configure().timeout(DIFF_DEADLINE).diff_lines(before, after);
    let all: Vec<_> = diff.iter_all_changes().collect();
    // Read upwards: a line leads to a shown one if it is the first that is less deep.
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

    #[test]
    fn no_value_can_close_the_markdown_fence() {
        let diff = Diff {
            versions: Versions::default(),
            counts: Counts::default(),
            impacts: Vec::new(),
            changes: vec![entry(json!({"a": 1}), json!({"a": "x\n```\n"}))],
        };
        let markdown = diff.markdown();
        assert!(
            markdown.contains("\n````diff\n") && markdown.ends_with("\n````\n\n"),
            "{markdown}"
        );
    }
}
