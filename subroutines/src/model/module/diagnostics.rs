//! What a status may say about OpenTofu's errors. An error's details quote code and values, so the status has
//! only the first error's heading and place.

use serde_json::{Value, json};

use crate::object::Rules;
use crate::object::redact::controller_message;

const RULES: Rules = Rules { sensitive: &["/hidden"], ..Rules::DEFAULT };

/// A provider can put anything into a heading, so every value of `hidden` is redacted.
pub(crate) fn summary_of(diagnostics: &str, hidden: &Value) -> String {
    // Some commands print a plain sentence, such as "Error refreshing state: ...".
    let is_error = |line: &&str| line.starts_with("Error") || line.starts_with("Failed to ");
    let mut lines = diagnostics.lines().skip_while(|line| !is_error(line));
    let Some(heading) = lines.next().map(|line| line.trim_start_matches("Error: ")) else {
        return "OpenTofu printed no error".into();
    };
    // OpenTofu 1.12 has the cause in the details, and 1.11 in the same line.
    let cause = lines.clone().skip(1).take_while(|line| !line.is_empty());
    let heading = match heading {
        "Error loading state" | "Error refreshing state" => {
            format!("{heading}: {}", Vec::from_iter(cause).join(" "))
        }
        _ => heading.to_owned(),
    };
    let heading = controller_message(&heading, &RULES, &json!({"hidden": hidden}));
    let place = lines.take(4).find_map(|line| {
        let (file, rest) = line.strip_prefix("  on ")?.split_once(" line ")?;
        let number: u32 = rest.split([':', ',']).next()?.parse().ok()?;
        Some(format!(" ({file} line {number})"))
    });
    heading + &place.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_cannot_be_read_names_its_cause_with_either_version() {
        for printed in [
            "Error refreshing state: decryption failed for all methods\n",
            "\nError: Error refreshing state\n\ndecryption failed for\nall methods\n\nmore\n",
        ] {
            let summary = summary_of(printed, &Value::Null);
            assert_eq!(summary, "Error refreshing state: decryption failed for all methods");
        }
    }
}
