// SPDX-License-Identifier: GPL-2.0

//! Probes that follow the modules they are in.
//!
//! A probe does not pin its module and dies with it, so each is attached again when its module
//! comes back.

use super::{
    kprobe::{Entry, Exit, Function, Point, Probe},
    tracepoint::{Callback, Tracepoint},
};
use crate::{
    bindings,
    notifier::{Chain, Listener, Notifier},
    text::Name,
    with_class,
};
use kernel::{
    prelude::*,
    sync::{Arc, Mutex},
};

enum Hook<T: Send + Sync + 'static> {
    Probe(Point<T>, Option<Pin<KBox<Probe<T>>>>),
    Tracepoint(*mut c_void, Option<Pin<KBox<Tracepoint<T>>>>),
}

impl<T: Send + Sync + 'static> Hook<T> {
    fn is_attached(&self) -> bool {
        match self {
            Self::Probe(_, probe) => probe.is_some(),
            Self::Tracepoint(_, hook) => hook.as_ref().is_some_and(|hook| hook.is_attached()),
        }
    }

    fn missed(&self) -> u64 {
        match self {
            Self::Probe(_, Some(probe)) => probe.missed(),
            _ => 0,
        }
    }

    fn detach(&mut self) {
        match self {
            Self::Probe(_, probe) => *probe = None,
            Self::Tracepoint(_, tracepoint) => *tracepoint = None,
        }
    }
}

// SAFETY: The pointer is that of a function, and the other fields are `Send`.
unsafe impl<T: Send + Sync + 'static> Send for Hook<T> {}

struct Slot<T: Send + Sync + 'static> {
    module: &'static str,
    symbol: &'static CStr,
    hook: Hook<T>,
    /// What earlier probes in this slot missed.
    missed: u64,
}

/// The points that a [`ProbeSet`] is to have.
///
/// # Examples
///
/// Counting the opens of uverbs devices, whenever `ib_uverbs` is loaded.
///
/// ```
/// use kernel::{
///     prelude::*,
///     sync::{
///         atomic::{Atomic, Relaxed},
///         Arc,
///     },
/// };
/// use support::probe::{always, Arguments, Plan, ProbeSet, ReturnValue};
///
/// fn opened(count: &Atomic<u64>, _: &Arguments, result: ReturnValue) {
///     if result.int() == 0 {
///         count.add(1, Relaxed);
///     }
/// }
///
/// fn attach(count: Arc<Atomic<u64>>) -> Result<Pin<KBox<ProbeSet<Atomic<u64>>>>> {
///     let mut plan = Plan::new("ib_core");
///     // SAFETY: Neither handler follows a pointer, so they are sound on any function.
///     unsafe { plan.add("ib_uverbs", c"ib_uverbs_open", always, Some(opened)) }?;
///     plan.attach(count)
/// }
/// ```
pub struct Plan<T: Send + Sync + 'static> {
    required: &'static str,
    slots: KVec<Slot<T>>,
}

impl<T: Send + Sync + 'static> Plan<T> {
    /// Starts a plan. The module `required` is one that we link to, so its probes must attach.
    pub fn new(required: &'static str) -> Self {
        let slots = KVec::new();
        Self { required, slots }
    }

    /// Adds a function of `module`.
    ///
    /// # Safety
    ///
    /// The handlers are sound when given the arguments of a call of `symbol`.
    pub unsafe fn add(
        &mut self,
        module: &'static str,
        symbol: &'static CStr,
        entry: Entry<T>,
        exit: Option<Exit<T>>,
    ) -> Result {
        // SAFETY: The caller vouches that `entry` and `exit` fit `symbol`.
        let point = unsafe { Point::new(Function::Named(symbol), entry, exit) };
        self.push(module, symbol, Hook::Probe(point, None))
    }

    /// Adds a static function of `module`, or `caller` where that has been inlined.
    ///
    /// # Safety
    ///
    /// The handler is sound when given the arguments of a call of either.
    pub unsafe fn add_static(
        &mut self,
        module: &'static str,
        symbol: &'static CStr,
        caller: &'static CStr,
        entry: Entry<T>,
    ) -> Result {
        // SAFETY: The caller vouches that `entry` fits both `symbol` and `caller`.
        let point = unsafe { Point::new(Function::Either(symbol, caller), entry, None) };
        self.push(module, caller, Hook::Probe(point, None))
    }

    /// Adds a tracepoint that is wanted only while `module` is loaded. It must directly follow a
    /// function of that module, which tells whether it is.
    ///
    /// # Safety
    ///
    /// As for [`Callback::attach`].
    pub unsafe fn add_tracepoint(
        &mut self,
        module: &'static str,
        name: &'static CStr,
        callback: *mut c_void,
    ) -> Result {
        self.push(module, name, Hook::Tracepoint(callback, None))
    }

    fn push(&mut self, module: &'static str, symbol: &'static CStr, hook: Hook<T>) -> Result {
        let slot = Slot {
            module,
            symbol,
            hook,
            missed: 0,
        };
        Ok(self.slots.push(slot, GFP_KERNEL)?)
    }
}

