// SPDX-License-Identifier: GPL-2.0

//! The memory of a queue, as the kernel can address it.
//!
//! No page is pinned here, so that nothing of ours can outlive or hold up its owner. Every read is
//! one that may fault, and a [`Buffer`] is dropped or revoked before the driver frees its memory.

use crate::bindings;
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use support::{identity::Identity, memory::read_nofault};

/// The most scattered pieces of one buffer: with 4 KiB pages, at least 16 MiB.
const MAX_RUNS: usize = 4096;
/// The most runs of all buffers together, which take 16 MiB.
const MAX_TOTAL_RUNS: usize = 1 << 20;

static TOTAL_RUNS: Atomic<usize> = Atomic::new(0);

/// A piece that is contiguous in the kernel's address space.
struct Run {
    /// The offset in the buffer at which it ends.
    end: usize,
    /// The address at which it ends.
    limit: usize,
}

pub(super) struct Buffer {
    runs: KVec<Run>,
    /// For memory that can go before the queues in it. Its parts share this.
    revoked: Option<Arc<Atomic<bool>>>,
}

impl Buffer {
    /// Takes `length` bytes at `offset` of what `pieces`, each an address and a size, add up to.
    fn new(
        pieces: impl Iterator<Item = (usize, usize)>,
        mut offset: usize,
        length: usize,
    ) -> Option<Self> {
        let (mut runs, mut end) = (KVec::new(), 0usize);
        for (address, size) in pieces.take(MAX_RUNS) {
            let skipped = offset.min(size);
            offset = offset.saturating_sub(skipped);
            let taken = size.saturating_sub(skipped).min(length.saturating_sub(end));
            if taken != 0 {
                end = end.checked_add(taken)?;
                let limit = address.checked_add(skipped)?.checked_add(taken)?;
                runs.push(Run { end, limit }, GFP_ATOMIC | __GFP_NOWARN)
                    .ok()?;
            }
            if end == length {
                let total = TOTAL_RUNS.fetch_add(runs.capacity(), Relaxed);
                let revoked = None;
                return Some(Self { runs, revoked }).filter(|_| total < MAX_TOTAL_RUNS);
            }
        }
        None
    }

    /// Takes all of a process's pinned memory. A dma-buf has no pages, and gives `None`.
    ///
    /// A `umem` that is not of `device` has been read from a structure that we have got wrong.
    pub(super) fn of_umem(umem: *const bindings::ib_umem, device: Identity) -> Option<Self> {
        let mut copy = bindings::ib_umem::default();
        // SAFETY: `copy` is writable for its size and holds only integers and raw pointers. The
        // function checks the source.
        let error = unsafe {
            let size = size_of_val(&copy);
            bindings::copy_from_kernel_nofault((&raw mut copy).cast(), umem.cast(), size)
        };
        let pinned = copy.is_dmabuf() == 0 && copy.is_odp() == 0;
        if error != 0 || Identity::of(copy.ibdev) != device || !pinned {
            return None;
        }
        let mut next = copy.sgt_append.sgt.sgl;
        let pieces = core::iter::from_fn(|| {
            let mut size = 0;
            // SAFETY: `next` and `size` are locals. The shim reads the list by calls that may
            // fault, and returns null unless the address is in the linear map.
            let address = unsafe { bindings::rdma_helper_sg_take_nofault(&mut next, &mut size) };
            (!address.is_null()).then(|| (address.expose_provenance(), size as usize))
        });
        Self::new(pieces, copy.address % PAGE_SIZE, copy.length)
    }

    /// Takes the memory of a kernel user's queue.
    ///
    /// # Safety
    ///
    /// `buffer` is valid, and the driver has allocated its fragments.
    #[cfg(RDMA_PRIVATE_MLX5)]
    pub(super) unsafe fn of_fragments(buffer: *const bindings::mlx5_frag_buf) -> Option<Self> {
        // SAFETY: The caller keeps `buffer`, which does not change once it has been allocated.
        let buffer = unsafe { &*buffer };
        let size = 1usize.checked_shl(buffer.page_shift.into())?;
        let pieces = (0..usize::try_from(buffer.npages).ok()?).map(|index| {
            // SAFETY: `frags` has `npages` elements.
            let address = unsafe { (*buffer.frags.add(index)).buf };
            (address.expose_provenance(), size)
        });
        Self::new(pieces, 0, buffer.size.try_into().ok()?)
    }

    /// Returns `length` bytes of it, from `offset`.
    pub(super) fn part(&self, offset: usize, length: usize) -> Option<Self> {
        let mut start = 0;
        let pieces = self.runs.iter().map(|run| {
            let size = run
                .end
                .wrapping_sub(core::mem::replace(&mut start, run.end));
            (run.limit.wrapping_sub(size), size)
        });
        let mut part = Self::new(pieces, offset, length)?;
        part.revoked = self.revoked.clone();
        Some(part)
    }

    /// Lets [`Buffer::revoke`] reach the parts that are taken from now on.
    pub(super) fn revocable(mut self) -> Option<Self> {
        self.revoked = Some(Arc::new(Atomic::new(false), GFP_ATOMIC | __GFP_NOWARN).ok()?);
        Some(self)
    }

    pub(super) fn revoke(self) {
        if let Some(revoked) = &self.revoked {
            revoked.store(true, Relaxed);
        }
    }

    pub(super) fn is_revoked(&self) -> bool {
        (self.revoked.as_ref()).is_some_and(|revoked| revoked.load(Relaxed))
    }

    /// Returns the address of the `T` at `offset`, if all of that is in one piece.
    pub(super) fn address_of<T>(&self, offset: usize) -> Option<usize> {
        let run = self
            .runs
            .get(self.runs.partition_point(|run| run.end <= offset))?;
        let left = run.end.checked_sub(offset)?;
        (left >= size_of::<T>() && !self.is_revoked()).then(|| run.limit.wrapping_sub(left))
    }

    pub(super) fn read<T: FromBytes>(&self, offset: usize) -> Option<T> {
        read_nofault(self.address_of::<T>(offset)?)
    }

    /// Returns the doorbell record at `offset`.
    pub(super) fn doorbell(&self, offset: usize) -> Option<Doorbell> {
        self.part(offset, size_of::<[u32; 2]>()).map(Doorbell)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        TOTAL_RUNS.add(self.runs.capacity().wrapping_neg(), Relaxed);
    }
}

/// A doorbell record, where an owner tells the card how far it has come.
pub(super) struct Doorbell(Buffer);

impl Doorbell {
    /// Takes a kernel user's.
    pub(super) fn at(address: usize) -> Option<Self> {
        let size = size_of::<[u32; 2]>();
        Buffer::new(core::iter::once((address, size)), 0, size).map(Self)
    }

    /// Returns a CQ's consumer index and arming, or a queue pair's receive and send counters.
    pub(super) fn read(&self) -> Option<[u32; 2]> {
        Some(self.0.read::<[u32; 2]>(0)?.map(u32::from_be))
    }
}
