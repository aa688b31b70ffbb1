//! Fields that the input drops while another field manager also owns them.

use crate::object::Ownership;
use serde_json::Value;

use crate::base::merge;
use crate::model::kinds;
use crate::model::managers::ownership;
use crate::object::{DesiredObject, Live, Undecodable};

/// The fields that `new` drops from `old`, and that the field managers of `live` would keep there.
/// `earlier` are such fields from the revisions before. If the write `is_delayed`, a restore may give the object
/// other field managers meanwhile, so every dropped field counts.
pub(crate) fn fields_to_reclaim(
    old: &DesiredObject,
    new: &DesiredObject,
    earlier: Option<&Value>,
    (live, is_delayed): (&Live, bool),
) -> Result<Option<Value>, Undecodable> {
    let (current, mut former) = (live.decode_named(old.target())?, old.value());
    if let Some(earlier) = earlier {
        merge(&mut former, earlier.clone());
    }
    let owners = if is_delayed { Ownership::default() } else { ownership(live, &current) };
    let fields = owners.to_reclaim(&former, Some(&new.value()), &current);
    let Some(mut fields) = fields.filter(Value::is_object) else { return Ok(None) };
    // These fields are removed for as long as the revision is in force, and by then a suspension
    // may be someone's pause.
    if let Some(suspend) = kinds::rules(old.target().kind).suspend
        && let Some(Value::Object(spec)) = fields.get_mut("spec")
    {
        spec.remove(suspend);
    }
    Ok(Some(fields))
}
