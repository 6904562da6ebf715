// SPDX-License-Identifier: GPL-2.0

//! Clients, which follow RDMA devices as they come and go.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

mod fence;
mod register;

use crate::{
    bindings,
    device::{Device, DeviceName},
};
use core::ptr;
use fence::Fence;
use kernel::{
    error::from_result,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Arc,
    },
    types::Opaque,
};
use register::register;
use support::MaySleep;

/// What a module does with each device.
pub trait Client: Send + Sync + 'static {
    /// What it keeps for one device. Dropped, in process context, before the device is taken from
    /// any client that was there before [`Registration::new`].
    type Data<'a>: Send;

    /// Called for each present and future device. After an error the device is left alone, which
    /// is logged unless the error is `ENODEV`.
    fn add<'a>(&'a self, device: &'a Device, sleep: &MaySleep) -> Result<Self::Data<'a>>;

    /// Called after a device has got a new name.
    fn renamed(&self, _data: &mut Self::Data<'_>, _device: &Device) {}
}

/// How many [`Registration`]s can exist at once. Built-in modules share them.
pub const MAX_CLIENTS: usize = 8;

/// `ib_client::add` takes no context, so each registration has a slot here, and an `add` that
/// looks only in that slot.
static SLOTS: [Atomic<*mut c_void>; MAX_CLIENTS] =
    [const { Atomic::new(ptr::null_mut()) }; MAX_CLIENTS];

/// The sole use of one of [`SLOTS`].
struct Slot(&'static Atomic<*mut c_void>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.store(ptr::null_mut(), Release);
    }
}

type Add = unsafe extern "C" fn(*mut bindings::ib_device) -> c_int;

/// The client data of a device.
struct Attachment<'a, T: Client> {
    client: &'a T,
    data: T::Data<'a>,
}

/// A registered [`Client`]. Dropping it drops the data of every device.
///
/// # Invariants
///
/// While `raw` is registered, `_slot` points to `self` and is the one that `raw`'s `add` looks in,
/// and the client data of each device is a leaked `KBox<Attachment<'_, T>>`.
///
/// # Examples
///
/// A client that logs each device as it comes and goes.
///
/// ```
/// use kernel::{prelude::*, sync::Arc};
/// use rdma::{
///     client::{Client, Registration},
///     device::Device,
///     MaySleep,
/// };
///
/// struct Logger;
/// struct Present<'a>(&'a Device);
///
/// impl Client for Logger {
///     type Data<'a> = Present<'a>;
///
///     fn add<'a>(&'a self, device: &'a Device, _: &MaySleep) -> Result<Present<'a>> {
///         pr_info!("{} has been added\n", device.name::<64>());
///         Ok(Present(device))
///     }
/// }
///
/// impl Drop for Present<'_> {
///     fn drop(&mut self) {
///         pr_info!("{} is being removed\n", self.0.name::<64>());
///     }
/// }
///
/// fn register() -> Result<Pin<KBox<Registration<Logger>>>> {
///     let client = Arc::new(Logger, GFP_KERNEL)?;
///     KBox::pin_init(Registration::new(c"logger", client), GFP_KERNEL)
/// }
/// ```
#[pin_data(PinnedDrop)]
pub struct Registration<T: Client> {
    name: &'static CStr,
    client: Arc<T>,
    _slot: Slot,
    #[pin]
    fence: Fence,
    #[pin]
    raw: Opaque<bindings::ib_client>,
}

// SAFETY: Any thread may unregister a client, and `T` is `Send` and `Sync`.
unsafe impl<T: Client> Send for Registration<T> {}
// SAFETY: There are no methods on `&self`.
unsafe impl<T: Client> Sync for Registration<T> {}

impl<T: Client> Registration<T> {
    const ADD: [Add; MAX_CLIENTS] = [
        Self::add_at::<0>,
        Self::add_at::<1>,
        Self::add_at::<2>,
        Self::add_at::<3>,
        Self::add_at::<4>,
        Self::add_at::<5>,
        Self::add_at::<6>,
        Self::add_at::<7>,
    ];

