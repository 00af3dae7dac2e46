// SPDX-License-Identifier: GPL-2.0

//! Locks, waits and reference counts.

pub mod atomic;
mod lock;

pub use lock::*;

use crate::{
    alloc::Flags,
    prelude::*, //
};
use core::{
    marker::Unsize,
    ops::{
        CoerceUnsized,
        Deref, //
    }, //
};
use std::sync::OnceLock;

pub struct Arc<T: ?Sized>(std::sync::Arc<T>);

impl<T> Arc<T> {
    pub fn new(value: T, flags: Flags) -> Result<Self> {
        flags.allocate().map(|()| Self(value.into()))
    }

    pub fn pin_init<E>(init: impl PinInit<T, E>, flags: Flags) -> Result<Self>
    where
        Error: From<E>,
    {
        Self::new(init.build()?, flags)
    }

    pub fn as_ptr(this: &Self) -> *const T {
        std::sync::Arc::as_ptr(&this.0)
    }

    pub fn into_unique_or_drop(this: Self) -> Option<T> {
        std::sync::Arc::into_inner(this.0)
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized + Unsize<U>, U: ?Sized> CoerceUnsized<Arc<U>> for Arc<T> {}

pub struct SetOnce<T>(OnceLock<T>);

impl<T> SetOnce<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn populate(&self, value: T) -> bool {
        self.0.set(value).is_ok()
    }

    pub fn as_ref(&self) -> Option<&T> {
        self.0.get()
    }
}

impl<T> Default for SetOnce<T> {
    fn default() -> Self {
        Self::new()
    }
}

pub mod rcu {
    use crate::model::{
        self,
        Nic, //
    };

    /// Waits for a running interrupt handler.
    pub fn synchronize_rcu() {
        model::might_sleep();
        drop(Nic::get().interrupting.lock());
    }
}

pub mod aref {
    use core::{
        ops::Deref,
        ptr::NonNull, //
    };

    pub unsafe trait AlwaysRefCounted {
        fn inc_ref(&self);

        unsafe fn dec_ref(this: NonNull<Self>);
    }

    pub struct ARef<T: AlwaysRefCounted>(NonNull<T>);

    // SAFETY: It is a shared reference that any task may drop.
    unsafe impl<T: AlwaysRefCounted + Send + Sync> Send for ARef<T> {}

    // SAFETY: As above.
    unsafe impl<T: AlwaysRefCounted + Send + Sync> Sync for ARef<T> {}

    impl<T: AlwaysRefCounted> From<&T> for ARef<T> {
        fn from(object: &T) -> Self {
            object.inc_ref();
            Self(object.into())
        }
    }

    impl<T: AlwaysRefCounted> Deref for ARef<T> {
        type Target = T;

        fn deref(&self) -> &T {
            // SAFETY: The reference keeps the object alive.
            unsafe { self.0.as_ref() }
        }
    }

    impl<T: AlwaysRefCounted> Drop for ARef<T> {
        fn drop(&mut self) {
            // SAFETY: This value owns a reference.
            unsafe { T::dec_ref(self.0) };
        }
    }
}
