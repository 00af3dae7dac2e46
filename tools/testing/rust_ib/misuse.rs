// SPDX-License-Identifier: GPL-2.0

//! Wrong uses of `kernel::ib` and `kernel::net::napi`.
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
    net::napi::{
        Napi,
        Poll,
        Round, //
    },
    prelude::*,
    sync::Arc, //
};

type Sends<T = Rc> = MessageQueue<(), (), T>;
type List<T = Rc> = MessageList<(), (), T>;

pub fn send_after_rts(qp: Qp<Rc, Init>, peer: &Peer, retry: Retry, list: &mut List) -> Result<u32> {
    // E0599: no method named `ready_for_messages`
    #[cfg(misuse = "rts_before_rtr")]
    qp.ready_for_messages::<(), ()>(0, retry);
    let qp = qp.ready_to_receive(peer)?;
    // E0599: no method named `post`
    #[cfg(misuse = "send_before_rts")]
    qp.post(list, 0);
    let (_, mut sends) = qp.ready_for_messages(0, retry)?;
    // E0382: use of moved value: `qp`
    #[cfg(misuse = "second_send_queue")]
    qp.ready_for_messages::<(), ()>(0, retry);
    sends.post(list, 0)
}

pub fn datagram(qp: Qp<Ud, Init>, to: Destination, from: &Fragment, at: RemoteAddress) -> Result {
    // E0599: no method named `ready_for_messages`
    #[cfg(misuse = "datagram_before_rts")]
    qp.ready_for_messages::<(), ()>();
    let (_, sends): (_, Sends<Ud>) = qp.ready_to_receive()?.ready_for_messages()?;
    let mut message = sends.message(1, (), GFP_KERNEL)?;
    // E0599: no method named `add_write`
    #[cfg(misuse = "write_on_ud")]
    message.add_write(from, 0..1, at);
    // E0599: no method named `seal`
    #[cfg(misuse = "datagram_without_address")]
    message.seal(1, ());
    let sealed = sends.seal_datagram(message, 1, &to, ())?;
    // E0382: borrow of moved value: `message`
    #[cfg(misuse = "free_posted_address")]
    message.take_address();
    // E0308: mismatched types
    #[cfg(misuse = "datagram_on_rc")]
    List::<Rc>::new().push(sealed);
    Ok(())
}

/// A dropped queue leaves its receipts to the QP, so they may borrow nothing.
pub fn borrow(sends: MessageQueue<(), &'static u8>, byte: &u8) {
    // E0521: borrowed data escapes
    #[cfg(misuse = "borrowed_receipt")]
    lend(sends, byte);
}

pub fn lend<'a>(sends: MessageQueue<(), &'a u8>, byte: &'a u8) {}

pub fn xrc(qp: Qp<XrcInitiator, Rtr>, retry: Retry, list: &mut List) -> Result {
    // E0599: no method named `ready_for_messages`
    #[cfg(misuse = "messages_on_xrc")]
    qp.ready_for_messages::<(), ()>(0, retry);
    let ready = qp.ready_to_send(0, retry)?;
    // E0599: no method named `post`
    #[cfg(misuse = "send_on_xrc")]
    ready.post(list, 0);
    // E0308: mismatched types
    #[cfg(misuse = "send_queue_of_xrc")]
    let (_, sends) = ready;
    ready.fail().map(drop)
}

pub fn receive(qp: Qp<Rc, Reset, OnSrq>, pool: &mut RecvRing<OnSrq>) -> Result<usize> {
    // E0599: no method named `init_ring`
    #[cfg(misuse = "ring_beside_srq")]
    qp.init_ring(1, Access::empty(), 1, 0);
    let bound = qp.init(1, Access::empty())?;
    // E0308: mismatched types
    #[cfg(misuse = "recv_queue_beside_srq")]
    let (_, receives) = bound;
    // E0599: no method named `post`
    #[cfg(misuse = "receive_on_qp_with_srq")]
    bound.post();
    // E0599: no method named `read_tail`
    #[cfg(misuse = "tail_of_srq")]
    pool.read_tail(&mut []);
    pool.post()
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
    qp.init_ring(1, Access::empty(), 1, 0).map(drop)
}

/// A provider stands where hardware does, and only `unsafe` lets it do what hardware can.
pub fn provider<P: provider::Provider>(
    out: &mut provider::Completions<'_>,
    mut completion: provider::Completion,
) -> bool {
    // E0133: call to unsafe function
    #[cfg(misuse = "span_over_any_memory")]
    provider::Span::new::<P>(4096, 1);
    completion.id = 0;
    core::hint::black_box(&completion);
    // E0133: call to unsafe function
    #[cfg(misuse = "forged_completion_id")]
    out.push(&completion);
    // E0061: this method takes 0 arguments
    #[cfg(misuse = "stray_with_an_id")]
    out.push_stray(completion.id);
    out.push_stray()
}

