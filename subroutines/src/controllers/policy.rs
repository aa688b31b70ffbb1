//! What the runtime is told about a platform's kinds, since it knows none of them.

use crate::model::claim::places_of;
use crate::model::kinds::{self, is_delivered};
use crate::model::managers::{is_from_a_platform, is_operator, was_written_by_the_operator};
use crate::object::Kind;
use crate::runtime::WritePolicy;
use crate::runtime::cluster::CachePolicy;

pub(crate) const CACHE_POLICY: CachePolicy = CachePolicy {
    // A cluster has too many Secrets and ConfigMaps to watch them all.
    is_watched_whole: |kind| {
        is_delivered(kind)
            || matches!(
                kind,
                Kind::RESOURCE
                    | Kind::OCM_COMPONENT
                    | Kind::OCM_REPOSITORY
                    | Kind::HELM_CHART
                    | Kind::PLATFORM_MESH
            )
    },
    // On a shared cluster, most releases belong to other people.
    keeps: |kind, live| {
        let is_all_ours = !is_delivered(kind) || kind == Kind::MODULE;
        is_all_ours || is_from_a_platform(live) || live.has_manager_of_this_program()
    },
    terms: places_of,
    is_input: |kind| kind == Kind::CONFIG_MAP,
    ..CachePolicy::DEFAULT
};

pub(super) const WRITE_POLICY: WritePolicy = WritePolicy {
    rules: kinds::rules,
    is_own_manager: is_operator,
    has_written: was_written_by_the_operator,
};
