// SPDX-License-Identifier: GPL-2.0

//! The send buffer: pages that come with the data, and go when it is no longer needed.

use super::cursor::Position;
use crate::deque::Deque;
use core::mem::take;
use kernel::{
    ib::{
        Chunk,
        Fragment, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};

/// Room for this many extents is always there, so an empty buffer takes data whatever else fails.
const FEWEST_EXTENTS: usize = 4;

/// Returns as how many pages `size` bytes are charged.
pub(crate) fn weight_of(size: u32) -> u32 {
    size.div_ceil(PAGE_SIZE as u32)
}

struct Extent {
    start: Position,
    bytes: Fragment,
    /// The pages that its going frees.
    weight: u32,
}

impl Extent {
    fn end(&self) -> Position {
        self.start + u64::from(self.bytes.size())
    }
}

/// Dropping a notice `N` tells a program that the pages that it lent are its own again.
pub(crate) struct Buffer<N> {
    extents: Deque<Extent>,
    /// The index that was last looked up.
    found: usize,
    end: Position,
    /// Where the last bytes that were lent end.
    lent_end: Position,
    notices: Deque<(Position, N)>,
    /// What is being filled, unless a writer has taken it out.
    chunk: Option<Chunk>,
    chunk_weight: u32,
    /// The last extent is not the chunk's. One that is stays, and grows with the next write.
    forgets_last: bool,
    forgotten: Position,
    /// Pages that have gone, and are yet to be taken off the socket's account.
    freed: u32,
}

impl<N> Buffer<N> {
    pub(crate) fn new() -> Result<Self> {
        let mut extents = Deque::new();
        extents.resize(FEWEST_EXTENTS, GFP_KERNEL)?;
        Ok(Self {
            extents,
            found: 0,
            end: 0,
            lent_end: 0,
            notices: Deque::new(),
            chunk: None,
            chunk_weight: 0,
            forgets_last: true,
            forgotten: 0,
            freed: 0,
        })
    }

    /// Returns how many bytes it has ever been given.
    pub(crate) fn end(&self) -> Position {
        self.end
    }

    /// Returns whether one more extent fits, after trying to see to that.
    pub(crate) fn make_room(&mut self) -> bool {
        make_room(&mut self.extents)
    }

    /// Takes out the chunk that is being filled, for [`Buffer::append_filled`].
    pub(crate) fn take_chunk(&mut self) -> Option<Chunk> {
        self.chunk.take()
    }

    /// Adds the `len` bytes that `chunk` was just filled with. A new chunk has a `weight`.
    pub(crate) fn append_filled(&mut self, mut chunk: Chunk, len: u32, weight: u32) -> Result {
        self.chunk_weight += weight;
        let last = self.extents.last_mut().map(|last| &mut last.bytes);
        match chunk.take(last) {
            Some(bytes) => self.push(bytes, 0).map(|()| self.forgets_last = false)?,
            None => self.end += u64::from(len),
        }
        match chunk.room() {
            0 => self.retire_chunk(),
            _ => self.chunk = Some(chunk),
        }
        Ok(())
    }

    /// Adds bytes that stay where their owner has them.
    pub(crate) fn append_lent(&mut self, bytes: Fragment) -> Result {
        let weight = weight_of(bytes.size());
        self.push(bytes, weight)?;
        self.forgets_last = true;
        self.lent_end = self.end;
        Ok(())
    }

    fn push(&mut self, bytes: Fragment, weight: u32) -> Result {
        let extent = Extent {
            start: self.end,
            bytes,
            weight,
        };
        let end = extent.end();
        self.extents.push(extent).map(|()| self.end = end)
    }

    /// Returns whether one more notice fits, after trying to see to that.
    pub(crate) fn make_room_for_notice(&mut self) -> bool {
        make_room(&mut self.notices)
    }

    /// Keeps `notice` for all that is here now; see [`Buffer::notify`].
    pub(crate) fn add_notice(&mut self, notice: N) -> Result {
        self.notices.push((self.end, notice))
    }

    /// Returns whether a program waits for bytes before `position` to be forgotten.
    pub(crate) fn has_notice_within(&self, position: Position) -> bool {
        (self.notices.get(0)).is_some_and(|&(end, _)| end <= position)
    }

    pub(crate) fn has_lent_after(&self, position: Position) -> bool {
        self.lent_end > position
    }

    /// Returns the index of the extent that has the byte at `position`.
    #[inline(never)]
    fn search(&self, position: Position) -> usize {
        let (mut low, mut high) = (0, self.extents.len());
        while high - low > 1 {
            let middle = low.midpoint(high);
            match self.extents.get(middle) {
                Some(extent) if extent.start <= position => low = middle,
                _ => high = middle,
            }
        }
        low
    }

    /// Returns the fragment that has the byte at `position`, and where that is in it.
    ///
    /// It is quickest when the stream is gone through in order.
    #[inline(always)]
    pub(crate) fn find(&mut self, position: Position) -> Option<(&Fragment, u32)> {
        let has_it = |index| {
            let extent = self.extents.get(index);
            extent.is_some_and(|extent| (extent.start..extent.end()).contains(&position))
        };
        if !has_it(self.found) {
            self.found = match has_it(self.found + 1) {
                true => self.found + 1,
                false => self.search(position),
            };
        }
        let extent = self.extents.get(self.found)?;
        Some((&extent.bytes, position.checked_sub(extent.start)? as u32))
    }

    /// Lets go of what ends by `position`.
    pub(crate) fn forget(&mut self, position: Position) {
        self.forgotten = position.min(self.end).max(self.forgotten);
        if self.forgets_last || self.extents.len() > 1 {
            self.drop_forgotten();
        }
    }

    #[inline(never)]
    fn drop_forgotten(&mut self) {
        let (position, kept) = (self.forgotten, usize::from(!self.forgets_last));
        while self.extents.len() > kept {
            match self.extents.pop_if(|first| first.end() <= position) {
                Some(extent) => self.freed += extent.weight,
                None => break,
            }
            self.found = self.found.saturating_sub(1);
        }
    }

    /// Drops the notices of what is forgotten, and ends by `position`. The device must be done with
    /// that: a peer can claim to have read it, or close, while a write still reads the pages.
    pub(crate) fn notify(&mut self, position: Position) {
        while self.has_notice_within(position.min(self.forgotten)) {
            self.notices.pop();
        }
    }

    /// Gives up all that it has beyond what its bytes need.
    pub(crate) fn shrink(&mut self) {
        self.chunk = None;
        self.retire_chunk();
        self.drop_forgotten();
        if self.extents.is_empty() {
            // It stays as it is if memory is short.
            let _ = (self.extents).resize(FEWEST_EXTENTS, GFP_NOWAIT | __GFP_NOWARN);
        }
        if self.notices.is_empty() {
            self.notices = Deque::new();
        }
    }

    /// The chunk's pages are free once the last extent has gone, if not sooner.
    fn retire_chunk(&mut self) {
        self.forgets_last = true;
        let last = self.extents.last_mut().map(|last| &mut last.weight);
        *last.unwrap_or(&mut self.freed) += take(&mut self.chunk_weight);
    }

    /// Returns how many pages have gone since the last call.
    pub(crate) fn take_freed(&mut self) -> u32 {
        take(&mut self.freed)
    }
}

fn make_room<T>(deque: &mut Deque<T>) -> bool {
    let capacity = (2 * deque.len()).max(FEWEST_EXTENTS);
    !deque.is_full() || deque.resize(capacity, GFP_NOWAIT | __GFP_NOWARN).is_ok()
}
