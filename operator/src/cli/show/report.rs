//! A plan as a document that is posted, before it is Markdown or HTML. All its texts are plain text.

use similar::ChangeTag;

pub(crate) struct PostedReport {
    pub title: String,
    pub sections: Vec<ReportSection>,
}

pub(crate) struct ReportSection {
    pub heading: Option<&'static str>,
    /// Where the report must be shortened, the essential sections get their room first.
    pub is_essential: bool,
    pub content: SectionContent,
}

pub(crate) enum SectionContent {
    Paragraphs(Vec<String>),
    /// The columns' headings, and the rows.
    Table([&'static str; 3], Vec<[String; 3]>),
    /// Each item with its title.
    List(Vec<(String, String)>),
    Diffs(Vec<DiffBlock>),
    /// A program's output.
    Verbatim(String),
    /// A Mermaid graph, which only Markdown shows.
    Graph(String),
}

pub(crate) struct DiffBlock {
    pub verb: &'static str,
    pub title: String,
    pub lines: Vec<(ChangeTag, String)>,
}

impl SectionContent {
    pub fn section(self) -> ReportSection {
        ReportSection { heading: None, is_essential: false, content: self }
    }

    pub fn essential(self) -> ReportSection {
        ReportSection { is_essential: true, ..self.section() }
    }
}

impl ReportSection {
    pub fn under(self, heading: Option<&'static str>) -> Self {
        Self { heading, ..self }
    }
}
