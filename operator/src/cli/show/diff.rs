//! A plan's changes, for a terminal and for a report.

use clap::Args;
use similar::ChangeTag;

use super::page::{Page, Tone};
use super::report::{DiffBlock, ReportSection, SectionContent};
use crate::view::{ChangeKind, Diff, DiffEntry, Hiding};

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
        let rows = self.versions.rows();
        if !rows.is_empty() {
            page.list(["COMPONENT", "FROM", "TO"], rows);
            page.line();
        }
        add_entries(&self.changes, usize::MAX, page);
    }

    pub fn versions_section(&self) -> ReportSection {
        SectionContent::Table(["Component", "From", "To"], self.versions.rows()).section()
    }
}

/// Adds each entry with its first `max_lines` lines.
pub(super) fn add_entries(entries: &[DiffEntry], max_lines: usize, page: &mut Page) {
    for entry in entries {
        let (sign, tone) = match entry.action {
            ChangeKind::Add => ('+', Tone::Good),
            ChangeKind::Change => ('~', Tone::Waiting),
            ChangeKind::Remove => ('-', Tone::Bad),
        };
        page.line().push(tone, sign).push(Tone::Strong, format!(" {}", entry.title));
        let lines = entry.lines();
        for (tag, text) in lines.iter().take(max_lines) {
            let tone = match tag {
                ChangeTag::Insert => Tone::Good,
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Equal => Tone::Faint,
            };
            page.line().push(tone, format!("  {tag} {text}"));
        }
        if lines.len() > max_lines {
            page.line().push(
                Tone::Faint,
                format!("    ({} more lines, which `-o html` has)", lines.len() - max_lines),
            );
        }
        page.line();
    }
}

pub(crate) fn blocks_of(entries: &[DiffEntry]) -> impl Iterator<Item = DiffBlock> {
    entries.iter().map(|entry| DiffBlock {
        verb: match entry.action {
            ChangeKind::Add => "Add",
            ChangeKind::Change => "Change",
            ChangeKind::Remove => "Remove",
        },
        title: entry.title.clone(),
        lines: entry.lines(),
    })
}
