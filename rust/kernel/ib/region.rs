// SPDX-License-Identifier: GPL-2.0

//! Memory that a peer can write.

use super::{
    buffer::Mapping,
    Message,
    MessageQueue,
    Outgoing,
    Pd,
    Registration,
    Rejected,
    Right, //
};
use crate::{
    bindings,
    error::{
        from_err_ptr,
        to_result, //
    },
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc, //
};
use core::mem::ManuallyDrop;

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteAddress {
    /// The address that the peer gave for its region, plus an offset.
    pub address: u64,
    /// The key of the region.
    pub key: u32,
}

/// Memory that the peers of a PD's QPs can fill with RDMA WRITEs.
///
/// They can from when the message of [`MessageQueue::seal_region`] has completed until the region
/// is dropped. Since the bytes can change at any time, they are copied out and never borrowed.
pub struct Region(KBox<Mapped>);

/// # Invariants
///
/// `raw` is a fast-registration region in `pd` that this value owns. It covers `memory`, or
/// nothing while it is being made.
struct Mapped {
    raw: *mut bindings::ib_mr,
    memory: ManuallyDrop<Mapping<false>>,
    pd: Arc<Pd>,
}

// SAFETY: Any task can use and destroy a region.
unsafe impl Send for Mapped {}

// SAFETY: Nothing is changed through a shared reference.
unsafe impl Sync for Mapped {}

impl Region {
    /// Allocates `len` zeroed, physically contiguous bytes.
    ///
    /// Fails with `EOPNOTSUPP` on a device without fast registration, and with `EINVAL` if `len`
    /// is zero or takes more pages than its [`Capabilities`](super::Capabilities) allow.
    #[inline]
    pub fn new(pd: &Arc<Pd>, len: usize) -> Result<Self> {
        let most = pd.device().capabilities();
        if !most.fast_registration {
            return Err(EOPNOTSUPP);
        }
        let fits = |pages: usize| match pages <= most.max_region_pages as usize {
            true => Ok(pages as u32),
            false => Err(EINVAL),
        };
        fits(len.div_ceil(PAGE_SIZE))?;
        let memory = Mapping::new(pd.device(), len, GFP_KERNEL)?;
        // The DMA address need not be at the start of a page.
        let pages = fits((memory.address as usize % PAGE_SIZE + len).div_ceil(PAGE_SIZE))?;

        // SAFETY: The PD is valid, and the driver has the verb.
        let raw = from_err_ptr(unsafe {
            bindings::ib_alloc_mr(pd.as_raw(), bindings::ib_mr_type_IB_MR_TYPE_MEM_REG, pages)
        })?;
        // INVARIANT: The region was just allocated in `pd`, and covers nothing.
        let region = Mapped {
            raw,
            memory: ManuallyDrop::new(memory),
            pd: pd.clone(),
        };

        let mut list: bindings::scatterlist = pin_init::zeroed();
        // SAFETY: The memory is `len` bytes from `kmalloc()`.
        unsafe { bindings::sg_init_one(&mut list, region.memory.as_ptr().cast(), len as u32) };
        list.dma_address = region.memory.address as bindings::dma_addr_t;
        #[cfg(CONFIG_NEED_SG_DMA_LENGTH)]
        {
            list.dma_length = len as u32;
        }
        // SAFETY: The region is ours and not registered, and the list has one mapped entry.
        let mapped = unsafe {
            bindings::ib_map_mr_sg(raw, &mut list, 1, core::ptr::null_mut(), PAGE_SIZE as u32)
        };
        to_result(mapped)?;
        // hns reports its failures as no entry mapped.
        if mapped != 1 {
            return Err(EIO);
        }
        Ok(Self(KBox::new(region, GFP_KERNEL)?))
    }

    /// Returns what a peer needs to write the first byte.
    pub fn remote_address(&self) -> RemoteAddress {
        // SAFETY: The region is valid. These fields keep their values once it is mapped.
        let (address, key) = unsafe { ((*self.0.raw).iova, (*self.0.raw).rkey) };
        RemoteAddress { address, key }
    }

    /// Copies the bytes from `offset` on into `to`. Fails with `EINVAL` if there are too few.
    ///
    /// A WRITE is whole once a message that the peer sent after it has been received.
    pub fn read(&mut self, offset: usize, to: &mut [u8]) -> Result {
        self.0.memory.copy_out(offset, to)
    }
}

impl<L, R> MessageQueue<L, R> {
    /// Makes `message` ready to register `region`, in place of sending.
    ///
    /// The message keeps the region until [`Message::take_region`], which also serves after a
    /// failure. Dropping a region sleeps, so dropping the message does too, and so does this if the
    /// message already had one.
    ///
    /// Drops the receipt, and fails with `EXDEV`, if the message is another queue's or the region
    /// another PD's.
    pub fn seal_region(
        &self,
        message: Message<L, R>,
        region: Region,
        receipt: R,
    ) -> Result<Outgoing<L, R>, Rejected<Message<L, R>>> {
        let (raw, is_in_pd) = (region.0.raw, Arc::ptr_eq(&region.0.pd, &self.qp.pd));
        // SAFETY: The parts are valid and ours.
        unsafe { (*message.0.as_ptr()).region = Some(region) };
        if !is_in_pd || self.require_own(&message).is_err() {
            let (error, buffer) = (EXDEV, message);
            return Err(Rejected { error, buffer });
        }
        // SAFETY: The region is mapped, and in the PD of the only queue that takes the message.
        // That keeps it while it is sealed. Its memory is never borrowed, and is freed after it.
        let request =
            unsafe { Registration::from_raw(raw, Right::LocalWrite | Right::RemoteWrite) };
        Ok(message.register(request, receipt))
    }
}

impl<L, R> Message<L, R> {
    /// Takes out the region that [`MessageQueue::seal_region`] put in.
    pub fn take_region(&mut self) -> Option<Region> {
        // SAFETY: The parts are valid and ours, and the device holds none of their requests.
        unsafe { (*self.0.as_ptr()).region.take() }
    }
}

impl Drop for Mapped {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: The region is ours, and no request names it: its message would own `self`.
        let result = unsafe { bindings::ib_dereg_mr_user(self.raw, core::ptr::null_mut()) };
        if crate::warn_on!(result != 0) {
            core::mem::forget(self.pd.clone());
        } else {
            // SAFETY: The device has let go, and this is the field's last use.
            unsafe { ManuallyDrop::drop(&mut self.memory) };
        }
    }
}
