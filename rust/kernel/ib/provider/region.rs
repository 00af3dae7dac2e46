// SPDX-License-Identifier: GPL-2.0

//! Memory regions and their callbacks.
//!
//! The safety requirements of the callbacks are those in [`super::verbs`].

#![expect(clippy::missing_safety_doc, reason = "the callbacks share one")]

use super::{device::provider, verbs::PdObject, Provider};
use crate::{bindings, page::PAGE_SIZE, prelude::*, types::Opaque};
use core::cell::UnsafeCell;

/// What may be done to memory, beyond reading it locally.
#[derive(Clone, Copy, Default)]
pub struct Access(pub(super) c_int);

impl Access {
    /// Nothing more.
    pub const LOCAL_READ: Self = Self(0);
    /// Receiving into it.
    pub const LOCAL_WRITE: Self = Self(bindings::ib_access_flags_IB_ACCESS_LOCAL_WRITE as c_int);
    /// A peer's RDMA WRITE.
    pub const REMOTE_WRITE: Self = Self(bindings::ib_access_flags_IB_ACCESS_REMOTE_WRITE as c_int);

    /// Returns whether all of `wanted` is allowed.
    #[inline]
    pub fn allows(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

/// The memory that a fast registration names.
pub struct Mapping<'a> {
    /// The address by which requests name the first byte. It gives that byte's place in its page.
    pub start: u64,
    /// The length in bytes.
    pub len: u64,
    /// The size of a page: a power of two.
    pub page_size: u32,
    /// The DMA address of each page.
    pub pages: &'a [u64],
}

/// Unlike the other objects, a region is allocated by the driver.
#[repr(C)]
pub(super) struct Region<T: Provider> {
    raw: Opaque<bindings::ib_mr>,
    /// Consumers do not map a region while they map it elsewhere or post its registration.
    pages: UnsafeCell<KVVec<u64>>,
    max_pages: usize,
    data: T::Mr,
}

impl<T: Provider> Region<T> {
    fn create(
        device: &T,
        max_pages: u32,
        create: impl FnOnce() -> Result<(T::Mr, u32)>,
    ) -> Result<*mut bindings::ib_mr> {
        if max_pages > device.attributes().limits.fast_reg_pages {
            return Err(EINVAL);
        }
        let pages = KVVec::with_capacity(max_pages as usize, GFP_KERNEL)?;
        let memory = KBox::<Self>::new_uninit(GFP_KERNEL)?;
        let (data, key) = create()?;
        let region = Self {
            raw: Opaque::new(bindings::ib_mr {
                lkey: key,
                rkey: key,
                ..Default::default()
            }),
            pages: UnsafeCell::new(pages),
            max_pages: max_pages as usize,
            data,
        };
        Ok(KBox::into_raw(KBox::write(memory, region)).cast())
    }

    /// # Safety
    ///
    /// `mr` must be a region of a `T`, and be neither mapped nor destroyed during `'a`.
    pub(super) unsafe fn mapping<'a>(mr: *mut bindings::ib_mr) -> (&'a T::Mr, Mapping<'a>) {
        // SAFETY: By the safety requirement.
        unsafe {
            let this = &*mr.cast::<Self>();
            let mapping = Mapping {
                start: (*mr).iova,
                len: (*mr).length,
                page_size: (*mr).page_size,
                pages: &*this.pages.get(),
            };
            (&this.data, mapping)
        }
    }

    pub(super) fn install(ops: &mut bindings::ib_device_ops, fast: bool) {
        ops.get_dma_mr = Some(Self::get_dma_mr);
        ops.reg_user_mr = Some(Self::reg_user_mr);
        ops.dereg_mr = Some(Self::dereg_mr);
        if fast {
            ops.alloc_mr = Some(Self::alloc_mr);
            ops.map_mr_sg = Some(Self::map_mr_sg);
        }
    }

    unsafe extern "C" fn get_dma_mr(
        pd: *mut bindings::ib_pd,
        access: c_int,
    ) -> *mut bindings::ib_mr {
        // SAFETY: `pd` is a live domain of a `T`.
        let (device, pd) = unsafe { (provider::<T>((*pd).device), PdObject::<T>::data(pd)) };
        Self::create(device, 0, || device.create_dma_mr(pd, Access(access)))
            .unwrap_or_else(Error::to_ptr)
    }

    unsafe extern "C" fn alloc_mr(
        pd: *mut bindings::ib_pd,
        kind: bindings::ib_mr_type,
        max_pages: u32,
    ) -> *mut bindings::ib_mr {
        if kind != bindings::ib_mr_type_IB_MR_TYPE_MEM_REG {
            return EINVAL.to_ptr();
        }
        // SAFETY: `pd` is a live domain of a `T`.
        let (device, pd) = unsafe { (provider::<T>((*pd).device), PdObject::<T>::data(pd)) };
        Self::create(device, max_pages, || device.create_fast_mr(pd, max_pages))
            .unwrap_or_else(Error::to_ptr)
    }

    /// The core hides a device that lacks this from kernel consumers too.
    extern "C" fn reg_user_mr(
        _pd: *mut bindings::ib_pd,
        _start: u64,
        _len: u64,
        _address: u64,
        _access: c_int,
        _dmah: *mut bindings::ib_dmah,
        _udata: *mut bindings::ib_udata,
    ) -> *mut bindings::ib_mr {
        EOPNOTSUPP.to_ptr()
    }

    unsafe extern "C" fn dereg_mr(mr: *mut bindings::ib_mr, _: *mut bindings::ib_udata) -> c_int {
        // SAFETY: `mr` came from `create` on a `T`, and the core gives it up.
        let (device, this) = unsafe { (provider::<T>((*mr).device), KBox::from_raw(mr.cast())) };
        let Self { data, .. } = KBox::into_inner(this);
        device.destroy_mr(data);
        0
    }

    unsafe extern "C" fn map_mr_sg(
        mr: *mut bindings::ib_mr,
        list: *mut bindings::scatterlist,
        entries: c_int,
        offset: *mut c_uint,
    ) -> c_int {
        // SAFETY: `mr` is a live region of a `T` that the caller has to itself, and the other
        // arguments are the caller's to `ib_map_mr_sg`.
        unsafe {
            if !(*mr).page_size.is_power_of_two() || ((*mr).page_size as usize) < PAGE_SIZE {
                return EINVAL.to_errno();
            }
            (*(*mr.cast::<Self>()).pages.get()).clear();
            bindings::ib_sg_to_pages(mr, list, entries, offset, Some(Self::add_page))
        }
    }

    unsafe extern "C" fn add_page(mr: *mut bindings::ib_mr, address: u64) -> c_int {
        // SAFETY: This runs within `map_mr_sg`, which has the region to itself.
        let (max_pages, pages) = unsafe {
            let this = &*mr.cast::<Self>();
            (this.max_pages, &mut *this.pages.get())
        };
        if pages.len() < max_pages && pages.push_within_capacity(address).is_ok() {
            0
        } else {
            ENOMEM.to_errno()
        }
    }
}
