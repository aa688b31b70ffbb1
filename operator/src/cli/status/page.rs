//! A report as a page: the chain, the tree, the causes.

use itertools::Itertools;
use platform_mesh_api::{ComponentState, PinStatus, Reason, RolloutState};
use platform_mesh_subroutines::object::Kind;

use crate::cli::show::{Page, Screen, Tone};
use crate::view::{ComponentRow, ConditionRow, Part, PartState, ProviderRow, StatusReport, short};

/// While everything installs, everything is a cause.
const MAX_CAUSES: usize = 3;
const MAX_HELD: usize = 8;

/// The reasons that are more than a wait.
const FAULTS: [Reason; 3] = [Reason::Error, Reason::InvalidInput, Reason::Contested];

/// The widest aligned name and version. With the state and a reason they fill 80 columns.
const NARROW_COLUMNS: [usize; 2] = [36, 9];
const WIDE_SCREEN: usize = 120;

/// How much of the tree is shown, from most to least.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Full,
    /// The objects are shown only for components that are not Ready.
    Folded,
    /// One line for each component that is not Ready.
    OpenOnly,
    CausesOnly,
}

impl StatusReport {
    pub(super) fn headline(&self) -> (Tone, String) {
        let (tone, state) = match &self.ready {
            Some(ready) if ready.is_done() => (Tone::Good, "Ready".to_owned()),
            Some(ready) if self.stalled && ready.is(Reason::Stopped) => {
                (Tone::Bad, "not Ready (Stalled)".to_owned())
            }
            Some(ready) => (step_mark(ready).0, format!("not Ready ({})", ready.reason)),
            None => (Tone::Waiting, "not Ready".to_owned()),
        };
        let ready =
            self.components.iter().filter(|row| row.status.state == ComponentState::Ready).count();
        let going_back =
            self.rollback_to.or(self.rollout.as_ref().and_then(|rollout| rollout.back_to));
        let facts = [
            Some(format!("{} is {state}", self.platform_mesh)),
            self.version.as_ref().map(|version| format!("version {version}")),
            self.revision.map(|number| format!("revision {number}")),
            self.rolled_back_to
                .map(|_| "rolled back".into())
                .or(going_back.map(|_| "rolling back".into())),
            (!self.components.is_empty())
                .then(|| format!("{ready}/{} components", self.components.len())),
        ];
        (tone, facts.into_iter().flatten().join(", "))
    }

    pub(super) fn page(&self, detail: Detail) -> Page {
        let mut page = Page::default();
        let (tone, headline) = self.headline();
        let (state, facts) =
            headline.split_at(headline.find(", ").map_or(headline.len(), |comma| comma + 2));
        page.line().push(tone, state).prose(facts);
        self.add_chain(&mut page, detail);
        self.add_rollout(&mut page, detail);
        self.add_tree(&mut page, detail);
        self.add_kept_objects(&mut page, detail);
        self.add_pins(&mut page, detail);
        self.add_providers(&mut page, detail);
        self.add_causes(&mut page);
        page
    }

    fn add_chain(&self, page: &mut Page, detail: Detail) {
        let is_shown = |step: &&ConditionRow| match detail {
            Detail::Full | Detail::Folded => true,
            Detail::OpenOnly => !step.is_done(),
            Detail::CausesOnly => false,
        };
        let row = |step: &ConditionRow| {
            let (tone, mark) = step_mark(step);
            let name = step.type_.trim_end_matches("Subroutine");
            [(tone, format!("{mark} {name}")), (Tone::Plain, step.message.clone())]
        };
        let rows: Vec<_> = self.chain.iter().filter(is_shown).map(row).collect();
        if !rows.is_empty() {
            page.line();
            page.table(&rows, &[]);
        }
    }

    fn add_rollout(&self, page: &mut Page, detail: Detail) {
        use RolloutState::{Done, Failed, Moving, Soaking, Waiting};
        let states = [
            (Done, Tone::Good),
            (Soaking, Tone::Waiting),
            (Moving, Tone::Waiting),
            (Failed, Tone::Bad),
            (Waiting, Tone::Faint),
        ];
        let row = |(state, tone)| {
            let members = self.components.iter().filter(|row| row.status.rollout == Some(state));
            let names = members.map(|row| row.status.name.as_str()).join(", ");
            (!names.is_empty()).then(|| [(tone, format!("{state:?}")), (Tone::Plain, names)])
        };
        let rows = Vec::from_iter(states.into_iter().filter_map(row));
        if !rows.is_empty() && detail != Detail::CausesOnly {
            page.line();
            page.table(&rows, &[]);
        }
    }

    fn add_tree(&self, page: &mut Page, detail: Detail) {
        let mut rows = Vec::new();
        for component in &self.components {
            let is_open = component.status.state != ComponentState::Ready;
            let (has_line, has_parts) = match detail {
                Detail::Full => (true, true),
                Detail::Folded => (true, is_open),
                Detail::OpenOnly => (is_open, false),
                Detail::CausesOnly => (false, false),
            };
            if has_line {
                rows.push(self.component_row(component));
            }
            let parts = component.objects.iter().enumerate().filter(|_| has_parts);
            rows.extend(
                parts.map(|(index, part)| part_row(part, index + 1 == component.objects.len())),
            );
        }
        if !rows.is_empty() {
            page.line();
            let is_narrow =
                Screen::of_stdout().columns.is_some_and(|columns| columns < WIDE_SCREEN);
            page.table(&rows, if is_narrow { &NARROW_COLUMNS } else { &[] });
        }
        for error in &self.unreadable {
            page.line().push(Tone::Waiting, "Not shown: ").prose(error);
        }
    }

