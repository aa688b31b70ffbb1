//! Text with tones, laid out only once the screen is known.

use std::fmt::Display;

use clap::builder::styling::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::{Screen, print};

/// Below this width, wrapping would leave a column of single words.
const MIN_PROSE_WIDTH: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Waiting,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Waiting => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Line {
    spans: Vec<(Tone, String)>,
    /// The text after the spans. Only this text is wrapped, under its own start.
    prose: String,
}

impl Line {
    pub fn push(&mut self, tone: Tone, text: impl Display) -> &mut Self {
        self.spans.push((tone, printable(&text.to_string())));
        self
    }

    fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn prose(&mut self, text: impl Display) {
        self.prose = printable(&text.to_string().replace('\n', " "));
    }

    fn rows(&self, screen: Screen) -> Vec<Row> {
        let start: String = self.spans.iter().map(|(_, text)| text.as_str()).collect();
        let paint = |(tone, text): &(Tone, String)| {
            let style = if screen.colour { tone.style() } else { Style::new() };
            format!("{style}{text}{style:#}")
        };
        let mut rows =
            vec![Row { text: self.spans.iter().map(paint).collect(), width: start.width() }];
        let columns = screen.columns.unwrap_or(usize::MAX);
        // The branches of a tree go on beside the wrapped text.
        let under = |c| if matches!(c, '│' | '├') { '│' } else { ' ' };
        let is_cramped = start.width() + MIN_PROSE_WIDTH > columns;
        let indent: String =
            start.chars().map(under).take(if is_cramped { 6 } else { usize::MAX }).collect();
        let mut is_fresh = !is_cramped;
        for (index, word) in self.prose.split(' ').filter(|word| !word.is_empty()).enumerate() {
            let gap = if index == 0 { "" } else { " " };
            match rows.last_mut() {
                Some(row) if is_fresh || row.width + gap.len() + word.width() <= columns => {
                    row.text.extend([gap, word]);
                    row.width += gap.len() + word.width();
                }
                _ => rows.push(Row {
                    text: format!("{indent}{word}"),
                    width: indent.width() + word.width(),
                }),
            }
            is_fresh = false;
        }
        rows
    }
}

pub(super) struct Row {
    pub text: String,
    /// The row's width without the escape codes.
    pub width: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Page(Vec<Line>);

impl Page {
    /// Adds a line, which stays empty unless the caller fills it.
    pub fn line(&mut self) -> &mut Line {
        self.0.push_mut(Line::default())
    }

    /// Adds rows of cells in aligned columns. The last cell of each row is wrapped.
    ///
    /// A cell that is wider than its column's limit shifts only its own row.
    pub fn table<const N: usize>(&mut self, rows: &[[(Tone, String); N]], limits: &[usize]) {
        const GAP: usize = 2;
        let column_width = |column: usize| {
            let widths = rows.iter().map(|row| row[column].1.width());
            widths.filter(|width| limits.get(column).is_none_or(|limit| width <= limit)).max()
        };
        let widths: [usize; N] = std::array::from_fn(|column| column_width(column).unwrap_or(0));
        for row in rows {
            let line = self.line();
            let used =
                row.iter().rposition(|(_, text)| !text.is_empty()).map_or(0, |last| last + 1);
            let mut start = 0;
            for (column, (tone, text)) in row.iter().enumerate().take(used) {
                if column > 0 {
                    line.push(
                        Tone::Plain,
                        " ".repeat(usize::saturating_sub(start, line.width()).max(GAP)),
                    );
                }
                if column + 1 == N {
                    line.prose(text);
                } else {
                    line.push(*tone, text);
                }
                start += widths[column] + GAP;
            }
        }
    }

    /// Adds a table without tones.
    pub fn list<const N: usize>(
        &mut self,
        heading: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let rows = [heading.map(String::from)].into_iter().chain(rows);
        self.table(&Vec::from_iter(rows.map(|row| row.map(|cell| (Tone::Plain, cell)))), &[]);
    }

    pub(super) fn rows(&self, screen: Screen) -> Vec<Row> {
        self.0.iter().flat_map(|line| line.rows(screen)).collect()
    }

    pub fn text(&self, screen: Screen) -> String {
        self.rows(screen).iter().flat_map(|row| [row.text.trim_end(), "\n"]).collect()
    }

    pub fn print(&self) -> std::io::Result<()> {
        print(&self.text(Screen::of_stdout()))
    }
}

/// Names and messages come from a cluster, and must not be able to control the terminal.
pub(super) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wide_cell_does_not_widen_the_table() {
        let rows = [["a", "1", "x"], ["much-too-long", "2", "y"], ["abc", "3", ""]];
        let mut page = Page::default();
        page.table(&rows.map(|row| row.map(|cell| (Tone::Plain, cell.to_owned()))), &[5]);
        assert_eq!(page.text(Screen::PIPE), "a    1  x\nmuch-too-long  2  y\nabc  3\n");
    }

    #[test]
    fn prose_wraps_on_a_terminal_and_a_pipe_gets_plain_whole_lines() {
        let mut page = Page::default();
        page.line()
            .push(Tone::Bad, "├─ api ")
            .prose("waits for the Resource api-chart\n\x1b[2J to resolve");
        assert_eq!(
            page.text(Screen::PIPE),
            "├─ api waits for the Resource api-chart \u{fffd}[2J to resolve\n"
        );
        assert_eq!(
            page.text(Screen { colour: true, columns: Some(32), rows: None }),
            "\x1b[31m├─ api \x1b[0mwaits for the Resource\n│      api-chart \u{fffd}[2J to resolve\n"
        );
    }
}
