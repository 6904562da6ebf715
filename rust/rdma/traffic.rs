// SPDX-License-Identifier: GPL-2.0

//! Watching the MADs that pass through the core and through umad.
//!
//! Tracepoints, which are never skipped, report everything but timeouts. Those have no tracepoint.
//!
//! C headers: [`include/trace/events/ib_mad.h`](srctree/include/trace/events/ib_mad.h),
//! [`include/trace/events/ib_umad.h`](srctree/include/trace/events/ib_umad.h)

mod roster;

pub use roster::{Member, Roster};

use crate::{
    bindings,
    device::Device,
    owner::Process,
    probe::{
        tracepoint::{Callback, Tracepoint},
        Arguments, Function, Point, Probe,
    },
    secret::Identity,
};
use kernel::{prelude::*, sync::Arc};

/// From the common header of a MAD, in host order. A peer or a process chose every field.
#[derive(Clone, Copy)]
pub struct Header {
    /// The management class.
    pub class: u8,
    /// The method. Its top bit marks a response.
    pub method: u8,
    /// The status of a response.
    pub status: u16,
    /// The attribute ID.
    pub attribute: u16,
    /// The transaction ID.
    pub tid: u64,
}

impl Header {
    const SIZE: usize = size_of::<bindings::ib_mad_hdr>();

    /// Takes the first `length` bytes of a header, and zeros for the rest.
    ///
    /// # Safety
    ///
    /// `raw` is readable for a whole header. It need not be aligned.
    #[inline]
    unsafe fn from_raw(raw: *const bindings::ib_mad_hdr, length: usize) -> Self {
        let mut header = bindings::ib_mad_hdr::default();
        let to = (&raw mut header).cast::<u8>();
        // SAFETY: Both have room for `SIZE` bytes, and any bytes are valid for the header.
        unsafe { to.copy_from_nonoverlapping(raw.cast(), length.min(Self::SIZE)) };
        Self {
            class: header.mgmt_class,
            method: header.method,
            status: u16::from_be(header.status),
            attribute: u16::from_be(header.attr_id),
            tid: u64::from_be(header.tid),
        }
    }
}

/// A MAD in the core.
#[derive(Clone, Copy)]
pub struct Mad<'a> {
    /// The device that it passes through.
    pub device: &'a Device,
    /// The number of the port.
    pub port: u32,
    /// Its header.
    pub header: Header,
}

impl Mad<'_> {
    /// # Safety
    ///
    /// The core's types are known, and `send` is a posted send that outlasts the result.
    #[inline]
    unsafe fn from_send(send: *mut bindings::ib_mad_send_wr_private) -> Self {
        // SAFETY: A send starts with a whole header. It pins its agent, whose owner unregisters
        // that before the device goes.
        unsafe {
            let buffer = bindings::rdma_helper_mad_send_buf(send);
            let agent = (*buffer).mad_agent;
            Self {
                device: Device::from_raw((*agent).device),
                port: (*agent).port_num.into(),
                header: Header::from_raw((*buffer).mad.cast(), Header::SIZE),
            }
        }
    }
}

/// A MAD on its way to or from a process.
///
/// The file may have outlived its device, and umad's types are private. So `device` and `port` are
/// good only for finding a port that the observer knows already.
#[derive(Clone, Copy)]
pub struct UserMad {
    /// The identity of the file's device.
    pub device: Identity,
    /// The number of the file's port.
    pub port: u32,
    /// Its header.
    pub header: Header,
}

impl UserMad {
    /// # Safety
    ///
    /// `header` is readable.
    #[inline]
    unsafe fn from_raw(
        file: *mut bindings::ib_umad_file,
        header: *mut bindings::ib_mad_hdr,
    ) -> Self {
        let mut port = 0;
        // SAFETY: `port` is writable, and the shim reads nothing in a way that can fault.
        let device = Identity::of(unsafe { bindings::rdma_helper_umad_port(file, &mut port) });
        Self {
            device,
            port,
            // SAFETY: By this function's requirements.
            header: unsafe { Header::from_raw(header, Header::SIZE) },
        }
    }
}

