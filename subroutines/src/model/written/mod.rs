//! From a source or release of a revision to the object that is written.
//!
//! What is added here follows from the live object and from the installed Flux. The additions wait
//! for no approval, and cause no Helm upgrade by themselves.

pub(crate) mod former_owners;
pub(crate) mod helm_takeover;
pub(crate) mod safeguards;
mod sync_guard;

use super::argo::sync_hold;
use super::flux::takeover::{self, Stage, Takeover};
use super::guard::{Protection, patches, pruning, scaling};
use super::inventory::Installer;
use crate::object::Key;
use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use self::former_owners::NoFormerOwners;
pub(crate) use self::former_owners::{FormerOwners, Written};
use self::safeguards::Safeguards;
use super::content::{Component, Content, helm_values};
use super::flux::FluxVersion;
use super::flux::first_install::FAILED_INSTALL;
use super::kinds::rules;
use super::managers::ownership;
use super::ocm::ImageFixes;
use super::{adoption, flux};
use crate::object::{DesiredObject, Kind, Live};

/// The fields that change with a release's status, after the release's content has been written.
pub(crate) const SAFEGUARD_FIELDS: [&[&str]; 8] = [
    sync_hold::FIELDS[0],
    sync_hold::FIELDS[1],
    pruning::FIELDS[0],
    pruning::FIELDS[1],
    &["spec", "install"],
    &["spec", "upgrade"],
    &["metadata", "annotations", FAILED_INSTALL],
    sync_guard::SYNC_OPTIONS,
];

/// What writing needs to know besides the component.
#[derive(Clone, Copy)]
pub(crate) struct Writing<'a> {
    pub flux: FluxVersion,
    /// `spec.pinChartDigests` is false.
    pub pulls_by_tag: bool,
    /// What the input asks for, if it is valid.
    pub input: Option<&'a Content>,
    /// Every change waits for approval.
    pub is_manual: bool,
    /// The source of the release is about to get another chart.
    pub has_new_chart: bool,
    /// Argo CD can hold a sync back, and the operator is there to check the objects.
    pub holds_syncs: bool,
}

impl Writing<'_> {
    /// The settings for a cluster that has a current Flux, and none of the objects.
    pub const FRESH: Writing<'static> = Writing {
        flux: FluxVersion::Current,
        pulls_by_tag: false,
        input: None,
        is_manual: false,
        has_new_chart: false,
        holds_syncs: false,
    };

    /// `object` is the source or the release of `component`.
    pub fn of(
        &self,
        component: &Component,
        object: &DesiredObject,
        live: Option<&Arc<Live>>,
        former_owners: &dyn FormerOwners,
    ) -> Written {
        let kind = object.target().kind;
        let supplemented = match (&component.supplements, live) {
            (None, _) if kind == Kind::OCI_REPOSITORY => self.held_at_its_digest(object, live),
            (Some(supplements), Some(live))
                if kind.is_release() && !supplements.images.is_empty() =>
            {
                with_image_fixes(object, &supplements.images, live)
            }
            _ => component.supplemented(object),
        };
        let object = adoption::kept_from_former_owner(supplemented, live.map(Arc::as_ref));
        let takeover =
            live.and_then(|live| Takeover::of(live)).filter(|_| kind == Kind::HELM_RELEASE);
        let object = helm_takeover::added_to(object, takeover.as_ref());
        let is_module =
            component.release.as_ref().is_some_and(|it| it.target().kind == Kind::MODULE);
        let object = match kind {
            Kind::HELM_RELEASE | Kind::KUSTOMIZATION => patches::added_to(
                &object,
                &self.protection_of(component, &object.target().key),
                live,
                self.has_new_chart,
            ),
            Kind::GIT_REPOSITORY | Kind::OCI_REPOSITORY if is_module => with_every_file(&object),
            Kind::APPLICATION => {
                let protection = self.protection_of(component, &object.target().key);
                let object = scaling::added_to(object, &protection, live);
                let object = pruning::kept_as_it_is(object, live.map(Arc::as_ref));
                if self.holds_syncs { sync_hold::added_to(&object, live) } else { object }
            }
            _ => object,
        };
        let live = live.map(Arc::as_ref);
        let Written { object, contest } = match kind {
            Kind::HELM_RELEASE => Written {
                object: self.safeguarded(component, &object, live, takeover),
                contest: None,
            },
            Kind::APPLICATION => sync_guard::guarded(&object, live, former_owners),
            _ => return Written { object, contest: None },
        };
        let predecessor = live.and_then(adoption::predecessor);
        Written { object: adoption::succeeding(object, predecessor.as_ref()), contest }
    }

    /// A kind that the input adds is guarded at once. Taking a kind off is a change like any other.
    pub fn protection_of<'c>(&self, component: &'c Component, key: &Key) -> Cow<'c, Protection> {
        match self
            .input
            .and_then(|input| input.enabled(key))
            .filter(|asked| asked.protect != component.protect)
        {
            Some(asked) => Cow::Owned(component.protect.widened_by(&asked.protect)),
            None => Cow::Borrowed(&component.protect),
        }
    }

    fn safeguarded(
        &self,
        component: &Component,
        release: &DesiredObject,
        live: Option<&Live>,
        takeover: Option<Takeover>,
    ) -> DesiredObject {
        let is_taking = |takeover: Takeover| {
            takeover.stage == Stage::Taking(helm_takeover::content_id(component))
        };
        let mut safeguards = Safeguards::new(self.flux, !component.removal.is_default())
            .taking_objects(takeover.map(is_taking));
        if let Some(live) = live {
            let status = flux::status::of(Kind::HELM_RELEASE, rules(Kind::HELM_RELEASE), live);
            safeguards = safeguards.observing(release, live, &status);
        }
        let object = safeguards.added_to(release);
        match live.and_then(|live| safeguards::to_reclaim(&object, live)) {
            Some(fields) => object.reclaiming(Some(fields.into())),
            None => object,
        }
    }

    /// A revision of version 0.1 has no digest. So the source gets the digest of the chart that it has
    /// pulled, or else the one that OCM gives for its tag.
    fn held_at_its_digest(
        &self,
        source: &DesiredObject,
        live: Option<&Arc<Live>>,
    ) -> DesiredObject {
        let asked = self.input.and_then(|input| input.components.get(&source.target().key));
        let verified = asked.and_then(|asked| asked.supplements.as_ref()?.chart_digest.clone());
        let may_add = !self.pulls_by_tag && (asked.is_none() || verified.is_some());
        // The input may be waiting for approval, so only an edit that needs none takes a digest away.
        let may_keep = !self.pulls_by_tag || self.is_manual;
        let is_asked_for = asked.is_some_and(|c| c.source.as_ref() == Some(source));
        let verified = verified.filter(|_| may_add && is_asked_for);
        let live = live.cloned().filter(|_| may_keep);
        source.amended(format!("held at {verified:?} {may_add} {may_keep}"), move |body| {
            let pulled = live.as_ref().and_then(|live| digest_of(live, &body["spec"], may_add));
            if let Some(digest) = pulled.or_else(|| verified.clone())
                && let Some(Value::Object(reference)) = body.pointer_mut("/spec/ref")
            {
                reference.entry("digest").or_insert(digest.into());
            }
        })
    }
}

