//! Reading a target's objects on behalf of one reconciled object.

use std::sync::Arc;

use super::target::Target;
use crate::model::content::Content;
use crate::model::flux::FluxVersion;
use crate::model::health::{Health, ReleaseObjects, State};
use crate::model::release;
use crate::object::{Kind, Live, ObjectRef, Undecodable};
use crate::runtime::Applier;
use crate::runtime::cluster::{Cluster, Failure};
use crate::settings::Tenant;

#[derive(Clone, Copy)]
pub(crate) struct TargetAccess<'a> {
    pub applier: &'a Applier,
    pub target: &'a Target,
    pub ocm: &'a Arc<Cluster>,
    /// Set if the reconciled object is in a tenant's namespace.
    pub tenant: Option<Tenant<'a>>,
}

impl<'a> TargetAccess<'a> {
    /// The cluster that has the Resources, sources or releases of this kind.
    pub fn cluster_with(self, kind: Kind) -> &'a Arc<Cluster> {
        if kind == Kind::RESOURCE { self.ocm } else { &self.target.controllers }
    }

    /// The next pass starts when the object changes.
    pub async fn get(self, target: &ObjectRef) -> Result<Option<Arc<Live>>, Failure> {
        self.applier.reader.get(self.cluster_with(target.kind), target).await
    }

    /// Like [`get`](Self::get), where a kind whose CRD is not installed has no objects.
    pub async fn get_if_installed(self, target: &ObjectRef) -> Result<Option<Arc<Live>>, Failure> {
        self.applier.reader.get_if_installed(self.cluster_with(target.kind), target).await
    }

    /// The version of Flux, if `content` has anything whose safeguards depend on that.
    pub async fn flux_for(self, content: &Content) -> FluxVersion {
        if !content.has_release_of(Kind::HELM_RELEASE) {
            return FluxVersion::default();
        }
        self.target.installed.flux(&self.target.controllers, self.applier.reader.signal()).await
    }

    /// Whether `content` has Applications, and their Argo CD is older than the operator needs.
    pub async fn has_old_argo_for(self, content: &Content) -> bool {
        let (target, signal) = (self.target, self.applier.reader.signal());
        content.has_release_of(Kind::APPLICATION)
            && target.installed.is_argo_old(&target.controllers, signal).await
    }

    /// Why a tenant may not drive the `live` release: the release has other rights than the tenant.
    pub(super) fn tenant_objection(
        self,
        release: &ObjectRef,
        live: &Live,
    ) -> Result<Option<String>, Undecodable> {
        let Some(tenant) = self.tenant else { return Ok(None) };
        Ok(tenant.objection_to(release, live.decode_named(release)?, self.target.remote.is_some()))
    }

    /// The health of a release; `None` if the release does not exist.
    pub(super) async fn read_health(self, target: &ObjectRef) -> Result<Option<Health>, Failure> {
        let kind = target.kind;
        let Some(live) = self.get(target).await? else { return Ok(None) };
        let source = match release::source_of(kind, &live) {
            Some(source) => self.get(&source).await?,
            None => None,
        };
        let objects =
            ReleaseObjects { kind, release: &live, source: source.as_deref(), helm_chart: None };
        let health = release::health(objects);

        // HelmCharts are watched only while one may explain a wait. Where RBAC leaves them out, the
        // wait has no cause.
        if health.state == State::Progressing
            && let Some(chart) = release::helm_chart_of(kind, &live)
            && let Ok(Some(chart)) = self.get(&chart).await
        {
            return Ok(Some(release::health(ReleaseObjects {
                helm_chart: Some(&chart),
                ..objects
            })));
        }
        Ok(Some(health))
    }
}
