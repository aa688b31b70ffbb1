//! The Kustomize patches with which a Flux release marks its own objects.
//!
//! A change of the patches makes Helm upgrade the release, which runs hooks and may restart Pods. So a release that
//! exists gets its patches with its next change. Until then, the marks on the live objects guard them.

use crate::model::kinds;
use crate::object::{Comparison, Kind, Strictness};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use super::mark::MARKER;
use super::{ObjectRecord, Protection, scaling};
use crate::model::flux::{AWAITING_CHART, AWAITING_GUARD};
use crate::model::inventory::{GroupKind, Installer};
use crate::model::managers::ownership;
use crate::object::{ControllerRequest, DesiredObject, Live, annotate_operations, test_operation};

/// By default Helm deletes a hook's object before each run of the hook. A policy that Helm does not know replaces
/// that default, and deletes nothing.
const NO_HOOK_DELETION: (&str, &str) = ("helm.sh/hook-delete-policy", "never");
/// What a test makes is no data.
const TEST_HOOKS: [&str; 2] = ["test", "test-success"];
/// A Kustomization's `force` deletes an object whose immutable field changes, whatever its annotations. So this patch
/// takes the place of `force`, for the objects that are not guarded.
const FORCE_PATCH: &str =
    "{kind: Any, metadata: {name: any, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}}";

/// The keys of `spec` whose change may drop an object.
const CONTENT_KEYS: [&str; 9] = [
    "values",
    "valuesFrom",
    "chart",
    "chartRef",
    "sourceRef",
    "path",
    "components",
    "postBuild",
    "commonMetadata",
];

/// The `desired` HelmRelease or Kustomization as it is to be written to `live`. `has_new_chart` says that the
/// release's source is about to change.
pub(crate) fn added_to(
    desired: &DesiredObject,
    protection: &Protection,
    live: Option<&Arc<Live>>,
    has_new_chart: bool,
) -> DesiredObject {
    let kind = desired.target().kind;
    let Some(installer) = Installer::of(kind) else { return desired.clone() };
    let was_written = live.is_some_and(|live| desired.was_written_to(live));
    let (protection, live) = (protection.clone(), live.cloned());
    desired.amended(format!("guarding {protection} {has_new_chart}"), move |release| {
        let Some(live) = &live else {
            return set(release, installer, entries(installer, &protection, None));
        };
        let found = live.decode::<Value>().unwrap_or_default();
        let ours = split(&found, installer).0;
        // The operator does not write to a list that someone has added by hand.
        if ours.is_empty()
            && release["spec"][list_key(installer)].is_null()
            && is_someone_elses(live, &found, installer)
        {
            return;
        }
        let is_edited = !was_written && changes_content((kind, installer), release, (live, &found));
        let is_upgraded = is_edited || has_new_chart || live.annotation(AWAITING_CHART).is_some();
        set(
            release,
            installer,
            if is_upgraded { entries(installer, &protection, Some(live)) } else { ours },
        );
    })
}

/// Gives a `live` release its patches now, unless it has them. That is for objects that the operator cannot mark.
pub(crate) fn ahead_request(
    live: &Live,
    installer: Installer,
    protection: &Protection,
) -> Option<ControllerRequest> {
    let mut release = live.decode::<Value>().ok()?;
    let (wanted, key) = (entries(installer, protection, Some(live)), list_key(installer));
    if split(&release, installer).0 == wanted {
        return None;
    }
    let path = format!("/spec/{key}");
    let mut operations = vec![test_operation(&path, release["spec"][key].clone())];
    set(&mut release, installer, wanted);
    operations.push(json!({"op": "add", "path": path, "value": release["spec"][key].as_array().cloned().unwrap_or_default()}));
    let force = release["spec"].get("force");
    operations
        .extend(force.map(|force| json!({"op": "add", "path": "/spec/force", "value": force})));
    operations.extend(annotate_operations(live.has_annotations(), AWAITING_GUARD, "true"));
    Some(ControllerRequest { field: format!("spec.{key}"), operations })
}

