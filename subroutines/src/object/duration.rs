//! Durations in objects, which Go programs respell (`1m` as `1m0s`) when they write them back.

use crate::names::Rule;

pub(crate) const FLUX_DURATION: Rule = Rule {
    allows: |text| text.len() <= 32 && milliseconds(text).is_some(),
    expected: "a duration such as 90s, 5m or 1h",
};

pub(super) fn same_duration(one: &str, other: &str) -> bool {
    milliseconds(one).is_some_and(|length| milliseconds(other) == Some(length))
}

/// Reads what Flux's CRDs allow: numbers with the units `h`, `m`, `s` and `ms`.
fn milliseconds(text: &str) -> Option<u64> {
    let (mut total, mut rest) = (0.0, text);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        if number.starts_with('.') || number.ends_with('.') {
            return None;
        }
        let units = [("ms", 1.0), ("s", 1e3), ("m", 60e3), ("h", 3600e3)];
        let (unit, factor) = units.into_iter().find(|(unit, _)| tail.starts_with(unit))?;
        total += number.parse::<f64>().ok()? * factor;
        rest = &tail[unit.len()..];
    }
    (!text.is_empty()).then_some(f64::round(total) as u64)
}
