// SPDX-License-Identifier: GPL-2.0

//! The stand-ins that take only a few lines each.

pub mod cpu {
    pub struct CpuId;

    impl CpuId {
        pub fn current() -> Self {
            Self
        }

        pub fn as_u32(&self) -> u32 {
            0
        }
    }
}

pub mod fmt {
    pub use core::fmt::*;
}

pub mod iov {
    use core::mem::MaybeUninit;

    /// A program's bytes, of which the first `readable` are mapped.
    pub struct IovIterSource<'a> {
        bytes: &'a [u8],
        readable: usize,
        taken: usize,
    }

    #[expect(clippy::len_without_is_empty)]
    impl<'a> IovIterSource<'a> {
        pub fn new(bytes: &'a [u8], readable: usize) -> Self {
            let taken = 0;
            Self {
                bytes,
                readable,
                taken,
            }
        }

        pub fn len(&self) -> usize {
            self.bytes.len() - self.taken
        }

        pub fn copy_from_iter_raw(&mut self, to: &mut [MaybeUninit<u8>]) -> &[u8] {
            crate::model::might_sleep();
            crate::model::maybe_yield();
            let bytes = &self.bytes[self.taken..self.readable.min(self.taken + to.len())];
            to[..bytes.len()].write_copy_of_slice(bytes);
            self.taken += bytes.len();
            bytes
        }

        pub unsafe fn revert(&mut self, len: usize) {
            self.taken -= len;
        }
    }
}

pub mod page {
    pub const PAGE_SHIFT: usize = 12;
    pub const PAGE_SIZE: usize = 1 << PAGE_SHIFT;
}

pub mod ratelimit {
    use core::ffi::CStr;

    pub struct RateLimit;

    impl RateLimit {
        pub fn new(_name: &CStr) -> Self {
            Self
        }

        pub fn allow(&self) -> bool {
            true
        }
    }
}

pub mod str {
    use core::{
        ffi::CStr,
        fmt, //
    };

    pub trait CStrExt {
        unsafe fn from_char_ptr<'a>(text: *const u8) -> &'a CStr {
            // SAFETY: The caller passes a C string.
            unsafe { CStr::from_ptr(text.cast()) }
        }

        fn as_char_ptr(&self) -> *const u8;

        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;
    }

    impl CStrExt for CStr {
        fn as_char_ptr(&self) -> *const u8 {
            self.as_ptr().cast()
        }

        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(&self.to_string_lossy())
        }
    }

    pub struct BStr;

    impl BStr {
        pub fn from_bytes(bytes: &[u8]) -> String {
            String::from_utf8_lossy(bytes).into()
        }
    }
}

pub mod types {
    use core::{
        cell::UnsafeCell,
        mem::MaybeUninit, //
    };

    #[repr(transparent)]
    pub struct Opaque<T>(UnsafeCell<T>);

    impl<T> Opaque<T> {
        pub fn ffi_init(fill: impl FnOnce(*mut T)) -> Self {
            let mut value = MaybeUninit::uninit();
            fill(value.as_mut_ptr());
            // SAFETY: The model's initialisers write the whole value.
            Self(UnsafeCell::new(unsafe { value.assume_init() }))
        }

        pub fn get(&self) -> *mut T {
            self.0.get()
        }

        pub fn cast_from(value: *const T) -> *const Self {
            value.cast()
        }
    }
}

#[macro_export]
macro_rules! container_of {
    ($field:expr, $container:ty, $name:ident) => {
        $field
            .byte_sub(core::mem::offset_of!($container, $name))
            .cast::<$container>()
    };
}

#[macro_export]
macro_rules! fmt {
    ($($argument:tt)*) => { format_args!($($argument)*) };
}

#[macro_export]
macro_rules! pr_warn {
    ($($argument:tt)*) => { $crate::model::log(format!($($argument)*)) };
}

#[macro_export]
macro_rules! warn_on {
    ($condition:expr) => {{
        assert!(!$condition, "a kernel warning");
        false
    }};
}

#[macro_export]
macro_rules! impl_flags {
    ($(#[$a:meta])* pub struct $set:ident(u32); $(#[$b:meta])* pub enum $flag:ident $body:tt) => {
        $(#[$a])*
        pub struct $set(u32);

        $(#[$b])*
        #[repr(u32)]
        pub enum $flag $body

        impl core::ops::BitOr for $flag {
            type Output = $set;

            fn bitor(self, other: Self) -> $set {
                $set(self as u32 | other as u32)
            }
        }

        impl From<$set> for u32 {
            fn from(set: $set) -> u32 {
                set.0
            }
        }
    };
}
