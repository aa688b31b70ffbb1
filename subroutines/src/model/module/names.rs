//! The names of the objects that belong to a Module.

use platform_mesh_api::MODULE_LABEL;

use crate::base::shortened;
use crate::object::{Key, Kind, ObjectRef};

/// Leaves room for a run's number, and for the suffix of a Pod, whose hostname has 63 characters.
const JOB_PREFIX_LENGTH: usize = 40;

/// The objects of the Module with this key, which are all in the Module's namespace.
#[derive(Clone, Copy)]
pub struct ModuleObjects<'a>(pub &'a Key);

impl ModuleObjects<'_> {
    pub fn record(self) -> ObjectRef {
        self.named(Kind::SECRET, &format!("{}-module", self.0.name()))
    }

    pub fn outputs(self) -> ObjectRef {
        self.named(Kind::SECRET, &format!("{}-outputs", self.0.name()))
    }

    /// Where OpenTofu's `kubernetes` backend keeps the state.
    pub(crate) fn state(self, workspace: &str) -> ObjectRef {
        self.named(Kind::SECRET, &format!("tfstate-{workspace}-{}", self.0.name()))
    }

    /// Where OpenTofu's `kubernetes` backend keeps the lock.
    pub(crate) fn lock(self, workspace: &str) -> ObjectRef {
        self.named(Kind::LEASE, &format!("lock-tfstate-{workspace}-{}", self.0.name()))
    }

    /// The name of a run's Job, and of the Secret with its request and its report. `series` keeps the name
    /// apart from the runs of a record that was lost.
    pub(super) fn job_name(self, number: u64, series: &str) -> String {
        format!("{}-{number}-{series}", shortened(self.0.name(), JOB_PREFIX_LENGTH))
    }

    /// The label selector for the Module's Jobs and Secrets.
    pub fn selector(self) -> String {
        format!("{MODULE_LABEL}={}", self.0.name())
    }

    pub(crate) fn named(self, kind: Kind, name: &str) -> ObjectRef {
        ObjectRef::new(kind, self.0.namespace(), name)
    }
}
