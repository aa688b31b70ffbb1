//! A revision's content, read back from live objects: after a loss, and for a takeover.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::changes::change_of;
use crate::base::Path;
use crate::go_operator;
use crate::model::content::{Component, Content, PlatformSettings};
use crate::model::managers::ownership;
use crate::model::{flux, kinds, release, written};
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef, STAMP_ANNOTATION, Undecodable};

/// What the operator's field managers have set on `objects`, Resources among them. Applying the
/// result changes nothing.
///
/// A component that is the same as in `desired` gets that entry, with its versions.
pub(crate) fn baseline(
    objects: &[(Kind, Arc<Live>)],
    desired: Option<&Content>,
    settings: PlatformSettings,
) -> Result<Content, Undecodable> {
    let mut entries = BTreeMap::<Key, Component>::new();
    let mut project = None;
    for (kind, live) in objects.iter().filter(|(kind, _)| *kind != Kind::RESOURCE) {
        let value = live.decode_named(format_args!("{kind} {}", live.key))?;
        let target = kind.at(&live.key);
        let written = desired.and_then(|desired| {
            let object = desired.object(&target)?;
            let component = desired.components.get(&live.key);
            let content = component.map_or(object.clone(), |c| c.supplemented(object));
            let was_written = content.was_written_to(live) || object.was_written_to(live);
            (was_written && !go_operator::has_written(live)).then_some(object)
        });
        let object = written.cloned().unwrap_or_else(|| our_part(*kind, live, &value));
        if *kind == Kind::APP_PROJECT {
            project = Some(object);
            continue;
        }
        let entry = entries.entry(live.key.clone()).or_default();
        entry.inherited |= go_operator::is_inherited(live);
        describe(entry, &object);
        let slot = if kind.is_release() { &mut entry.release } else { &mut entry.source };
        // A component that changed its kind may have left both behind. The desired kind counts.
        if slot.is_none()
            || desired.is_some_and(|desired| desired.object(object.target()).is_some())
        {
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
            desired.and_then(|desired| desired.components.get(&key)).filter(|w| is_same(&entry, w));
        let found = match same {
            // The Go operator's source stays at the digest that it has pulled.
            Some(same) if entry.inherited => {
                Arc::new(Component { supplements: None, ..Component::clone(same) })
            }
            Some(same) => same.clone(),
            None => Arc::new(entry),
        };
        (key, found)
    };
    Ok(Content { components: entries.into_iter().map(finish).collect(), project, settings })
}

fn is_same(found: &Component, desired: &Component) -> bool {
    let mut pairs = found.objects().zip(desired.objects());
    found.objects().count() == desired.objects().count()
        && pairs.all(|(old, new)| change_of((found, old), (desired, new)).is_none())
}

fn our_part(kind: Kind, live: &Live, value: &Value) -> DesiredObject {
    let mut body = ownership(live, value).our_part(value).unwrap_or_default();
    Path::of(["status"]).remove_from(&mut body);
    for annotation in [STAMP_ANNOTATION, flux::AWAITING_CHART, flux::REQUESTED_AT, flux::RESET_AT] {
        Path::of(["metadata", "annotations", annotation]).remove_from(&mut body);
    }
    written::remove_additions(kind, &mut body);
    if body["metadata"]["annotations"].as_object().is_some_and(Map::is_empty) {
        Path::of(["metadata", "annotations"]).remove_from(&mut body);
    }
    // Lists are taken whole, and `finalizers` is shared with other controllers.
    if let Some(finalizers) = body.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut)
    {
        let ours = release::find(kind).map_or(&[][..], |release| release.finalizers);
        finalizers.retain(|finalizer| ours.iter().any(|ours| finalizer == ours));
    }
    DesiredObject::new(kind.at(&live.key), body)
}

fn describe(entry: &mut Component, object: &DesiredObject) {
    let (ObjectRef { kind, key }, value) = (object.target(), object.value());
    if let Some(version) = release::version_in(*kind, &value) {
        entry.version = version.to_owned();
    }
    entry.suspended |= kinds::rules(*kind).suspended_by(&value).is_some();
    entry.depends_on.extend(release::dependencies_in(key, &value));
}
