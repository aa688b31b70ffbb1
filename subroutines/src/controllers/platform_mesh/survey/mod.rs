//! Gathers what a plan depends on. The controller and the `plan` command both go through here.

mod owners;

mod own_objects;
mod proposal;
mod resources;

pub(super) use owners::Survey;
pub(super) use proposal::{Surveyed, Unreadables};
