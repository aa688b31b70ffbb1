//! Reads a module's outputs. A text stays as it is, and any other value becomes JSON.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::tofu::Tofu;
use super::{RunStep, parse};
use crate::model::module::RunResult;

/// The outputs share a Secret with the plan's text, and the report has the outputs as JSON.
const MAX_OUTPUTS: usize = 256 << 10;

pub(super) async fn read(tofu: &Tofu) -> RunStep<BTreeMap<String, String>> {
    #[derive(Deserialize)]
    struct TofuOutput<'a> {
        #[serde(borrow)]
        value: &'a RawValue,
    }
    let json = tofu.run("output", &["-json"]).await?;
    let mut outputs = BTreeMap::new();
    for (name, TofuOutput { value }) in parse::<BTreeMap<String, _>>(&json, "outputs")? {
        if !name.is_ascii() {
            return Err(RunResult::Refused(format!("the output {name} cannot be a Secret's key")));
        }
        outputs.insert(name, serde_json::from_str(value.get()).unwrap_or_else(|_| compact(value)));
    }
    if json!(outputs).to_string().len() > MAX_OUTPUTS {
        let limit = MAX_OUTPUTS >> 10;
        return Err(RunResult::Refused(format!(
            "the outputs are larger than the limit of {limit} KiB"
        )));
    }
    Ok(outputs)
}

/// A `Value` would round a number that has more than 64 bits.
fn compact(value: &RawValue) -> String {
    let text = value.get();
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return format!("[{}]", items.into_iter().map(compact).join(","));
    }
    if let Ok(entries) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
        let mut entries =
            entries.into_iter().map(|(key, value)| format!("{}:{}", json!(key), compact(value)));
        return format!("{{{}}}", entries.join(","));
    }
    serde_json::from_str::<String>(text)
        .map_or_else(|_| text.into(), |text| json!(text).to_string())
}
