//! Durations in Go's syntax, which flags and Flux's objects are written in.

use std::time::Duration;

use super::names::Rule;

/// Flux's CRDs allow less than Go does: no sign, no unit below `ms`, and digits around a dot.
pub(crate) const FLUX_DURATION: Rule = Rule {
    allows: |text| {
        let is_number = |part: &str| {
            part.chars().all(|c| c.is_ascii_digit() || c == '.')
                && !part.starts_with('.')
                && !part.ends_with('.')
        };
        text.len() <= 32
            && text.ends_with(['h', 'm', 's'])
            && text.split(['h', 'm', 's']).all(is_number)
            && parse(text).is_ok()
    },
    expected: "a duration such as 90s, 5m or 1h",
};

/// Reads `90s`, `1h30m`, `1.5h` or `0`.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a duration such as 500ms, 30s or 1h30m";
    let parsed: kube::core::Duration = text.parse().map_err(|_| EXPECTED)?;
    // kube reads an empty text as zero.
    if parsed.is_negative() || !text.contains(|c: char| c.is_ascii_digit()) {
        return Err(EXPECTED);
    }
    // Go has the same limit, which also keeps every deadline computed from a flag representable.
    let duration = Duration::from(parsed);
    if i64::try_from(duration.as_nanos()).is_err() {
        return Err("the longest duration is 292 years");
    }
    Ok(duration)
}

/// Go programs respell a duration when they write it back, as `1m0s` for `1m`.
pub(crate) fn are_equal(one: &str, other: &str) -> bool {
    // Fractions are computed in floating point, so two spellings can be a nanosecond apart.
    let difference = parse(one).and_then(|one| Ok(one.abs_diff(parse(other)?)));
    difference.is_ok_and(|difference| difference < Duration::from_micros(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        let valid = [
            ("0", 0),
            ("1m", 60_000),
            ("1h30m", 5_400_000),
            ("1.5s", 1500),
            (".5s", 500),
            ("+2s", 2000),
            ("1m0.25s", 60_250),
            ("3000µs", 3),
        ];
        for (text, milliseconds) in valid {
            assert_eq!(parse(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "5", "s", "1d", "-1s", "1 s", "1m5", "1..2s", "1e3s", "9999999999h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn flux_allows_less_than_go() {
        for text in ["90s", "1h30m", "1.5h", "250ms"] {
            assert!((FLUX_DURATION.allows)(text), "{text}");
        }
        for text in ["", "0", "+1s", ".5s", "5.s", "1us", "1ns", "1m0", "1mm", "m"] {
            assert!(!(FLUX_DURATION.allows)(text), "{text}");
        }
    }

    #[test]
    fn a_respelled_duration_is_equal() {
        assert!(are_equal("1m", "1m0s") && are_equal("1.1h", "1h6m0s"));
        assert!(!are_equal("1m", "61s") && !are_equal("soon", "soon"));
    }
}