/// Whether writing `desired` may change what the `live` release installs.
pub(crate) fn is_edit(desired: &DesiredObject, live: &Live) -> bool {
    let (kind, found) = (desired.target().kind, live.decode().unwrap_or_default());
    Installer::of(kind).is_some_and(|installer| {
        changes_content((kind, installer), &desired.value(), (live, &found))
    })
}

/// Resumes a release that the profile had suspended, so that Flux applies the awaited patches to its old content.
pub(crate) fn resumption_request(live: &Live) -> Option<ControllerRequest> {
    let release = live.decode::<Value>().ok()?;
    let is_ours =
        ownership(live, &release).child("spec").child("suspend").other_manager().is_none();
    (release["spec"]["suspend"] == true && is_ours && is_awaited_by(live)).then(|| {
        let operations = vec![json!({"op": "remove", "path": "/spec/suspend"})];
        ControllerRequest { field: "spec.suspend".into(), operations }
    })
}

pub(crate) fn is_awaited_by(release: &Live) -> bool {
    release.annotation(AWAITING_GUARD).is_some()
}

/// Notes that Flux has applied the patches of [`ahead_request`].
pub(crate) fn arrival_request() -> ControllerRequest {
    let path = format!("/metadata/annotations/{}", AWAITING_GUARD.replace('/', "~1"));
    ControllerRequest {
        field: "metadata.annotations".into(),
        operations: vec![json!({"op": "remove", "path": path})],
    }
}

/// Takes the patches out of a release that was read back from a cluster.
pub(crate) fn remove_from(release: &mut Value, installer: Installer) {
    if !split(release, installer).0.is_empty() {
        set(release, installer, Vec::new());
    }
}

fn list_key(installer: Installer) -> &'static str {
    if installer == Installer::Helm { "postRenderers" } else { "patches" }
}

/// The operator's entries of the release's list, and the other entries.
fn split(release: &Value, installer: Installer) -> (Vec<Value>, Vec<Value>) {
    release["spec"][list_key(installer)]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|entry| entry["patch"] != FORCE_PATCH)
        .cloned()
        .partition(is_ours)
}

pub(crate) fn is_ours(entry: &Value) -> bool {
    let patch = entry.pointer("/kustomize/patches/0").unwrap_or(entry);
    patch["patch"].as_str().is_some_and(|text| text.contains(MARKER))
}

/// Our entries go last, so that they leave out what the user's own entries keep.
fn set(release: &mut Value, installer: Installer, mut ours: Vec<Value>) {
    let mut patches = release["spec"]["patches"].as_array().into_iter().flatten();
    if patches.any(|entry| entry["patch"] == FORCE_PATCH) || release["spec"]["force"] == true {
        let (key, value) = installer.keep_annotation();
        let unguarded = json!({"annotationSelector": format!("{key}!={value}")});
        release["spec"]["force"] = ours.is_empty().into();
        ours.extend((!ours.is_empty()).then(|| json!({"target": unguarded, "patch": FORCE_PATCH})));
    }
    let (key, all) = (list_key(installer), [split(release, installer).1, ours].concat());
    match release["spec"].as_object_mut() {
        // The server refuses an overlay that has no list there, and names the field.
        Some(spec) if spec.get(key).is_some_and(|list| !list.is_array() && !list.is_null()) => {}
        Some(spec) if all.is_empty() => drop(spec.remove(key)),
        Some(spec) => drop(spec.insert(key.into(), all.into())),
        None => {}
    }
}

pub(crate) fn is_someone_elses(live: &Live, found: &Value, installer: Installer) -> bool {
    ownership(live, found).child("spec").child(list_key(installer)).other_manager().is_some()
}

