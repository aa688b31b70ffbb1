//! A whole report as one HTML file, which runs no script and loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use similar::ChangeTag;

use super::report::{DiffBlock, PostedReport, SectionContent};

const STYLE: &str = "
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem } h2 { font-size: 1.15rem; margin-top: 2rem }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { border-bottom: 1px solid #8884; padding: .3rem 1.2rem .3rem 0; text-align: left; vertical-align: top }
td:first-child { white-space: nowrap }
details { border: 1px solid #8884; border-radius: 6px; margin: .5rem 0 }
summary { cursor: pointer; padding: .4rem .7rem }
pre { margin: 0; padding: .5rem 0; overflow-x: auto; font-size: 13px }
pre > * { display: block; padding: 0 .7rem; text-decoration: none }
ins { background: #2ea04333 } del { background: #f8514933 } pre > span { opacity: .7 }
";
/// A longer diff starts folded.
const MAX_OPEN_LINES: usize = 60;

impl PostedReport {
    pub fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (self.title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (self.title) }
                    @for section in &self.sections {
                        @if let Some(content) = content(&section.content) {
                            @if let Some(heading) = section.heading { h2 { (heading) } }
                            (content)
                        }
                    }
                }
            }
        };
        page.into_string() + "\n"
    }
}

/// `None` if there is nothing to show.
fn content(content: &SectionContent) -> Option<Markup> {
    Some(match content {
        SectionContent::Paragraphs(all) if !all.is_empty() => {
            html! { @for text in all { p { (text) } } }
        }
        SectionContent::Table(heading, rows) if !rows.is_empty() => html! {
            table {
                tr { @for cell in heading { th { (cell) } } }
                @for row in rows { tr { @for cell in row { td { (cell) } } } }
            }
        },
        SectionContent::List(items) if !items.is_empty() => html! {
            ul { @for (title, text) in items { li { strong { (title) ": " } (text) } } }
        },
        SectionContent::Diffs(blocks) if !blocks.is_empty() => {
            html! { @for block in blocks { (diff(block)) } }
        }
        SectionContent::Verbatim(text) => html! { pre { (text) } },
        _ => return None,
    })
}

fn diff(DiffBlock { verb, title, lines }: &DiffBlock) -> Markup {
    html! {
        details open[(1..=MAX_OPEN_LINES).contains(&lines.len())] {
            summary { strong { (verb) } " " (title) }
            pre {
                @for (tag, line) in lines {
                    @match tag {
                        ChangeTag::Insert => ins { "+ " (line) },
                        ChangeTag::Delete => del { "- " (line) },
                        ChangeTag::Equal => span { "  " (line) },
                    }
                }
            }
        }
    }
}
