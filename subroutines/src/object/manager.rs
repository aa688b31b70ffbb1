//! Field managers. Objects carry no owner label, so these names tell who wrote what.

use super::{Key, Kind, Live};
use crate::base::shortened;

const PROGRAM: &str = "platform-mesh-operator";
const MAX_LENGTH: usize = 128;

/// The field manager of the writes that are made for the object `key` of `kind`. The name has no
/// UID, so that a new object of the same name adopts what the old object left.
pub(crate) fn manager_of(kind: Kind, key: &Key) -> String {
    shortened(&format!("{PROGRAM}{}/{key}", qualifier(kind).concat()), MAX_LENGTH)
}

/// The part of a manager's name that tells kinds apart. The managers of PlatformMeshes have no such
/// part, because users' objects already carry those names.
fn qualifier(kind: Kind) -> [&'static str; 2] {
    if kind == Kind::PLATFORM_MESH { ["", ""] } else { [".", kind.name()] }
}

impl Kind {
    /// Whether `manager` writes for some object of this kind.
    pub(crate) fn has_manager(self, manager: &str) -> bool {
        let mut parts = [PROGRAM].into_iter().chain(qualifier(self)).chain(["/"]);
        parts.try_fold(manager, |rest, part| rest.strip_prefix(part)).is_some()
    }
}

impl Live {
    /// Whether any controller of this program has written the object.
    pub(crate) fn has_manager_of_this_program(&self) -> bool {
        self.managers.iter().any(|manager| manager.starts_with(PROGRAM))
    }

    /// The object's field managers that write for some object of `kind`.
    pub(crate) fn managers_for(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.managers.iter().map(String::as_str).filter(move |manager| kind.has_manager(manager))
    }

    pub(crate) fn has_manager(&self, manager: &str) -> bool {
        self.managers.iter().any(|own| own == manager)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_meshs_manager_keeps_its_released_name() {
        let manager = manager_of(Kind::PLATFORM_MESH, &Key::new("system", "shop"));
        assert_eq!(manager, "platform-mesh-operator/system/shop");
    }

    #[test]
    fn objects_of_one_name_and_different_kinds_have_different_managers() {
        let own = |name| Kind::new("core.platform-mesh.io/v1alpha1", name, "", true);
        let kinds = [Kind::PLATFORM_MESH, own("Provider"), own("ProviderSet"), own("Module")];
        for key in [Key::new("system", "shop"), Key::new("", "a"), Key::new("a", &"b".repeat(253))]
        {
            for kind in kinds {
                let manager = manager_of(kind, &key);
                let claimants: Vec<_> =
                    kinds.iter().filter(|kind| kind.has_manager(&manager)).collect();
                assert_eq!(claimants, [&kind], "{manager}");
                assert!(manager.len() <= MAX_LENGTH);
            }
        }
    }
}
