// SPDX-License-Identifier: GPL-2.0

//! Wrong uses of `kernel::ib`.
//!
//! As it stands, the file compiles: each function is a right use. A `misuse` guard adds one wrong
//! statement, which must give the error in the comment above it and no other.

#![allow(missing_docs, unused_mut, unused_variables)]

use kernel::{
    ib::{
        state::{
            Init,
            *, //
        },
        *, //
    },
    prelude::*,
    sync::Arc, //
};

pub fn send_after_rts(qp: Qp<Rc, Init>, peer: &Peer, retry: Retry, buffer: SendBuffer) -> Result {
    // E0599: no method named `ready_to_send`
    #[cfg(misuse = "rts_before_rtr")]
    qp.ready_to_send(0, retry);
    let qp = qp.ready_to_receive(peer)?;
    // E0599: no method named `stage_send`
    #[cfg(misuse = "send_before_rts")]
    qp.stage_send(buffer, 1);
    let (_, mut sends) = qp.ready_to_send(0, retry)?;
    // E0382: use of moved value: `qp`
    #[cfg(misuse = "second_send_queue")]
    qp.ready_to_send(0, retry);
    Ok(sends.stage_send(buffer, 1)?)
}

pub fn datagram_after_rts(qp: Qp<Ud, Init>, datagram: Datagram, write: Write) -> Result {
    // E0599: no method named `ready_to_send`
    #[cfg(misuse = "datagram_before_rts")]
    qp.ready_to_send();
    let (_, mut sends) = qp.ready_to_receive()?.ready_to_send()?;
    // E0599: no method named `stage_write`
    #[cfg(misuse = "write_on_ud")]
    sends.stage_write(write);
    sends.stage(datagram)?;
    // E0382: use of moved value: `datagram.to.address`
    #[cfg(misuse = "free_posted_address")]
    drop(datagram.to.address);
    Ok(())
}

pub fn xrc(qp: Qp<XrcInitiator, Rtr>, retry: Retry, buffer: SendBuffer) -> Result {
    let ready = qp.ready_to_send(0, retry)?;
    // E0599: no method named `stage_send`
    #[cfg(misuse = "send_on_xrc")]
    ready.stage_send(buffer, 1);
    // E0308: mismatched types
    #[cfg(misuse = "send_queue_of_xrc")]
    let (_, sends) = ready;
    ready.fail().map(drop)
}

pub fn receive(qp: Qp<Rc, Reset, OnSrq>, pool: &mut RecvQueue, buffer: RecvBuffer) -> Result {
    let bound = qp.init(1, Access::empty())?;
    // E0308: mismatched types
    #[cfg(misuse = "recv_queue_beside_srq")]
    let (_, receives) = bound;
    // E0599: no method named `stage`
    #[cfg(misuse = "receive_on_qp_with_srq")]
    bound.stage(buffer);
    Ok(pool.stage(buffer)?)
}

pub fn drain(shared: Qp<Rc, Rts, OnSrq>, own: Qp<Rc, Failed>) -> Result {
    // E0599: no method named `wait_for_last_receive`
    #[cfg(misuse = "drain_without_srq")]
    own.wait_for_last_receive(1);
    // E0599: no method named `wait_for_last_receive`
    #[cfg(misuse = "drain_before_failing")]
    shared.wait_for_last_receive(1);
    shared.fail()?.wait_for_last_receive(1)
}

/// Dropping a handle frees nothing that a QP uses, and there is no way to the object behind it.
pub fn free(pd: Arc<Pd>, cq: Arc<Cq>, limits: QpLimits, events: Arc<impl EventHandler>) -> Result {
    let qp = Qp::new(&pd, &cq, &cq, limits, events)?;
    // E0507: cannot move out of dereference
    #[cfg(misuse = "free_cq_in_use")]
    drop(*cq);
    // E0507: cannot move out of dereference
    #[cfg(misuse = "free_pd_in_use")]
    drop(*pd);
    // E0133: call to unsafe function
    #[cfg(misuse = "free_raw_pd_in_use")]
    kernel::bindings::ib_dealloc_pd_user(pd.as_raw(), core::ptr::null_mut());
    drop((pd, cq));
    qp.init(1, Access::empty()).map(drop)
}

pub fn send_buffer(sends: &mut SendQueue<Rc>, mut buffer: SendBuffer) -> Result {
    buffer.fill(1);
    sends.stage_send(buffer, 1)?;
    // E0382: borrow of moved value: `buffer`
    #[cfg(misuse = "write_posted_buffer")]
    buffer.fill(2);
    // E0382: use of moved value: `buffer`
    #[cfg(misuse = "free_posted_buffer")]
    drop(buffer);
    sends.post()
}

pub fn recv_buffer(receives: &mut RecvQueue, completion: RecvCompletion) -> Result<bool> {
    let (buffer, _) = receives.complete(completion)?;
    // E0382: use of moved value: `completion`
    #[cfg(misuse = "complete_twice")]
    receives.complete(completion);
    let empty = buffer.message().is_empty();
    receives.stage(buffer)?;
    // E0382: borrow of moved value: `buffer`
    #[cfg(misuse = "read_posted_buffer")]
    buffer.message();
    Ok(empty)
}

pub fn region(sends: &mut SendQueue<Rc>, mut region: Region) -> Result {
    region.read(0, &mut [0])?;
    sends.stage_region(region)?;
    // E0382: use of moved value: `region`
    #[cfg(misuse = "free_posted_region")]
    drop(region);
    sends.post()
}
