//! The objects that a chart or a Kustomization renders.

use std::collections::BTreeMap;
use std::fmt;

use platform_mesh_subroutines::base::items;
use platform_mesh_subroutines::object::Key;
use serde_json::Value;

pub(crate) type Rendering = BTreeMap<ObjectId, Value>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ObjectId {
    pub role: ObjectRole,
    pub kind: String,
    pub group: String,
    /// The namespace is empty for a cluster-scoped object.
    pub key: Key,
}

/// How an installer treats an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ObjectRole {
    Applied,
    /// The object is made anew at each run of the hook, and stays when the chart drops the hook.
    Hook,
    /// The object is in a chart's folder `crds`. Flux never deletes such an object.
    CrdFolder,
}

impl ObjectId {
    /// The group is as in `apiVersion`, and empty for a core kind.
    pub fn is(&self, group: &str, kinds: &[&str]) -> bool {
        self.group == group && kinds.contains(&self.kind.as_str())
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", &["CustomResourceDefinition"])
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hook = if self.role == ObjectRole::Hook { " (a hook)" } else { "" };
        write!(f, "{} {}{hook}", self.kind, self.key)
    }
}

/// The texts in a list.
pub(super) fn texts(list: &Value) -> Vec<&str> {
    items(list).iter().filter_map(Value::as_str).collect()
}

/// Calls `visit` for each map in `value`, with the map's JSON pointer.
pub(super) fn each_map<'a>(value: &'a Value, at: &str, visit: &mut impl FnMut(&str, &'a Value)) {
    let mut enter = |step: &str, inner: &'a Value| {
        if inner.is_object() || inner.is_array() {
            each_map(inner, &below(at, step), visit);
        }
    };
    match value {
        Value::Array(all) => {
            all.iter().enumerate().for_each(|(at, item)| enter(&at.to_string(), item))
        }
        Value::Object(entries) => {
            entries.iter().for_each(|(key, entry)| enter(key, entry));
            visit(at, value);
        }
        _ => {}
    }
}

/// The JSON pointer of a key or an index under `pointer`.
pub(super) fn below(pointer: &str, step: &str) -> String {
    format!("{pointer}/{}", step.replace('~', "~0").replace('/', "~1"))
}
