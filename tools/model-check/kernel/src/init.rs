// SPDX-License-Identifier: GPL-2.0

//! Initialisers that build a value and then move it into place.

use core::{
    convert::Infallible,
    marker::PhantomData,
    pin::Pin, //
};

pub trait PinInit<T, E = Infallible> {
    fn build(self) -> Result<T, E>;
}

impl<T> PinInit<T> for T {
    fn build(self) -> Result<T, Infallible> {
        Ok(self)
    }
}

/// What [`pin_init!`](crate::pin_init) makes.
pub fn builder<T, E>(build: impl FnOnce() -> Result<T, E>) -> impl PinInit<T, E> {
    Builder(build, PhantomData)
}

struct Builder<T, E, F>(F, PhantomData<(T, E)>);

impl<T, E, F: FnOnce() -> Result<T, E>> PinInit<T, E> for Builder<T, E, F> {
    fn build(self) -> Result<T, E> {
        self.0()
    }
}

pub trait PinnedDrop {
    fn drop(self: Pin<&mut Self>);
}

pub unsafe trait Zeroable {}

// SAFETY: An array is only its elements.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}

pub const fn zeroed<T: Zeroable>() -> T {
    // SAFETY: That is what `Zeroable` promises.
    unsafe { core::mem::zeroed() }
}

#[macro_export]
macro_rules! pin_init {
    ($name:ident { $($fields:tt)* }) => {
        $crate::pin_init!($name { $($fields)* }? core::convert::Infallible)
    };
    ($name:ident { $($fields:tt)* }? $error:ty) => {
        $crate::init::builder::<$name, $error>(move || $crate::pin_init!(@ $name [] $($fields)*,))
    };
    // Each field can use those before it.
    (@ $name:ident [$($done:ident)*] $(,)?) => { Ok($name { $($done),* }) };
    (@ $name:ident [$($done:ident)*] $field:ident <- $init:expr, $($rest:tt)*) => {
        $crate::pin_init!(@ $name [$($done)*] $field: PinInit::build($init)?, $($rest)*)
    };
    (@ $name:ident [$($done:ident)*] $field:ident $(: $value:expr)?, $($rest:tt)*) => {{
        $(let $field = $value;)?
        $crate::pin_init!(@ $name [$($done)* $field] $($rest)*)
    }};
}

#[macro_export]
macro_rules! try_pin_init {
    ($name:ident $fields:tt) => { $crate::pin_init!($name $fields? $crate::error::Error) };
}