pub fn send_buffer(mut message: Message<(), ()>, list: &mut List) {
    message.bytes().fill(1);
    list.push(message.seal(1, ()));
    // E0382: borrow of moved value: `message`
    #[cfg(misuse = "write_posted_buffer")]
    message.bytes().fill(2);
    // E0382: use of moved value: `message`
    #[cfg(misuse = "free_posted_buffer")]
    drop(message);
}

pub fn recv_buffer(receives: &mut RecvRing<OnSrq>, completion: RecvCompletion) -> Result<bool> {
    let (buffer, _) = receives.complete(completion)?;
    // E0382: use of moved value: `completion`
    #[cfg(misuse = "complete_twice")]
    receives.complete(completion);
    let empty = buffer.message().is_empty();
    receives.give_back(buffer)?;
    // E0382: borrow of moved value: `buffer`
    #[cfg(misuse = "read_posted_buffer")]
    buffer.message();
    Ok(empty)
}

pub fn region(sends: &Sends, mut message: Message<(), ()>, mut region: Region) -> Result {
    region.read(0, &mut [0])?;
    let _sealed = sends.seal_region(message, region, ())?;
    // E0382: use of moved value: `region`
    #[cfg(misuse = "free_posted_region")]
    drop(region);
    // E0382: borrow of moved value: `message`
    #[cfg(misuse = "take_posted_region")]
    message.take_region();
    Ok(())
}

/// It is not `Clone`, so whoever gets it back is the only one.
pub struct Receipt;

pub fn seal(mut message: Message<(), Receipt>, list: &mut MessageList<(), Receipt>) {
    // E0308: mismatched types
    #[cfg(misuse = "send_without_receipt")]
    list.push(message);
    let mut sealed = message.seal(1, Receipt);
    // E0382: use of moved value: `message`
    #[cfg(misuse = "seal_twice")]
    message.seal(1, Receipt);
    // E0594: cannot assign to data in a `&` reference
    #[cfg(misuse = "write_sealed_message")]
    (sealed.bytes()[0] = 1);
    list.push(sealed);
    // E0382: use of moved value: `sealed`
    #[cfg(misuse = "send_twice")]
    list.push(sealed);
    // E0382: borrow of moved value: `sealed`
    #[cfg(misuse = "read_posted_message")]
    sealed.bytes();
    // E0382: use of moved value: `sealed`
    #[cfg(misuse = "finish_posted_message")]
    sealed.finish();
}

pub fn finish(queue: &mut MessageQueue<(), Receipt>, completion: SendCompletion) -> Result {
    queue.complete(completion)?;
    // E0382: use of moved value: `completion`
    #[cfg(misuse = "complete_message_twice")]
    queue.complete(completion);
    // E0616: is private
    #[cfg(misuse = "take_message_from_device")]
    queue.held.pop();
    let sealed = queue.reclaim().ok_or(EAGAIN)?;
    // E0599: no method named `clone`
    #[cfg(misuse = "copy_sealed_message")]
    sealed.clone();
    let (message, receipt) = sealed.finish();
    // E0382: use of moved value: `sealed`
    #[cfg(misuse = "finish_twice")]
    sealed.finish();
    Ok(())
}

/// Only `unsafe` takes back a message that was lent to C.
pub fn segments(message: Message<(), Receipt>) -> RawMessage<Receipt> {
    let raw = message.into_raw();
    // E0609: no field `writes`
    #[cfg(misuse = "set_segments")]
    ((*raw.writes).wr.num_sge = 1);
    // E0133: call to unsafe function
    #[cfg(misuse = "seal_with_segments")]
    Outgoing::<(), _>::from_raw(raw.receipt, 1);
    // E0133: call to unsafe function
    #[cfg(misuse = "take_back_lent_message")]
    Message::<(), _>::from_raw(raw.receipt);
    raw
}

pub fn ring(ring: &mut RecvRing) -> Result<usize> {
    let arrival = ring.take().ok_or(EAGAIN)?.map_err(|_| EIO)?;
    // E0499: cannot borrow `*ring` as mutable more than once
    #[cfg(misuse = "post_borrowed_head")]
    ring.post();
    Ok(arrival.head.len() + ring.post()?)
}

pub fn rounds<T: Poll>(napi: &Napi<T>, ours: &mut Round<'_>) {
    // E0599: no method named `complete`
    #[cfg(misuse = "complete_outside_round")]
    napi.complete(0, None);
    // E0277: cannot be sent between threads safely
    #[cfg(misuse = "complete_on_another_cpu")]
    let _: &dyn Send = ours;
    // E0451: are private
    #[cfg(misuse = "make_up_round")]
    let _ = Round { ..*ours };
    T::poll(napi, ours);
}

pub fn two_rounds<'a>(ours: &mut Round<'a>, other: &mut Round<'_>) -> bool {
    // E0621: explicit lifetime required
    #[cfg(misuse = "swap_rounds")]
    core::mem::swap(ours, other);
    ours.complete(0, None)
}

pub fn pinned<T: Poll + Unpin>(napi: Pin<KBox<Napi<T>>>) -> u32 {
    // E0277: cannot be unpinned
    #[cfg(misuse = "move_napi")]
    Pin::into_inner(napi);
    napi.id()
}
