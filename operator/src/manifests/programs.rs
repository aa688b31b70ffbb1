//! Running Helm, Kustomize and git from the PATH.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use platform_mesh_subroutines::base::clipped;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::view::manifests::NotPreviewed;

const DEADLINE: Duration = Duration::from_secs(120);
pub(super) const DOWNLOADS_AT_ONCE: usize = 8;
const MAX_CAUSE: usize = 400;

pub(super) type Previewed<T> = Result<T, NotPreviewed>;

pub(super) struct ProgramRunner {
    cores: Semaphore,
    downloads: Semaphore,
}

pub(super) struct ProgramOutput {
    pub stdout: String,
    pub stderr: String,
}

/// Why a program gave no result.
pub(super) enum ProgramFailure {
    NotOnThePath(String),
    /// The program has run, and has said this.
    Refused(String),
    Other(String),
}

impl NotPreviewed {
    /// The cause lies with the preview, and says nothing about the release.
    pub(super) fn because(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_risk: false }
    }

    pub(super) fn broken(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_risk: true }
    }

    pub(super) fn about(self, what: &str) -> Self {
        Self { cause: format!("{what}: {}", self.cause), ..self }
    }

    /// The cause as one line of limited length.
    pub(super) fn shortened(self) -> Self {
        Self { cause: clipped(self.cause.split_whitespace().join(" "), MAX_CAUSE), ..self }
    }
}

impl From<std::io::Error> for NotPreviewed {
    fn from(error: std::io::Error) -> Self {
        Self::because(format!("a file cannot be read or written: {error}"))
    }
}

impl ProgramFailure {
    /// `refused` judges what the program has said.
    pub fn or(self, refused: impl FnOnce(String) -> NotPreviewed) -> NotPreviewed {
        match self {
            Self::NotOnThePath(name) => NotPreviewed::because(format!("{name} is not on the PATH")),
            Self::Refused(said) => refused(said),
            Self::Other(cause) => NotPreviewed::because(cause),
        }
    }
}

impl ProgramRunner {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { cores: Semaphore::new(cores + 1), downloads: Semaphore::new(DOWNLOADS_AT_ONCE) }
    }

    /// Runs a program that only computes.
    pub async fn compute(
        &self,
        command: &mut Command,
        input: &str,
    ) -> Result<ProgramOutput, ProgramFailure> {
        let _turn = self.cores.acquire().await;
        run(command, input).await
    }

    /// Runs a program that mostly waits for a server.
    pub async fn download(&self, command: &mut Command) -> Result<ProgramOutput, ProgramFailure> {
        let _turn = self.downloads.acquire().await;
        run(command, "").await
    }
}

/// A Go program that lives for a moment spends much of its time on collecting garbage, and on idle threads.
pub(super) fn go_program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("GOGC", "off").env("GOMEMLIMIT", "512MiB").env("GOMAXPROCS", "1");
    command
}

async fn run(command: &mut Command, input: &str) -> Result<ProgramOutput, ProgramFailure> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let failed = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => ProgramFailure::NotOnThePath(name.clone()),
        _ => ProgramFailure::Other(format!("{name} cannot be run: {error}")),
    };
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(failed)?;
    let stdin = child.stdin.take();
    let write = async {
        if let Some(mut stdin) = stdin {
            // A program that fails early does not read its input, and says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let ended =
        tokio::time::timeout(DEADLINE, async { tokio::join!(write, child.wait_with_output()).1 });
    let late = |_| ProgramFailure::Other(format!("{name} has not ended within {DEADLINE:?}"));
    let output = ended.await.map_err(late)?.map_err(failed)?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    match output.status.code() {
        Some(0) => Ok(ProgramOutput { stdout, stderr }),
        Some(_) => Err(ProgramFailure::Refused(error_in(&stderr))),
        None => Err(ProgramFailure::Other(format!("{name} was ended by a signal"))),
    }
}

/// The error, without the warnings before it and Helm's advice after it.
fn error_in(stderr: &str) -> String {
    let marks = ["Error: ", "error: ", "fatal: "];
    let start = stderr.lines().position(|line| marks.iter().any(|mark| line.starts_with(mark)));
    let said = stderr
        .lines()
        .skip(start.unwrap_or(0))
        .take_while(|line| !line.starts_with("Use --debug"))
        .join("\n");
    marks.iter().fold(said.trim(), |said, mark| said.strip_prefix(mark).unwrap_or(said)).to_owned()
}
