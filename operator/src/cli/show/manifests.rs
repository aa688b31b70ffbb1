//! The preview of a plan's manifests, for a terminal and for a report.

use super::diff::{add_entries, blocks_of};
use super::page::{Page, Tone};
use super::report::{ReportSection, SectionContent};
use crate::view::manifests::ManifestPreview;

/// A new CRD alone can have tens of thousands of lines.
const MAX_LINES: usize = 200;
const MAX_ALIGNED: usize = 32;

impl ManifestPreview {
    pub fn add_to(&self, page: &mut Page) {
        if self.components().is_empty() {
            return;
        }
        let mut rows = Vec::new();
        for component in self.components() {
            let tone = if component.not_previewed.is_some() { Tone::Waiting } else { Tone::Strong };
            rows.push([
                (tone, component.component.name().to_owned()),
                (Tone::Plain, component.summary()),
            ]);
            rows.extend(
                component
                    .details()
                    .into_iter()
                    .map(|text| [(Tone::Plain, String::new()), (Tone::Plain, text)]),
            );
        }
        page.table(&rows, &[MAX_ALIGNED]);
        page.line();
        let risks = Vec::from_iter(self.risks().into_iter().map(|(component, risk)| {
            [
                (Tone::Bad, format!("! {}", risk.kind)),
                (Tone::Strong, component.name().into()),
                (Tone::Plain, risk.message.clone()),
            ]
        }));
        if !risks.is_empty() {
            page.table(&risks, &[MAX_ALIGNED; 2]);
            page.line();
        }
        self.components()
            .iter()
            .for_each(|component| add_entries(&component.objects, MAX_LINES, page));
    }

    /// The components, and then the risks.
    pub fn leading_sections(&self) -> [ReportSection; 2] {
        let components = self
            .components()
            .iter()
            .map(|it| [it.component.name().into(), it.summary(), it.details().join(" ")]);
        let risks = self.risks().into_iter().map(|(component, risk)| {
            [risk.kind.to_string(), component.name().into(), risk.message.clone()]
        });
        [
            SectionContent::Table(["Component", "Objects", "Details"], components.collect())
                .essential(),
            SectionContent::Table(["Risk", "Component", "What"], risks.collect())
                .essential()
                .under(Some("Risks")),
        ]
    }

    pub fn objects_section(&self) -> ReportSection {
        let blocks = self.components().iter().flat_map(|component| blocks_of(&component.objects));
        SectionContent::Diffs(blocks.collect()).section().under(Some("Objects"))
    }
}
