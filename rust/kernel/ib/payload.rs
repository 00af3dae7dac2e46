// SPDX-License-Identifier: GPL-2.0

//! Pages that RDMA WRITEs are made from.

use super::Device;
use crate::{
    alloc::Flags,
    bindings,
    iov::IovIterSource,
    page::{
        PAGE_SHIFT,
        PAGE_SIZE, //
    },
    prelude::*, //
};
use core::{
    mem::MaybeUninit,
    ops::Range,
    ptr::NonNull,
    slice, //
};

const TO_DEVICE: bindings::dma_data_direction = bindings::dma_data_direction::DMA_TO_DEVICE;

/// Bytes that a device may read, and references to their pages.
///
/// They are never borrowed, since a file's or a program's can change at any time.
///
/// # Invariants
///
/// The `len` bytes from `offset` in `page` on are contiguous, and so are their `struct page`s. It
/// owns a reference to each of their folios, or to that of `page` if there is no byte. They are
/// initialised, and may be sent to a peer.
pub struct Fragment {
    page: NonNull<bindings::page>,
    offset: u32,
    len: u32,
}

// SAFETY: A page's reference can be dropped on any CPU.
unsafe impl Send for Fragment {}

impl Fragment {
    /// Takes new references to bytes that C code has.
    ///
    /// # Safety
    ///
    /// The `len` bytes from `offset` in `page` on must be as the type invariants say. The caller
    /// must hold a reference to each of their pages, for which `sendpage_ok()` holds.
    #[inline]
    pub unsafe fn from_raw(page: NonNull<bindings::page>, offset: u32, len: u32) -> Self {
        // SAFETY: The caller holds references.
        unsafe { bindings::ib_pages_get(page.as_ptr(), offset, len) };
        // INVARIANT: The caller guarantees the rest.
        Self { page, offset, len }
    }

    /// Returns how many bytes it has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.len
    }

    /// Returns some of its bytes, unless `range` is empty or goes beyond them.
    #[inline]
    pub(super) fn part(&self, range: Range<u32>) -> Option<Self> {
        let is_within = range.start < range.end && range.end <= self.len;
        // SAFETY: They are among those of `self`.
        is_within.then(|| unsafe {
            Self::from_raw(
                self.page,
                self.offset + range.start,
                range.end - range.start,
            )
        })
    }

    /// Fills `to` with its bytes from `start` on. Returns false if it has too few, or if they may
    /// be in high memory.
    #[inline]
    pub(super) fn copy_out(&self, start: u32, to: &mut [u8]) -> bool {
        let (page, len, to) = (self.page.as_ptr(), to.len(), to.as_mut_ptr().cast());
        start as usize + len <= self.len as usize
            // SAFETY: The bytes are among its own, and any value of theirs is a valid `u8`.
            && unsafe { bindings::ib_page_copy(to, page, self.offset + start, len as u32) }
    }

    /// Lets `device` read it until [`Fragment::unmap`], and returns the address for a segment.
    #[inline]
    pub(super) fn map(&self, device: &Device) -> Result<u64> {
        let (raw, offset, len) = (device.as_raw(), self.offset as usize, self.len as usize);
        // SAFETY: The device is registered, and the bytes are contiguous.
        unsafe {
            let address =
                bindings::ib_dma_map_page(raw, self.page.as_ptr(), offset, len, TO_DEVICE);
            match bindings::ib_dma_mapping_error(raw, address) {
                0 => Ok(address),
                _ => Err(ENOMEM),
            }
        }
    }

    /// # Safety
    ///
    /// `address` must be from [`Fragment::map`] of `self` on `device`, which is done with it.
    #[inline]
    pub(super) unsafe fn unmap(self, device: &Device, address: u64) {
        // SAFETY: These are the arguments of the mapping, which ends once as this consumes `self`.
        unsafe {
            bindings::ib_dma_unmap_page(device.as_raw(), address, self.len as usize, TO_DEVICE)
        }
    }
}

impl Drop for Fragment {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: It owns these references.
        unsafe { bindings::ib_pages_put(self.page.as_ptr(), self.offset, self.len) };
    }
}

