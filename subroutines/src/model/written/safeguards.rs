//! The settings that keep Flux from uninstalling a HelmRelease by itself.
//!
//! The safeguards are added when a release is written, and are no part of a revision. So the safeguards
//! change no plan, wait for no approval, and no rollback takes them away.

use crate::base::{is_on, merge};
use crate::object::STAMP_ANNOTATION;
use serde_json::{Map, Value, json};

use super::{FAILED_INSTALL, FluxVersion};
use crate::base::Path;
use crate::model::flux::status::FluxStatus;
use crate::model::flux::{FOR_EVER, IN_PLACE, TAKES_OBJECTS};
use crate::object::{DesiredObject, Live};

const RETRY_ON_FAILURE: &str = "RetryOnFailure";
/// Flux's default of five minutes would keep a late dependency's dependants down for that long.
const RETRY_INTERVAL: &str = "30s";

/// All that decides the safeguards of one release.
#[derive(Debug, Default)]
pub(crate) struct Safeguards {
    flux: FluxVersion,
    /// `removal` is `Keep` or `Forbid`, which win over the user's own settings.
    is_protected: bool,
    /// The value of [`FAILED_INSTALL`].
    failed_install: Option<String>,
    /// Set during a takeover of objects: whether Helm's ownership check is off.
    takes_objects: Option<bool>,
}

impl Safeguards {
    /// The safeguards of a release that does not exist yet.
    pub fn new(flux: FluxVersion, is_protected: bool) -> Self {
        Self { flux, is_protected, ..Self::default() }
    }

    /// Adds the state of the `live` release's first install.
    pub fn observing(mut self, desired: &DesiredObject, live: &Live, status: &FluxStatus) -> Self {
        let install = &status.first_install;
        if !install.has_run {
            let generation = || if desired.was_written_to(live) { live.generation } else { 0 };
            let noted = live.annotation(FAILED_INSTALL).map(str::to_owned);
            self.failed_install =
                noted.or_else(|| install.has_failed.then(|| generation().to_string()));
        }
        self
    }

    pub fn taking_objects(self, takes_objects: Option<bool>) -> Self {
        Self { takes_objects, ..self }
    }

    pub fn added_to(self, release: &DesiredObject) -> DesiredObject {
        release.amended(format!("{self:?}"), move |body| self.apply(body))
    }

    fn apply(&self, release: &mut Value) {
        let spec = &mut release["spec"];
        // The server refuses an overlay that has anything else there, and names the field.
        if ["install", "upgrade"].iter().any(|key| !spec[key].is_null() && !spec[key].is_object()) {
            return;
        }
        if uninstalls_failed_install(spec) && (self.is_protected || has_default_retries(spec)) {
            for key in ["retries", "remediateLastFailure"] {
                remove(spec, &["install", "remediation", key]);
            }
            remove(spec, &["install", "strategy"]);
            if self.flux > FluxVersion::Before2_7 {
                spec["install"]["strategy"] = retry_strategy();
            } else {
                spec["install"]["remediation"]["retries"] = 0.into();
            }
        }
        if self.is_protected {
            for (field, _) in uninstalling_upgrade_settings(spec) {
                remove(spec, field);
            }
            // The former owner of an adopted release may have set another strategy.
            if spec["upgrade"]["remediation"].is_object() {
                spec["upgrade"]["remediation"]["strategy"] = "rollback".into();
            }
        }
        if self.flux > FluxVersion::Before2_9 {
            set_default(&mut spec["upgrade"], "chartNameChangeStrategy", IN_PLACE.into());
        }
        if self.flux > FluxVersion::Before2_5 {
            for action in ["install", "upgrade"] {
                if self.takes_objects == Some(true) {
                    spec[action]["disableTakeOwnership"] = false.into();
                }
                set_default(&mut spec[action], "disableTakeOwnership", true.into());
            }
        }
        // Helm's rollback would delete the objects that the failed upgrade has taken.
        if self.takes_objects.is_some() {
            if self.flux > FluxVersion::Before2_7 {
                spec["upgrade"]["strategy"] = retry_strategy();
            } else {
                spec["upgrade"]["remediation"] = json!({"retries": 0});
            }
        }
        // Flux retries a failed install as an upgrade, and would give up for lack of a version to
        // roll back to.
        if let Some(generation) = &self.failed_install
            && spec["install"]["strategy"]["name"] == RETRY_ON_FAILURE
        {
            set_default(&mut spec["upgrade"], "strategy", retry_strategy());
            release["metadata"]["annotations"][FAILED_INSTALL] = generation.as_str().into();
        }
    }
}

