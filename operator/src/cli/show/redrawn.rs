//! A page that is drawn again in its place.

use std::io;

use super::{Page, Screen, print};

/// A page that is replaced where it stands, so that what was printed before it stays.
#[derive(Default)]
pub(crate) struct Redrawn {
    /// The widths of the drawn rows. After a resize, the rows take another number of lines.
    widths: Vec<usize>,
}

impl Redrawn {
    /// Draws the first of `pages` that fits, or else the top of the last.
    pub fn draw(&mut self, screen: Screen, pages: &[Page]) -> io::Result<()> {
        let room = screen.rows.unwrap_or(usize::MAX).saturating_sub(1);
        let mut rows = Vec::new();
        for page in pages {
            rows = page.rows(screen);
            if height(screen, rows.iter().map(|row| row.width)) <= room {
                break;
            }
        }
        let mut used = 0;
        rows.retain(|row| {
            used += height(screen, [row.width]);
            used <= room
        });
        let text: String = rows.iter().flat_map(|row| [&row.text, "\n"]).collect();
        print(&(self.eraser(screen) + text.as_str()))?;
        self.widths = rows.iter().map(|row| row.width).collect();
        Ok(())
    }

    pub fn erase(&mut self, screen: Screen) -> io::Result<()> {
        print(&self.eraser(screen))
    }

    fn eraser(&mut self, screen: Screen) -> String {
        match height(screen, self.widths.drain(..)) {
            0 => String::new(),
            // Erasing starts in column 2, because tmux saves a screen that is cleared from its corner.
            lines => format!("\x1b[{lines}F\x1b[2K\x1b[C\x1b[J\r"),
        }
    }
}

fn height(screen: Screen, widths: impl IntoIterator<Item = usize>) -> usize {
    let columns = screen.columns.unwrap_or(usize::MAX).max(1);
    widths.into_iter().map(|width| width.div_ceil(columns).max(1)).sum()
}
