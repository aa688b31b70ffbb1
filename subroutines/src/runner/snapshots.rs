//! Takes and reads the snapshots of a Module's state.

use platform_mesh_api::{MODULE_LABEL, StateMark};

use super::RunStep;
use super::cipher::StateCipher;
use super::namespace::RunNamespace;
use crate::base::is_object_name;
use crate::model::module::{
    MAX_SECRET, ModuleObjects, PulledState, RunReport, RunResult, STATE_KEY, Snapshot, StateHeader,
    data_of, gunzip,
};
use crate::object::{Key, Kind, Live};

/// Ten snapshots of a larger state would burden etcd. Such a state is in a backend of the module's own.
const LARGEST_ROUTINE_SNAPSHOT: usize = 4 * MAX_SECRET;

#[derive(Clone, Copy)]
pub(super) struct SnapshotStore<'a> {
    pub namespace: &'a RunNamespace,
    pub module: &'a Key,
}

impl SnapshotStore<'_> {
    /// A routine snapshot. With a `cipher`, the state has been read through OpenTofu, which has decrypted it.
    pub async fn take(
        &self,
        packed: &[u8],
        cipher: Option<&StateCipher<'_>>,
        report: &mut RunReport,
    ) -> RunStep<()> {
        let pulled = cipher.and_then(|_| PulledState::read(gunzip(packed)));
        let essence = pulled.map(|state| state.without_check_results());
        let name = Snapshot::name_of(
            self.module,
            essence.as_deref().unwrap_or(packed),
            mark(packed).as_ref(),
        );
        if packed.len() > LARGEST_ROUTINE_SNAPSHOT || report.snapshots.contains(&name) {
            return Ok(());
        }
        // Someone may have deleted a snapshot that is on record.
        if self.secret(&name).await?.is_some() {
            report.snapshots.push(name);
            return Ok(());
        }
        let stored = match cipher {
            Some(cipher) => &cipher.seal(packed).await?,
            None => packed,
        };
        if stored.len() > LARGEST_ROUTINE_SNAPSHOT {
            return Ok(());
        }
        self.create(name, stored, mark(packed), report).await
    }

    /// A snapshot of a state as it is, whatever its size. Returns the snapshot's name.
    pub async fn take_whole(&self, packed: &[u8], report: &mut RunReport) -> RunStep<String> {
        let name = Snapshot::name_of(self.module, packed, mark(packed).as_ref());
        self.create(name.clone(), packed, mark(packed), report).await.map(|()| name)
    }

    /// `None` if the Module has no such snapshot.
    pub async fn read(&self, name: &str) -> RunStep<Option<Vec<u8>>> {
        let Some(first) = self.secret(name).await? else { return Ok(None) };
        let mut packed = data_of(&first).remove(STATE_KEY).unwrap_or_default();
        for part in Snapshot::further_parts(&first) {
            let bytes =
                self.secret(part).await?.and_then(|secret| data_of(&secret).remove(STATE_KEY));
            let missing =
                || RunResult::Refused(format!("the snapshot {name} lacks its Secret {part}"));
            packed.extend(bytes.ok_or_else(missing)?);
        }
        Ok(Some(packed))
    }

    /// Oldest first.
    pub async fn list(&self) -> RunStep<Vec<Snapshot>> {
        let secrets = self.namespace.secrets(&ModuleObjects(self.module).selector()).await;
        Ok(Snapshot::all_in(&secrets.map_err(RunResult::Failed)?))
    }

    /// The snapshots in which anyone can read the state.
    pub async fn plain_ones(&self) -> RunStep<Vec<String>> {
        let mut plain = Vec::new();
        for Snapshot { name, .. } in self.list().await? {
            let header = self
                .read(&name)
                .await
                .ok()
                .flatten()
                .and_then(|packed| StateHeader::of(&packed).ok());
            plain.extend(header.filter(|header| !header.is_encrypted).map(|_| name));
        }
        Ok(plain)
    }

    async fn create(
        &self,
        name: String,
        packed: &[u8],
        state: Option<StateMark>,
        report: &mut RunReport,
    ) -> RunStep<()> {
        for secret in Snapshot::secrets(self.module, &name, packed, state.as_ref()) {
            self.namespace.create(&secret).await.map_err(RunResult::Failed)?;
        }
        report.snapshots.push(name);
        Ok(())
    }

    async fn secret(&self, name: &str) -> RunStep<Option<Live>> {
        if !is_object_name(name) {
            return Ok(None);
        }
        let secret =
            self.namespace.get(&ModuleObjects(self.module).named(Kind::SECRET, name)).await;
        Ok(secret
            .map_err(RunResult::Failed)?
            .filter(|live| live.label(MODULE_LABEL) == Some(self.module.name())))
    }
}

fn mark(packed: &[u8]) -> Option<StateMark> {
    StateHeader::of(packed).ok().map(|header| header.mark)
}
