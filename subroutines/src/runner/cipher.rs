//! Encrypts and decrypts a state as the module's own settings do, whatever its backend.
//!
//! `state pull` always prints a plain state, and `state push` takes no other. So with a local backend in place of
//! the module's, these two commands are a cipher, and the runner reads no setting and no key.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde_json::json;
use tokio::sync::OnceCell;

use super::tofu::{DATA_FOLDER, Invocation, LOCK_FILE, Tofu};
use super::{RunStep, file_error, write_file};
use crate::model::module::{RunResult, StateHeader, gunzip, gzip};

/// The last override wins.
const OVERRIDE_FILE: &str = "~~cipher_override.tf.json";

pub(super) struct StateCipher<'a> {
    tofu: &'a Tofu,
    data_folder: PathBuf,
    state_file: PathBuf,
    initialised: OnceCell<()>,
    encrypts: OnceCell<bool>,
}

impl<'a> StateCipher<'a> {
    pub fn new(tofu: &'a Tofu) -> Self {
        let (data_folder, state_file) =
            (tofu.scratch.join("cipher"), tofu.scratch.join("cipher.tfstate"));
        Self {
            tofu,
            data_folder,
            state_file,
            initialised: OnceCell::new(),
            encrypts: OnceCell::new(),
        }
    }

    /// Whether the module's state is to be encrypted.
    pub async fn encrypts(&self) -> RunStep<bool> {
        let try_out = async || {
            let empty = json!({"version": 4, "serial": 1, "lineage": "trial", "resources": []});
            Ok(is_encrypted(&self.seal(&gzip(empty.to_string().as_bytes())).await?))
        };
        self.encrypts.get_or_try_init(try_out).await.copied()
    }

    /// The plain JSON of a `packed` state.
    pub async fn open(&self, packed: &[u8]) -> RunStep<Vec<u8>> {
        let mut state = Vec::new();
        let unpacked = gunzip(packed).read_to_end(&mut state);
        unpacked.map_err(|error| {
            RunResult::Refused(format!("the state cannot be unpacked: {error}"))
        })?;
        if !is_encrypted(packed) {
            return Ok(state);
        }
        self.with_local_backend(async {
            write_file(&self.state_file, &state)?;
            self.run(Invocation::of("state pull", &[])).await
        })
        .await
    }

    /// The `packed` state, encrypted if the module's state is to be.
    pub async fn seal(&self, packed: &[u8]) -> RunStep<Vec<u8>> {
        let input = &self.open(packed).await?;
        if is_encrypted(packed) {
            return Ok(packed.into());
        }
        let sealed = self.with_local_backend(async {
            write_file(&self.state_file, [])?;
            self.run(Invocation { input, ..Invocation::of("state push", &["-force", "-"]) })
                .await?;
            fs::read(&self.state_file).map_err(file_error(&self.state_file))
        });
        Ok(Some(gzip(&sealed.await?))
            .filter(|sealed| is_encrypted(sealed))
            .unwrap_or_else(|| packed.into()))
    }

    async fn with_local_backend<T>(&self, work: impl Future<Output = RunStep<T>>) -> RunStep<T> {
        let file = self.tofu.folder.join(OVERRIDE_FILE);
        write_file(
            &file,
            json!({"terraform": {"backend": {"local": {"path": self.state_file}}}}).to_string(),
        )?;
        let result = match self.initialised.get_or_try_init(|| self.initialise()).await {
            Ok(()) => work.await,
            Err(failure) => Err(failure),
        };
        fs::remove_file(&file).map_err(file_error(&file)).and(result)
    }

    /// Uses the modules and the providers that the run has installed, so that nothing is downloaded.
    async fn initialise(&self) -> RunStep<()> {
        let installed = self.tofu.folder.join(DATA_FOLDER);
        let share = |name: &str| {
            let link = self.data_folder.join(name);
            // `init` makes a folder of its own for the providers, unless the module has none.
            let _ = fs::remove_dir_all(&link);
            std::os::unix::fs::symlink(installed.join(name), &link).map_err(file_error(&link))
        };
        fs::create_dir_all(&self.data_folder).map_err(file_error(&self.data_folder))?;
        if installed.join("modules").exists() {
            share("modules")?;
        }
        let providers = format!("-plugin-dir={}", installed.join("providers").display());
        // Without the state, `init` drops a provider that only the state still needs.
        let lock_file = self.tofu.folder.join(LOCK_FILE);
        let locks = fs::read(&lock_file).ok();
        let initialised = self.run(Invocation::of("init", &["-get=false", &providers])).await;
        locks.map_or(Ok(()), |locks| write_file(&lock_file, locks)).and(initialised)?;
        share("providers")
    }

    async fn run(&self, invocation: Invocation<'_>) -> RunStep<Vec<u8>> {
        self.tofu.finish(Invocation { data_folder: Some(&self.data_folder), ..invocation }).await
    }
}

pub(super) fn is_encrypted(packed: &[u8]) -> bool {
    StateHeader::of(packed).is_ok_and(|header| header.is_encrypted)
}