    fn component_row(&self, component: &ComponentRow) -> [(Tone, String); 4] {
        let status = &component.status;
        let tone = match status.state {
            ComponentState::Ready => Tone::Good,
            ComponentState::Failed | ComponentState::Degraded | ComponentState::Contested => {
                Tone::Bad
            }
            _ => Tone::Waiting,
        };
        let is_at_home = status.namespace == self.platform_mesh.namespace();
        let name = if is_at_home { status.name.clone() } else { component.key().to_string() };
        // The row of an unready object already has the component's message.
        let is_explained = component.objects.iter().any(Part::is_open);
        let message = if is_explained { String::new() } else { status.message.clone() };
        let asked = status
            .desired_version
            .as_ref()
            .map(|version| format!("the input asks for {}", short(version)));
        let good = status
            .last_good_version
            .as_ref()
            .map(|version| format!("last ran well with {}", short(version)));
        let message = [Some(message).filter(|text| !text.is_empty()), asked, good]
            .into_iter()
            .flatten()
            .join("; ");
        [
            (Tone::Strong, name),
            (Tone::Plain, short(&status.version)),
            (tone, format!("{:?}", status.state)),
            (Tone::Plain, message),
        ]
    }

    fn add_kept_objects(&self, page: &mut Page, detail: Detail) {
        if self.kept_objects.is_empty() || !matches!(detail, Detail::Full | Detail::Folded) {
            return;
        }
        let rows =
            self.kept_objects.iter().map(|object| [object.to_string(), object.component.clone()]);
        let all = [["KEPT".into(), "DROPPED BY".into()]].into_iter().chain(rows);
        page.line();
        page.table(&Vec::from_iter(all.map(|row| row.map(|cell| (Tone::Plain, cell)))), &[]);
    }

    fn add_pins(&self, page: &mut Page, detail: Detail) {
        if self.pins.is_empty() || !matches!(detail, Detail::Full | Detail::Folded) {
            return;
        }
        let row = |pin: &PinStatus| {
            let offered = if pin.offered.is_empty() { "-".into() } else { short(&pin.offered) };
            let tone = if pin.offered == pin.version { Tone::Faint } else { Tone::Plain };
            [pin.resource.clone(), short(&pin.version), offered].map(|cell| (tone, cell))
        };
        let heading = ["PINNED", "TO", "OCM OFFERS"].map(|cell| (Tone::Plain, cell.to_owned()));
        page.line();
        page.table(&Vec::from_iter([heading].into_iter().chain(self.pins.iter().map(row))), &[]);
    }

    fn add_providers(&self, page: &mut Page, detail: Detail) {
        if self.providers.is_empty() || !matches!(detail, Detail::Full | Detail::Folded) {
            return;
        }
        let row = |provider: &ProviderRow| {
            let tone = match provider.reason.as_str() {
                reason if reason == Reason::Complete.as_str() => Tone::Good,
                reason if FAULTS.iter().any(|fault| fault.as_str() == reason) => Tone::Bad,
                _ => Tone::Waiting,
            };
            [
                (Tone::Strong, format!("{} {}", provider.kind, provider.name)),
                (tone, provider.phase.clone()),
                (Tone::Plain, provider.message.clone()),
            ]
        };
        page.line();
        page.table(&Vec::from_iter(self.providers.iter().map(row)), &[]);
    }

    fn add_causes(&self, page: &mut Page) {
        for cause in self.causes.iter().take(MAX_CAUSES) {
            page.line();
            page.line().push(Tone::Strong, "Cause: ").prose(&cause.what);
            if !cause.holds.is_empty() {
                let (named, others) = cause.holds.split_at(cause.holds.len().min(MAX_HELD));
                let more = if others.is_empty() {
                    String::new()
                } else {
                    format!(" and {} more", others.len())
                };
                page.line().push(Tone::Strong, "Holds: ").prose(named.join(", ") + more.as_str());
            }
            page.line().push(Tone::Strong, "To do: ").prose(&cause.remedy);
            if let Some(command) = &cause.command {
                page.line().push(Tone::Plain, format!("       {command}"));
            }
        }
        if let more @ 1.. = self.causes.len().saturating_sub(MAX_CAUSES) {
            page.line();
            page.line().prose(format!("And {more} more; -o yaml has them all."));
        }
    }
}

fn step_mark(step: &ConditionRow) -> (Tone, char) {
    if step.is_done() {
        (Tone::Good, '✓')
    } else if FAULTS.into_iter().any(|fault| step.is(fault)) {
        (Tone::Bad, '✗')
    } else {
        (Tone::Waiting, '·')
    }
}

fn part_row(part: &Part, is_last: bool) -> [(Tone, String); 4] {
    let branch = if is_last { "└─" } else { "├─" };
    let is_resource = part.kind == Kind::RESOURCE;
    let name = if is_resource { format!(" {}", part.object.name()) } else { String::new() };
    let (tone, state) = match part.state {
        PartState::Ready if is_resource => (Tone::Faint, "Resolved"),
        PartState::Ready => (Tone::Faint, "Ready"),
        PartState::Progressing if is_resource => (Tone::Waiting, "Resolving"),
        PartState::Progressing => (Tone::Waiting, "Progressing"),
        PartState::Pinned => (Tone::Waiting, "Pinned"),
        PartState::Suspended => (Tone::Waiting, "Suspended"),
        PartState::Failed => (Tone::Bad, "Failed"),
    };

    [
        (Tone::Faint, format!("{branch} {}{name}", part.kind)),
        (Tone::Faint, short(&part.version)),
        (tone, state.into()),
        // The whole message is under "Cause", where it has room.
        (Tone::Plain, part.reason.clone()),
    ]
}
