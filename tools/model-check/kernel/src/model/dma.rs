// SPDX-License-Identifier: GPL-2.0

//! Streaming DMA through bounce buffers unless the device is coherent, so that
//! a missing sync shows as wrong bytes.

use super::Nic;
use crate::bindings::{
    dma_data_direction,
    ib_device,
    ib_page_address,
    ib_sge,
    page, //
};
use core::cell::RefCell;

/// An address is a mapping's place in the table, shifted by this.
const SHIFT: u32 = 20;

const REFUSED: u64 = u64::MAX;

struct Mapping {
    cpu: *mut u8,
    bounce: Vec<u8>,
    /// A request that the device has not finished names it.
    posted: bool,
    /// How many name it as their second segment, which the CPU may look at meanwhile.
    sharers: u32,
    /// How many segments of unfinished RDMA WRITEs are in it.
    readers: u32,
}

impl Mapping {
    /// What the device reads and writes.
    fn bytes(&mut self) -> &mut [u8] {
        match Nic::get().profile.coherent {
            // SAFETY: The CPU's buffer is as long as the bounce buffer, and lives while mapped.
            true => unsafe { core::slice::from_raw_parts_mut(self.cpu, self.bounce.len()) },
            false => &mut self.bounce,
        }
    }
}

thread_local!(static MAPPINGS: RefCell<Vec<Option<Mapping>>> = RefCell::default());

fn with<R>(address: u64, f: impl FnOnce(&mut Mapping) -> R) -> R {
    MAPPINGS.with_borrow_mut(|all| {
        let mapping = all.get_mut((address >> SHIFT) as usize);
        f(mapping
            .and_then(Option::as_mut)
            .expect("DMA that is not mapped"))
    })
}

fn with_idle<R>(address: u64, f: impl FnOnce(&mut Mapping) -> R) -> R {
    with(address, |mapping| {
        assert!(
            !mapping.posted && mapping.readers == 0,
            "a buffer has two owners: the device holds it"
        );
        f(mapping)
    })
}

pub(super) fn hold(segments: &[ib_sge]) {
    for (place, segment) in segments.iter().enumerate() {
        with(segment.addr, |mapping| {
            assert!(!mapping.posted, "a buffer is posted twice");
            match place {
                0 => mapping.posted = true,
                _ => mapping.sharers += 1,
            }
        });
    }
}

pub(super) fn release(segments: &[ib_sge]) {
    for (place, segment) in segments.iter().enumerate() {
        with(segment.addr, |mapping| match place {
            0 => mapping.posted = false,
            _ => mapping.sharers -= 1,
        });
    }
}

/// Notes that an RDMA WRITE from `segments` has been posted, or has ended.
pub(super) fn count_readers(segments: &[ib_sge], change: i32) {
    for segment in segments {
        with(segment.addr, |m| {
            m.readers = m.readers.strict_add_signed(change)
        });
    }
}

pub(super) fn gather(segments: &[ib_sge]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for segment in segments {
        let (offset, len) = (
            segment.addr as usize % (1 << SHIFT),
            segment.length as usize,
        );
        with(segment.addr, |m| {
            bytes.extend_from_slice(&m.bytes()[offset..][..len])
        });
    }
    bytes
}

pub(super) fn scatter(segments: &[ib_sge], mut bytes: &[u8]) {
    for segment in segments {
        let part;
        (part, bytes) = bytes.split_at(bytes.len().min(segment.length as usize));
        with(segment.addr, |m| {
            m.bytes()[..part.len()].copy_from_slice(part)
        });
    }
}

/// Forgets all mappings, and returns how many there were.
pub(super) fn write_off() -> usize {
    MAPPINGS.take().into_iter().flatten().count()
}

pub mod verbs {
    use super::*;

    type Device = *mut ib_device;

    pub unsafe fn ib_dma_alignment() -> i32 {
        64
    }

    pub unsafe fn ib_dma_map_single(
        _: Device,
        cpu: *mut u8,
        len: usize,
        _: dma_data_direction,
    ) -> u64 {
        let bounce = vec![0xdd; len];
        MAPPINGS.with_borrow_mut(|all| {
            all.push(Some(Mapping {
                cpu,
                bounce,
                posted: false,
                sharers: 0,
                readers: 0,
            }));
            (all.len() as u64 - 1) << SHIFT
        })
    }

    pub unsafe fn ib_dma_map_page(
        device: Device,
        page: *mut page,
        offset: usize,
        len: usize,
        direction: dma_data_direction,
    ) -> u64 {
        let refusals = &Nic::get().refused_mappings;
        if refusals.replace(refusals.get().saturating_sub(1)) != 0 {
            return REFUSED;
        }
        // SAFETY: The caller passes bytes of the page's folio.
        unsafe {
            let cpu = ib_page_address(page).byte_add(offset).cast();
            let address = ib_dma_map_single(device, cpu, len, direction);
            ib_dma_sync_single_for_device(device, address, len, direction);
            address
        }
    }

    pub use ib_dma_unmap_single as ib_dma_unmap_page;

    pub unsafe fn ib_dma_mapping_error(_: Device, address: u64) -> i32 {
        (address == REFUSED).into()
    }

    pub unsafe fn ib_dma_need_sync(_: Device, _: u64) -> bool {
        !Nic::get().profile.coherent
    }

    pub unsafe fn ib_dma_unmap_single(_: Device, address: u64, len: usize, _: dma_data_direction) {
        with_idle(address, |m| {
            assert_eq!((len, 0), (m.bounce.len(), m.sharers))
        });
        MAPPINGS.with_borrow_mut(|all| all[(address >> SHIFT) as usize] = None);
    }

    pub unsafe fn ib_dma_sync_single_for_cpu(
        _: Device,
        address: u64,
        len: usize,
        direction: dma_data_direction,
    ) {
        with_idle(address, |mapping| {
            if direction == dma_data_direction::DMA_FROM_DEVICE {
                // SAFETY: The CPU's buffer is as long as the bounce buffer.
                unsafe { mapping.cpu.copy_from(mapping.bounce[..len].as_ptr(), len) };
            }
        });
    }

    pub unsafe fn ib_dma_sync_single_for_device(
        _: Device,
        address: u64,
        len: usize,
        direction: dma_data_direction,
    ) {
        with_idle(address, |mapping| {
            if direction == dma_data_direction::DMA_TO_DEVICE {
                // SAFETY: The CPU's buffer is as long as the bounce buffer.
                unsafe { mapping.cpu.copy_to(mapping.bounce[..len].as_mut_ptr(), len) };
            }
        });
    }
}
