// SPDX-License-Identifier: GPL-2.0

//! Buffers with a streaming DMA mapping.

use super::Device;
use crate::{
    alloc::Flags,
    bindings,
    prelude::*,
    sync::aref::ARef, //
};
use core::ops::{
    Deref,
    DerefMut, //
};

/// An error, with the buffer or the message that the caller had passed in.
pub struct Rejected<T> {
    /// The cause.
    pub error: Error,
    /// The caller's again.
    pub buffer: T,
}

impl<T> From<Rejected<T>> for Error {
    #[inline]
    fn from(rejected: Rejected<T>) -> Self {
        rejected.error
    }
}

/// Zeroed memory that is mapped for one device, in one direction.
///
/// # Invariants
///
/// Unless it is empty, `data` is mapped for `device` at `address`. It is never reallocated, and has
/// at most `u32::MAX` bytes.
pub(super) struct Mapping<const TO_DEVICE: bool> {
    data: KVec<u8>,
    pub(super) address: u64,
    needs_sync: bool,
    device: ARef<Device>,
}

impl<const TO_DEVICE: bool> Mapping<TO_DEVICE> {
    const DIRECTION: bindings::dma_data_direction = if TO_DEVICE {
        bindings::dma_data_direction::DMA_TO_DEVICE
    } else {
        bindings::dma_data_direction::DMA_FROM_DEVICE
    };

    pub(super) fn new(device: &Device, len: usize, flags: Flags) -> Result<Self> {
        if len == 0 || len > i32::MAX as usize {
            return Err(EINVAL);
        }
        // Whole cache lines, so that a sync cannot harm a neighbouring allocation.
        // SAFETY: The function has no requirements.
        let line = unsafe { bindings::ib_dma_alignment() } as usize;
        let mut data = KVec::<u8>::zeroed(len.next_multiple_of(line), flags | __GFP_NOWARN)?;
        data.truncate(len);

        let raw = device.as_raw();
        // SAFETY: The device is registered, and `data` is `len` bytes from `kmalloc()`.
        let address = unsafe {
            bindings::ib_dma_map_single(raw, data.as_mut_ptr().cast(), len, Self::DIRECTION)
        };
        // SAFETY: The device is registered.
        if unsafe { bindings::ib_dma_mapping_error(raw, address) } != 0 {
            return Err(ENOMEM);
        }
        // INVARIANT: The mapping was just made, and the length was checked.
        Ok(Self {
            data,
            address,
            // SAFETY: The device is registered, and the address is mapped for it.
            needs_sync: unsafe { bindings::ib_dma_need_sync(raw, address) },
            device: device.into(),
        })
    }

    #[inline]
    pub(super) fn sync_for_device(&mut self, len: usize) {
        if !self.needs_sync || len == 0 {
            return;
        }
        let (device, len) = (self.device.as_raw(), len.min(self.data.len()));
        // SAFETY: The range is within the mapping.
        unsafe {
            bindings::ib_dma_sync_single_for_device(device, self.address, len, Self::DIRECTION)
        };
    }

    #[inline]
    pub(super) fn sync_for_cpu(&mut self, len: usize) {
        if !self.needs_sync || len == 0 {
            return;
        }
        let (device, len) = (self.device.as_raw(), len.min(self.data.len()));
        // SAFETY: The range is within the mapping, and `&mut self` rules out borrows of the data.
        unsafe { bindings::ib_dma_sync_single_for_cpu(device, self.address, len, Self::DIRECTION) };
    }
}

impl Mapping<false> {
    pub(super) fn as_ptr(&self) -> *const u8 {
        self.data.as_ptr()
    }

    /// Returns the first `len` bytes, or all if there are fewer.
    ///
    /// # Safety
    ///
    /// The device must not write them while they are borrowed.
    #[inline]
    pub(super) unsafe fn bytes(&self, len: usize) -> &[u8] {
        self.data.get(..len).unwrap_or(&self.data)
    }

    /// Copies out bytes that the device may be writing.
    pub(super) fn copy_out(&mut self, offset: usize, to: &mut [u8]) -> Result {
        let end = offset.checked_add(to.len()).ok_or(EINVAL)?;
        if end > self.data.len() {
            return Err(EINVAL);
        }
        if !to.is_empty() {
            self.sync_for_cpu(end);
            for (byte, index) in to.iter_mut().zip(offset..) {
                // SAFETY: The index is below `end`. As for coherent DMA memory, a volatile read
                // may race with the device, and any value is a valid byte.
                *byte = unsafe { self.as_ptr().add(index).read_volatile() };
            }
            self.sync_for_device(end);
        }
        Ok(())
    }
}

impl<const TO_DEVICE: bool> Drop for Mapping<TO_DEVICE> {
    #[cold]
    fn drop(&mut self) {
        let (device, len) = (self.device.as_raw(), self.data.len());
        if len != 0 {
            // SAFETY: These are the arguments of the mapping. The device has let go, because a
            // queue does not give up a buffer before that.
            unsafe { bindings::ib_dma_unmap_single(device, self.address, len, Self::DIRECTION) };
        }
    }
}

/// A buffer to send from.
pub(super) struct SendBuffer(KBox<Mapping<true>>);

impl SendBuffer {
    /// Allocates `len` zeroed, physically contiguous bytes for `device`.
    #[inline]
    pub(super) fn new(device: &Device, len: usize, flags: Flags) -> Result<Self> {
        let mut mapping = Mapping::new(device, len, flags)?;
        mapping.sync_for_cpu(len);
        Ok(Self(KBox::new(mapping, flags | __GFP_NOWARN)?))
    }

    /// Leaves its bytes to the device for good, and has none from then on.
    pub(super) fn leak(&mut self) {
        core::mem::forget(core::mem::take(&mut self.0.data));
        self.0.needs_sync = false;
    }

    #[inline]
    pub(super) fn device(&self) -> &Device {
        &self.0.device
    }

    pub(super) fn needs_sync(&self) -> bool {
        self.0.needs_sync
    }

    /// Returns the address for a segment: the CPU's if that is `inline`, and else the device's.
    #[inline]
    pub(super) fn address(&self, inline: bool) -> u64 {
        match inline {
            true => self.as_ptr() as u64,
            false => self.0.address,
        }
    }

    /// Makes the first `len` bytes visible to the device.
    #[inline]
    pub(super) fn give_to_device(&mut self, len: usize) {
        self.0.sync_for_device(len);
    }

    /// Undoes [`SendBuffer::give_to_device`].
    #[inline]
    pub(super) fn take_from_device(&mut self, len: usize) {
        self.0.sync_for_cpu(len);
    }
}

impl Deref for SendBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0.data
    }
}

impl DerefMut for SendBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0.data
    }
}