/// A restore gives a safeguard another field manager, and the safeguard must end all the same. Returns the
/// fields that `written` reclaims, with the safeguards that `live` has only for a time.
pub(super) fn to_reclaim(written: &DesiredObject, live: &Live) -> Option<Value> {
    if live.annotation(STAMP_ANNOTATION).is_none_or(|stamp| stamp == written.stamp()) {
        return None;
    }
    let mut fields = written.reclaimed().cloned().unwrap_or_else(|| json!({}));
    if live.annotation(FAILED_INSTALL).is_some() {
        merge(
            &mut fields,
            json!({"metadata": {"annotations": {FAILED_INSTALL: null}}, "spec": {"upgrade": {"strategy": {"name": null, "retryInterval": null}}}}),
        );
    }
    // This value is Flux's default, so it does not matter who has set it.
    if live.json().contains(r#""strategy":"rollback""#) {
        merge(&mut fields, json!({"spec": {"upgrade": {"remediation": {"strategy": null}}}}));
    }
    Some(fields).filter(is_on)
}

/// Takes the safeguards out of a release that was read back from a cluster.
pub(crate) fn remove_from(release: &mut Value) {
    let mut was_retried = false;
    for annotation in [FAILED_INSTALL, TAKES_OBJECTS] {
        was_retried |= release["metadata"]["annotations"].get(annotation).is_some();
        remove(release, &["metadata", "annotations", annotation]);
    }
    let Some(spec) = release.get_mut("spec") else { return };
    if spec["install"].get("disableTakeOwnership").is_none() {
        return;
    }
    if spec["install"]["strategy"] == retry_strategy() {
        spec["install"]["remediation"]["retries"] = FOR_EVER.into();
        remove(spec, &["install", "strategy"]);
    }
    if was_retried {
        remove(spec, &["upgrade", "strategy"]);
    }
    if spec["upgrade"]["chartNameChangeStrategy"] == IN_PLACE {
        remove(spec, &["upgrade", "chartNameChangeStrategy"]);
    }
    if spec["upgrade"]["remediation"]["strategy"] == "rollback" {
        remove(spec, &["upgrade", "remediation", "strategy"]);
    }
    for action in ["install", "upgrade"] {
        remove(spec, &[action, "disableTakeOwnership"]);
    }
}

/// The user's own settings in a release's `spec` with which Flux uninstalls it, each with the occasion.
pub(crate) fn uninstalling_settings(spec: &Value) -> Vec<(&'static [&'static str], &'static str)> {
    let mut found = uninstalling_upgrade_settings(spec);
    if uninstalls_failed_install(spec) && !has_default_retries(spec) {
        found.push((&["install"], "when an install fails"));
    }
    found
}

fn uninstalling_upgrade_settings(spec: &Value) -> Vec<(&'static [&'static str], &'static str)> {
    let all: [(&[&str], _, _); 2] = [
        (&["upgrade", "remediation", "strategy"], "uninstall", "when an upgrade fails"),
        (&["upgrade", "chartNameChangeStrategy"], "Reinstall", "when the chart gets another name"),
    ];
    let is_set = |field: &[&str], value| field.iter().fold(spec, |map, key| &map[key]) == value;
    let set = all.into_iter().filter(|(field, value, _)| is_set(field, *value));
    set.map(|(field, _, occasion)| (field, occasion)).collect()
}

fn uninstalls_failed_install(spec: &Value) -> bool {
    let remediation = &spec["install"]["remediation"];
    spec["install"]["strategy"]["name"] != RETRY_ON_FAILURE
        && (remediation["retries"].as_i64().unwrap_or_default() != 0
            || remediation["remediateLastFailure"] == true)
}

