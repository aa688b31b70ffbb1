//! What standard output can show.

use std::io::{self, IsTerminal};

use terminal_size::{Height, Width, terminal_size_of};

#[derive(Clone, Copy)]
pub(crate) struct Screen {
    pub colour: bool,
    pub columns: Option<usize>,
    /// The screen's height, which is known only where the cursor can be moved.
    pub rows: Option<usize>,
}

impl Screen {
    pub const PIPE: Self = Self { colour: false, columns: None, rows: None };

    pub fn of_stdout() -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        if !io::stdout().is_terminal() || variable("TERM") == "dumb" {
            return Self::PIPE;
        }
        let (Width(columns), Height(rows)) =
            terminal_size_of(io::stdout()).unwrap_or((Width(80), Height(24)));
        Self {
            colour: variable("NO_COLOR").is_empty(),
            columns: Some(columns.into()),
            rows: Some(rows.into()),
        }
    }
}
