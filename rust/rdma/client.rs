// SPDX-License-Identifier: GPL-2.0

//! Clients, which follow RDMA devices as they come and go.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{bindings, device::Device, MaySleep};
use core::ptr;
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Release},
        Arc,
    },
    types::Opaque,
};

/// What a module does with each device.
pub trait Client: Send + Sync + 'static {
    /// What it keeps for one device. Dropped, in process context, before the device goes away.
    type Data<'a>: Send;

    /// Called for each present and future device. After an error the device is left alone.
    fn add<'a>(&'a self, device: &'a Device, sleep: &MaySleep) -> Result<Self::Data<'a>>;

    /// Called after a device has got a new name.
    fn renamed(&self, _data: &mut Self::Data<'_>, _device: &Device) {}
}

/// The module's [`Registration`]. `ib_client::add` takes no context, so there can be only one.
static REGISTRATION: Atomic<*mut c_void> = Atomic::new(ptr::null_mut());

/// A registered [`Client`]. Dropping it drops the data of every device.
///
/// # Invariants
///
/// While `raw` is registered, `REGISTRATION` points to `self`, and the client data of each device
/// is a leaked `KBox<T::Data<'_>>`.
#[pin_data(PinnedDrop)]
pub struct Registration<T: Client> {
    client: Arc<T>,
    #[pin]
    raw: Opaque<bindings::ib_client>,
}

// SAFETY: Any thread may unregister a client, and `T` is `Send` and `Sync`.
unsafe impl<T: Client> Send for Registration<T> {}
// SAFETY: There are no methods on `&self`.
unsafe impl<T: Client> Sync for Registration<T> {}

impl<T: Client> Registration<T> {
    /// Registers `client`, and adds every present device before it returns.
    pub fn new(name: &'static CStr, client: Arc<T>) -> impl PinInit<Self, Error> {
        try_pin_init!(&this in Self {
            client,
            raw <- Opaque::try_ffi_init(|raw: *mut bindings::ib_client| {
                // INVARIANT: Set before the first callback, and after `client`.
                REGISTRATION
                    .cmpxchg(ptr::null_mut(), this.as_ptr().cast(), Full)
                    .map_err(|_| EBUSY)?;
                let mut ops = bindings::ib_client {
                    name: name.as_char_ptr(),
                    add: Some(Self::add),
                    remove: Some(Self::remove),
                    rename: Some(Self::rename),
                    ..Default::default()
                };
                // Devices without kernel verbs still have queue pairs to watch.
                ops.set_no_kverbs_req(1);
                // SAFETY: `raw` is writable and pinned, and is unregistered before it is freed.
                to_result(unsafe {
                    raw.write(ops);
                    bindings::ib_register_client(raw)
                })
                .inspect_err(|_| REGISTRATION.store(ptr::null_mut(), Release))
            }),
        })
    }

    /// # Safety
    ///
    /// Only for the callbacks of a registered `Self`, and `'a` ends when it is unregistered.
    unsafe fn current<'a>() -> &'a Self {
        // SAFETY: By the type's invariants. Both fields are initialised before any callback.
        unsafe { &*REGISTRATION.load(Acquire).cast() }
    }

    /// # Safety
    ///
    /// Only for `ib_client::add`.
    unsafe extern "C" fn add(raw: *mut bindings::ib_device) -> c_int {
        // SAFETY: Both borrows end up in the data alone, which `remove` drops while the client
        // and the device are still there.
        let (this, device) = unsafe { (Self::current(), Device::from_raw(raw)) };
        from_result(|| {
            let data = KBox::new(this.client.add(device, &MaySleep::assume())?, GFP_KERNEL)?;
            // SAFETY: `add` is where client data is set.
            // INVARIANT: The data is a leaked box.
            unsafe {
                bindings::ib_set_client_data(raw, this.raw.get(), KBox::into_raw(data).cast())
            };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only for `ib_client::remove`.
    unsafe extern "C" fn remove(_: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: `data` is the box from `add`, and this is the last callback that gets it.
        drop(unsafe { KBox::from_raw(data.cast::<T::Data<'_>>()) });
    }

    /// # Safety
    ///
    /// Only for `ib_client::rename`.
    unsafe extern "C" fn rename(raw: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: `data` is the box from `add`. The core's `devices_rwsem` keeps renames apart,
        // and its `client_data_rwsem` keeps them from `add` and `remove`.
        let (this, data, device) = unsafe {
            let data = &mut *data.cast::<T::Data<'_>>();
            (Self::current(), data, Device::from_raw(raw))
        };
        this.client.renamed(data, device);
    }
}

#[pinned_drop]
impl<T: Client> PinnedDrop for Registration<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `raw` is registered. The call returns after the last callback has.
        unsafe { bindings::ib_unregister_client(self.raw.get()) };
        REGISTRATION.store(ptr::null_mut(), Release);
    }
}
