//! What a test has told a stand-in about single objects.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::broadcast;

use crate::cluster::text;

/// Stands for every object.
pub const ALL: &str = "*";

/// One setting per object, which is given as `namespace/name`, `name` or `*`. The most exact wins.
#[derive(Clone)]
pub struct Steering<T> {
    settings: Arc<Mutex<HashMap<String, T>>>,
    nudges: Nudges,
}

/// Says which objects must be looked at again.
pub type Nudges = broadcast::Sender<String>;

pub fn nudges() -> Nudges {
    broadcast::channel(8192).0
}

impl<T: Clone> Steering<T> {
    pub fn new(nudges: &Nudges) -> Self {
        Self { settings: Arc::default(), nudges: nudges.clone() }
    }

    pub fn set(&self, object: &str, setting: T) {
        self.settings.lock().insert(object.into(), setting);
        let _ = self.nudges.send(object.into());
    }

    pub fn get(&self, object: &Value) -> Option<T> {
        let settings = self.settings.lock();
        let keys = [&key(object), text(object, "/metadata/name"), ALL];
        keys.into_iter().find_map(|key| settings.get(key)).cloned()
    }
}

pub fn key(object: &Value) -> String {
    format!("{}/{}", text(object, "/metadata/namespace"), text(object, "/metadata/name"))
}

pub fn selects(selector: &str, key: &str) -> bool {
    selector == ALL || selector == key || key.split_once('/').is_some_and(|it| it.1 == selector)
}
