//! The steps of an ordered rollout, as a list and as a Mermaid graph.

use std::collections::BTreeMap;
use std::fmt::Write;

use itertools::Itertools;
use platform_mesh_subroutines::model::rollout::RolloutSteps;
use platform_mesh_subroutines::object::Key;

use super::{Page, ReportSection, SectionContent, Tone};

/// Mermaid draws no more than 500 edges, and nobody can read that many.
const MAX_GRAPH_PARTS: usize = 300;

fn titled(RolloutSteps { steps, removals, .. }: &RolloutSteps) -> Vec<(String, &[Key])> {
    let numbered =
        steps.iter().enumerate().map(|(index, step)| (format!("Step {}", index + 1), &step[..]));
    numbered.chain((!removals.is_empty()).then(|| ("Removed last".into(), &removals[..]))).collect()
}

fn names(components: &[Key]) -> String {
    components.iter().map(Key::name).join(", ")
}

pub(crate) fn add_to(steps: &RolloutSteps, page: &mut Page) {
    let row = |(title, components)| [(Tone::Strong, title), (Tone::Plain, names(components))];
    page.table(&Vec::from_iter(titled(steps).into_iter().map(row)), &[]);
    page.line();
}

pub(crate) fn sections(steps: &RolloutSteps) -> Vec<ReportSection> {
    let list = titled(steps).into_iter().map(|(title, components)| (title, names(components)));
    let all = [SectionContent::List(list.collect())]
        .into_iter()
        .chain(graph(steps).map(SectionContent::Graph));
    all.map(SectionContent::section).collect()
}

fn graph(steps: &RolloutSteps) -> Option<String> {
    let titled = titled(steps);
    // A name may be a Mermaid keyword, so it is only a label. No name has a character to escape.
    let all = titled.iter().flat_map(|(_, components)| *components);
    let ids: BTreeMap<&Key, usize> = all.zip(0..).collect();
    if ids.len() + steps.edges.len() > MAX_GRAPH_PARTS {
        return None;
    }
    let mut text = String::from("flowchart LR\n");
    for (index, (title, components)) in titled.iter().enumerate() {
        let _ = writeln!(text, "  subgraph s{index} [{title}]");
        for component in *components {
            let _ = writeln!(text, "    c{}[\"{}\"]", ids[component], component.name());
        }
        text += "  end\n";
    }
    for (earlier, later) in
        steps.edges.iter().filter_map(|(from, to)| ids.get(from).zip(ids.get(to)))
    {
        let _ = writeln!(text, "  c{earlier} --> c{later}");
    }
    for index in 1..titled.len() {
        let _ = writeln!(text, "  s{} -.-> s{index}", index - 1);
    }
    Some(text)
}
