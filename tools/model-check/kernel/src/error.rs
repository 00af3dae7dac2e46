// SPDX-License-Identifier: GPL-2.0

//! Error numbers.

use core::{
    convert::Infallible,
    fmt,
    num::TryFromIntError, //
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Error(i32);

pub type Result<T = (), E = Error> = core::result::Result<T, E>;

macro_rules! codes {
    ($($name:ident = $number:literal,)*) => {
        pub mod code {
            $(pub const $name: super::Error = super::Error(-$number);)*
        }

        impl fmt::Debug for Error {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match -self.0 {
                    $($number => f.write_str(stringify!($name)),)*
                    other => write!(f, "error {other}"),
                }
            }
        }
    };
}

codes! {
    EIO = 5,
    ENOMEM = 12,
    EFAULT = 14,
    EBUSY = 16,
    EEXIST = 17,
    EXDEV = 18,
    EINVAL = 22,
    ENOSPC = 28,
    EPIPE = 32,
    ENODATA = 61,
    ENOLINK = 67,
    EPROTO = 71,
    EOVERFLOW = 75,
    EMSGSIZE = 90,
    EOPNOTSUPP = 95,
    ENOBUFS = 105,
    ETIMEDOUT = 110,
}

impl Error {
    pub fn from_errno(errno: i32) -> Self {
        assert!((-4095..0).contains(&errno), "{errno} is no errno");
        to_result(errno).expect_err("an error")
    }

    pub fn to_errno(self) -> i32 {
        self.0
    }

    pub fn to_ptr<T>(self) -> *mut T {
        self.0 as isize as *mut T
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

impl From<TryFromIntError> for Error {
    fn from(_: TryFromIntError) -> Self {
        code::EINVAL
    }
}

pub fn to_result(status: i32) -> Result {
    match status {
        0.. => Ok(()),
        _ => Err(Error(status)),
    }
}

pub fn from_err_ptr<T>(pointer: *mut T) -> Result<*mut T> {
    match pointer as isize {
        number @ -4095..0 => Err(Error(number as i32)),
        _ => Ok(pointer),
    }
}
