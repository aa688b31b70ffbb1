//! A temporary folder and child processes that cannot outlive us.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::wait::eventually;

/// Waits for its input to close, which the kernel does even when we die of SIGKILL. The second
/// `rm` is for a file that a dying process made during the first.
const GUARDIAN: &str =
    r#"read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }"#;

/// A folder and a process group, both removed when the last owner goes or this process dies.
#[derive(Debug)]
pub struct Sandbox {
    folder: PathBuf,
    /// Leads the group, so that it exists before the first process and between two.
    leader: Child,
    guardian: Child,
    files: AtomicUsize,
}

impl Sandbox {
    /// Makes an empty sandbox.
    pub fn new() -> Result<Arc<Self>> {
        let folder = tempfile::Builder::new().prefix("platform-mesh-").tempdir()?;
        let leader = detach(&mut Command::new("cat"))?;
        let group = leader.id().to_string();
        let guardian =
            detach(Command::new("sh").args(["-c", GUARDIAN, "sh", &group]).arg(folder.path()))?;
        Ok(Arc::new(Self { folder: folder.keep(), leader, guardian, files: AtomicUsize::new(0) }))
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A path in the folder that ends in `name` and that no one else is given.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{}-{name}", self.files.fetch_add(1, Ordering::Relaxed)))
    }

    /// Makes a new folder.
    pub fn directory(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }

    /// Writes a new file.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Starts a process, with its output in a log file.
    pub fn spawn(self: &Arc<Self>, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.path(&format!("{name}.log"));
        let file = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        command.process_group(self.leader.id().try_into()?);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Process { name: name.into(), child: Mutex::new(child), log, _sandbox: self.clone() })
    }
}

/// Its own process group keeps the terminal's Ctrl-C away from the process.
fn detach(command: &mut Command) -> std::io::Result<Child> {
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command.process_group(0).spawn()
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the child's input first.
        let _ = self.guardian.wait();
        let _ = self.leader.wait();
    }
}

/// A process in a sandbox. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
    _sandbox: Arc<Sandbox>,
}

impl Process {
    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Sends a signal. It is an error if the process has exited.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        Ok(kill(Pid::from_raw(self.pid().try_into()?), signal)?)
    }

    /// Kills the process and waits until it is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Fails with the end of the log if the process has exited.
    pub fn ensure_running(&self) -> Result<()> {
        let exit = self.child.lock().try_wait()?;
        match exit {
            Some(exit) => bail!("{} ended with {exit}:\n{}", self.name, self.log_tail(20)),
            None => Ok(()),
        }
    }

    /// Waits for the process to exit.
    pub async fn exited(&self) -> Result<ExitStatus> {
        let exit = async || self.child.lock().try_wait()?.context("it still runs");
        eventually(&format!("{} exits", self.name), exit).await
    }

    /// Waits until `check` passes, and gives up at once if the process exits.
    pub async fn wait_until<F>(&self, what: &str, check: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let settled = || async {
            match self.ensure_running() {
                Ok(()) => check().await.map(Ok),
                exited => Ok(exited),
            }
        };
        eventually(what, settled).await.with_context(|| self.log_tail(20))?
    }

    /// The file with the process's output.
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// All output so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last lines of output.
    pub fn log_tail(&self, count: usize) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
