//! A plan in words, as a report, and as data.

use itertools::Itertools;
use platform_mesh_api::{APPROVE_PLAN_ANNOTATION, ImpactType};
use platform_mesh_subroutines::go_operator;
use platform_mesh_subroutines::model::revision::{ApprovalCause, Decision, MAX_ROUTINE_IMPACTS};
use platform_mesh_subroutines::object::{Key, ObjectRef};
use serde_json::json;

use super::preview::Preview;
use super::show::{Page, PostedReport, SectionContent, Tone, blocks_of, steps};
use crate::view::manifests::{ComponentPreview, ManifestPreview};
use crate::view::{Diff, Hiding};

pub(super) const OTHER_PLAN: &str =
    "The operator is a moment behind, or runs with flags that this command needs too: see --help";

pub(super) struct PlanView<'a> {
    preview: &'a Preview,
    diff: Diff,
    /// The changes that `spec.rollbackTo` blocks.
    held_edit: Option<Diff>,
    manifests: Option<&'a ManifestPreview>,
}

impl<'a> PlanView<'a> {
    pub fn new(preview: &'a Preview, hiding: Hiding) -> Self {
        let diff = Diff::of(&preview.plan, hiding)
            .with_platform(preview.versions.clone())
            .with_controls(preview.controls.clone());
        let held_edit = preview.held_by_rollback.as_ref().map(|edit| Diff::of(edit, hiding));
        Self { preview, diff, held_edit, manifests: None }
    }

    pub fn with_manifests(self, manifests: Option<&'a ManifestPreview>) -> Self {
        Self { manifests, ..self }
    }

    fn has_news_in_manifests(&self) -> bool {
        self.manifests.is_some_and(|all| all.components().iter().any(ComponentPreview::has_news))
    }

    /// Whether there is a change, a blocked edit, or a component that the plan leaves out.
    pub fn has_news(&self) -> bool {
        !self.diff.is_empty()
            || !self.preview.plan.withdrawn.is_empty()
            || self.held_edit.is_some()
            || self.leaves_components_out()
            || self.has_news_in_manifests()
    }

    /// Whether the input asks for something that is not in the plan, and so has no preview.
    pub fn has_gaps(&self) -> bool {
        let keeps_failures_out = !self.preview.failures.is_empty()
            && !matches!(self.preview.decision, Decision::FailedBefore(_));
        self.leaves_components_out() || self.held_edit.is_some() || keeps_failures_out
    }

    fn leaves_components_out(&self) -> bool {
        let Preview { held, contested, slipped, held_moves, failed_trials, .. } = self.preview;
        !(held.is_empty()
            && contested.is_empty()
            && slipped.is_empty()
            && held_moves.is_empty()
            && failed_trials.is_empty())
    }

    fn id(&self) -> Option<&str> {
        let Preview { plan, decision, uncertainty, .. } = self.preview;
        let is_free_rollback =
            matches!(decision, Decision::Record(_)) && self.rollback_to().is_some();
        let can_be_approved = !plan.is_empty()
            && !is_free_rollback
            && !matches!(
                decision,
                Decision::KeepRollback(_) | Decision::Forbid { .. } | Decision::FailedBefore(_)
            );
        (uncertainty.is_none() && can_be_approved).then_some(&plan.id)
    }

    fn rollback_to(&self) -> Option<i64> {
        self.preview.description.mesh.spec.rollback_to
    }

    fn heading(&self) -> String {
        let Preview { description, against, .. } = self.preview;
        format!("{} from {}, against {against}", description.key, description.provenance())
    }

    fn summary(&self) -> String {
        let changes = match (self.id(), &self.held_edit) {
            (Some(id), _) => format!("{id}: {}", self.diff.summary()),
            (None, Some(edit)) => format!("Held by spec.rollbackTo: {}", edit.summary()),
            _ if self.leaves_components_out() => {
                format!("{} so far", self.diff.summary())
            }
            _ if self.diff.is_empty() && self.has_news_in_manifests() => {
                "No release changes, but what releases read in `valuesFrom` does".into()
            }
            _ => self.diff.summary(),
        };
        changes + &self.manifests.map(ManifestPreview::headline).unwrap_or_default()
    }