/// Whether the user's own settings forbid Helm to take objects.
pub(crate) fn takes_nothing(spec: &Value) -> bool {
    ["install", "upgrade"].iter().any(|action| spec[action]["disableTakeOwnership"] == true)
}

fn has_default_retries(spec: &Value) -> bool {
    let remediation = &spec["install"]["remediation"];
    spec["install"]["strategy"].is_null()
        && remediation["retries"] == FOR_EVER
        && remediation["remediateLastFailure"] != true
}

fn retry_strategy() -> Value {
    json!({"name": RETRY_ON_FAILURE, "retryInterval": RETRY_INTERVAL})
}

fn set_default(map: &mut Value, key: &str, value: Value) {
    if map[key].is_null() {
        map[key] = value;
    }
}

/// Also removes the map that held the field, if that leaves it empty.
fn remove(object: &mut Value, keys: &[&str]) {
    let mut path = Path::of(keys.iter().copied());
    path.remove_from(object);
    path.0.pop();
    if path.find(object).and_then(Value::as_object).is_some_and(Map::is_empty) {
        path.remove_from(object);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(own: Value) -> Value {
        let mut spec = json!({
            "install": {"remediation": {"retries": -1}},
            "upgrade": {"remediation": {"retries": 3}},
        });
        json_patch::merge(&mut spec, &own);
        json!({"metadata": {"name": "db"}, "spec": spec})
    }

    fn written(safeguards: &Safeguards, own: Value) -> Value {
        let mut release = release(own);
        safeguards.apply(&mut release);
        release
    }

    #[test]
    fn by_default_an_install_is_retried_and_an_upgrade_is_rolled_back() {
        assert_eq!(
            written(&Safeguards::default(), json!({}))["spec"],
            json!({
                "install": {"strategy": retry_strategy(), "disableTakeOwnership": true},
                "upgrade": {
                    "remediation": {"retries": 3},
                    "chartNameChangeStrategy": "InPlaceUpdate",
                    "disableTakeOwnership": true,
                },
            })
        );
    }

    #[test]
    fn an_older_flux_gets_no_field_that_it_lacks_and_still_no_uninstall() {
        let spec = |flux| written(&Safeguards::new(flux, false), json!({}))["spec"].take();
        assert_eq!(spec(FluxVersion::Before2_9)["upgrade"].get("chartNameChangeStrategy"), None);
        assert_eq!(spec(FluxVersion::Before2_7)["install"].get("strategy"), None);
        assert_eq!(spec(FluxVersion::Before2_5)["install"], json!({"remediation": {"retries": 0}}));
    }

    #[test]
    fn a_setting_that_uninstalls_stays_unless_the_component_is_protected() {
        for own in [
            json!({"install": {"remediation": {"retries": 5}}}),
            json!({"install": {"remediation": {"retries": 0, "remediateLastFailure": true}}}),
            json!({"install": {"strategy": {"name": "RemediateOnFailure"}}}),
            json!({"upgrade": {"remediation": {"strategy": "uninstall"}}}),
            json!({"upgrade": {"chartNameChangeStrategy": "Reinstall"}}),
        ] {
            let left = |is_protected| {
                let safeguards = Safeguards::new(FluxVersion::Current, is_protected);
                uninstalling_settings(&written(&safeguards, own.clone())["spec"]).len()
            };
            assert_eq!((left(false), left(true)), (1, 0), "{own}");
        }
        let harmless = release(json!({"install": {"remediation": {"retries": 0}}}));
        assert_eq!(uninstalling_settings(&harmless["spec"]), []);
    }

    #[test]
    fn a_release_that_is_read_back_loses_its_safeguards() {
        let retried = Safeguards { failed_install: Some("1".into()), ..Safeguards::default() };
        let taking = Safeguards { takes_objects: Some(true), ..Safeguards::default() };
        for safeguards in [retried, taking, Safeguards::new(FluxVersion::Current, true)] {
            let mut read_back = written(&safeguards, json!({}));
            if safeguards.takes_objects.is_some() {
                read_back["metadata"]["annotations"][TAKES_OBJECTS] = "{}".into();
            }
            remove_from(&mut read_back);
            assert_eq!(read_back, release(json!({})));
        }
    }
}
