// SPDX-License-Identifier: GPL-2.0

//! Work that is done at intervals.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

use crate::{bindings, workqueue::Job, MaySleep};
use kernel::{prelude::*, types::Opaque};

/// Runs a [`Job`] again and again. Dropping it sleeps until a run has ended.
///
/// # Invariants
///
/// `work` is initialised, with [`Ticker::run`] as its function.
#[pin_data(PinnedDrop)]
#[repr(C)]
pub struct Ticker<T: Job> {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    pause_ms: fn() -> u32,
    job: T,
}

// SAFETY: Any thread may cancel the work, and `T` is `Send`.
unsafe impl<T: Job> Send for Ticker<T> {}
// SAFETY: `&self` gives access to nothing.
unsafe impl<T: Job> Sync for Ticker<T> {}

impl<T: Job> Ticker<T> {
    /// Starts to run `job`, with a pause before each run.
    pub fn start(pause_ms: fn() -> u32, job: T) -> Result<Pin<KBox<Self>>> {
        let init = pin_init!(Self {
            // INVARIANT: This initialises it.
            work <- Opaque::ffi_init(|work| {
                // SAFETY: `work` is the pinned field, and `run` is for the first field of a `Self`.
                unsafe { bindings::rdma_helper_init_delayed_work(work, Some(Self::run)) }
            }),
            pause_ms,
            job,
        });
        let this = KBox::pin_init(init, GFP_KERNEL)?;
        this.schedule();
        Ok(this)
    }

    fn schedule(&self) {
        // SAFETY: `work` is initialised and pinned, and `drop` waits for it.
        unsafe { bindings::rdma_helper_queue_delayed_work(self.work.get(), (self.pause_ms)()) };
    }

    /// # Safety
    ///
    /// `work` is at the start of a `Self`, and the workqueue is the caller.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: A `delayed_work` begins with its `work_struct`, and `Self` with that. `drop`
        // waits for this call, which a threaded workqueue makes in process context.
        let (this, sleep) = unsafe { (&*work.cast::<Self>(), MaySleep::assume()) };
        this.job.run(&sleep);
        this.schedule();
    }
}

#[pinned_drop]
impl<T: Job> PinnedDrop for Ticker<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `work` is initialised. Once it is disabled, `schedule` does nothing.
        unsafe { bindings::disable_delayed_work_sync(self.work.get()) };
    }
}