/// The process that writes a MAD.
#[derive(Clone, Copy)]
pub struct Writer {
    /// Its ID and its name.
    pub process: Process,
    /// When it started, which tells it from others that have had its ID.
    pub start_ns: u64,
}

/// What a [`Tap`] reports to. Only the hooks that an implementation needs are attached.
///
/// No call may sleep. Each may be preempted, or come in an interrupt unless it speaks of the current
/// task.
#[vtable]
#[expect(unused_variables)]
pub trait Observer: Send + Sync + 'static {
    /// The core is posting a MAD to the port: each retry and each RMPP segment is one.
    fn sent(&self, mad: &Mad<'_>) {}

    /// The port has received a MAD that is well formed, whether or not an agent wants it.
    fn received(&self, mad: &Mad<'_>) {}

    /// A request has had no response to its last retry. May be skipped; see [`Tap::missed`].
    fn timed_out(&self, mad: &Mad<'_>) {}

    /// The current task has read a MAD from umad, or a request of its own that timed out.
    fn umad_read(&self, mad: &UserMad) {}

    /// The current task is writing a MAD to umad, which may yet refuse it.
    fn umad_written(&self, mad: &UserMad, writer: &Writer) {}
}

/// Which of the calls that an [`Observer`] has asked for it gets at the moment.
#[derive(Clone, Copy)]
pub struct Coverage {
    /// `sent` and `received`. They need the core's private header at build time.
    pub core: bool,
    /// `timed_out`. It needs that header too, and a function that the compiler may have inlined.
    pub timeouts: bool,
    /// `umad_read` and `umad_written`. They need `ib_umad` to be loaded.
    pub umad: bool,
}

type Hooks<O> = KVec<Pin<KBox<Tracepoint<O>>>>;

/// The hooks that feed an [`Observer`]. Dropping it sleeps until the last call has returned.
pub struct Tap<O: Observer> {
    core: Hooks<O>,
    umad: Hooks<O>,
    timeouts: Option<Pin<KBox<Probe<O>>>>,
}

impl<O: Observer> Tap<O> {
    /// Starts to watch, as far as this kernel allows; see [`Tap::coverage`].
    pub fn new(observer: Arc<O>) -> Result<Self> {
        // SAFETY: The function has no preconditions.
        let known = unsafe { bindings::rdma_helper_mad_core_known() };
        #[rustfmt::skip]
        let core = [
            (known && O::HAS_SENT, c"ib_mad_ib_send_mad", sent::<O> as *mut c_void),
            // Despite its name, the first post of a MAD that found the send queue full.
            (known && O::HAS_SENT, c"ib_mad_send_done_resend", sent::<O> as *mut c_void),
            (known && O::HAS_RECEIVED, c"ib_mad_recv_done_handler", received::<O> as *mut c_void),
        ];
        #[rustfmt::skip]
        let umad = [
            (O::HAS_UMAD_READ, c"ib_umad_read_recv", umad_read::<O> as *mut c_void),
            (O::HAS_UMAD_READ, c"ib_umad_read_send", umad_read::<O> as *mut c_void),
            (O::HAS_UMAD_WRITTEN, c"ib_umad_write", umad_written::<O> as *mut c_void),
        ];
        let attach = |wanted: [(bool, &'static CStr, *mut c_void); 3]| -> Result<Hooks<O>> {
            let mut hooks = KVec::new();
            for (_, name, callback) in wanted.into_iter().filter(|hook| hook.0) {
                // SAFETY: Each callback is paired with a tracepoint that its safety section names.
                let hook = unsafe { Callback::attach(name, callback, observer.clone()) };
                hooks.push(hook?, GFP_KERNEL)?;
            }
            Ok(hooks)
        };

        let mut timeouts = None;
        if known && O::HAS_TIMED_OUT {
            // SAFETY: `abandoned` is written for this function.
            let point =
                unsafe { Point::new(Function::Named(c"clear_mad_error_list"), abandoned, None) };
            timeouts = Probe::attach(point, observer.clone())
                .inspect_err(|error| pr_warn!("cannot probe for MAD timeouts: {:?}\n", error))
                .ok();
        }
        Ok(Self {
            core: attach(core)?,
            umad: attach(umad)?,
            timeouts,
        })
    }

    /// Returns what is being watched.
    pub fn coverage(&self) -> Coverage {
        let attached =
            |hooks: &Hooks<O>| !hooks.is_empty() && hooks.iter().all(|hook| hook.is_attached());
        Coverage {
            core: attached(&self.core),
            timeouts: self.timeouts.is_some(),
            umad: attached(&self.umad),
        }
    }

    /// Returns how many batches of timeouts went unseen. Nothing else can.
    pub fn missed(&self) -> u64 {
        self.timeouts.as_ref().map_or(0, |probe| probe.missed())
    }
}

/// # Safety
///
/// For `ib_mad_ib_send_mad` and `ib_mad_send_done_resend`, with an `O` as the data, if the core's
/// types are known.
unsafe extern "C" fn sent<O: Observer>(
    observer: *mut c_void,
    send: *mut bindings::ib_mad_send_wr_private,
    _: *mut bindings::ib_mad_qp_info,
) {
    // SAFETY: By this function's requirements. The send cannot complete before it is posted.
    unsafe { (*observer.cast::<O>()).sent(&Mad::from_send(send)) }
}

/// # Safety
///
/// For `ib_mad_recv_done_handler`, with an `O` as the data, if the core's types are known.
unsafe extern "C" fn received<O: Observer>(
    observer: *mut c_void,
    qp: *mut bindings::ib_mad_qp_info,
    completion: *mut bindings::ib_wc,
    header: *mut bindings::ib_mad_hdr,
) {
    // SAFETY: By this function's requirements. Closing the port waits for its completion handler.
    unsafe {
        // The core accepts a short MAD, whose buffer may still hold the rest of another.
        let length =
            ((*completion).byte_len as usize).saturating_sub(size_of::<bindings::ib_grh>());
        (*observer.cast::<O>()).received(&Mad {
            device: Device::from_raw(bindings::rdma_helper_mad_qp_device(qp)),
            port: bindings::rdma_helper_mad_qp_port(qp),
            header: Header::from_raw(header, length),
        })
    }
}

/// # Safety
///
/// For `clear_mad_error_list(list, status, agent)`, if the core's types are known.
unsafe fn abandoned<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    if arguments.int::<1>() == bindings::IB_WC_RESP_TIMEOUT_ERR {
        let list: *mut bindings::list_head = arguments.pointer::<0, _>();
        // SAFETY: The list is on the caller's stack, and only this call frees the sends on it.
        unsafe {
            let mut entry = (*list).next;
            while entry != list {
                let send = bindings::rdma_helper_mad_listed_send(entry);
                observer.timed_out(&Mad::from_send(send));
                entry = (*entry).next;
            }
        }
    }
    false
}

/// # Safety
///
/// For `ib_umad_read_recv` and `ib_umad_read_send`, with an `O` as the data.
unsafe extern "C" fn umad_read<O: Observer>(
    observer: *mut c_void,
    file: *mut bindings::ib_umad_file,
    _: *mut bindings::ib_user_mad_hdr,
    header: *mut bindings::ib_mad_hdr,
) {
    // SAFETY: By this function's requirements. The header is in the kernel's memory.
    unsafe { (*observer.cast::<O>()).umad_read(&UserMad::from_raw(file, header)) }
}

/// # Safety
///
/// For `ib_umad_write`, with an `O` as the data.
unsafe extern "C" fn umad_written<O: Observer>(
    observer: *mut c_void,
    file: *mut bindings::ib_umad_file,
    _: *mut bindings::ib_user_mad_hdr,
    header: *mut bindings::ib_mad_hdr,
) {
    let writer = Writer {
        process: Process::current(),
        // SAFETY: The function has no preconditions.
        start_ns: unsafe { bindings::rdma_helper_current_start_time() },
    };
    // SAFETY: By this function's requirements. The header is the kernel's own copy.
    unsafe { (*observer.cast::<O>()).umad_written(&UserMad::from_raw(file, header), &writer) }
}
