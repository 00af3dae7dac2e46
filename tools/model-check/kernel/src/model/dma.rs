// SPDX-License-Identifier: GPL-2.0

//! Streaming DMA through bounce buffers, so that a missing sync shows as wrong bytes.

use crate::bindings::{
    dma_data_direction,
    ib_device,
    ib_sge, //
};
use core::cell::RefCell;

/// An address is a mapping's place in the table, shifted by this.
const SHIFT: u32 = 20;

struct Mapping {
    cpu: *mut u8,
    bounce: Vec<u8>,
    /// A request that the device has not finished names it.
    posted: bool,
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
            !mapping.posted,
            "a buffer has two owners: the device holds it"
        );
        f(mapping)
    })
}

pub(super) fn hold(segment: ib_sge) {
    with_idle(segment.addr, |mapping| mapping.posted = true);
}

pub(super) fn release(segment: ib_sge) {
    with(segment.addr, |mapping| mapping.posted = false);
}

pub(super) fn read(segment: ib_sge) -> Vec<u8> {
    with(segment.addr, |m| {
        m.bounce[..segment.length as usize].to_vec()
    })
}

pub(super) fn write(segment: ib_sge, bytes: &[u8]) {
    with(segment.addr, |m| {
        m.bounce[..bytes.len()].copy_from_slice(bytes)
    });
}

pub(super) fn check_for_leaks() {
    let left = MAPPINGS.take().into_iter().flatten().count();
    assert_eq!(left, 0, "buffers are still mapped");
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
        let (bounce, posted) = (vec![0xdd; len], false);
        MAPPINGS.with_borrow_mut(|all| {
            all.push(Some(Mapping {
                cpu,
                bounce,
                posted,
            }));
            (all.len() as u64 - 1) << SHIFT
        })
    }

    pub unsafe fn ib_dma_mapping_error(_: Device, _: u64) -> i32 {
        0
    }

    pub unsafe fn ib_dma_unmap_single(_: Device, address: u64, len: usize, _: dma_data_direction) {
        with_idle(address, |mapping| assert_eq!(len, mapping.bounce.len()));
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