/// Pages that are filled once from their start, and handed out as [`Fragment`]s meanwhile.
///
/// # Invariants
///
/// `filled` starts where `size` bytes of low memory do, and only this value reaches those after
/// it. The first `taken` have been handed out.
///
/// # Examples
///
/// ```
/// use kernel::ib::{Chunk, Fragment};
/// use kernel::iov::IovIterSource;
///
/// fn queue(from: &mut IovIterSource<'_>, to: &mut KVec<Fragment>) -> Result {
///     let mut chunk = Chunk::new(8192, GFP_KERNEL)?;
///     while !from.is_empty() && chunk.room() != 0 {
///         chunk.fill(from, 100)?;
///         if let Some(fragment) = chunk.take(to.last_mut()) {
///             to.push(fragment, GFP_KERNEL)?;
///         }
///     }
///     Ok(())
/// }
/// ```
pub struct Chunk {
    filled: Fragment,
    taken: u32,
    size: u32,
}

impl Chunk {
    /// Allocates at least `size` physically contiguous bytes, in a power of two of pages.
    pub fn new(size: u32, flags: Flags) -> Result<Self> {
        let size = size.max(PAGE_SIZE as u32).checked_next_power_of_two();
        let size = size.ok_or(EINVAL)?;
        let order = size.ilog2() - PAGE_SHIFT as u32;
        // SAFETY: The function has no requirements.
        let page = NonNull::new(unsafe { bindings::ib_page_alloc(flags.as_raw(), order) });
        // INVARIANT: The folio is new, and in low memory.
        let filled = Fragment {
            page: page.ok_or(ENOMEM)?,
            offset: 0,
            len: 0,
        };
        let taken = 0;
        Ok(Self {
            filled,
            taken,
            size,
        })
    }

    /// Returns how many more bytes it takes.
    #[inline]
    pub fn room(&self) -> u32 {
        self.size - self.filled.len
    }

    /// Copies in as many bytes as there are and fit, up to `most`, and returns their number.
    ///
    /// If any of them cannot be read, it takes none and fails with `EFAULT`.
    #[inline]
    pub fn fill(&mut self, from: &mut IovIterSource<'_>, most: u32) -> Result<u32> {
        let len = from.len().min(most.min(self.room()) as usize);
        let copied = from.copy_from_iter_raw(self.unfilled(len)).len();
        if copied != len {
            // SAFETY: That many were just consumed.
            unsafe { from.revert(copied) };
            return Err(EFAULT);
        }
        // INVARIANT: They are initialised now.
        self.filled.len += len as u32;
        Ok(len as u32)
    }

    /// Copies in as many of the bytes of `from` as fit, and returns their number.
    pub fn fill_from_slice(&mut self, from: &[u8]) -> u32 {
        let room = self.unfilled(from.len());
        let len = room.len() as u32;
        for (to, &byte) in room.iter_mut().zip(from) {
            to.write(byte);
        }
        // INVARIANT: They are initialised now.
        self.filled.len += len;
        len
    }

    /// Returns up to `most` of the bytes after those that are filled.
    #[inline]
    fn unfilled(&mut self, most: usize) -> &mut [MaybeUninit<u8>] {
        let len = most.min(self.room() as usize);
        // SAFETY: The page is in low memory, and the bytes after `filled` are ours alone.
        unsafe {
            let start = bindings::ib_page_address(self.filled.page.as_ptr());
            slice::from_raw_parts_mut(start.byte_add(self.filled.len as usize).cast(), len)
        }
    }

    /// Hands out what was filled since the last call: as a part of `last`, if it follows that.
    #[inline]
    pub fn take(&mut self, last: Option<&mut Fragment>) -> Option<Fragment> {
        let new = core::mem::replace(&mut self.taken, self.filled.len)..self.filled.len;
        match last {
            Some(last) if last.page == self.filled.page && last.offset + last.len == new.start => {
                // INVARIANT: The bytes are filled, and in the same folio.
                last.len += new.end - new.start;
                None
            }
            _ => self.filled.part(new),
        }
    }
}
