//! `ProfileSubroutine`: reads, merges, templates and checks the input.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use platform_mesh_api::{ConditionType, PlatformMeshSpec};

use crate::base::{NAMESPACE, OBJECT_NAME, effort, some_of};
use crate::controllers::platform_mesh::env::Env;
use crate::model::profile::{
    Blueprint, Input, OCM_CONFIGURATION, OCM_CONFIGURATION_KEY, PROFILE_KEY, profile_digest,
    spec_objections,
};
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::{Blocked, Done, Finished, without_permit};
use crate::settings::Settings;

/// `kubectl apply` may create a PlatformMesh just before its profile, and `Stalled` would make
/// whoever waits for it give up.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// Reading one input may take half of the Pod's memory, so expensive inputs take turns.
static EXPENSIVE_READING: Mutex<()> = Mutex::new(());
/// An input that spends less than this needs no turn. The real profile spends about a quarter as much.
const CHEAP_READING: usize = 4 << 20;

pub(crate) struct ProfileOutput {
    pub blueprint: Result<Arc<Blueprint>, Blocked>,
    /// For `status.observedProfile`.
    pub digest: Option<String>,
}

#[derive(Default)]
pub(crate) struct ProfileMemory {
    /// The latest input, and what was made of it.
    cached: Option<(InputVersions, Result<Arc<Blueprint>, Blocked>)>,
    grace_ends: Option<Instant>,
}

/// The PlatformMesh's generation, and the versions of the two ConfigMaps.
type InputVersions = (i64, u64, Option<u64>);

pub(crate) async fn run(env: &Env<'_>, memory: &mut ProfileMemory) -> Finished<ProfileOutput> {
    let (digest, blueprint) = match ConfigMaps::read(env).await {
        Ok(found) => (Some(found.digest()), blueprint(env, found, memory).await),
        Err(blocked) => (None, Err(blocked)),
    };
    let outcome = blueprint.clone().map(|blueprint| Done(some_of(blueprint.warnings(), "; ")));
    let blueprint = blueprint.map_err(|_| Blocked::needs(ConditionType::Profile));
    Finished { output: ProfileOutput { blueprint, digest }, outcome }
}

struct ConfigMaps {
    target: ObjectRef,
    profile: Option<Arc<Live>>,
    ocm_configuration: Option<Arc<Live>>,
}

impl ConfigMaps {
    async fn read(env: &Env<'_>) -> Result<Self, Blocked> {
        let objections = env.tenant().map(|tenant| spec_objections(tenant, &env.mesh.spec));
        let refusal = |(path, why)| Blocked::invalid(format!("{path}: {why}"));
        Blocked::any_of(objections.into_iter().flatten().map(refusal))?;
        let (namespace, name) = env.mesh.profile_location();
        for (field, text, rule) in
            [("namespace", &namespace, NAMESPACE), ("name", &name, OBJECT_NAME)]
        {
            if !(rule.allows)(text) {
                let message = format!("spec.profileConfigMap.{field}: must be {}", rule.expected);
                return Err(Blocked::invalid(message));
            }
        }
        let (reader, runtime) = (&env.applier.reader, &env.context.runtime);
        let target = ObjectRef::new(Kind::CONFIG_MAP, &namespace, &name);
        let optional = ObjectRef::new(Kind::CONFIG_MAP, env.key().namespace(), OCM_CONFIGURATION);
        let (profile, ocm_configuration) =
            futures::try_join!(reader.get(runtime, &target), reader.get(runtime, &optional))?;
        Ok(Self { target, profile, ocm_configuration })
    }

    fn digest(&self) -> String {
        profile_digest([self.profile.as_deref(), self.ocm_configuration.as_deref()])
    }
}

async fn blueprint(
    env: &Env<'_>,
    ConfigMaps { target, profile, ocm_configuration }: ConfigMaps,
    memory: &mut ProfileMemory,
) -> Result<Arc<Blueprint>, Blocked> {
    let Some(profile) = profile else {
        let message = format!("the profile, {target}, does not exist");
        let Some(until) = memory.grace(env.mesh.status.is_none(), Instant::now()) else {
            return Err(Blocked::invalid(message));
        };
        env.wake_at(until);
        return Err(Blocked::waiting(message + " yet"));
    };
    let versions =
        (env.live.generation, profile.version, ocm_configuration.as_ref().map(|map| map.version));
    let outdated = memory.cached.take_if(|(known, _)| *known != versions);
    if let Some(((_, profile, optional), Ok(before))) = outdated
        && (profile, optional) == (versions.1, versions.2)
    {
        memory.cached = before.after_edit(&env.mesh.spec).map(|edited| (versions, Ok(edited)));
    }
    if let Some((_, made)) = &memory.cached {
        return made.clone();
    }
    let (spec, settings) = (env.mesh.spec.clone(), env.context.settings.clone());
    let namespace = env.key().namespace().to_owned();
    // Templates may take seconds, which must not stall the lease or other PlatformMeshes.
    let made = tokio::task::spawn_blocking(move || {
        in_turn(|| {
            make(&namespace, &spec, &profile, ocm_configuration.as_deref(), &settings).map(Arc::new)
        })
    });
    let made =
        without_permit(made).await.map_err(|_| Blocked::error("reading the profile panicked"))?;
    let made = made.and_then(|blueprint| match blueprint.first_module() {
        Some(key) if !env.context.settings.modules.enabled => {
            Err(Blocked::invalid(format!("{key}: needs the operator's flag --modules-enabled")))
        }
        _ => Ok(blueprint),
    });
    memory.cached = Some((versions, made.clone()));
    made
}

