// SPDX-License-Identifier: GPL-2.0

//! RDMA verbs, for modules that use an RDMA device.
//!
//! Ownership follows the hardware's:
//!
//! - Each object keeps alive the ones it was made from, so none is freed while in use. A
//!   [`Device`] is not unregistered while any is left.
//! - A [`Qp`] has its transport and its state in its type. It hands out its [`RecvQueue`] on
//!   reaching INIT and its [`SendQueue`] on reaching RTS.
//! - Staging a request moves its buffer into the queue. Only a [`Completion`] from the device
//!   brings it back. A queue that is dropped early leaves its buffers to the QP, which frees them
//!   after the device has let go.
//!
//! Creating an object, changing a QP's state and dropping an object sleep. Staging, posting,
//! polling and arming do not, and allocate nothing.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)
//!
//! # Examples
//!
//! Sending one message on a connected QP, and taking the buffer back:
//!
//! ```
//! use kernel::ib::{Completion, CompletionBatch, Cq, Device, Rc, SendBuffer, SendQueue};
//!
//! fn greet(device: &Device, queue: &mut SendQueue<Rc>) -> Result {
//!     let mut buffer = SendBuffer::new(device, 5)?;
//!     buffer.copy_from_slice(b"hello");
//!     queue.stage_send(buffer, 5)?;
//!     queue.post()
//! }
//!
//! fn reap(cq: &Cq, queue: &mut SendQueue<Rc>) -> Result<Option<SendBuffer>> {
//!     let mut batch = CompletionBatch::<4>::new();
//!     for completion in cq.poll(&mut batch)? {
//!         if let Completion::Send(completion) = completion {
//!             queue.complete(completion)?;
//!         }
//!     }
//!     Ok(queue.reclaim())
//! }
//! ```

mod buffer;
mod completion;
mod cq;
mod device;
mod event;
mod path;
mod pd;
mod qp;
mod recv_queue;
mod request;
mod request_id;
mod send_queue;

pub use buffer::{
    RecvBuffer,
    Rejected,
    SendBuffer, //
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
    Cq, //
};
pub use device::{
    Capabilities,
    Device,
    DeviceName, //
};
pub use event::{
    Event,
    EventHandler, //
};
pub use path::{
    Mtu,
    Path,
    Peer,
    Retry, //
};
pub use pd::Pd;
pub use qp::{
    state,
    Qp,
    QpLimits,
    Rc, //
};
pub use recv_queue::RecvQueue;
pub use request::{
    Access,
    Registration,
    Right,
    Write, //
};
pub use send_queue::SendQueue;
