// SPDX-License-Identifier: GPL-2.0

//! What one of our modules asks another about a queue pair.
//!
//! ib_qpsnap exports a hook for a [`QueryHandler`]. ib_pingd looks the symbol up for each query, so
//! neither module needs the other.

use crate::{
    address::{Origin, Path, Sender},
    attr, bindings,
    device::Device,
};
use core::{ptr, slice};
use kernel::{
    error::from_result,
    prelude::*,
    sync::{Arc, Mutex},
    types::ScopeGuard,
};
use support::{identity::Identity, text::Text, MaySleep};

/// A remote host's query about one of our queue pairs. What is not known is zero.
///
/// It passes between modules, so a change of layout needs a new name for the exported symbol.
#[repr(C)]
pub struct Query {
    /// The device that was asked.
    pub device: Identity,
    /// The number of our queue pair.
    pub qpn: u32,
    /// The number of the asker's.
    pub asker_qpn: u32,
    port: u32,
    lid: u32,
    remote: [u8; 16],
    local: [u8; 16],
    netdev: [u8; 16],
}

impl Query {
    /// Describes a query that came from `origin` to `port`, and whose answer will take `path`.
    pub fn new(
        (device, port): (&Device, u32),
        origin: &Origin,
        path: &Path<'_>,
        (qpn, asker_qpn): (u32, u32),
    ) -> Self {
        let local = path.local();
        Self {
            device: device.identity(),
            qpn,
            asker_qpn,
            port,
            lid: match origin.sender() {
                Some(Sender::Lid(lid)) => lid,
                _ => 0,
            },
            remote: origin.gid().map_or([0; 16], |gid| gid.octets()),
            local: local.map_or([0; 16], |gid| gid.address.octets()),
            netdev: local.map_or([0; 16], |gid| gid.netdev.0),
        }
    }

    /// Whether it came over the connection of a queue pair with this port and path.
    ///
    /// Our own end must match too, as tenants on different VLANs can use the same addresses.
    pub fn matches_path(&self, port: Option<u32>, path: Option<&attr::Path>) -> bool {
        let Some(path) = path.filter(|_| port == Some(self.port)) else {
            return false;
        };
        let by_lid = path.dlid.map(|lid| u32::from(lid) == self.lid);
        let by_gid = path.route.map(|route| {
            let ours = route.source.is_some_and(|gid| {
                gid.address.octets() == self.local && gid.netdev.0 == self.netdev
            });
            ours && route.destination.octets() == self.remote
        });
        matches!(
            (by_lid, by_gid),
            (Some(true), None | Some(true)) | (None, Some(true))
        )
    }

    /// Has the handler fill `text` with whole fields, and returns their length.
    ///
    /// Fails with `ENODEV` if there is no handler. Its module cannot be unloaded during the call.
    pub fn ask(&self, text: &mut [u8], _: &MaySleep) -> Result<usize> {
        // SAFETY: The function has no preconditions.
        let hook = unsafe { bindings::rdma_helper_witness_get() };
        if hook.is_null() {
            return Err(ENODEV);
        }
        // SAFETY: Puts the reference to the symbol that `rdma_helper_witness_get` has just taken.
        let _put = ScopeGuard::new(|| unsafe { bindings::rdma_helper_witness_put() });
        // SAFETY: The symbol's module is pinned, and the lock keeps the registration. The function
        // is `Registration::describe`, which takes these arguments.
        let length = unsafe {
            let _guard = lock_of(hook).lock();
            let describe = (*hook).describe.ok_or(ENODEV)?;
            let query = ptr::from_ref(self).cast();
            describe((*hook).data, query, text.as_mut_ptr(), text.len())
        };
        usize::try_from(length).map_err(|_| Error::from_errno(length as c_int))
    }
}

/// # Safety
///
/// `hook` is the exported symbol, and its module stays for `'a`.
unsafe fn lock_of<'a>(hook: *mut bindings::rdma_witness) -> &'a Mutex<()> {
    // SAFETY: The caller keeps the module that defines `hook`, which initialises its mutex
    // statically.
    unsafe { Mutex::from_raw((&raw mut (*hook).lock).cast()) }
}

/// Knows the state and the history of queue pairs.
pub trait QueryHandler: Send + Sync + 'static {
    /// Writes ` key=value` fields, those that matter most first; none if it has nothing to report.
    fn describe(&self, query: &Query, text: &mut Text, sleep: &MaySleep) -> Result;
}

extern "C" {
    /// Only code that is generic may name this, so that only the exporting module refers to it.
    static mut ib_qpsnap_witness: u8;
}

/// A [`QueryHandler`] that takes queries. Only the module that exports the hook can have one.
///
/// # Invariants
///
/// The hook holds `Self::describe` and a pointer to the handler.
pub struct Registration<T: QueryHandler> {
    _handler: Arc<T>,
}

impl<T: QueryHandler> Registration<T> {
    const MAX_TEXT: usize = 512;

    fn hook() -> *mut bindings::rdma_witness {
        (&raw mut ib_qpsnap_witness).cast()
    }

    /// Registers `handler`. Fails with `EBUSY` if there is one.
    pub fn new(handler: Arc<T>) -> Result<Self> {
        let hook = Self::hook();
        // SAFETY: The hook is in this module, and is changed under its lock.
        unsafe {
            let _guard = lock_of(hook).lock();
            if (*hook).describe.is_some() {
                return Err(EBUSY);
            }
            (*hook).describe = Some(Self::describe);
            (*hook).data = Arc::as_ptr(&handler).cast();
        }
        // INVARIANT: Just stored.
        Ok(Self { _handler: handler })
    }

    /// # Safety
    ///
    /// Only for [`Query::ask`].
    unsafe extern "C" fn describe(
        handler: *const c_void,
        query: *const c_void,
        start: *mut u8,
        room: usize,
    ) -> isize {
        // SAFETY: `handler` is from the `Arc<T>` that `new` stored, and `Query::ask` holds the lock
        // that `drop` takes. It makes `query`, and `start` with `room`, from its own references.
        let (handler, query, out) = unsafe {
            let out = slice::from_raw_parts_mut(start, room);
            (&*handler.cast::<T>(), &*query.cast(), out)
        };
        from_result(|| {
            let mut text = Text::with_capacity(Self::MAX_TEXT)?;
            // SAFETY: `Query::ask` has a `MaySleep`, and holds only a mutex.
            handler.describe(query, &mut text, &unsafe { MaySleep::assume() })?;
            let mut fields = text.as_bytes();
            while fields.len() > room {
                let last = fields.iter().rposition(|&byte| byte == b' ');
                fields = fields.get(..last.unwrap_or(0)).unwrap_or_default();
            }
            out.iter_mut()
                .zip(fields)
                .for_each(|(to, from)| *to = *from);
            Ok(fields.len() as isize)
        })
    }
}

impl<T: QueryHandler> Drop for Registration<T> {
    fn drop(&mut self) {
        let hook = Self::hook();
        // SAFETY: The hook is in this module, and is changed under its lock.
        unsafe {
            let _guard = lock_of(hook).lock();
            (*hook).describe = None;
        }
    }
}