    /// What happens next, in sentences.
    fn notes(&self) -> Vec<String> {
        let Preview { description, plan, decision, held, contested, uncertainty, .. } =
            self.preview;
        let mut notes: Vec<String> = held
            .iter()
            .map(|(component, awaited)| {
                format!("Not in this plan: {component} waits for {awaited}.")
            })
            .collect();
        notes.extend(self.preview.failed_trials.iter().map(|resource| {
            format!("Not in this plan: OCM cannot resolve {resource}, so the component keeps the versions that it has.")
        }));
        notes.extend(
            contested.values().map(|why| format!("Contested, and not in this plan: {why}.")),
        );
        notes.extend(self.preview.slipped.iter().map(|(component, key)| {
            format!("Not in this plan: {component} stays unchanged until {key} is corrected.")
        }));
        for failure in
            self.preview.failures.iter().filter(|_| !matches!(decision, Decision::FailedBefore(_)))
        {
            let names = failure.components().map(Key::name).join(", ");
            notes.push(format!("Not in this plan: what revision {} brought for {names}, which has failed. `retry` tries that again.", failure.rollout()));
        }
        if !self.preview.held_moves.is_empty() {
            let names = self.preview.held_moves.iter().join(", ");
            notes.push(format!(
                "Not in this plan: the move of {names}, which would bring what has failed."
            ));
        }
        notes.extend(self.preview.halt.iter().map(|cause| format!("A rollout is halted: {cause}")));
        notes.extend(plan.withdrawn.iter().map(|component| {
            format!("{component} has not had its turn yet, and keeps what it runs.")
        }));
        if !self.preview.forced.is_empty() {
            notes.push(format!(
                "A subcommand has set {} on the cluster, and applying these files does not remove that. `rollback --clear` or `unpin` does.",
                self.preview.forced.join(", ")
            ));
        }
        if let Some(why) = uncertainty {
            notes.push(format!("The id cannot be known yet: {why}."));
        }
        match (decision, self.rollback_to()) {
            (Decision::Forbid { .. }, _) => {
                let refusal = |impact| format!("The plan {impact}, which `removal: Forbid` rules out.");
                notes.extend(plan.forbidden().map(refusal));
            }
            (Decision::FailedBefore(number), _) => notes.push(format!(
                "Revision {number} had this content, failed and was rolled back. The content is tried again only after `retry`."
            )),
            (Decision::AwaitApproval { cause, .. }, _) => notes.push(self.approval_note(*cause)),
            (_, Some(number)) if self.held_edit.is_some() => notes.push(format!(
                "spec.rollbackTo keeps revision {number} in force, so these changes wait until that field is removed."
            )),
            (_, Some(number)) => notes.push(format!(
                "spec.rollbackTo keeps revision {number} in force, and needs no approval."
            )),
            _ if plan.is_empty() => {}
            (Decision::Record(next), _) if next.is_approved() => notes.push("The input approves this plan.".into()),
            _ => notes.push("The plan needs no approval.".into()),
        }
        if self.preview.controls.is_some() {
            notes.push(
                "The change to what the operator may do counts at once, and needs no approval."
                    .into(),
            );
        }
        if description.mesh.spec.suspend {
            notes.push("spec.suspend holds every write.".into());
        }
        notes
    }

