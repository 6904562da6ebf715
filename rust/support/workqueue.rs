// SPDX-License-Identifier: GPL-2.0

//! Workqueues that a module owns.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

use crate::{bindings, with_class, MaySleep};
use core::ptr::NonNull;
use kernel::{
    bindings::{destroy_workqueue, wq_flags_WQ_MEM_RECLAIM, wq_flags_WQ_UNBOUND},
    prelude::*,
    sync::Arc,
    workqueue::{impl_has_work, Queue, Work, WorkItem},
};

/// An unbound workqueue. Dropping it sleeps until all its work has run.
///
/// # Invariants
///
/// It owns a workqueue from `alloc_workqueue`.
///
/// # Examples
///
/// A [`Worker`] takes what an interrupt cannot do into process context.
///
/// ```
/// use kernel::{prelude::*, sync::Arc};
/// use support::{
///     workqueue::{Job, Worker, Workqueue},
///     MaySleep,
/// };
///
/// struct Report;
///
/// impl Job for Report {
///     fn run(&self, _: &MaySleep) {
///         pr_info!("there has been an interrupt\n");
///     }
/// }
///
/// struct Reporter {
///     queue: Workqueue,
///     worker: Arc<Worker<Report>>,
/// }
///
/// impl Reporter {
///     fn new() -> Result<Self> {
///         Ok(Self {
///             queue: Workqueue::new(c"reporter", 1)?,
///             worker: Worker::new(Ok(Report))?,
///         })
///     }
///
///     /// Neither sleeps nor allocates.
///     fn interrupt(&self) {
///         self.queue.wake(&self.worker);
///     }
/// }
/// ```
pub struct Workqueue(NonNull<bindings::workqueue_struct>);

// SAFETY: Any thread may destroy a workqueue.
unsafe impl Send for Workqueue {}
// SAFETY: Workqueues do their own locking.
unsafe impl Sync for Workqueue {}

impl Workqueue {
    /// Creates a queue that runs up to `concurrency` items at a time.
    pub fn new(name: &CStr, concurrency: u8) -> Result<Self> {
        Self::with_flags(name, 0, concurrency)
    }

    /// Creates a queue that makes progress even when memory has run out.
    pub fn for_reclaim(name: &CStr) -> Result<Self> {
        Self::with_flags(name, wq_flags_WQ_MEM_RECLAIM, 0)
    }

    fn with_flags(name: &CStr, flags: u32, concurrency: u8) -> Result<Self> {
        let flags = flags | wq_flags_WQ_UNBOUND;
        // SAFETY: `name` is a C string, which the function copies.
        let raw = unsafe {
            bindings::rdma_helper_alloc_workqueue(name.as_char_ptr(), flags, concurrency.into())
        };
        // INVARIANT: The queue was just allocated.
        NonNull::new(raw).map(Self).ok_or(ENOMEM)
    }

    fn queue(&self) -> &Queue {
        // SAFETY: `with_flags` allocated the queue, and only `drop` destroys it.
        unsafe { Queue::from_raw(self.0.as_ptr()) }
    }

    /// Runs `f` on the queue.
    pub fn spawn(&self, _: &MaySleep, f: impl FnOnce(&MaySleep) + Send + 'static) -> Result {
        // The `kernel` crate's `try_spawn` has the fault that `with_class!` is there to avoid.
        let once = pin_init!(Once { f: Some(f), work <- with_class!(Work) });
        self.queue().enqueue(KBox::pin_init(once, GFP_KERNEL)?);
        Ok(())
    }

    /// Sleeps until the work that has been queued so far is done.
    pub fn flush(&self) {
        // SAFETY: `with_flags` allocated the queue, and only `drop` destroys it.
        unsafe { kernel::bindings::__flush_workqueue(self.0.as_ptr()) }
    }

    /// Has `worker` run soon, unless it is already waiting to. Not for NMI context.
    pub fn wake<T: Job>(&self, worker: &Arc<Worker<T>>) {
        // An error says that it was queued already.
        let _ = self.queue().enqueue(worker.clone());
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        // SAFETY: `self` owns the queue, and nothing can add to it any more.
        unsafe { destroy_workqueue(self.0.as_ptr()) }
    }
}

/// A closure that is waiting to run.
#[pin_data]
struct Once<F> {
    f: Option<F>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl{F} HasWork<Self> for Once<F> { self.work }
}

impl<F: FnOnce(&MaySleep)> WorkItem for Once<F> {
    type Pointer = Pin<KBox<Self>>;

    fn run(mut this: Pin<KBox<Self>>) {
        if let Some(f) = this.as_mut().project().f.take() {
            // SAFETY: Work on a threaded workqueue runs in process context.
            f(&unsafe { MaySleep::assume() });
        }
    }
}

/// Work that is done again and again, and never twice at once.
pub trait Job: Send + Sync + 'static {
    /// Does the work.
    fn run(&self, sleep: &MaySleep);
}

/// A [`Job`] that [`Workqueue::wake`] can queue without allocating.
#[pin_data]
pub struct Worker<T: Job> {
    #[pin]
    job: T,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl{T: Job} HasWork<Self> for Worker<T> { self.work }
}

impl<T: Job> Worker<T> {
    /// Allocates a worker for `job`.
    pub fn new(job: impl PinInit<T, Error>) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self { job <- job, work <- with_class!(Work) });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Sleeps until the run that was last asked for has ended.
    pub fn flush(&self) {
        // SAFETY: `work` is a field of `self`, which `new` has initialised.
        unsafe { kernel::bindings::flush_work(Work::raw_get(&self.work)) };
    }
}

impl<T: Job> core::ops::Deref for Worker<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.job
    }
}

impl<T: Job> WorkItem for Worker<T> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        // SAFETY: Work on a threaded workqueue runs in process context.
        this.job.run(&unsafe { MaySleep::assume() });
    }
}
