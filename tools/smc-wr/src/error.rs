// SPDX-License-Identifier: GPL-2.0

//! Failures, and the exit status of each kind.

use nix::libc::EACCES;
use std::{fmt, io, process::ExitCode};

/// Scripts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Failed = 1,
    Usage = 2,
    Unsupported = 3,
    Denied = 4,
    CannotExecute = 126,
    NoSuchProgram = 127,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
pub struct Error {
    pub exit: Exit,
    message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { exit, message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Says what was being done when the system refused.
pub trait Context<T> {
    fn context(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn context(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(Into::into).map_err(|error| {
            let (exit, hint) = match error.kind() {
                // A file's mode refused.
                _ if error.raw_os_error() == Some(EACCES) => (Exit::Denied, "; try as root"),
                io::ErrorKind::PermissionDenied => {
                    (Exit::Denied, "; this needs the host's root (CAP_NET_ADMIN)")
                }
                _ => (Exit::Failed, ""),
            };
            Error::new(exit, format!("{what}: {error}{hint}"))
        })
    }
}
