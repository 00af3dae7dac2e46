// SPDX-License-Identifier: GPL-2.0

//! Memory regions and RDMA WRITEs.

use crate::fixture::{
    is_message,
    Fixture,
    Pair,
    DEPTH, //
};
use kernel::{
    ib::{
        Region,
        RemoteAddress,
        Status, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};

const LEN: usize = 2 * PAGE_SIZE + 100;

fn registered(t: &Fixture) -> Result<(Pair, Region)> {
    let mut pair = t.pair()?;
    pair.to.sends.stage_region(Region::new(&t.pd, LEN)?)?;
    pair.to.sends.post()?;
    check!(pair.to.sends.reclaim_region().is_none());
    check!(pair.to.finish()?.is_success());
    let region = pair.to.sends.reclaim_region().ok_or(EBADE)?;
    Ok((pair, region))
}

fn write_at(
    t: &Fixture,
    pair: &mut Pair,
    mut to: RemoteAddress,
    offset: usize,
    len: usize,
) -> Result<Status> {
    to.address += offset as u64;
    pair.from.sends.stage_write_from(t.message(len)?, len, to)?;
    let status = pair.from.finish()?;
    check!(pair.from.sends.reclaim().is_some());
    Ok(status)
}

fn contents(region: &mut Region) -> Result<KVec<u8>> {
    let mut bytes = KVec::from_elem(0xff, LEN, GFP_KERNEL)?;
    region.read(0, &mut bytes)?;
    Ok(bytes)
}

/// A short WRITE is inline, and the long one crosses both page boundaries.
pub(crate) fn write(t: &Fixture) -> Result {
    let (mut pair, mut region) = registered(t)?;
    let to = region.remote_address();
    check!(write_at(t, &mut pair, to, 1, 8)?.is_success());
    check!(write_at(t, &mut pair, to, 50, LEN - 50)?.is_success());
    t.post_receives(&mut pair.receives, 1)?;
    t.send(&mut pair.from, 1)?;
    pair.to.cqs.expect(&mut pair.receives, 1)?;

    let bytes = contents(&mut region)?;
    check!(is_message(&bytes[1..9], 8) && is_message(&bytes[50..], LEN - 50));
    check!(bytes[0] == 0 && bytes[9..50].iter().all(|&byte| byte == 0));
    let mut part = [0; 8];
    region.read(1, &mut part)?;
    check!(is_message(&part, 8));
    Ok(())
}

pub(crate) fn rejects(t: &Fixture) -> Result {
    let mut region = Region::new(&t.pd, LEN)?;
    let pages = t.device().capabilities().max_region_pages as usize;
    check_fails!(Region::new(&t.pd, 0), EINVAL);
    check_fails!(
        Region::new(&t.pd, pages.saturating_mul(PAGE_SIZE) + 1),
        EINVAL
    );
    check_fails!(region.read(LEN, &mut [0]), EINVAL);
    check_fails!(region.read(usize::MAX, &mut [0]), EINVAL);
    region.read(LEN, &mut [])?;

    let mut pair = t.pair()?;
    let sends = &mut pair.to.sends;
    check_fails!(sends.stage_region(Region::new(&t.sibling()?.pd, 1)?), EXDEV);
    sends.stage_region(region)?;
    check_fails!(sends.stage_region(Region::new(&t.pd, 1)?), EBUSY);
    check!(sends.reclaim_region().is_none() && sends.unstage().is_none());
    let region = sends.reclaim_region().ok_or(EBADE)?;

    (0..DEPTH).try_for_each(|_| t.stage(sends, 1))?;
    let rejected = sends.stage_region(region).err().ok_or(EBADE)?;
    check!(rejected.error == ENOSPC);

    // The QP keeps a region whose queue is dropped: rxe reads it after the post has returned.
    pair.from.sends.stage_region(rejected.buffer)?;
    pair.from.sends.post()?;
    drop(pair.from.sends);
    pair.from.cqs.sent().map(drop)
}

pub(crate) fn bounds(t: &Fixture) -> Result {
    let (mut pair, mut region) = registered(t)?;
    let status = write_at(t, &mut pair, region.remote_address(), LEN - 99, 100)?;
    check!(status == Status::REMOTE_ACCESS);
    check!(contents(&mut region)?.iter().all(|&byte| byte == 0));
    Ok(())
}

pub(crate) fn revoked(t: &Fixture) -> Result {
    let (mut pair, region) = registered(t)?;
    let to = region.remote_address();
    check!(write_at(t, &mut pair, to, 0, 100)?.is_success());
    drop(region);
    check!(write_at(t, &mut pair, to, 0, 100)? == Status::REMOTE_ACCESS);
    Ok(())
}
