// SPDX-License-Identifier: GPL-2.0

//! RDMA verbs, for modules that use an RDMA device.
//!
//! A [`Client`] is told of devices, and makes everything else from them.
//!
//! Ownership follows the hardware's:
//!
//! - Each object keeps alive the ones it was made from, so none is freed while in use. A
//!   [`Device`] is not unregistered while any is left.
//! - A [`Qp`] has its transport and its state in its type. It hands out its [`RecvRing`] on
//!   reaching INIT and its [`MessageQueue`] on reaching RTS. Their requests are built once, and
//!   used again and again.
//! - Posting a [`Message`] moves it into the queue. Only a [`Completion`] from the device brings it
//!   back. A queue that is dropped early leaves its buffers to the QP, which frees them after the
//!   device has let go.
//!
//! Creating an object, changing a QP's state and dropping an object sleep. Posting, polling and
//! arming do not, and allocate nothing.
//!
//! The RDMA core can be a module, to which vmlinux cannot link. So every function that reaches
//! it, if only by dropping an object, is generic or `#[inline]`, and is compiled into the module
//! that calls it. One that is neither breaks the link of vmlinux with `CONFIG_INFINIBAND=m`.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)
//!
//! # Examples
//!
//! Sending one message on a connected QP, and taking it back:
//!
//! ```
//! use kernel::ib::{Completion, CompletionBatch, Cq, MessageList, MessageQueue};
//!
//! fn greet(queue: &mut MessageQueue<(), u32>, receipt: u32) -> Result {
//!     let mut message = queue.message(5, (), GFP_KERNEL)?;
//!     message.bytes().copy_from_slice(b"hello");
//!
//!     let mut waiting = MessageList::new();
//!     waiting.push(message.seal(5, receipt));
//!     queue.post(&mut waiting, 0).map(drop)
//! }
//!
//! fn reap(cq: &Cq, queue: &mut MessageQueue<(), u32>) -> Result<u32> {
//!     let mut batch = CompletionBatch::<4>::new();
//!     for completion in cq.poll(&mut batch)? {
//!         if let Completion::Send(completion) = completion {
//!             queue.complete(completion)?;
//!         }
//!     }
//!     let (_to_use_again, receipt) = queue.reclaim().ok_or(EAGAIN)?.finish();
//!     Ok(receipt)
//! }
//! ```

mod buffer;
mod client;
mod completion;
mod cq;
mod device;
mod device_events;
mod driver;
mod event;
mod message;
mod message_list;
mod message_queue;
mod path;
mod payload;
mod pd;
mod port;
#[cfg(CONFIG_RUST_IB_PROVIDER_ABSTRACTIONS)]
pub mod provider;
mod qp;
mod rc;
mod recv_ring;
mod region;
mod request;
mod request_id;
mod srq;
mod ud;
mod xrc;

pub use buffer::Rejected;
pub use client::{
    Client,
    ClientRegistration,
    ClientSlot, //
};
pub use completion::{
    Completion,
    RecvCompletion,
    SendCompletion,
    Status,
    Unexpected, //
};
pub use cq::{
    CompletionBatch,
    CompletionHandler,
    Cq,
    ModerationLimits, //
};
pub use device::{
    Capabilities,
    Device,
    DeviceName, //
};
pub use device_events::{
    DeviceEventHandler,
    DeviceEvents, //
};
pub use driver::Driver;
pub use event::{
    Event,
    EventHandler, //
};
pub use message::{
    Message,
    Outgoing,
    RawMessage, //
};
pub use message_list::MessageList;
pub use message_queue::MessageQueue;
pub use path::{
    Mtu,
    Path,
    Peer,
    Retry, //
};
pub use payload::{
    Chunk,
    Fragment, //
};
pub use pd::Pd;
pub use port::{
    Gid,
    Port,
    PortState,
    RoceVersion, //
};
pub use qp::{
    state,
    NoSrq,
    Qp,
    QpKey,
    QpLimits, //
};
pub use rc::{
    OnSrq,
    Rc, //
};
pub use recv_ring::{
    Arrival,
    RecvBuffer,
    RecvRing, //
};
pub use region::{
    Region,
    RemoteAddress, //
};
pub use request::{
    Access,
    Registration,
    Right, //
};
pub use srq::{
    Srq,
    SrqState, //
};
pub use ud::{
    AddressHandle,
    Destination,
    Ud, //
};
pub use xrc::{
    XrcInitiator,
    XrcSrq,
    XrcTarget,
    Xrcd, //
};
