//! A plan's changes, for a terminal and as Markdown.

use std::fmt::Write;

use clap::Args;
use similar::ChangeTag;

use super::page::{Page, Tone};
use crate::view::{ChangeKind, Diff, Hiding, Versions};

const HEADING: [&str; 3] = ["Component", "From", "To"];

#[derive(Args)]
pub(crate) struct DiffFlags {
    /// Also show the values that look secret
    #[arg(long)]
    show_secrets: bool,
}

impl DiffFlags {
    pub fn hiding(&self) -> Hiding {
        if self.show_secrets { Hiding::Nothing } else { Hiding::Secrets }
    }
}

impl Diff {
    /// Adds the versions and then each object, with an empty line after each.
    pub fn add_to(&self, page: &mut Page) {
        self.versions.add_to(page);
        for entry in &self.changes {
            let (sign, tone) = match entry.action {
                ChangeKind::Add => ('+', Tone::Good),
                ChangeKind::Change => ('~', Tone::Waiting),
                ChangeKind::Remove => ('-', Tone::Bad),
            };
            page.line().push(tone, sign).push(Tone::Strong, format!(" {}", entry.title));
            for (tag, text) in entry.lines() {
                let tone = match tag {
                    ChangeTag::Insert => Tone::Good,
                    ChangeTag::Delete => Tone::Bad,
                    ChangeTag::Equal => Tone::Faint,
                };
                page.line().push(tone, format!("  {tag} {text}"));
            }
            page.line();
        }
    }

    pub fn markdown(&self) -> String {
        let mut text = String::new();
        for entry in &self.changes {
            let verb = match entry.action {
                ChangeKind::Add => "Add",
                ChangeKind::Change => "Change",
                ChangeKind::Remove => "Remove",
            };
            let _ = write!(text, "**{verb}** {}\n\n", escaped(&entry.title));
            let lines: String =
                entry.lines().iter().map(|(tag, line)| format!("{tag} {line}\n")).collect();
            if !lines.is_empty() {
                // The fence is longer than any run of backticks in the values, so that no value can close it.
                let longest = lines.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                let fence = "`".repeat(longest.max(2) + 1);
                let _ = write!(text, "{fence}diff\n{lines}{fence}\n\n");
            }
        }
        text
    }
}

impl Versions {
    fn add_to(&self, page: &mut Page) {
        let rows = self.rows();
        if !rows.is_empty() {
            page.list(["COMPONENT", "FROM", "TO"], rows);
            page.line();
        }
    }

    pub fn markdown(&self) -> String {
        let line =
            |row: [String; 3]| format!("| {} |\n", row.map(|cell| escaped(&cell)).join(" | "));
        match self.rows().into_iter().map(line).collect::<String>().as_str() {
            "" => String::new(),
            rows => format!("{}| --- | --- | --- |\n{rows}\n", line(HEADING.map(String::from))),
        }
    }
}

/// Escapes text for Markdown, in which file names, paths and OCM's messages must stay text.
pub(crate) fn escaped(text: &str) -> String {
    text.chars()
        .flat_map(|c| ["\\`*_<>[]@|".contains(c).then_some('\\'), Some(c)])
        .flatten()
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_value_can_close_the_markdown_fence() {
        let change = (json!({"a": 1}), json!({"a": "x\n```\n"}));
        let markdown = Diff::default().with_controls(Some(change)).markdown();
        assert!(
            markdown.contains("\n````diff\n") && markdown.ends_with("\n````\n\n"),
            "{markdown}"
        );
    }
}
