// SPDX-License-Identifier: GPL-2.0

//! Watching the MADs that pass through the core and through umad.
//!
//! Tracepoints, which are never skipped, report everything but timeouts. Those have no tracepoint.
//!
//! C headers: [`include/trace/events/ib_mad.h`](srctree/include/trace/events/ib_mad.h),
//! [`include/trace/events/ib_umad.h`](srctree/include/trace/events/ib_umad.h)

use crate::{
    bindings,
    event::{AddressVector, Mad, MadEvents, MadHeader, UmadWriter, UserMad},
};
use kernel::{prelude::*, sync::Arc};
use rdma::device::Device;
use support::{
    probe::{Arguments, Callback, Function, Point, Probe, Tracepoint},
    process::Process,
};

/// Which of the calls that a [`MadEvents`] has asked for it gets at the moment.
#[derive(Clone, Copy)]
pub struct MadCoverage {
    /// `sent` and `received`. They need the core's private header at build time.
    pub core: bool,
    /// `timed_out`. It needs that header too, and a function that the compiler may have inlined.
    pub timeouts: bool,
    /// `umad_read` and `umad_written`. They need `ib_umad` to be loaded.
    pub umad: bool,
}

type Hooks<O> = KVec<Pin<KBox<Tracepoint<O>>>>;

/// The hooks that feed a [`MadEvents`].
pub struct MadProbes<O: MadEvents> {
    core: Hooks<O>,
    umad: Hooks<O>,
    timeouts: Option<Pin<KBox<Probe<O>>>>,
}

impl<O: MadEvents> MadProbes<O> {
    /// Starts to watch, as far as this kernel allows; see [`MadProbes::coverage`].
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
            (O::HAS_UMAD_TIMED_OUT, c"ib_umad_read_send", umad_timed_out::<O> as *mut c_void),
        ];
        let attach = |wanted: &[(bool, &'static CStr, *mut c_void)]| -> Result<Hooks<O>> {
            let mut hooks = KVec::new();
            for &(_, name, callback) in wanted.iter().filter(|hook| hook.0) {
                // SAFETY: Each callback is paired with a tracepoint that its safety section names.
                let hook = unsafe { Callback::attach(name, callback, observer.clone()) };
                hooks.push(hook?, GFP_KERNEL)?;
            }
            Ok(hooks)
        };

        let mut timeouts = None;
        if known && O::HAS_TIMED_OUT {
            // SAFETY: `timed_out` is written for this function.
            let point =
                unsafe { Point::new(Function::Named(c"clear_mad_error_list"), timed_out, None) };
            timeouts = Probe::attach(point, observer.clone())
                .inspect_err(|error| pr_warn!("cannot probe for MAD timeouts: {:?}\n", error))
                .ok();
        }
        Ok(Self {
            core: attach(&core)?,
            umad: attach(&umad)?,
            timeouts,
        })
    }

    /// Returns what is being watched.
    pub fn coverage(&self) -> MadCoverage {
        let attached =
            |hooks: &Hooks<O>| !hooks.is_empty() && hooks.iter().all(|hook| hook.is_attached());
        MadCoverage {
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
unsafe extern "C" fn sent<O: MadEvents>(
    observer: *mut c_void,
    send: *mut bindings::ib_mad_send_wr_private,
    _: *mut bindings::ib_mad_qp_info,
) {
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps. `send` cannot complete
    // before it is posted, which comes after the tracepoint.
    unsafe { (*observer.cast::<O>()).sent(&Mad::from_send(send)) }
}

/// # Safety
///
/// For `ib_mad_recv_done_handler`, with an `O` as the data, if the core's types are known.
unsafe extern "C" fn received<O: MadEvents>(
    observer: *mut c_void,
    qp: *mut bindings::ib_mad_qp_info,
    completion: *mut bindings::ib_wc,
    header: *mut bindings::ib_mad_hdr,
) {
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps. The core's completion
    // handler owns `completion` and `header`, and closing the port of `qp` waits for it.
    unsafe {
        // The core accepts a short MAD, whose buffer may still hold the rest of another.
        let length =
            ((*completion).byte_len as usize).saturating_sub(size_of::<bindings::ib_grh>());
        (*observer.cast::<O>()).received(&Mad {
            device: Device::from_raw(bindings::rdma_helper_mad_qp_device(qp)),
            port: bindings::rdma_helper_mad_qp_port(qp),
            header: MadHeader::from_raw(header, length),
        })
    }
}

/// # Safety
///
/// For `clear_mad_error_list(list, status, agent)`, if the core's types are known.
unsafe fn timed_out<O: MadEvents>(observer: &O, arguments: &Arguments) -> bool {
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
unsafe extern "C" fn umad_read<O: MadEvents>(
    observer: *mut c_void,
    file: *mut bindings::ib_umad_file,
    _: *mut bindings::ib_user_mad_hdr,
    header: *mut bindings::ib_mad_hdr,
) {
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps. `header` is in the
    // kernel's packet, which the read frees only afterwards.
    unsafe { (*observer.cast::<O>()).umad_read(&UserMad::from_raw(file, header)) }
}

/// # Safety
///
/// For `ib_umad_read_send`, with an `O` as the data. Only a send that timed out is ever read.
unsafe extern "C" fn umad_timed_out<O: MadEvents>(
    observer: *mut c_void,
    file: *mut bindings::ib_umad_file,
    address: *mut bindings::ib_user_mad_hdr,
    header: *mut bindings::ib_mad_hdr,
) {
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps. `address` and `header`
    // are in the kernel's packet, which the read frees only afterwards.
    let (observer, mad, address) = unsafe {
        let mad = UserMad::from_raw(file, header);
        (&*observer.cast::<O>(), mad, address.read_unaligned())
    };
    let to = AddressVector {
        port: mad.port as u8,
        dlid: u16::from_be(address.lid),
        route: (address.grh_present != 0).then(|| (address.gid_index, address.gid.into())),
    };
    observer.umad_timed_out(&mad, to);
}

/// # Safety
///
/// For `ib_umad_write`, with an `O` as the data.
unsafe extern "C" fn umad_written<O: MadEvents>(
    observer: *mut c_void,
    file: *mut bindings::ib_umad_file,
    _: *mut bindings::ib_user_mad_hdr,
    header: *mut bindings::ib_mad_hdr,
) {
    let writer = UmadWriter {
        process: Process::current(),
        // SAFETY: The function has no preconditions.
        start_ns: unsafe { bindings::rdma_helper_current_start_time() },
    };
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps. `header` is the
    // kernel's own copy, which the write has yet to send or free.
    unsafe { (*observer.cast::<O>()).umad_written(&UserMad::from_raw(file, header), &writer) }
}
