//! What can go wrong, as values that the node can tell apart.

use std::fmt::Display;
use std::io;

/// The result of a runtime call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a runtime call failed. The text is fit for an Event.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No such image, sandbox or container.
    #[error("{0} not found")]
    NotFound(String),
    /// The container has ended.
    #[error("container is not running")]
    NotRunning,
    /// The sandbox has been stopped behind our back: make another.
    #[error("the pod's sandbox is no longer running")]
    SandboxLost,
    /// A container still has the image.
    #[error("{0} is in use by a container")]
    InUse(String),
    /// The request cannot be carried out as asked, or a setting cannot be enforced.
    #[error("{0}")]
    Refused(String),
    /// The system failed an operation.
    #[error("{operation}: {cause}")]
    System { operation: String, cause: io::Error },
}

/// Names the operation that an I/O error belongs to.
pub(crate) trait Context<T> {
    fn context(self, operation: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, operation: impl Display) -> Result<T> {
        self.map_err(|cause| Error::System { operation: operation.to_string(), cause: cause.into() })
    }
}

/// Why a pull failed. The text follows `Failed to pull image "NAME": `.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct PullError {
    pub failure: PullFailure,
    pub message: String,
}

/// The kinds of failed pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullFailure {
    /// The registry has no such repository.
    NotFound,
    /// The registry has no such tag or digest.
    ManifestUnknown,
    /// The registry wants a login, or refused ours.
    Unauthorized,
    /// The registry's name does not resolve.
    NoSuchHost,
    /// The registry did not answer in time.
    Timeout,
    /// The connection was refused, broken or not trusted.
    Unreachable,
    /// The registry asked us to slow down.
    RateLimited,
    /// The image is not built for this machine.
    WrongPlatform,
    /// The content does not match its digest, or is not an image.
    Corrupt,
    /// The registry answered with another error.
    Registry,
    /// The image could not be stored, as on a full disk.
    Storage,
}

impl PullFailure {
    pub(crate) fn because(self, message: impl Display) -> PullError {
        PullError { failure: self, message: message.to_string() }
    }
}
