// SPDX-License-Identifier: GPL-2.0

//! Folios, and the references to them.

use crate::{
    alloc::Flags,
    ib::Fragment,
    page::PAGE_SIZE,
    prelude::*, //
};
use core::{
    cell::Cell,
    ops::Range,
    ptr::NonNull, //
};

thread_local!(static IN_USE: Cell<usize> = const { Cell::new(0) });

pub fn pages_in_use() -> usize {
    IN_USE.get()
}

/// Forgets the pages in use, and returns how many there were.
pub(super) fn write_off() -> usize {
    IN_USE.take()
}

fn allocate(bytes: Vec<u8>) -> NonNull<api::page> {
    IN_USE.set(IN_USE.get() + bytes.len().div_ceil(PAGE_SIZE));
    let references = 1;
    Box::leak(Box::new(api::page { references, bytes })).into()
}

/// Memory that a program lends.
pub struct Pages(NonNull<api::page>);

impl Pages {
    pub fn new(bytes: &[u8]) -> Self {
        Self(allocate(bytes.to_vec()))
    }

    pub fn lend(&self, range: Range<u32>) -> Fragment {
        // SAFETY: It owns a reference, and taking another checks the range.
        unsafe { Fragment::from_raw(self.0, range.start, range.end - range.start) }
    }

    /// Uses them for something else, whoever still reads them.
    pub fn overwrite(mut self) {
        // SAFETY: It owns a reference, and nobody borrows the bytes across a step.
        unsafe { self.0.as_mut() }.bytes.fill(0xee);
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: It owns a reference.
        unsafe { api::ib_pages_put(self.0.as_ptr(), 0, 0) };
    }
}

pub mod api {
    #![expect(non_camel_case_types)]

    use super::*;

    /// It stands for its whole folio.
    pub struct page {
        pub(super) references: u32,
        pub(super) bytes: Vec<u8>,
    }

    fn at<'a>(page: *const page) -> &'a mut page {
        // SAFETY: The caller holds a reference. No two of these borrows overlap in use.
        unsafe { &mut *page.cast_mut() }
    }

    pub unsafe fn ib_page_alloc(flags: Flags, order: u32) -> *mut page {
        match flags.allocate() {
            Ok(()) => allocate(vec![0; PAGE_SIZE << order]).as_ptr(),
            Err(_) => core::ptr::null_mut(),
        }
    }

    pub unsafe fn ib_page_address(page: *const page) -> *mut c_void {
        at(page).bytes.as_mut_ptr().cast()
    }

    pub unsafe fn ib_page_copy(to: *mut c_void, page: *const page, offset: u32, len: u32) -> bool {
        let bytes = &at(page).bytes[offset as usize..][..len as usize];
        // SAFETY: The caller passes room for them.
        unsafe { to.copy_from(bytes.as_ptr().cast(), bytes.len()) };
        true
    }

    pub unsafe fn ib_pages_get(page: *mut page, offset: u32, len: u32) {
        assert!((offset + len) as usize <= at(page).bytes.len());
        at(page).references += 1;
    }

    pub unsafe fn ib_pages_put(page: *mut page, _: u32, _: u32) {
        at(page).references -= 1;
        if at(page).references == 0 {
            // SAFETY: It came from a box, and this was the last reference.
            let page = unsafe { Box::from_raw(page) };
            IN_USE.set(IN_USE.get() - page.bytes.len().div_ceil(PAGE_SIZE));
        }
    }
}
