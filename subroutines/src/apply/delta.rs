//! What one write would have to do.

use platform_mesh_api::Reason;
use serde_json::Value;

use super::Halt;
use crate::object::{Comparison, Difference, Kind, Live, Object, ObjectRef, Ownership, Strictness};
use crate::path::Path;
use crate::text::some_of;

/// What is wanted of an object.
#[derive(Clone, Copy)]
pub(super) enum Wish<'a> {
    Whole(&'a Object),
    /// Only some fields, of an object that is someone else's.
    Edit(&'a (dyn Fn(&mut Value) + Sync)),
}

/// A wish set against one version of an object.
pub(super) struct Delta {
    pub wanted: Value,
    pub current: Value,
    pub differences: Vec<Difference>,
    /// An apply cannot remove what another manager set, nor store every Helm value exactly.
    pub needs_patch: bool,
    /// Who last set the first field that differs.
    pub rival: Option<String>,
    pub pause: Option<String>,
}

impl Delta {
    pub fn new(
        target: &ObjectRef,
        wish: Wish<'_>,
        live: Option<&Live>,
        manager: &str,
    ) -> Result<Self, Halt> {
        let Some(live) = live else {
            let Wish::Whole(object) = wish else {
                return Err(Halt::waiting(format!("{target} does not exist yet")));
            };
            let differences = vec![Difference { path: Path::default(), wanted: None }];
            let (wanted, current) = (object.value(), Value::Null);
            return Ok(Self {
                wanted,
                current,
                differences,
                needs_patch: false,
                rival: None,
                pause: None,
            });
        };
        let current: Value = live
            .decode()
            .map_err(|why| Halt::new(Reason::Error, format!("cannot read {target}: {why}")))?;
        let ownership = Ownership::of(&current, |manager| live.is_operator(manager));
        let (wanted, differences) = match wish {
            Wish::Whole(object) => {
                let wanted = object.value();
                let comparison = Comparison::new(target.kind, object.strictness());
                let ownership = ownership.clone().reclaiming(object.reclaimed());
                let differences = comparison.differences(&wanted, &current, &ownership);
                (wanted, differences)
            }
            Wish::Edit(edit) => {
                let mut wanted = current.clone();
                edit(&mut wanted);
                let comparison = Comparison::new(target.kind, Strictness::Exact);
                let differences = comparison.differences(&wanted, &current, &Ownership::all_ours());
                (wanted, differences)
            }
        };

        let is_edit = matches!(wish, Wish::Edit(_));
        let outlasts_apply = |d: &Difference| {
            d.wanted.is_none() && !ownership.at(&d.path).is_only_applied_by(manager)
        };
        let needs_patch =
            is_edit || target.kind == Kind::HELM_RELEASE || differences.iter().any(outlasts_apply);
        let rival =
            differences.iter().find_map(|d| ownership.at(&d.path).stranger()).map(str::to_owned);
        let pause =
            pause(live, &current, &ownership).filter(|_| !is_edit || live.has_pause_annotation());
        Ok(Self { wanted, current, differences, needs_patch, rival, pause })
    }

    pub fn paths(&self) -> String {
        some_of(self.differences.iter().map(|difference| &difference.path), ", ")
    }

    /// Whether everything that is wanted is there, and the server has only added to it.
    pub fn is_only_additions(&self, kind: Kind) -> bool {
        let comparison = Comparison::new(kind, Strictness::AllowDefaults);
        let missing = comparison.differences(&self.wanted, &self.current, &Ownership::default());
        missing.iter().all(|difference| difference.wanted.is_none())
    }
}

/// How someone has paused the object, if they have.
pub(super) fn pause(live: &Live, current: &Value, ownership: &Ownership<'_>) -> Option<String> {
    if live.has_pause_annotation() {
        return Some("paused by its annotation".into());
    }
    let suspension = ownership.child("spec").child("suspend");
    (current["spec"]["suspend"] == true && !suspension.has_ours()).then(|| {
        format!("suspended by field manager {:?}", suspension.stranger().unwrap_or("unknown"))
    })
}
