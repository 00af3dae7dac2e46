// SPDX-License-Identifier: GPL-2.0

//! The receive ring that a link has to itself.

use crate::{
    counters::{
        Counter,
        Counters, //
    },
    sizes::{
        refill_batch,
        Depth, //
    }, //
};
use kernel::{
    ib,
    prelude::*,
    sync::aref::ARef, //
};

/// Keeps a receive queue full. Each receive has a whole buffer, so no message overwrites another.
///
/// A receiver is not told when its peer found no receive, so it goes by the bursts that it sees.
pub(crate) struct Ring {
    queue: ib::RecvQueue,
    depth: Depth,
    buffers: usize,
    /// `buffers` moves towards this by one with each message.
    wanted: usize,
    refill_batch: usize,
    /// The messages since the CQ was last dry.
    burst: usize,
    longest_burst: usize,
    capacity: usize,
    device: ARef<ib::Device>,
}

impl Ring {
    /// Posts the first buffers, of `capacity` bytes each.
    pub(crate) fn new(
        device: &ib::Device,
        mut queue: ib::RecvQueue,
        depth: Depth,
        capacity: usize,
        counters: &mut Counters,
    ) -> Result<Self> {
        let buffers = depth.least as usize;
        for _ in 0..buffers {
            queue.stage(ib::RecvBuffer::new(device, capacity)?)?;
        }
        post_receives(&mut queue, counters)?;
        Ok(Self {
            queue,
            depth,
            buffers,
            wanted: buffers,
            refill_batch: refill_batch(buffers),
            burst: 0,
            longest_burst: 0,
            capacity,
            device: device.into(),
        })
    }

    pub(crate) fn buffers(&self) -> usize {
        self.buffers
    }

    #[inline]
    pub(crate) fn complete(
        &mut self,
        completion: ib::RecvCompletion,
    ) -> Result<(ib::RecvBuffer, ib::Status), ib::Unexpected> {
        self.queue.complete(completion)
    }

    /// Takes back the buffer of a message. Returns how many it posted: none, or a batch.
    #[inline]
    pub(crate) fn recycle(
        &mut self,
        buffer: ib::RecvBuffer,
        counters: &mut Counters,
    ) -> Result<usize> {
        self.burst += 1;
        if self.buffers == self.wanted {
            self.queue.stage(buffer)?;
        } else {
            self.resize(buffer)?;
        }
        match self.queue.staged() >= self.refill_batch {
            true => post_receives(&mut self.queue, counters),
            false => Ok(0),
        }
    }

    /// Notes that the CQ is dry.
    #[inline]
    pub(crate) fn end_burst(&mut self) {
        let burst = core::mem::take(&mut self.burst);
        if burst > self.longest_burst {
            self.longest_burst = burst;
            self.wanted = self.wanted.max(self.enough_for(burst));
        }
    }

    /// Aims at what the bursts since the last call have needed.
    pub(crate) fn trim(&mut self) {
        let longest = core::mem::take(&mut self.longest_burst);
        self.wanted = self.enough_for(longest);
    }

    /// Returns whether the device holds no buffer. One that it refused is not waited for.
    pub(crate) fn is_drained(&self) -> bool {
        self.queue.outstanding() == 0
    }

    /// A burst that nearly emptied the ring may have been cut short by it.
    fn enough_for(&self, burst: usize) -> usize {
        let (least, most) = (self.depth.least as usize, self.depth.most as usize);
        match burst.saturating_mul(2) > least {
            true => burst.saturating_mul(4).min(most),
            false => least,
        }
    }

    #[cold]
    fn resize(&mut self, buffer: ib::RecvBuffer) -> Result {
        if self.buffers > self.wanted {
            self.buffers -= 1;
        } else {
            self.queue.stage(buffer)?;
            match ib::RecvBuffer::with_flags(&self.device, self.capacity, GFP_NOWAIT) {
                Ok(extra) => {
                    self.queue.stage(extra)?;
                    self.buffers += 1;
                }
                Err(_) => self.wanted = self.buffers,
            }
        }
        self.refill_batch = refill_batch(self.buffers);
        Ok(())
    }
}

/// Posts what is staged, and returns how much that was.
pub(crate) fn post_receives(queue: &mut ib::RecvQueue, counters: &mut Counters) -> Result<usize> {
    let staged = queue.staged();
    let result = queue.post();
    counters.add(Counter::RecvRequests, (staged - queue.staged()) as u64);
    counters.count(match result {
        Ok(()) => Counter::RecvDoorbells,
        Err(_) => Counter::PostErrors,
    });
    result.map(|()| staged)
}