/// The operator's entries for a release, whose `live` object has recorded what the kinds alone do not tell.
fn entries(installer: Installer, protection: &Protection, live: Option<&Live>) -> Vec<Value> {
    let (key, value) = installer.keep_annotation();
    let defaults = Vec::from_iter(protection.defaults());
    let added = Vec::from_iter(protection.additions().cloned());
    let owners = live.map(|live| ObjectRecord::CLAIM_OWNERS.of(live)).unwrap_or_default();
    let owners =
        owners.iter().filter(|(kind, _)| !protection.lifts(kind) && !protection.covers(kind));
    let targets = (!defaults.is_empty())
        .then(|| target(&defaults, None))
        .into_iter()
        .chain(added.chunks(1).map(|kind| target(kind, None)))
        .chain(owners.map(|(kind, name)| target(std::slice::from_ref(kind), Some(name))));
    let annotating = |selector: &str, annotations: &str| {
        // With a target, Kustomize ignores the patch's own kind and name.
        let patch =
            format!("{{kind: Any, metadata: {{name: any, annotations: {{{annotations}}}}}}}");
        let selector = selector.to_owned();
        targets.clone().map(move |mut target| {
            target["annotationSelector"] = selector.as_str().into();
            json!({"target": target, "patch": patch})
        })
    };
    let unmarked = format!("{key}!={value},!helm.sh/hook");
    let mut all =
        Vec::from_iter(annotating(&unmarked, &format!("{key}: {value}, {MARKER}: 'true'")));
    let scaled = live.map(|live| scaling::stateful_sets(live, protection)).unwrap_or_default();
    all.extend(scaled.iter().map(|name| scaling::patch(name)));
    match installer {
        Installer::Helm if !all.is_empty() => {
            let hooks = format!("helm.sh/hook,helm.sh/hook notin ({})", TEST_HOOKS.join(","));
            all.extend(annotating(
                &hooks,
                &format!("{}: {}", NO_HOOK_DELETION.0, NO_HOOK_DELETION.1),
            ));
            vec![json!({"kustomize": {"patches": all}})]
        }
        _ => all,
    }
}

/// What the patches of a new HelmRelease add to a rendered `object` of a guarded kind.
pub(crate) fn annotations_for(object: &Value) -> Vec<(&'static str, &'static str)> {
    let (annotations, keep @ (key, value)) =
        (&object["metadata"]["annotations"], Installer::Helm.keep_annotation());
    match annotations["helm.sh/hook"].as_str() {
        Some(hook) if TEST_HOOKS.contains(&hook) => Vec::new(),
        Some(_) => vec![NO_HOOK_DELETION],
        None if annotations[key] == value => Vec::new(),
        None => vec![keep, (MARKER, "true")],
    }
}

/// Kustomize reads a target's fields as regular expressions, and takes an empty group for any group.
fn target(kinds: &[GroupKind], name: Option<&String>) -> Value {
    let groups = kinds.iter().map(|kind| &kind.group).unique().join("|");
    let mut target = json!({
        "group": if groups.is_empty() { "()" } else { &groups },
        "kind": kinds.iter().map(|kind| &kind.kind).join("|"),
    });
    if let Some(name) = name {
        target["name"] = name.as_str().into();
    }
    target
}

/// Whether writing `release` changes a field that decides what the release installs.
fn changes_content(
    (kind, installer): (Kind, Installer),
    release: &Value,
    (live, found): (&Live, &Value),
) -> bool {
    let comparison = Comparison::new(kinds::rules(kind), Strictness::Exact);
    let differences = comparison.differences(release, found, &ownership(live, found));
    let is_content = |pointer: String| {
        let key = pointer.strip_prefix("/spec/").and_then(|rest| rest.split('/').next());
        key.is_some_and(|key| CONTENT_KEYS.contains(&key))
    };
    split(release, installer).1 != split(found, installer).1
        || differences.iter().any(|difference| is_content(difference.path.pointer()))
}
