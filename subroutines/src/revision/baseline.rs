//! A revision's content, read back from live objects: after a loss, and for a takeover.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::plan::equivalent;
use super::{Component, Content, PlatformSettings};
use crate::object::{Key, Kind, Live, Object, ObjectRef, Ownership};
use crate::render::argo;

/// What the operator's field managers have set on `objects`, Resources among them. Applying the
/// result changes nothing.
///
/// A component that is the same as in `wanted` gets that entry, with its versions.
pub(crate) fn baseline(
    objects: &[(Kind, Arc<Live>)],
    wanted: Option<&Content>,
    settings: PlatformSettings,
) -> Content {
    let mut entries = BTreeMap::<Key, Component>::new();
    let mut project = None;
    for (kind, live) in objects.iter().filter(|(kind, _)| *kind != Kind::RESOURCE) {
        let Ok(value) = live.decode::<Value>() else { continue };
        let object = our_part(*kind, live, &value);
        if *kind == Kind::APP_PROJECT {
            project = Some(object);
            continue;
        }
        let entry = entries.entry(live.key.clone()).or_default();
        entry.inherited |= live.is_from_go_profile() && live.platform_managers().next().is_none();
        describe(entry, &live.key, &object.value()["spec"]);
        let slot = if kind.is_release() { &mut entry.release } else { &mut entry.source };
        // A component that changed its kind may have left both behind. The wanted one counts.
        if slot.is_none() || wanted.is_some_and(|wanted| wanted.object(object.target()).is_some()) {
            *slot = Some(object);
        }
    }

    let mut resources = BTreeMap::<String, Vec<Key>>::new();
    for (_, resource) in objects.iter().filter(|(kind, _)| *kind == Kind::RESOURCE) {
        if let Ok(Some(role)) = &resource.as_resource().role {
            resources.entry(role.release().name.clone()).or_default().push(resource.key.clone());
        }
    }
    let finish = |(key, mut entry): (Key, Component)| {
        entry.resources = resources.get(key.name()).cloned().unwrap_or_default();
        let same =
            wanted.and_then(|wanted| wanted.components.get(&key)).filter(|w| is_same(&entry, w));
        (key, same.cloned().unwrap_or_else(|| Arc::new(entry)))
    };
    Content { components: entries.into_iter().map(finish).collect(), project, settings }
}

fn is_same(found: &Component, wanted: &Component) -> bool {
    found.objects().count() == wanted.objects().count()
        && found.objects().zip(wanted.objects()).all(|(found, wanted)| equivalent(found, wanted))
}

fn our_part(kind: Kind, live: &Live, value: &Value) -> Object {
    let ours = Ownership::of(value, |manager| live.is_operator(manager)).our_part(value);
    let mut body = ours.unwrap_or_default();
    if let Some(fields) = body.as_object_mut() {
        fields.remove("status");
    }
    // Lists are taken whole, and this one is shared with other controllers.
    if let Some(finalizers) = body.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut)
    {
        finalizers.retain(|finalizer| finalizer == argo::FINALIZER);
    }
    Object::new(ObjectRef { kind, key: live.key.clone() }, body)
}

fn describe(entry: &mut Component, key: &Key, spec: &Value) {
    let places = ["/ref/tag", "/ref/commit", "/chart/spec/version", "/source/targetRevision"];
    if let Some(version) = places.iter().find_map(|place| spec.pointer(place)?.as_str()) {
        entry.version = version.to_owned();
    }
    entry.suspended |= spec["suspend"] == true;
    entry.depends_on.extend(spec["dependsOn"].as_array().into_iter().flatten().filter_map(|on| {
        Some(Key::new(on["namespace"].as_str().unwrap_or(key.namespace()), on["name"].as_str()?))
    }));
}
