//! `ProfileSubroutine`: read, merge, template and check the input.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use platform_mesh_api::{ConditionType, PlatformMeshSpec, Reason};

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::names::{NAMESPACE, OBJECT_NAME};
use crate::object::{Kind, Live, ObjectRef};
use crate::profile::{
    Blueprint, Directory, Input, OCM_CONFIGURATION, OCM_CONFIGURATION_KEY, PROFILE_KEY,
    profile_digest,
};
use crate::settings::Settings;
use crate::text::some_of;

pub(super) struct Profile;

const PROFILE_GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Memory {
    /// The latest input, and what was made of it.
    made: Option<(Version, Result<Arc<Blueprint>, Halt>)>,
    expected_until: Option<Instant>,
}

/// The PlatformMesh's generation, and the two ConfigMaps' versions.
type Version = (Option<i64>, u64, Option<u64>);

#[async_trait]
impl Subroutine for Profile {
    fn condition(&self) -> ConditionType {
        ConditionType::Profile
    }

    fn needs(&self) -> &'static [Need] {
        &[]
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let blueprint = read(pass).await;
        let known = pass.context.directories.lock().get(pass.key).cloned();
        let directory =
            blueprint.as_ref().map(|blueprint| blueprint.directory.clone()).ok().or(known);
        pass.context.publish(pass.key, directory.map(|d| d.suspended(pass.mesh.spec.suspend)));
        let blueprint = blueprint?;
        let warnings = some_of(blueprint.warnings(), "; ");
        pass.blueprint = Some(blueprint);
        Ok(Done(warnings))
    }
}

/// With delivery switched off, users' own Resources still go where the profile, if there is one,
/// puts releases.
pub(super) async fn publish_placement(pass: &mut Pass<'_>) {
    let placement = match read(pass).await {
        Ok(blueprint) => blueprint.directory.without_ownership(),
        Err(_) => Directory::empty(pass.key.namespace()),
    };
    pass.context.publish(pass.key, Some(Arc::new(placement)));
}

/// `kubectl apply` may create a PlatformMesh just before its profile, and `Stalled` would make
/// whoever waits for it give up.
fn missing(pass: &mut Pass<'_>, profile: &ObjectRef) -> Halt {
    let message = format!("the profile, {profile}, does not exist");
    if pass.mesh.status.is_none() {
        pass.memory.profile.expected_until.get_or_insert_with(|| Instant::now() + PROFILE_GRACE);
    }
    match pass.memory.profile.expected_until.filter(|until| Instant::now() < *until) {
        Some(until) => {
            pass.wake_at(until);
            Halt::waiting(message + " yet")
        }
        None => Halt::invalid(message),
    }
}

async fn read(pass: &mut Pass<'_>) -> Result<Arc<Blueprint>, Halt> {
    let (namespace, name) = pass.mesh.profile_location();
    for (field, text, rule) in [("namespace", &namespace, NAMESPACE), ("name", &name, OBJECT_NAME)]
    {
        if !(rule.allows)(text) {
            return Err(Halt::invalid(format!(
                "spec.profileConfigMap.{field}: must be {}",
                rule.expected
            )));
        }
    }
    let (reader, runtime) = (&pass.applier.reader, &pass.context.runtime);
    let profile = ObjectRef::new(Kind::CONFIG_MAP, &namespace, &name);
    let lowest = ObjectRef::new(Kind::CONFIG_MAP, pass.key.namespace(), OCM_CONFIGURATION);
    let (found, lowest) =
        futures::try_join!(reader.get(runtime, &profile), reader.get(runtime, &lowest))?;
    pass.observed_profile = Some(profile_digest([found.as_deref(), lowest.as_deref()]));
    let found = found.ok_or_else(|| missing(pass, &profile))?;

    let version =
        (pass.mesh.metadata.generation, found.version, lowest.as_ref().map(|live| live.version));
    if let Some((_, made)) =
        pass.memory.profile.made.as_ref().filter(|(known, _)| *known == version)
    {
        return made.clone();
    }
    pass.memory.profile.made = None;
    let (spec, settings) = (pass.mesh.spec.clone(), pass.context.settings.clone());
    let namespace = pass.key.namespace().to_owned();
    // Templates may take seconds, which must not stall the lease or other PlatformMeshes.
    let made = tokio::task::spawn_blocking(move || {
        make(&namespace, &spec, &found, lowest.as_deref(), &settings)
    });
    let made = made.await.map_err(|_| Halt::new(Reason::Error, "reading the profile panicked"))?;
    pass.memory.profile.made = Some((version, made.clone()));
    made
}

fn make(
    namespace: &str,
    spec: &PlatformMeshSpec,
    profile: &Live,
    lowest: Option<&Live>,
    settings: &Settings,
) -> Result<Arc<Blueprint>, Halt> {
    let text = |live: &Live, key| live.decode::<ConfigMap>().ok()?.data?.remove(key);
    let no_key = || Halt::invalid(format!("ConfigMap {} has no key {PROFILE_KEY}", profile.key));
    let input = Input {
        namespace,
        spec,
        profile: &text(profile, PROFILE_KEY).ok_or_else(no_key)?,
        ocm_configuration: &lowest
            .and_then(|live| text(live, OCM_CONFIGURATION_KEY))
            .unwrap_or_default(),
        settings,
    };
    Blueprint::new(input).map(Arc::new).map_err(|invalid| Halt::invalid(invalid.to_string()))
}
