// SPDX-License-Identifier: GPL-2.0

//! A spinlock that keeps bottom halves off while it is held.

use super::{
    spinlock::SpinLockBackend,
    Backend,
    Guard,
    Lock, //
};
use crate::{
    bindings,
    ffi::c_char, //
};

/// Creates a [`SpinLockBh`] initialiser with the given name and a new lock class.
///
/// Without a name, it uses the file name and line number.
#[macro_export]
macro_rules! new_spinlock_bh {
    ($inner:expr $(, $name:literal)? $(,)?) => {
        $crate::sync::SpinLockBh::new(
            $inner, $crate::optional_name!($($name)?), $crate::static_lock_class!())
    };
}
pub use new_spinlock_bh;

/// A spinlock for data that tasks share with softirq handlers.
///
/// It must not be taken in hard-IRQ context, or with interrupts off.
///
/// # Examples
///
/// ```
/// use kernel::sync::new_spinlock_bh;
///
/// let packets = KBox::pin_init(new_spinlock_bh!(0u32), GFP_KERNEL)?;
/// *packets.lock() += 1;
/// assert_eq!(packets.try_lock().as_deref(), Some(&1));
/// # Ok::<(), Error>(())
/// ```
pub type SpinLockBh<T> = Lock<T, SpinLockBhBackend>;

/// A [`Guard`] of a [`SpinLockBh`].
pub type SpinLockBhGuard<'a, T> = Guard<'a, T, SpinLockBhBackend>;

/// The lock backend of [`SpinLockBh`].
pub struct SpinLockBhBackend;

// SAFETY: A `spinlock_t` gives mutual exclusion, and the default `relock` calls `lock`.
unsafe impl Backend for SpinLockBhBackend {
    type State = bindings::spinlock_t;
    type GuardState = ();

    #[inline]
    unsafe fn init(ptr: *mut Self::State, name: *const c_char, key: *mut bindings::lock_class_key) {
        // SAFETY: The two backends have the same state and the same safety requirements.
        unsafe { SpinLockBackend::init(ptr, name, key) }
    }

    #[inline]
    unsafe fn lock(ptr: *mut Self::State) {
        // SAFETY: The caller passes an initialised lock.
        unsafe { bindings::spin_lock_bh(ptr) }
    }

    #[inline]
    unsafe fn try_lock(ptr: *mut Self::State) -> Option<()> {
        // SAFETY: The caller passes an initialised lock.
        (unsafe { bindings::spin_trylock_bh(ptr) } != 0).then_some(())
    }

    #[inline]
    unsafe fn unlock(ptr: *mut Self::State, _guard_state: &Self::GuardState) {
        // SAFETY: The caller holds the lock.
        unsafe { bindings::spin_unlock_bh(ptr) }
    }

    #[inline]
    unsafe fn assert_is_held(ptr: *mut Self::State) {
        // Every guard asks, and unless helpers are inlined, even an empty one costs a call.
        if cfg!(CONFIG_LOCKDEP) {
            // SAFETY: The two backends have the same state and the same safety requirements.
            unsafe { SpinLockBackend::assert_is_held(ptr) }
        }
    }
}
