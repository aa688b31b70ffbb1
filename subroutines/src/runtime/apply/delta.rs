//! What one write would have to do.

use serde_json::{Value, json};

use crate::base::{Path, some_of};
use crate::object::{
    Comparison, DesiredObject, Difference, Kind, Live, ObjectRef, Ownership, Rules,
    STAMP_ANNOTATION, Strictness, WriteMethod, annotate_operations,
};
use crate::runtime::Blocked;

/// The server takes 10,000 operations in one JSON patch, and is slow long before that.
const MAX_OPERATIONS: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum DesiredChange<'a> {
    Whole(&'a DesiredObject),
    /// An edit of some fields of an object that someone else owns.
    Edit(&'a (dyn Fn(&mut Value) + Sync)),
}

/// What an object still lacks.
pub(crate) struct PendingWrite {
    pub(super) differences: Vec<Difference>,
    /// How someone has paused the object. `None` if the object is not paused.
    pub pause: Option<String>,
}

impl PendingWrite {
    /// Whether the write changes something at or below these keys.
    pub fn touches(&self, keys: &[&str]) -> bool {
        let field = Path::of(keys.iter().copied());
        self.differences.iter().any(|difference| difference.path.0.starts_with(&field.0))
    }

    /// Whether the write changes nothing outside these fields.
    pub fn touches_only(&self, fields: &[&[&str]]) -> bool {
        let fields = Vec::from_iter(fields.iter().map(|keys| Path::of(keys.iter().copied())));
        let is_inside = |path: &Path| fields.iter().any(|field| path.0.starts_with(&field.0));
        self.differences.iter().all(|difference| is_inside(&difference.path))
    }
}

/// A desired change, compared with one version of an object.
pub(super) struct Delta {
    pub rules: &'static Rules,
    pub desired: Value,
    pub current: Value,
    pub differences: Vec<Difference>,
    /// Whether the kind's rules ask for a patch, or a field must go that an apply would leave.
    pub needs_patch: bool,
    /// Who last set the first field that differs.
    pub other_manager: Option<String>,
    pub pause: Option<String>,
    /// The stamp that goes with the write. A stamp alone never causes a write.
    pub stamp: Option<String>,
}

impl Delta {
    pub fn new(
        target: &ObjectRef,
        change: DesiredChange<'_>,
        live: Option<&Live>,
        manager: &str,
        policy: &WritePolicy,
    ) -> Result<Self, Blocked> {
        let rules = (policy.rules)(target.kind);
        let stamp = match change {
            DesiredChange::Whole(object) if rules.is_stamped => Some(object.stamp()),
            _ => None,
        };
        let Some(live) = live else {
            let DesiredChange::Whole(object) = change else {
                return Err(Blocked::waiting(format!("{target} does not exist yet")));
            };
            let differences = vec![Difference { path: Path::default(), desired: None }];
            let (desired, current) = (object.value(), Value::Null);
            return Ok(Self {
                rules,
                desired,
                current,
                differences,
                needs_patch: false,
                other_manager: None,
                pause: None,
                stamp,
            });
        };
        let current: Value = live.decode_named(target)?;
        let ownership = Ownership::of(&current, |manager| (policy.is_own_manager)(live, manager));
        let (desired, differences) = match change {
            DesiredChange::Whole(object) => {
                let desired = object.value();
                let comparison = Comparison::new(rules, object.strictness(live));
                let ownership =
                    ownership.clone().written_by(manager).reclaiming(object.reclaimed());
                let mut differences = comparison.differences(&desired, &current, &ownership);
                if live.has_adopt_annotation() {
                    remove_exclusive_fields(rules, &desired, &current, &mut differences);
                }
                (desired, differences)
            }
            DesiredChange::Edit(edit) => {
                let mut desired = current.clone();
                edit(&mut desired);
                let comparison = Comparison::new(rules, Strictness::Exact);
                let differences =
                    comparison.differences(&desired, &current, &Ownership::all_ours());
                (desired, differences)
            }
        };

        let is_edit = matches!(change, DesiredChange::Edit(_));
        let may_merge_lists =
            matches!(change, DesiredChange::Whole(object) if object.has_unknown_schema());
        let outlasts_apply = |d: &Difference| match &d.desired {
            None => !ownership.at(&d.path).is_only_applied_by(manager),
            // If a list merges item by item, an apply keeps each item that has another manager.
            Some(Value::Array(_)) => may_merge_lists && d.path.find(&current).is_some(),
            Some(_) => false,
        };
        let needs_patch = is_edit
            || rules.write == WriteMethod::JsonPatch
            || differences.iter().any(outlasts_apply);
        let other_manager = differences
            .iter()
            .find_map(|d| ownership.at(&d.path).other_manager())
            .map(str::to_owned);
        let is_suspension_ours = match change {
            DesiredChange::Edit(_) => true,
            DesiredChange::Whole(object) => rules.suspend.is_some_and(|key| {
                let is_reclaimed =
                    object.reclaimed().is_some_and(|fields| fields["spec"].get(key).is_some());
                is_reclaimed || desired["spec"][key] == true
            }),
        };
        let pause = pause(live, rules, &current, &ownership, is_suspension_ours);
        Ok(Self { rules, desired, current, differences, needs_patch, other_manager, pause, stamp })
    }

    pub fn paths(&self) -> String {
        some_of(self.differences.iter().map(|difference| &difference.path), ", ")
    }

    pub fn body(&self) -> Value {
        let mut body = self.desired.clone();
        if let Some(stamp) = &self.stamp {
            body["metadata"]["annotations"][STAMP_ANNOTATION] = stamp.as_str().into();
        }
        body
    }

    pub fn operations(&self) -> Result<Vec<Value>, serde_json::Error> {
        let mut operations = Vec::from_iter(self.differences.iter().map(Difference::operation));
        if operations.len() > MAX_OPERATIONS {
            operations = as_one_operation(&self.current, operations)?;
        }
        if let Some(stamp) = &self.stamp {
            let has_map = |object: &Value| object["metadata"]["annotations"].is_object();
            let is_added = |diff: &Difference| diff.path == Path::of(["metadata", "annotations"]);
            let has_annotations = has_map(&self.current) || self.differences.iter().any(is_added);
            operations.extend(annotate_operations(has_annotations, STAMP_ANNOTATION, stamp));
        }
        Ok(operations)
    }

    /// Whether everything that is desired is there, and the server has only added fields.
    pub fn is_only_additions(&self) -> bool {
        let comparison = Comparison::new(self.rules, Strictness::AllowDefaults);
        let missing = comparison.differences(&self.desired, &self.current, &Ownership::default());
        missing.iter().all(|difference| difference.desired.is_none())
    }
}

/// Replaces the operations on the spec by one operation that sets the whole spec.
fn as_one_operation(
    current: &Value,
    operations: Vec<Value>,
) -> Result<Vec<Value>, serde_json::Error> {
    let is_on_spec =
        |op: &Value| op["path"].as_str().is_some_and(|path| path.starts_with("/spec/"));
    let (on_spec, mut others): (Vec<_>, Vec<_>) = operations.into_iter().partition(is_on_spec);
    let (patch, mut patched): (json_patch::Patch, _) =
        (serde_json::from_value(on_spec.into())?, current.clone());
    json_patch::patch(&mut patched, &patch).map_err(serde::de::Error::custom)?;
    others.push(json!({"op": "add", "path": "/spec", "value": patched["spec"].take()}));
    Ok(others)
}

fn remove_exclusive_fields(
    rules: &Rules,
    desired: &Value,
    current: &Value,
    found: &mut Vec<Difference>,
) {
    for path in rules.exclusive.iter().map(|field| Path::of(field.iter().copied())) {
        if path.find(current).is_some() && path.find(desired).is_none() {
            found.retain(|difference| !difference.path.0.starts_with(&path.0));
            found.push(Difference { path, desired: None });
        }
    }
}

/// How someone has paused the object, if at all. After a restore, the field managers no longer show
/// that a suspension is ours, so the caller says what it knows.
pub(super) fn pause(
    live: &Live,
    rules: &Rules,
    current: &Value,
    ownership: &Ownership<'_>,
    is_suspension_ours: bool,
) -> Option<String> {
    if live.has_pause_annotation() {
        return Some("paused by its annotation".into());
    }
    let suspension = ownership.child("spec").child(rules.suspended_by(current)?);
    if is_suspension_ours || suspension.has_ours() {
        return None;
    }
    let manager = suspension.other_manager().unwrap_or("unknown");
    Some(format!("suspended by field manager {manager:?}"))
}

/// What a controller tells the applier about the objects that it writes.
pub(crate) struct WritePolicy {
    pub rules: fn(Kind) -> &'static Rules,
    /// Whether the fields of this manager on this object count as the controller's own fields.
    pub is_own_manager: fn(&Live, &str) -> bool,
    /// Whether the controller has written this object, for any object that the controller reconciles.
    pub has_written: fn(&Live) -> bool,
}
