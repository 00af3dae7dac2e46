// SPDX-License-Identifier: GPL-2.0

//! Memory regions and RDMA WRITEs.

use crate::fixture::{
    is_message,
    message,
    pattern,
    Fixture,
    Pair, //
};
use kernel::{
    ib::{
        Chunk,
        Fragment,
        Region,
        RemoteAddress,
        Status, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};

const LEN: usize = 2 * PAGE_SIZE + 100;

/// A write of up to this many bytes is copied into its message.
const SCRATCH: usize = 64;

fn registered(t: &Fixture) -> Result<(Pair, Region)> {
    let mut pair = t.pair()?;
    let sends = &pair.to.sends;
    let request = sends.seal_region(message(sends, 0)?, Region::new(&t.pd, LEN)?, 0)?;
    let (mut message, status) = pair.to.carry_out(request)?;
    let region = message.take_region().ok_or(EBADE)?;
    check!(status.is_success() && message.take_region().is_none());
    Ok((pair, region))
}

/// Returns the message of `len` bytes, in pages.
fn fragment(len: usize) -> Result<Fragment> {
    let mut chunk = Chunk::new(len as u32, GFP_KERNEL)?;
    for byte in pattern(len) {
        check!(chunk.fill_from_slice(&[byte]) == 1);
    }
    chunk.take(None).ok_or(EBADE)
}

fn at(start: RemoteAddress, offset: usize) -> RemoteAddress {
    let address = start.address + offset as u64;
    RemoteAddress { address, ..start }
}

/// Writes the message of `len` bytes, and sends nothing.
fn write_to(pair: &mut Pair, to: RemoteAddress, len: usize) -> Result<Status> {
    let mut message = (pair.from.sends).message_with_scratch(1, SCRATCH, (), GFP_KERNEL)?;
    check!(message.add_write(&fragment(len)?, 0..len as u32, to)?);
    let sealed = message.seal_writes(len).map_err(|_| EBADE)?;
    Ok(pair.from.carry_out(sealed)?.1)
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
    check!(write_to(&mut pair, at(to, 1), 8)?.is_success());
    check!(write_to(&mut pair, at(to, 50), LEN - 50)?.is_success());
    pair.receives.post()?;
    pair.from.send(1)?;
    pair.to.cqs.expect(&mut pair.receives, 1)?;

    let bytes = contents(&mut region)?;
    check!(is_message(&bytes[1..9], 8) && is_message(&bytes[50..], LEN - 50));
    check!(bytes[0] == 0 && bytes[9..50].iter().all(|&byte| byte == 0));
    let mut part = [0; 8];
    region.read(1, &mut part)?;
    check!(is_message(&part, 8));
    Ok(())
}

/// A message arrives behind its two writes, and has no room for a third.
pub(crate) fn chain(t: &Fixture) -> Result {
    let (mut pair, mut region) = registered(t)?;
    let (to, source) = (region.remote_address(), fragment(300)?);
    let mut message = message(&pair.from.sends, 5)?
        .seal_writes(0)
        .err()
        .ok_or(EBADE)?;
    check_fails!(message.add_write(&source, 1..1, to), EINVAL);
    check_fails!(message.add_write(&source, 0..301, to), EINVAL);
    check!(message.add_write(&source, 100..300, at(to, 100))?);
    check!(message.add_write(&source, 0..100, to)?);
    check!(!message.add_write(&source, 0..1, at(to, 400))?);
    // The message keeps the pages.
    drop(source);

    let sealed = message.seal(5, 5);
    check!((sealed.requests(), sealed.writes(), sealed.write_bytes()) == (3, 2, 300));
    pair.receives.post()?;
    let (message, status) = pair.from.carry_out(sealed)?;
    check!(status.is_success() && message.seal(5, 5).requests() == 1);
    pair.to.cqs.expect(&mut pair.receives, 5)?;
    let bytes = contents(&mut region)?;
    check!(is_message(&bytes[..300], 300) && bytes[300..].iter().all(|&byte| byte == 0));

    let mut chunk = Chunk::new(1, GFP_KERNEL)?;
    check!(chunk.fill_from_slice(&bytes) as usize == PAGE_SIZE && chunk.room() == 0);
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
    let (ours, theirs) = (&pair.from.sends, &pair.to.sends);
    let foreign = Region::new(&t.sibling()?.pd, 1)?;
    check_fails!(ours.seal_region(message(ours, 0)?, foreign, 0), EXDEV);
    let mut rejected = (ours.seal_region(message(theirs, 0)?, region, 0).err()).ok_or(EBADE)?;
    check!(rejected.error == EXDEV);
    let region = rejected.buffer.take_region().ok_or(EBADE)?;

    // The QP keeps a region whose queue is dropped: rxe reads it after the post has returned.
    (pair.from.waiting).push(ours.seal_region(message(ours, 0)?, region, 0)?);
    pair.from.post()?;
    drop(pair.from.sends);
    pair.from.cqs.sent().map(drop)
}

pub(crate) fn bounds(t: &Fixture) -> Result {
    let (mut pair, mut region) = registered(t)?;
    let status = write_to(&mut pair, at(region.remote_address(), LEN - 99), 100)?;
    check!(status == Status::REMOTE_ACCESS);
    check!(contents(&mut region)?.iter().all(|&byte| byte == 0));
    Ok(())
}

pub(crate) fn revoked(t: &Fixture) -> Result {
    let (mut pair, region) = registered(t)?;
    let to = region.remote_address();
    check!(write_to(&mut pair, to, 100)?.is_success());
    drop(region);
    check!(write_to(&mut pair, to, 100)? == Status::REMOTE_ACCESS);
    Ok(())
}
