//! The revisions that one PlatformMesh has on record.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Unreadable;
use super::format::number_in;
use crate::model::content::Revision;
use crate::object::{Key, Live};

const KEPT: usize = 10;

/// Revision Secrets by number. The newest is the one in force: a rollback adds a copy.
pub struct History(BTreeMap<i64, Arc<Live>>);

impl History {
    /// Picks those of `mesh` from the revision Secrets of its namespace.
    pub fn new(mesh: &Key, secrets: impl IntoIterator<Item = Arc<Live>>) -> Self {
        Self(secrets.into_iter().filter_map(|s| Some((number_in(mesh, &s.key)?, s))).collect())
    }

    /// The numbers, oldest first.
    pub fn numbers(&self) -> impl DoubleEndedIterator<Item = i64> {
        self.0.keys().copied()
    }

    /// The highest number.
    pub fn newest(&self) -> Option<i64> {
        self.numbers().next_back()
    }

    /// The revision with that number; `None` if there is no such Secret.
    pub fn open(&self, number: i64) -> Option<Result<Revision, Unreadable>> {
        Some(Revision::from_secret(self.0.get(&number)?, number))
    }

    pub(crate) fn add(&mut self, number: i64, secret: Arc<Live>) {
        self.0.insert(number, secret);
    }

    pub(crate) fn secret(&self, number: i64) -> Option<&Arc<Live>> {
        self.0.get(&number)
    }

    /// The Secrets that are neither among the newest ten nor `protected`. One that a later
    /// release wrote is left alone.
    pub(crate) fn expired(&self, protected: &[Option<i64>]) -> impl Iterator<Item = &Arc<Live>> {
        let old = self.0.iter().rev().skip(KEPT).filter(|(n, _)| !protected.contains(&Some(**n)));
        old.filter(|(n, _)| !matches!(self.open(**n), Some(Err(Unreadable::NewerFormat(_)))))
            .map(|(_, secret)| secret)
    }
}