/// A [`Plan`] that is kept attached.
pub type ProbeSet<T> = Notifier<Slots<T>>;

/// The points of a [`ProbeSet`].
#[pin_data]
pub struct Slots<T: Send + Sync + 'static> {
    target: Arc<T>,
    #[pin]
    slots: Mutex<KVec<Slot<T>>>,
}

impl<T: Send + Sync + 'static> Plan<T> {
    /// Attaches the points of every module that is loaded. Outside the required one, a function
    /// that cannot be probed is only logged.
    pub fn attach(self, target: Arc<T>) -> Result<Pin<KBox<ProbeSet<T>>>> {
        let required = self.required;
        let slots = pin_init!(Slots {
            target,
            slots <- with_class!(Mutex, self.slots),
        });
        let this = KBox::pin_init(Notifier::new(slots), GFP_KERNEL)?;

        let (mut loaded, mut last, mut absent) = (false, "", "");
        for slot in this.slots.lock().iter_mut() {
            let first = core::mem::replace(&mut last, slot.module) != slot.module;
            if slot.module == absent || (!loaded && matches!(slot.hook, Hook::Tracepoint(..))) {
                continue;
            }
            // Another module's function is missing for as long as that module is.
            let result = this.attach(slot, slot.module == required);
            loaded = result.is_ok();
            // To look for a symbol in vain is slow, so the first stands for its module.
            if first && result == Err(ENOENT) {
                absent = slot.module;
            }
            if slot.module == required || result == Err(ENOMEM) {
                result?;
            }
        }
        Ok(this)
    }
}

impl<T: Send + Sync + 'static> Slots<T> {
    fn attach(&self, slot: &mut Slot<T>, expected: bool) -> Result {
        let (module, symbol, target) = (slot.module, slot.symbol, self.target.clone());
        let result = match &mut slot.hook {
            Hook::Probe(point, probe @ None) => {
                Probe::attach(*point, target).map(|new| *probe = Some(new))
            }
            Hook::Tracepoint(callback, tracepoint @ None) => {
                // SAFETY: The caller of `Plan::add_tracepoint` vouched that `callback` fits the
                // tracepoint `symbol`, with a `T` as its data.
                let new = unsafe { Callback::attach(symbol, *callback, target) };
                new.map(|new| *tracepoint = Some(new))
            }
            _ => Ok(()),
        };
        result.inspect_err(|error| {
            if expected || *error != ENOENT {
                pr_warn!("cannot probe {} in {}: {:?}\n", symbol, module, error);
            }
        })
    }

    /// Whether the plan has points in `module`, and all are attached.
    pub fn covers(&self, module: &str) -> bool {
        let slots = self.slots.lock();
        let mut slots = slots.iter().filter(|slot| slot.module == module).peekable();
        slots.peek().is_some() && slots.all(|slot| slot.hook.is_attached())
    }

    /// Returns how many calls the handlers did not see.
    pub fn missed(&self) -> u64 {
        self.slots.lock().iter().fold(0u64, |sum, slot| {
            sum.saturating_add(slot.missed)
                .saturating_add(slot.hook.missed())
        })
    }
}

impl<T: Send + Sync + 'static> Listener for Slots<T> {
    const CHAIN: Chain = Chain::Modules;

    unsafe fn notify(&self, state: c_ulong, module: *mut c_void) {
        // SAFETY: The chain passes a `struct module`, whose name is a C string.
        let name = unsafe {
            Name::<32>::from_ptr((&raw const (*module.cast::<bindings::module>()).name).cast())
        };
        let mut slots = self.slots.lock();
        let concerned = |slot: &&mut Slot<T>| slot.module.as_bytes() == name.as_bytes();
        for slot in slots.iter_mut().filter(concerned) {
            if state == bindings::MODULE_STATE_COMING as c_ulong {
                // The failure is logged, and must not stop the other module.
                let _ = self.attach(slot, true);
            } else if state == bindings::MODULE_STATE_GOING as c_ulong {
                slot.missed = slot.missed.saturating_add(slot.hook.missed());
                slot.hook.detach();
            }
        }
    }
}
