//! The last checks before a release is written with a Helm release name and namespaces.

use serde_json::Value;

use super::courier::Delivery;
use super::report::{Reports, block};
use super::rivals::RecordLists;
use crate::model::claim::{HelmClaim, Rival};
use crate::model::content::Component;
use crate::model::managers::is_operator;
use crate::model::{adoption, flux, kinds, release};
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef, Owner, STAMP_ANNOTATION};
use crate::runtime::Blocked;

impl Delivery<'_> {
    /// The `new` releases whose Helm release nobody else has. Someone may have taken a Helm release
    /// since the plan, and an owner that has given a Helm release up is stopped only now.
    pub(super) async fn with_free_names(
        &self,
        new: Vec<(&Component, DesiredObject)>,
        reports: &mut Reports,
    ) -> Vec<DesiredObject> {
        let (mut free, mut claims, mut claiming) = (Vec::new(), Vec::new(), Vec::new());
        for (component, release) in new {
            match HelmClaim::of(component) {
                Some(claim) => {
                    claims.push(claim);
                    claiming.push(release);
                }
                None => free.push(release),
            }
        }
        let (mut all_rivals, mut lists) =
            (self.access.rivals(&claims).await.map(Vec::into_iter), RecordLists::default());
        for (claim, release) in claims.iter().zip(claiming) {
            let cleared = match &mut all_rivals {
                Ok(rivals) => {
                    self.clear(claim, rivals.next().unwrap_or_default(), &mut lists).await
                }
                Err(failure) => Err(failure.clone().into()),
            };
            match cleared {
                Ok(predecessor) => free.push(adoption::succeeding(release, predecessor.as_ref())),
                Err(blocked) => block(reports, &claim.release.key, blocked),
            }
        }
        free
    }

    /// Stops the rivals, if all of them have given the Helm release up. Returns the rival Application.
    async fn clear(
        &self,
        claim: &HelmClaim,
        mut rivals: Vec<Rival>,
        lists: &mut RecordLists,
    ) -> Result<Option<Key>, Blocked> {
        let (applier, release) = (self.access.applier, &claim.release);
        rivals.retain(|rival| rival.target() != *release);
        for rival in &rivals {
            let owner = self.requester.owner_of_rival(rival);
            if let Some(objection) = claim.objection_to(rival, &owner) {
                return Err(applier.conflict(objection));
            }
            if owner == Owner::Us {
                let message = format!(
                    "{release} is created once {} no longer has its Helm release",
                    rival.target()
                );
                return Err(Blocked::waiting(message));
            }
        }
        let records = self.access.helm_records(claim, lists).await?;
        if let Some(objection) = claim.objection_to_records(&rivals, &records) {
            return Err(applier.conflict(objection));
        }
        for rival in &rivals {
            self.supersede(rival, release).await?;
        }
        let mut superseded = rivals.iter().map(Rival::target);
        Ok(superseded.find(|target| target.kind == Kind::APPLICATION).map(|target| target.key))
    }

    /// `Ok` once a deletion of the rival would uninstall nothing.
    async fn supersede(&self, rival: &Rival, successor: &ObjectRef) -> Result<(), Blocked> {
        let target = rival.target();
        let request = |live: &Live| adoption::supersede(target.kind, live, successor);
        if let Some(request) = request(rival.live()).filter(|_| !rival.live().deleting) {
            self.ask(target.kind, rival.live(), request).await?;
        }
        match self.access.get(&target).await? {
            Some(live) if live.deleting || request(&live).is_some() => {
                Err(Blocked::waiting(format!("{successor} is created once {target} is stopped")))
            }
            _ => Ok(()),
        }
    }

    /// Fails if someone has moved the release by hand, and Flux has followed. Undoing the move would
    /// uninstall the release again, and no plan has said so.
    pub(super) fn check_not_moved(
        &self,
        component: &Component,
        target: &ObjectRef,
        live: &Live,
    ) -> Result<(), Blocked> {
        let moved = || {
            let is_third =
                |manager: &String| manager != "helm-controller" && !is_operator(live, manager);
            live.annotation(STAMP_ANNOTATION)
                .and(live.managers.iter().find(|manager| is_third(manager)))?;
            let found = release::installation_of(target.kind, live.json(), &Value::Null)?;
            let cause = found.reason_to_relocate(&component.installation()?)?;
            let status = flux::status::of(target.kind, kinds::rules(target.kind), live);
            let has_flux_followed = status.helm_release
                == Some(Key::new(&found.namespace, &found.name))
                && status.storage_namespace == found.storage_namespace;
            (has_flux_followed && !self.requester.has_asked_for(target, &found)).then_some(cause)
        };
        match (target.kind == Kind::HELM_RELEASE).then(moved).flatten() {
            None => Ok(()),
            Some(cause) => Err(self.access.applier.conflict(format!(
                "someone has moved {target} by hand, and Flux would uninstall it when {cause}; make \
                 that edit by hand too, or put the live value into the input"
            ))),
        }
    }
}