    fn approval_note(&self, cause: ApprovalCause) -> String {
        let is_rollback = self.rollback_to().is_some();
        let would_split = cause == ApprovalCause::Impact
            && !is_rollback
            && self.preview.waiting_id.as_deref() != self.id();
        let count =
            |type_| self.preview.plan.impacts.iter().filter(|impact| impact.type_ == type_).count();
        let impacts = [
            (ImpactType::Reinstall, "reinstall"),
            (ImpactType::Move, "move"),
            (ImpactType::Removal, "removal"),
            (ImpactType::Revocation, "revocation"),
        ];
        let mut impacts = impacts.into_iter().filter_map(|(type_, name)| match count(type_) {
            0 => None,
            1 => Some(name.to_owned()),
            many => Some(format!("{many} {name}s")),
        });
        let impacts = impacts.join(" and ");
        let only_removes = count(ImpactType::Removal) == self.preview.plan.impacts.len();
        let mut note = match cause {
            ApprovalCause::Deletion => "The plan waits, because it deletes data that no chart has any more. To keep that data, revert the edit, or set `removal: Keep`.".into(),
            _ if is_rollback => format!("The rollback needs approval for its {impacts}."),
            ApprovalCause::Manual => "The plan waits, because the mode is Manual.".into(),
            ApprovalCause::Takeover => {
                format!("The plan waits, because {}.", go_operator::WHY_A_PLAN_WAITS)
            }
            ApprovalCause::ManyImpacts if only_removes => {
                "The whole plan waits, because it removes many releases or all of them.".into()
            }
            ApprovalCause::ManyImpacts if self.preview.plan.impacts.len() > MAX_ROUTINE_IMPACTS => {
                format!("The whole plan waits, because of its {impacts}.")
            }
            ApprovalCause::ManyImpacts => {
                format!("The whole plan waits, because its {impacts} would affect every release.")
            }
            ApprovalCause::Impact if would_split && only_removes => {
                "The removal needs approval.".into()
            }
            ApprovalCause::Impact if only_removes => {
                "The plan waits, because it removes a release.".into()
            }
            ApprovalCause::Impact => format!("The plan needs approval for its {impacts}."),
        };
        if let Some(id) = self.id() {
            let place = if self.preview.needs_annotation {
                format!("the annotation {APPROVE_PLAN_ANNOTATION}")
            } else {
                "spec.approval.approvePlan".to_owned()
            };
            note += &format!(" To approve the plan, set {place} to {id}.");
        }
        if would_split {
            let held = if only_removes { "the removal" } else { "the rest" };
            let free = if only_removes { "other changes" } else { "updates" };
            note += &format!(
                " Without that in the same commit, any {free} go ahead and {held} waits under a new id."
            );
        }
        note
    }

    /// The changes and their counts.
    pub fn changes(&self) -> Page {
        let mut page = Page::default();
        page.line().prose(self.heading());
        page.line();
        self.manifests.iter().for_each(|manifests| manifests.add_to(&mut page));
        self.diff.add_to(&mut page);
        if let Some(edit) = &self.held_edit {
            edit.add_to(&mut page);
        }
        if let Some(order) = &self.preview.steps {
            steps::add_to(order, &mut page);
        }
        page.line().push(Tone::Strong, self.summary());
        page
    }

    pub fn page(&self) -> Page {
        let mut page = self.changes();
        for note in self.notes() {
            page.line().prose(note);
        }
        page
    }

    pub fn report(&self) -> PostedReport {
        let manifests = self.manifests.filter(|manifests| !manifests.components().is_empty());
        let mut sections =
            Vec::from_iter(manifests.into_iter().flat_map(ManifestPreview::leading_sections));
        sections.push(self.diff.versions_section());
        sections.extend(self.preview.steps.iter().flat_map(steps::sections));
        sections.push(
            SectionContent::Paragraphs([vec![self.heading() + "."], self.notes()].concat())
                .essential(),
        );
        sections.extend(manifests.map(ManifestPreview::objects_section));
        let releases = [&self.diff]
            .into_iter()
            .chain(&self.held_edit)
            .flat_map(|diff| blocks_of(&diff.changes));
        sections.push(
            SectionContent::Diffs(releases.collect())
                .section()
                .under(manifests.map(|_| "Sources and releases")),
        );
        PostedReport { title: self.summary(), sections }
    }

    pub fn data(&self) -> serde_json::Value {
        let Preview { description, base, decision, held, contested, .. } = self.preview;
        let mut data = json!(self.diff);
        data["platformMesh"] = json!(description.key);
        data["revision"] = json!(base);
        data["id"] = json!(self.id());
        data["needsApproval"] = json!(matches!(decision, Decision::AwaitApproval { .. }));
        data["forbidden"] = json!(matches!(decision, Decision::Forbid { .. }));
        if let Some(order) = &self.preview.steps {
            data["rollout"] = json!(order);
        }
        if let Decision::FailedBefore(number) = decision {
            data["failedAsRevision"] = json!(number);
        }
        data["heldByRollback"] = json!(self.held_edit);
        let entry = |(target, why): (&ObjectRef, _)| json!({"kind": target.kind.name(), "object": target.key, "message": why});
        data["contested"] = contested.iter().map(entry).collect();
        data["manifests"] = json!(self.manifests);
        data["unresolvable"] = json!(self.preview.failed_trials);
        data["slips"] = json!(self.preview.slipped);
        data["unresolved"] = json!(held.keys().collect::<Vec<_>>());
        data
    }
}