    /// Registers `client`, and adds every present device before it returns.
    ///
    /// Fails with `EBUSY` if there are [`MAX_CLIENTS`] already, and as [`crate::ib_core::check`] does.
    pub fn new(name: &'static CStr, client: Arc<T>) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            crate::ib_core::check(name)?;
            // Any pointer but null reserves a slot.
            let (slot, add) = core::iter::zip(&SLOTS, Self::ADD)
                .find(|(slot, _)| {
                    let reserved = slot.cmpxchg(ptr::null_mut(), ptr::dangling_mut(), Full);
                    reserved.is_ok()
                })
                .ok_or(EBUSY)?;
            Ok(Self::register(name, client, Slot(slot), add))
        })
    }

    fn register(
        name: &'static CStr,
        client: Arc<T>,
        slot: Slot,
        add: Add,
    ) -> impl PinInit<Self, Error> {
        let pointer = slot.0;
        try_pin_init!(&this in Self {
            name,
            client,
            _slot: slot,
            fence <- Fence::new(name),
            raw <- Opaque::try_ffi_init(|raw: *mut bindings::ib_client| {
                // INVARIANT: Set before the first callback, and after the other fields.
                pointer.store(this.as_ptr().cast(), Release);
                let ops = bindings::ib_client {
                    name: name.as_char_ptr(),
                    add: Some(add),
                    remove: Some(Self::remove),
                    rename: Some(Self::rename),
                    ..Default::default()
                };
                // If it fails part of the way, the core unregisters the client.
                // SAFETY: `raw` is writable and pinned, and is unregistered before it is freed.
                fence.closed(|| unsafe { register(raw, ops) })
            }),
        })
    }

    /// # Safety
    ///
    /// Only for the `ib_client::add` of the `Self` in slot `N`.
    unsafe extern "C" fn add_at<const N: usize>(raw: *mut bindings::ib_device) -> c_int {
        let Some(slot) = SLOTS.get(N) else {
            return EINVAL.to_errno();
        };
        // SAFETY: `register` stored the pinned `Self` in slot `N` before it registered this `add`.
        // Both borrows end up in the attachment alone, which `remove` drops while the client and
        // the device `raw` are there.
        let (this, device): (&Self, _) =
            unsafe { (&*slot.load(Acquire).cast(), Device::from_raw(raw)) };
        // SAFETY: The core is calling the `ib_client::add` of `this`.
        unsafe { this.add(device) }
    }

    /// # Safety
    ///
    /// Only from the `ib_client::add` of `self`.
    #[inline(never)]
    unsafe fn add(&self, device: &Device) -> c_int {
        from_result(|| {
            let client = &*self.client;
            // SAFETY: The core calls `ib_client::add` in process context, under semaphores alone.
            let sleep = unsafe { MaySleep::assume() };
            let attachment = client
                .add(device, &sleep)
                .and_then(|data| Ok(KBox::new(Attachment { client, data }, GFP_KERNEL)?))
                // The core tells nobody.
                .inspect_err(|&error| {
                    if error != ENODEV {
                        let name: DeviceName = device.name();
                        pr_warn!("{} has to leave {} out: {:?}\n", self.name, name, error);
                    }
                })?;
            let attachment = KBox::into_raw(attachment);
            // SAFETY: `add` is where client data is set. The fence outlasts `raw` at both ends.
            // INVARIANT: The data is a leaked box.
            unsafe {
                self.fence.guard(device);
                bindings::ib_set_client_data(device.as_raw(), self.raw.get(), attachment.cast())
            };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only for `ib_client::remove`.
    unsafe extern "C" fn remove(_: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: `data` is the box from `add`, and this is the last callback that gets it.
        drop(unsafe { KBox::from_raw(data.cast::<Attachment<'_, T>>()) });
    }

    /// # Safety
    ///
    /// Only for `ib_client::rename`.
    unsafe extern "C" fn rename(raw: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: `data` is the box from `add`. The core's `devices_rwsem` keeps renames apart.
        // They see only data that it has marked after `add`, and it takes the mark off under
        // `client_data_rwsem` before `remove`.
        let (attachment, device): (&mut Attachment<'_, T>, _) =
            unsafe { (&mut *data.cast(), Device::from_raw(raw)) };
        attachment.client.renamed(&mut attachment.data, device);
    }
}

#[pinned_drop]
impl<T: Client> PinnedDrop for Registration<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `register` registered `raw`, and only this unregisters it. The call returns after
        // the last callback has.
        let unregister = || unsafe { bindings::ib_unregister_client(self.raw.get()) };
        self.fence.closed(unregister);
    }
}
