//! A report as Markdown that fits into a comment.

use itertools::Itertools;

use super::page::printable;
use super::report::{DiffBlock, PostedReport, ReportSection, SectionContent};

/// GitHub's limit is in characters, and no character is shorter than a byte.
const MAX_BYTES: usize = 65_536;
/// The room that each section keeps for its heading and for the note on what it leaves out.
const ROOM_FOR_A_NOTE: usize = 200;
const MAX_TEXT: usize = 4000;
const MAX_DIFF_LINES: usize = 200;

/// A section as the pieces that can be left out one by one.
struct MarkdownSection<'a> {
    section: &'a ReportSection,
    start: String,
    pieces: Vec<String>,
    is_kept: Vec<bool>,
}

impl PostedReport {
    pub fn markdown(&self) -> String {
        let title = format!("### {}\n\n", escaped(&self.title));
        let mut sections = Vec::from_iter(self.sections.iter().map(MarkdownSection::of));
        let mut room = MAX_BYTES.saturating_sub(title.len() + ROOM_FOR_A_NOTE * sections.len());
        // No essential section may crowd out another.
        let share = room / sections.iter().filter(|it| it.section.is_essential).count().max(1);
        for (is_essential, limit) in [(true, share), (true, usize::MAX), (false, usize::MAX)] {
            for section in sections.iter_mut().filter(|it| it.section.is_essential == is_essential)
            {
                room -= section.keep(limit.min(room));
            }
        }
        let all: String =
            [title].into_iter().chain(sections.iter().map(MarkdownSection::text)).collect();
        all.trim_end().to_owned() + "\n"
    }
}

impl<'a> MarkdownSection<'a> {
    fn of(section: &'a ReportSection) -> Self {
        let row = |cells: [&str; 3]| format!("| {} |\n", cells.map(escaped).join(" | "));
        let mut start =
            section.heading.map(|heading| format!("#### {heading}\n\n")).unwrap_or_default();
        let pieces: Vec<String> = match &section.content {
            SectionContent::Paragraphs(all) => {
                all.iter().map(|text| escaped(text) + "\n\n").collect()
            }
            SectionContent::Table(heading, rows) => {
                start += &(row(*heading) + "| --- | --- | --- |\n");
                rows.iter().map(|cells| row(cells.each_ref().map(String::as_str))).collect()
            }
            SectionContent::List(items) => items
                .iter()
                .map(|(title, text)| format!("- **{}:** {}\n", escaped(title), escaped(text)))
                .collect(),
            SectionContent::Diffs(blocks) => blocks.iter().map(diff_block).collect(),
            // Nothing in the text can end an indented block.
            SectionContent::Verbatim(text) => {
                let lines =
                    text.trim_matches('\n').split(['\n', '\r']).filter(|_| !text.is_empty());
                lines.map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect()
            }
            SectionContent::Graph(graph) => vec![format!("```mermaid\n{graph}```\n\n")],
        };
        Self { section, start, is_kept: vec![false; pieces.len()], pieces }
    }

    /// Keeps further pieces within `room`, and returns their size. Only a diff may be skipped for a later, smaller one.
    fn keep(&mut self, room: usize) -> usize {
        let mut used = 0;
        for (piece, is_kept) in
            self.pieces.iter().zip(&mut self.is_kept).filter(|(_, is_kept)| !**is_kept)
        {
            *is_kept = used + piece.len() <= room;
            used += if *is_kept { piece.len() } else { 0 };
            if !*is_kept && !matches!(self.section.content, SectionContent::Diffs(_)) {
                break;
            }
        }
        used
    }

    fn text(&self) -> String {
        if self.pieces.is_empty() {
            return String::new();
        }
        let kept = self
            .pieces
            .iter()
            .zip(&self.is_kept)
            .filter(|(_, is_kept)| **is_kept)
            .map(|(piece, _)| piece);
        let text =
            format!("{}{}", self.start, kept.format("")).trim_end_matches('\n').to_owned() + "\n\n";
        match self.is_kept.iter().filter(|is_kept| !**is_kept).count() {
            0 => text,
            count => format!(
                "{text}*Left out to fit a comment: {count} more. `-o html` has the whole plan.*\n\n"
            ),
        }
    }
}

fn diff_block(DiffBlock { verb, title, lines }: &DiffBlock) -> String {
    let title = format!("**{verb}** {}\n\n", escaped(title));
    let mut body: String = lines
        .iter()
        .take(MAX_DIFF_LINES)
        .map(|(tag, line)| format!("{tag} {}\n", printable(line)))
        .collect();
    if lines.len() > MAX_DIFF_LINES {
        body += &format!("  ({} more lines)\n", lines.len() - MAX_DIFF_LINES);
    }
    // The fence is longer than any run of backticks in the values, so that no value can close it.
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    if body.is_empty() { title } else { format!("{title}{fence}diff\n{body}{fence}\n\n") }
}

/// File names, paths and the messages of other programs must stay text, and on one line.
fn escaped(text: &str) -> String {
    let text =
        platform_mesh_subroutines::base::clipped(printable(&text.replace('\n', " ")), MAX_TEXT);
    text.chars()
        .flat_map(|c| ["\\`*_<>[]@|".contains(c).then_some('\\'), Some(c)])
        .flatten()
        .collect()
}

#[cfg(test)]
mod tests {
    use similar::ChangeTag;

    use super::*;

    fn diff(line: &str, lines: usize) -> DiffBlock {
        DiffBlock {
            verb: "Add",
            title: "object".into(),
            lines: vec![(ChangeTag::Insert, line.into()); lines],
        }
    }

    #[test]
    fn no_value_can_close_the_fence_or_leave_its_cell() {
        let row = ["a|b\n# c".into(), "@all".into(), "<img>".into()];
        let sections = vec![
            SectionContent::Table(["", "", ""], vec![row]).section(),
            SectionContent::Diffs(vec![diff("```", 1)]).section(),
        ];
        let markdown = PostedReport { title: "plan".into(), sections }.markdown();
        assert!(markdown.contains("\n| a\\|b # c | \\@all | \\<img\\> |\n"), "{markdown}");
        assert!(markdown.ends_with("\n````diff\n+ ```\n````\n"), "{markdown}");
    }

    #[test]
    fn a_huge_report_fits_and_keeps_the_start_of_each_essential_section() {
        let many =
            |word: &str| Vec::from_iter((0..5000).map(|n| (format!("{word}{n}"), "ü".repeat(20))));
        let sections = vec![
            SectionContent::Diffs(vec![diff("x", 10_000), diff("y", 1)]).section(),
            SectionContent::List(many("component")).essential(),
            SectionContent::List(many("risk")).essential(),
            SectionContent::Paragraphs(vec!["approve it".into()]).essential(),
        ];
        let markdown = PostedReport { title: "plan-1".into(), sections }.markdown();
        assert!((60_000..=MAX_BYTES).contains(&markdown.len()), "{}", markdown.len());
        for kept in
            ["### plan-1\n", "component300:", "risk300:", "approve it", "Left out to fit a comment"]
        {
            assert!(markdown.contains(kept), "{kept}");
        }
    }
}
