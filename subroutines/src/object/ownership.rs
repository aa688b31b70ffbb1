//! Who set which field, from an object's `managedFields`.

use serde_json::{Map, Value};

use crate::base::{Path, Step};

/// The managers that have set something at or below one place in an object.
#[derive(Clone, Default)]
pub(crate) struct Ownership<'a> {
    claims: Vec<Claim<'a>>,
    /// With no record of who set what, every field counts as ours.
    unrecorded: bool,
    /// Fields that count as ours alone, whoever set them: a tree of maps that ends in nulls.
    reclaimed: Option<&'a Value>,
    /// The manager that wrote the object's stamp, unless a restore has replaced that manager.
    writer: Option<&'a str>,
}

#[derive(Clone, Copy)]
struct Claim<'a> {
    manager: &'a str,
    ours: bool,
    applied: bool,
    fields: &'a Value,
}

impl<'a> Ownership<'a> {
    pub fn of(live: &'a Value, is_ours: impl Fn(&str) -> bool) -> Self {
        let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
        let claims = entries.map(|entry| {
            let manager = entry["manager"].as_str().unwrap_or_default();
            let applied = entry["operation"] == "Apply";
            Claim { manager, ours: is_ours(manager), applied, fields: &entry["fieldsV1"] }
        });
        Self { claims: claims.collect(), ..Self::default() }
    }

    /// An ownership in which every field is ours, for comparing two desired objects.
    pub fn all_ours() -> Self {
        Self { unrecorded: true, ..Self::default() }
    }

    pub fn reclaiming(self, fields: Option<&'a Value>) -> Self {
        Self { reclaimed: fields, ..self }
    }

    /// Names the manager that wrote the stamp. Call this method at the object's root.
    pub fn written_by(self, manager: &'a str) -> Self {
        let writer = self.claims.iter().any(|claim| claim.manager == manager).then_some(manager);
        Self { writer, ..self }
    }

    /// Whether nobody is known to have changed this field since the stamp was written.
    pub fn is_as_written(&self) -> bool {
        let is_alone = |writer| self.claims.iter().all(|claim| claim.manager == writer);
        self.reclaimed.is_none() && self.writer.is_none_or(is_alone)
    }

    pub fn child(&self, key: &str) -> Self {
        let field = format!("f:{key}");
        let below = |claim: &Claim<'a>| Some(Claim { fields: claim.fields.get(&field)?, ..*claim });
        let reclaimed = self.reclaimed.and_then(|fields| fields.get(key));
        Self { claims: self.claims.iter().filter_map(below).collect(), reclaimed, ..*self }
    }

    /// The ownership at `path`, or at the list that `path` leads into.
    pub fn at(&self, path: &Path) -> Self {
        let keys = path.0.iter().map_while(|step| match step {
            Step::Key(key) => Some(key),
            Step::Index(_) => None,
        });
        keys.fold(self.clone(), |ownership, key| ownership.child(key))
    }

    pub fn has_ours(&self) -> bool {
        self.unrecorded || self.reclaimed.is_some() || self.claims.iter().any(|claim| claim.ours)
    }

    /// Whether a plain write of ours has made the map itself, and not only fields in it.
    pub fn is_created_by_us(&self) -> bool {
        self.claims.iter().any(|claim| claim.ours && claim.fields.get(".").is_some())
    }

    /// A manager of this field that is not ours.
    pub fn other_manager(&self) -> Option<&'a str> {
        self.claims.iter().find(|claim| !claim.ours).map(|claim| claim.manager)
    }

    /// Whether an apply by `manager` that leaves this field out would remove it.
    pub fn is_only_applied_by(&self, manager: &str) -> bool {
        !self.claims.is_empty() && self.claims.iter().all(|c| c.applied && c.manager == manager)
    }

    /// Whether someone else has set `value` or a part of it. Having made the map that holds our
    /// keys does not count.
    pub fn is_set_by_others(&self, value: &Value) -> bool {
        self.other_manager().is_some()
            && match value.as_object().filter(|map| !map.is_empty()) {
                Some(map) => map.iter().any(|(key, value)| self.child(key).is_set_by_others(value)),
                None => self.reclaimed.is_none(),
            }
    }

    /// The items that someone else has added to a keyed list beside our items, and whose key no `desired`
    /// item has. If we manage no item, a restore may have replaced the managers, so no item is foreign.
    pub fn foreign_items<'v>(&self, desired: &[Value], live: &'v [Value]) -> Vec<&'v Value> {
        let keys = |ours: bool| -> Vec<Map<String, Value>> {
            let claims = self.claims.iter().filter(|claim| claim.ours == ours);
            let items = claims.filter_map(|claim| claim.fields.as_object()).flatten();
            // The dot marks the item itself. A patch of the list also makes an item's defaulted fields ours.
            let added = items.filter(|(_, fields)| fields.get(".").is_some());
            added
                .filter_map(|(key, _)| serde_json::from_str(key.strip_prefix("k:")?).ok())
                .collect()
        };
        let (ours, mut theirs) = (keys(true), keys(false));
        // A key has the default of a field that an item leaves out.
        let has_key = |item: &Value, key: &Map<String, Value>| {
            key.iter().all(|(field, value)| item.get(field).map_or(value == "", |set| set == value))
        };
        theirs.retain(|key| {
            !ours.is_empty() && !ours.contains(key) && !desired.iter().any(|own| has_key(own, key))
        });
        live.iter().filter(|item| theirs.iter().any(|key| has_key(item, key))).collect()
    }

    /// The fields of `former` that `desired` no longer has, and that are not ours alone in `live`.
    /// That happens after a restore, and when someone set a field before the input did.
    pub fn to_reclaim(
        &self,
        former: &Value,
        desired: Option<&Value>,
        live: &Value,
    ) -> Option<Value> {
        match (former.as_object().filter(|map| !map.is_empty()), live.as_object()) {
            (Some(former), Some(live)) => {
                let fields = former.iter().filter_map(|(key, former)| {
                    let desired = desired.and_then(|desired| desired.get(key));
                    Some((
                        key.clone(),
                        self.child(key).to_reclaim(former, desired, live.get(key)?)?,
                    ))
                });
                Some(fields.collect::<Map<_, _>>())
                    .filter(|fields| !fields.is_empty())
                    .map(Value::Object)
            }
            _ => {
                let is_only_ours = self.has_ours() && self.other_manager().is_none();
                (desired.is_none() && !is_only_ours).then_some(Value::Null)
            }
        }
    }

    /// The part of `value` that we have set.
    pub fn our_part(&self, value: &Value) -> Option<Value> {
        if !self.has_ours() {
            return None;
        }
        let Some(map) = value.as_object().filter(|map| !map.is_empty()) else {
            return Some(value.clone());
        };
        let parts = map.iter().filter_map(|(k, v)| Some((k.clone(), self.child(k).our_part(v)?)));
        Some(parts.collect::<Map<_, _>>()).filter(|part| !part.is_empty()).map(Value::Object)
    }
}
