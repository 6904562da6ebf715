// SPDX-License-Identifier: GPL-2.0

//! Probes on the entry to and the return from kernel functions.
//!
//! C header: [`include/linux/kprobes.h`](srctree/include/linux/kprobes.h)

use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc,
    time::{delay::fsleep, Delta},
    types::Opaque,
};

/// The first arguments of a probed call.
pub struct Arguments {
    words: [usize; 5],
    irqs_disabled: bool,
}

impl Arguments {
    /// # Safety
    ///
    /// `regs` are the registers at the entry to a function.
    #[inline]
    unsafe fn from_regs(regs: *mut bindings::pt_regs) -> Self {
        let mut words = [0; 5];
        // SAFETY: The kernel keeps `regs` during the handler, and `words` has room for the five
        // that the shim stores.
        let irqs_disabled =
            unsafe { bindings::rdma_helper_regs_arguments(regs, words.as_mut_ptr()) };
        Self {
            words,
            irqs_disabled,
        }
    }

    /// Whether the call was made with interrupts off.
    #[inline]
    pub fn irqs_disabled(&self) -> bool {
        self.irqs_disabled
    }

    /// Returns argument `N` as a pointer.
    #[inline]
    pub fn pointer<const N: usize, T>(&self) -> *mut T {
        core::ptr::with_exposed_provenance_mut(self.words.get(N).copied().unwrap_or(0))
    }

    /// Returns argument `N` as an `int`, an `enum` or something smaller.
    #[inline]
    pub fn int<const N: usize>(&self) -> u32 {
        self.words.get(N).copied().unwrap_or(0) as u32
    }
}

/// What a probed call returns.
#[derive(Clone, Copy)]
pub struct ReturnValue(usize);

impl ReturnValue {
    /// Returns it as a pointer.
    #[inline]
    pub fn pointer<T>(self) -> *mut T {
        core::ptr::with_exposed_provenance_mut(self.0)
    }

    /// Returns it as an `int`.
    #[inline]
    pub fn int(self) -> c_int {
        self.0 as c_int
    }
}

/// Runs at the entry, and says whether [`Exit`] should run too.
///
/// It may assume that the arguments are those of the function that its [`Point`] names.
pub type Entry<T> = unsafe fn(&T, &Arguments) -> bool;

/// Runs at the return, with the arguments from the entry.
pub type Exit<T> = unsafe fn(&T, &Arguments, ReturnValue);

/// A function to probe.
#[derive(Clone, Copy)]
pub enum Function {
    /// The one with this symbol.
    Named(&'static CStr),
    /// The first, or the second where the compiler has left nothing of the first.
    Either(&'static CStr, &'static CStr),
    /// The one at this address.
    At(usize),
}

/// A function with handlers that fit its signature.
///
/// # Invariants
///
/// The handlers are sound when given the arguments of a call of `function`.
pub struct Point<T> {
    function: Function,
    entry: Entry<T>,
    exit: Option<Exit<T>>,
}

impl<T> Clone for Point<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Point<T> {}

impl<T> Point<T> {
    /// Pairs a function with its handlers.
    ///
    /// # Safety
    ///
    /// The handlers meet the type's invariants.
    pub unsafe fn new(function: Function, entry: Entry<T>, exit: Option<Exit<T>>) -> Self {
        Self {
            function,
            entry,
            exit,
        }
    }
}

/// An attached [`Point`]. Dropping it sleeps until no handler is running.
///
/// # Invariants
///
/// `raw` is registered: all of it if the point has an exit handler, else its `kp` alone.
#[pin_data(PinnedDrop)]
pub struct Probe<T: Send + Sync + 'static> {
    point: Point<T>,
    target: Arc<T>,
    #[pin]
    raw: Opaque<bindings::kretprobe>,
}

// SAFETY: Any thread may unregister a probe, and `T` is `Send` and `Sync`.
unsafe impl<T: Send + Sync + 'static> Send for Probe<T> {}
// SAFETY: `missed` only reads counters.
unsafe impl<T: Send + Sync + 'static> Sync for Probe<T> {}