/// Runs `read`, which waits for other expensive readings once it turns out to be expensive itself.
fn in_turn<T>(read: impl FnOnce() -> T) -> T {
    let turn = Rc::new(OnceCell::new());
    let slot = turn.clone();
    effort::with_allowance(CHEAP_READING, move || drop(slot.set(EXPENSIVE_READING.lock())), read)
}

impl ProfileMemory {
    /// Until when a missing profile is only waited for. The time starts with a PlatformMesh that `is_new`.
    fn grace(&mut self, is_new: bool, now: Instant) -> Option<Instant> {
        if is_new {
            self.grace_ends.get_or_insert(now + GRACE_PERIOD);
        }
        self.grace_ends.filter(|until| now < *until)
    }
}

fn make(
    namespace: &str,
    spec: &PlatformMeshSpec,
    profile: &Live,
    ocm_configuration: Option<&Live>,
    settings: &Settings,
) -> Result<Blueprint, Blocked> {
    let no_key = || Blocked::invalid(format!("ConfigMap {} has no key {PROFILE_KEY}", profile.key));
    let profile = &text(profile, PROFILE_KEY)?.ok_or_else(no_key)?;
    let optional = ocm_configuration.map(|map| text(map, OCM_CONFIGURATION_KEY)).transpose()?;
    let ocm_configuration = &optional.flatten().unwrap_or_default();
    let input = Input { namespace, spec, profile, ocm_configuration, settings };
    Blueprint::new(input).map_err(|invalid| Blocked::invalid(invalid.to_string()))
}

fn text(config_map: &Live, key: &str) -> Result<Option<String>, Blocked> {
    let decoded: ConfigMap =
        config_map.decode_named(format_args!("ConfigMap {}", config_map.key))?;
    Ok(decoded.data.and_then(|mut data| data.remove(key)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::Category;

    #[test]
    fn only_an_expensive_input_waits_for_another() {
        let read = |profile: &str| {
            in_turn(|| {
                (crate::model::profile::tests::blueprint(profile), EXPENSIVE_READING.is_locked()).1
            })
        };
        let with = |value: &str| {
            format!("components: {{services: {{a: {{enabled: true, values: {{v: '{value}'}}}}}}}}")
        };
        assert!(!read(&with("{{ .baseDomain }}")));
        assert!(read(&with("{{ range 20000 }}{{ end }}")));
        assert!(!EXPENSIVE_READING.is_locked());
    }

    #[test]
    fn only_a_new_platform_mesh_waits_for_its_profile_and_not_for_long() {
        let (now, mut memory) = (Instant::now(), ProfileMemory::default());
        assert_eq!(memory.grace(false, now), None);
        assert_eq!(memory.grace(true, now), Some(now + GRACE_PERIOD));
        assert_eq!(memory.grace(false, now + GRACE_PERIOD / 2), Some(now + GRACE_PERIOD));
        assert_eq!(memory.grace(true, now + GRACE_PERIOD), None);
    }

    #[test]
    fn a_config_map_that_cannot_be_read_is_not_taken_for_an_empty_one() {
        let error = |profile: Value, optional: Value| {
            let [profile, optional] = [profile, optional].map(|data| {
                Live::from_value(&json!({"metadata": {"name": "a"}, "data": data})).unwrap()
            });
            let (spec, settings) = Default::default();
            make("home", &spec, &profile, Some(&optional), &settings)
                .err()
                .map(|blocked| blocked.category)
        };
        let profile = json!({PROFILE_KEY: "components: {services: {a: {enabled: true}}}"});
        assert_eq!(error(profile.clone(), json!({})), None);
        assert_eq!(error(profile, json!([])), Some(Category::Error));
        assert_eq!(error(json!({}), json!({})), Some(Category::InvalidInput));
    }
}
