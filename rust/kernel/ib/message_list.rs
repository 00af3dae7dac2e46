// SPDX-License-Identifier: GPL-2.0

//! Sealed messages in a row.

use super::{
    message::Parts,
    Outgoing,
    Rc, //
};
use core::{
    marker::PhantomData,
    ptr::NonNull, //
};

/// A first-in, first-out list of [`Outgoing`] messages. It never allocates.
///
/// # Invariants
///
/// It owns the messages from `head` on, each from `Outgoing::into_parts` and linked by `next`.
/// If there is any, `tail` is the last.
pub struct MessageList<L, R, T = Rc> {
    pub(super) head: Option<NonNull<Parts<L, R>>>,
    tail: NonNull<Parts<L, R>>,
    _owns: PhantomData<Outgoing<L, R, T>>,
}

// SAFETY: It only owns messages.
unsafe impl<L: Send, R: Send, T> Send for MessageList<L, R, T> {}

impl<L, R, T> MessageList<L, R, T> {
    /// Creates an empty list.
    pub const fn new() -> Self {
        Self {
            head: None,
            tail: NonNull::dangling(),
            _owns: PhantomData,
        }
    }

    /// Returns whether it has no message.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    /// Adds a message at the end.
    #[inline]
    pub fn push(&mut self, message: Outgoing<L, R, T>) {
        let parts = message.into_parts();
        // SAFETY: The message was just given up.
        unsafe { self.link(parts, parts) };
    }

    /// Takes the first message.
    #[inline]
    pub fn pop(&mut self) -> Option<Outgoing<L, R, T>> {
        let parts = self.head?;
        // SAFETY: The list owned the message, and no longer does. A queue takes none from its own
        // list while the device holds it.
        unsafe {
            self.head = (*parts.as_ptr()).next;
            Some(Outgoing::from_parts(parts))
        }
    }

    /// Moves all of `other` to the end.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        if !other.is_empty() {
            // SAFETY: A list that has messages has its tail.
            unsafe { other.move_to(other.tail, self) };
        }
    }

    /// Moves the messages up to and including `last` to the end of `other`.
    ///
    /// # Safety
    ///
    /// `last` must be in this list.
    #[inline]
    pub(super) unsafe fn move_to(&mut self, last: NonNull<Parts<L, R>>, other: &mut Self) {
        // SAFETY: The list has `last`, and so a head. It gives up all from the one to the other.
        unsafe {
            let first = self.head.unwrap_unchecked();
            self.head = (*last.as_ptr()).next;
            other.link(first, last);
        }
    }

    /// # Safety
    ///
    /// The caller must give up messages that are linked from `first` to `last`.
    #[inline]
    unsafe fn link(&mut self, first: NonNull<Parts<L, R>>, last: NonNull<Parts<L, R>>) {
        // SAFETY: The caller owns `last`, and `tail` is valid if there is a head.
        unsafe {
            (*last.as_ptr()).next = None;
            match self.head {
                None => self.head = Some(first),
                Some(_) => (*self.tail.as_ptr()).next = Some(first),
            }
        }
        // INVARIANT: That is the new end.
        self.tail = last;
    }
}

impl<L, R, T> Default for MessageList<L, R, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<L, R, T> Drop for MessageList<L, R, T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

/// Messages of any type, which are only ever dropped.
///
/// # Invariants
///
/// `free` may be called once with `head`, by any task and at any time.
pub(super) struct Orphans {
    head: NonNull<()>,
    free: unsafe fn(NonNull<()>),
}

// SAFETY: By the type invariants.
unsafe impl Send for Orphans {}

// SAFETY: Nothing can be done through a shared reference.
unsafe impl Sync for Orphans {}

impl Orphans {
    /// Takes the messages of `list`, if it has any.
    ///
    /// # Safety
    ///
    /// `L` and `R` must be `Send` and `'static`.
    pub(super) unsafe fn adopt<L, R, T>(list: &mut MessageList<L, R, T>) -> Option<Self> {
        // INVARIANT: The list gives them up, and the caller guarantees that any task may drop them.
        Some(Self {
            head: list.head.take()?.cast(),
            free: |head| {
                let mut list = MessageList::<L, R, T>::new();
                // Dropping a list makes no use of its tail.
                list.head = Some(head.cast());
            },
        })
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        // SAFETY: By the type invariants.
        unsafe { (self.free)(self.head) };
    }
}
