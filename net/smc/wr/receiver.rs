// SPDX-License-Identifier: GPL-2.0

//! The receive ring of a link.

use crate::{
    counters::{
        Counter,
        Counters, //
    },
    sizes::Sizes, //
};
use kernel::{
    ib,
    prelude::*, //
};

/// Keeps a receive queue full. Each receive has a whole buffer, so no message overwrites another.
pub(crate) struct Receiver {
    queue: ib::RecvQueue,
    refill_batch: usize,
}

impl Receiver {
    /// Posts a first buffer of `capacity` bytes for each receive.
    pub(crate) fn new(
        device: &ib::Device,
        mut queue: ib::RecvQueue,
        sizes: Sizes,
        capacity: usize,
        counters: &mut Counters,
    ) -> Result<Self> {
        for _ in 0..sizes.recv_buffers {
            queue.stage(ib::RecvBuffer::new(device, capacity)?)?;
        }
        let mut receiver = Self {
            queue,
            refill_batch: sizes.refill_batch(),
        };
        receiver.post(counters)?;
        Ok(receiver)
    }

    #[inline]
    pub(crate) fn complete(
        &mut self,
        completion: ib::RecvCompletion,
    ) -> Result<(ib::RecvBuffer, ib::Status), ib::Unexpected> {
        self.queue.complete(completion)
    }

    /// Takes a buffer back, without posting it yet.
    #[inline]
    pub(crate) fn recycle(&mut self, buffer: ib::RecvBuffer) {
        // The buffer has just left this queue, so it has room.
        let _ = self.queue.stage(buffer);
    }

    /// Posts the recycled buffers if they make a batch.
    #[inline]
    pub(crate) fn refill(&mut self, counters: &mut Counters) -> Result {
        match self.queue.staged() >= self.refill_batch {
            true => self.post(counters),
            false => Ok(()),
        }
    }

    /// Returns whether the device holds no buffer. One that it refused is not waited for.
    pub(crate) fn is_drained(&self) -> bool {
        self.queue.outstanding() == 0
    }

    fn post(&mut self, counters: &mut Counters) -> Result {
        let staged = self.queue.staged();
        let result = self.queue.post();
        counters.add(Counter::RecvRequests, (staged - self.queue.staged()) as u64);
        counters.count(match result {
            Ok(()) => Counter::RecvDoorbells,
            Err(_) => Counter::PostErrors,
        });
        result
    }
}
