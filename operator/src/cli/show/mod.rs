//! Output: for a terminal, a pipe, or a program.

mod diff;
mod html;
mod manifests;
mod markdown;
mod page;
mod redrawn;
mod report;
mod screen;
pub(super) mod steps;

use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use platform_mesh_subroutines::base::yaml;
use serde::Serialize;

pub(super) use diff::{DiffFlags, blocks_of};
pub(super) use page::{Page, Tone};
pub(super) use redrawn::Redrawn;
pub(super) use report::{PostedReport, ReportSection, SectionContent};
pub(super) use screen::Screen;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Yaml,
}

/// The choices of `-o` for a command that prints only data.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum DataFormat {
    Yaml,
    Json,
}

/// The choices of `-o` for a plan.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum PlanFormat {
    Text,
    Markdown,
    Html,
    Json,
    Yaml,
}

impl PlanFormat {
    pub fn print(
        self,
        page: impl FnOnce() -> Page,
        report: impl FnOnce() -> PostedReport,
        data: impl FnOnce() -> serde_json::Value,
    ) -> Result<()> {
        match self {
            Self::Text => Ok(page().print()?),
            Self::Markdown => Ok(print(&report().markdown())?),
            Self::Html => Ok(print(&report().html())?),
            Self::Json => Format::Json.print(&data(), Page::default),
            Self::Yaml => Format::Yaml.print(&data(), Page::default),
        }
    }
}

impl From<DataFormat> for Format {
    fn from(format: DataFormat) -> Self {
        match format {
            DataFormat::Yaml => Self::Yaml,
            DataFormat::Json => Self::Json,
        }
    }
}

impl Format {
    /// The page for people, or the data for programs.
    pub fn text(self, data: &impl Serialize, page: impl FnOnce() -> Page) -> Result<String> {
        Ok(match self {
            Self::Text => page().text(Screen::of_stdout()),
            Self::Json => serde_json::to_string_pretty(data)? + "\n",
            Self::Yaml => yaml::to_string(&serde_json::to_value(data)?),
        })
    }

    pub fn print(self, data: &impl Serialize, page: impl FnOnce() -> Page) -> Result<()> {
        Ok(print(&self.text(data, page)?)?)
    }
}

/// Unlike `print!`, this does not panic when the reader has gone.
pub(crate) fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// Writes a line to standard error, so that it stays out of a pipe.
pub(super) fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", page::printable(text));
}