impl<T: Send + Sync + 'static> Probe<T> {
    /// Attaches `point`. Fails with `ENOENT` if the kernel has no such function.
    pub fn attach(point: Point<T>, target: Arc<T>) -> Result<Pin<KBox<Self>>> {
        let mut probe = bindings::kretprobe::default();
        match point.function {
            Function::Named(name) => probe.kp.symbol_name = name.as_char_ptr(),
            Function::Either(first, second) => {
                let attach = |name| {
                    let function = Function::Named(name);
                    // INVARIANT: The handlers fit both functions.
                    Self::attach(Point { function, ..point }, target.clone())
                };
                return match attach(first) {
                    Err(error) if error == ENOENT => attach(second),
                    result => result,
                };
            }
            Function::At(address) => probe.kp.addr = core::ptr::without_provenance_mut(address),
        }
        let register = move |raw: *mut bindings::kretprobe| {
            // SAFETY: `raw` is writable and pinned, and is unregistered before it is freed. The
            // fields that the handlers use are initialised before it.
            to_result(unsafe {
                raw.write(probe);
                if point.exit.is_some() {
                    (*raw).entry_handler = Some(Self::entered);
                    (*raw).handler = Some(Self::returned);
                    (*raw).data_size = size_of::<Arguments>();
                    // Calls that sleep or are preempted keep their instance meanwhile.
                    (*raw).maxactive =
                        kernel::cpu::nr_cpu_ids().saturating_mul(2).max(256) as c_int;
                    bindings::register_kretprobe(raw)
                } else {
                    (*raw).kp.pre_handler = Some(Self::hit);
                    bindings::register_kprobe(&raw mut (*raw).kp)
                }
            })
        };
        // INVARIANT: A `Self` exists only if `register` succeeded.
        let init = try_pin_init!(Self { point, target, raw <- Opaque::try_ffi_init(register) });
        KBox::pin_init(init, GFP_KERNEL)
    }

    /// Returns how many calls the handlers did not see.
    pub fn missed(&self) -> u64 {
        let raw = self.raw.get();
        // SAFETY: `raw` is a field of `self`. The kernel increments both counters without a lock.
        let (nested, busy) = unsafe {
            (
                (&raw const (*raw).kp.nmissed).read_volatile(),
                (&raw const (*raw).nmissed).read_volatile(),
            )
        };
        (nested as u64).saturating_add((busy as u32).into())
    }

    /// # Safety
    ///
    /// `raw` is the field of a `Self`, and `'a` ends with the running handler.
    #[inline]
    unsafe fn from_raw<'a>(raw: *mut bindings::kretprobe) -> &'a Self {
        // SAFETY: `raw` is the field of a pinned `Self`, which is freed only after unregistering
        // has waited for the running handler.
        unsafe { &*kernel::container_of!(Opaque::cast_from(raw), Self, raw) }
    }

    /// # Safety
    ///
    /// Only for `kprobe::pre_handler`.
    unsafe extern "C" fn hit(kp: *mut bindings::kprobe, regs: *mut bindings::pt_regs) -> c_int {
        // SAFETY: `attach` registered `kp` as part of a `Self`, and the caller of `Point::new`
        // vouched that its entry handler fits the function that `regs` are entering.
        unsafe {
            let this = Self::from_raw(kernel::container_of!(kp, bindings::kretprobe, kp));
            (this.point.entry)(&this.target, &Arguments::from_regs(regs));
        }
        0
    }

    /// # Safety
    ///
    /// Only for `kretprobe::entry_handler`.
    unsafe extern "C" fn entered(
        call: *mut bindings::kretprobe_instance,
        regs: *mut bindings::pt_regs,
    ) -> c_int {
        // SAFETY: `raw` is null, or the probe that `attach` registered as part of a `Self`, whose
        // entry handler fits the function that `regs` are entering. `data_size` gave `call` room
        // for `Arguments`.
        unsafe {
            let raw = bindings::rdma_helper_get_kretprobe(call);
            if raw.is_null() {
                return 1;
            }
            let (this, arguments) = (Self::from_raw(raw), Arguments::from_regs(regs));
            let follow = (this.point.entry)(&this.target, &arguments);
            let data = (&raw mut (*call).data).cast::<Arguments>();
            data.write_unaligned(arguments);
            (!follow).into()
        }
    }

    /// # Safety
    ///
    /// Only for `kretprobe::handler`.
    unsafe extern "C" fn returned(
        call: *mut bindings::kretprobe_instance,
        regs: *mut bindings::pt_regs,
    ) -> c_int {
        // SAFETY: `raw` is null, or the probe that `attach` registered as part of a `Self`, whose
        // exit handler fits the function that is returning. `entered` stored its arguments in
        // `call`.
        unsafe {
            let raw = bindings::rdma_helper_get_kretprobe(call);
            if raw.is_null() {
                return 0;
            }
            let this = Self::from_raw(raw);
            let data = (&raw const (*call).data).cast::<Arguments>();
            let result = ReturnValue(bindings::rdma_helper_regs_return_value(regs));
            if let Some(exit) = this.point.exit {
                exit(&this.target, &data.read_unaligned(), result);
            }
        }
        0
    }
}

#[pinned_drop]
impl<T: Send + Sync + 'static> PinnedDrop for Probe<T> {
    fn drop(self: Pin<&mut Self>) {
        let raw = self.raw.get();
        // Disarming allocates. If that fails in unregistering, the probe silently stays.
        // SAFETY: `attach` registered `kp`, and it has not been unregistered yet.
        while unsafe { bindings::disable_kprobe(&raw mut (*raw).kp) } == ENOMEM.to_errno() {
            fsleep(Delta::from_millis(10));
        }
        // SAFETY: `attach` registered all of `raw` if there is an exit handler, else `kp` alone.
        // With the probe disarmed, both calls unlink it and wait for running handlers.
        unsafe {
            if self.point.exit.is_some() {
                bindings::unregister_kretprobe(raw);
            } else {
                bindings::unregister_kprobe(&raw mut (*raw).kp);
            }
        }
    }
}

/// The [`Entry`] of a point that only wants the return.
pub fn always<T>(_: &T, _: &Arguments) -> bool {
    true
}