/// The digest that a live OCIRepository names for the URL and the tag of `spec`, or with `or_pulled`
/// the digest that it has pulled for them.
fn digest_of(source: &Live, spec: &Value, or_pulled: bool) -> Option<String> {
    let found = source.decode::<Value>().ok()?["spec"].take();
    if (&found["url"], &found["ref"]["tag"]) != (&spec["url"], &spec["ref"]["tag"]) {
        return None;
    }
    let status = flux::status::of(Kind::OCI_REPOSITORY, &flux::RULES, source);
    let (tag, pulled) = status.artifact_revision.split_once('@').unzip();
    let pulled =
        pulled.filter(|_| or_pulled && status.is_observed && tag == spec["ref"]["tag"].as_str());
    found["ref"]["digest"].as_str().or(pulled).map(str::to_owned)
}

/// Any pattern replaces Flux's own, which leave out archives, pictures and more.
const IGNORE_ONLY_GIT: &str = ".git/";

fn with_every_file(source: &DesiredObject) -> DesiredObject {
    source.amended(IGNORE_ONLY_GIT, |body| {
        if body["spec"]["ignore"].is_null() {
            body["spec"]["ignore"] = IGNORE_ONLY_GIT.into();
        }
    })
}

/// The fixes would upgrade a release that runs without them, so they come with its next change.
fn with_image_fixes(
    release: &DesiredObject,
    fixes: &ImageFixes,
    live: &Arc<Live>,
) -> DesiredObject {
    let (was_written, fixes, live) = (release.was_written_to(live), fixes.clone(), live.clone());
    release.amended(fixes.digest().bytes(), move |body| {
        let found = live.decode::<Value>().unwrap_or_default();
        let is_unchanged = was_written || helm_values(&found) == helm_values(body);
        let mut renderers = found["spec"]["postRenderers"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|entry| !patches::is_ours(entry) && !takeover::is_post_renderer(entry));
        let has_these = renderers
            .clone()
            .next_back()
            .is_some_and(|last| Some(last) == fixes.post_renderer().as_ref());
        if is_unchanged && !has_these && !fixes.has_blank_in(&helm_values(&found)) {
            return;
        }
        let has_ours = renderers.any(ImageFixes::is_post_renderer);
        // The operator does not write to a list that someone has added by hand.
        let list = ownership(&live, &found).child("spec").child("postRenderers");
        let is_theirs =
            body["spec"]["postRenderers"].is_null() && !has_ours && list.other_manager().is_some();
        fixes.add_to(body);
        if is_theirs && let Some(spec) = body["spec"].as_object_mut() {
            spec.remove("postRenderers");
        }
    })
}

/// Takes out of a live object what only writing has added, as far as the object tells.
pub(crate) fn remove_additions(kind: Kind, object: &mut Value) {
    adoption::remove_annotations(object);
    match kind {
        Kind::HELM_RELEASE => {
            safeguards::remove_from(object);
            patches::remove_from(object, Installer::Helm);
            helm_takeover::remove_from(object);
        }
        Kind::GIT_REPOSITORY | Kind::OCI_REPOSITORY
            if object["spec"]["ignore"] == IGNORE_ONLY_GIT =>
        {
            crate::base::Path::of(["spec", "ignore"]).remove_from(object);
        }
        Kind::KUSTOMIZATION => patches::remove_from(object, Installer::Kustomize),
        Kind::APPLICATION => {
            sync_guard::remove_guard(object);
            pruning::remove_from(object);
            scaling::remove_from(object);
            sync_hold::remove_from(object);
        }
        _ => {}
    }
}

impl Content {
    /// Every source and release as it is written to an empty cluster, and the AppProject.
    pub fn as_written(&self) -> impl Iterator<Item = DesiredObject> {
        self.objects().map(|object| self.as_created(object))
    }

    /// An object of the content, as it is written where it does not exist yet.
    pub(crate) fn as_created(&self, object: &DesiredObject) -> DesiredObject {
        match self.components.get(&object.target().key) {
            Some(component) if object.target().kind != Kind::APP_PROJECT => {
                Writing::FRESH.of(component, object, None, &NoFormerOwners).object
            }
            _ => object.clone(),
        }
    }
}
