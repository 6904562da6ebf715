// SPDX-License-Identifier: GPL-2.0

//! A UD queue pair over libibverbs, and two system calls. All of ping's `unsafe` is here.

#![allow(unsafe_code)]

use std::{
    ffi::{c_char, c_int, c_uint, c_void, CStr, CString},
    io,
    net::Ipv6Addr,
    os::fd::{AsFd, BorrowedFd},
    ptr::{self, NonNull},
    rc::Rc,
};

/// Any object of libibverbs. Only C looks inside.
type Raw = *mut c_void;

/// `struct ibv_gid_entry`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Gid {
    pub bytes: [u8; 16],
    pub index: u32,
    pub port: u32,
    kind: u32,
    pub ifindex: u32,
}

impl Gid {
    pub fn is_roce_v2(&self) -> bool {
        const IBV_GID_TYPE_ROCE_V2: u32 = 2;
        self.kind == IBV_GID_TYPE_ROCE_V2
    }
}

/// `struct shim_completion`.
#[derive(Default)]
#[repr(C)]
struct Completion {
    wr_id: u64,
    status: u32,
    length: u32,
    source_qpn: u32,
    source_lid: u16,
}

/// `struct shim_address`.
#[repr(C)]
pub struct Address {
    pub gid: [u8; 16],
    pub flow_label: u32,
    pub lid: u16,
    pub is_global: bool,
    pub gid_index: u8,
    pub traffic_class: u8,
    pub hop_limit: u8,
    pub service_level: u8,
    pub port: u8,
}

extern "C" {
    fn ibv_get_device_list(count: *mut c_int) -> *mut Raw;
    fn ibv_free_device_list(list: *mut Raw);
    fn ibv_get_device_name(device: Raw) -> *const c_char;
    fn ibv_open_device(device: Raw) -> Raw;
    fn ibv_close_device(context: Raw) -> c_int;
    fn ibv_alloc_pd(context: Raw) -> Raw;
    fn ibv_dealloc_pd(pd: Raw) -> c_int;
    fn ibv_dereg_mr(mr: Raw) -> c_int;
    fn ibv_create_comp_channel(context: Raw) -> Raw;
    fn ibv_destroy_comp_channel(channel: Raw) -> c_int;
    fn ibv_create_cq(context: Raw, size: c_int, tag: Raw, channel: Raw, vector: c_int) -> Raw;
    fn ibv_destroy_cq(cq: Raw) -> c_int;
    fn ibv_get_cq_event(channel: Raw, cq: *mut Raw, tag: *mut Raw) -> c_int;
    fn ibv_ack_cq_events(cq: Raw, count: c_uint);
    fn ibv_destroy_qp(qp: Raw) -> c_int;
    fn ibv_destroy_ah(ah: Raw) -> c_int;

    fn shim_register_agent(umad: BorrowedFd) -> c_int;
    fn shim_has_address(interface: *const c_char, gid: &[u8; 16]) -> bool;
    fn shim_port_mtu(context: Raw, port: u8, bytes: &mut u32) -> c_int;
    fn shim_query_gids(context: Raw, entries: *mut Gid, room: usize) -> isize;
    fn shim_reg_mr(pd: Raw, start: *mut u8, length: usize) -> Raw;
    fn shim_channel_fd(channel: Raw) -> c_int;
    fn shim_create_qp(pd: Raw, cq: Raw, sends: u32, receives: u32) -> Raw;
    fn shim_start_qp(qp: Raw, port: u8, qkey: u32) -> c_int;
    fn shim_create_ah(pd: Raw, to: &Address) -> Raw;
    fn shim_post_recv(qp: Raw, wr_id: u64, mr: Raw, start: *mut u8, length: u32) -> c_int;
    fn shim_post_send(
        qp: Raw,
        wr_id: u64,
        mr: Raw,
        start: *mut u8,
        length: u32,
        ah: Raw,
        qpn: u32,
        qkey: u32,
        signalled: bool,
    ) -> c_int;
    fn shim_arm_cq(cq: Raw) -> c_int;
    fn shim_poll_cq(cq: Raw, completion: &mut Completion) -> c_int;
}

/// Checks the result of a verb that returns an error number, which some providers negate.
fn check(result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        _ => Err(io::Error::from_raw_os_error(result.abs())),
    }
}

/// Registers an agent on an open umad device, and returns its number.
pub fn register_agent(umad: BorrowedFd) -> io::Result<u32> {
    // SAFETY: The function has no preconditions.
    u32::try_from(unsafe { shim_register_agent(umad) }).map_err(|_| io::Error::last_os_error())
}

/// Whether a network interface has the IP address that `gid` stands for.
pub fn has_address(interface: &str, gid: Ipv6Addr) -> bool {
    let Ok(name) = CString::new(interface) else {
        return false;
    };
    // SAFETY: The name is a C string.
    unsafe { shim_has_address(name.as_ptr(), &gid.octets()) }
}

/// A live object, and the verb that destroys it.
struct Owned {
    raw: Raw,
    destroy: unsafe extern "C" fn(Raw) -> c_int,
}

impl Owned {
    /// # Safety
    ///
    /// `raw` is null with `errno` set, or a new object that `destroy` takes. The result must be
    /// dropped before the objects that it was made from.
    unsafe fn new(raw: Raw, destroy: unsafe extern "C" fn(Raw) -> c_int) -> io::Result<Self> {
        if raw.is_null() {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { raw, destroy })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: By the requirements of `new`.
        unsafe { (self.destroy)(self.raw) };
    }
}

/// An open device.
pub struct Device(Owned);

impl Device {
    /// Opens each device whose name is `wanted`, and returns the name with the result.
    pub fn open_all(wanted: impl Fn(&str) -> bool) -> io::Result<Vec<(String, io::Result<Self>)>> {
        let mut count = 0;
        // SAFETY: `count` is writable.
        let list = NonNull::new(unsafe { ibv_get_device_list(&mut count) });
        let list = list.ok_or_else(io::Error::last_os_error)?;
        let open = |index| {
            // SAFETY: The list holds `count` devices, each with a name. An open device does not
            // need the list.
            unsafe {
                let device = list.add(index).read();
                let name = CStr::from_ptr(ibv_get_device_name(device)).to_string_lossy();
                wanted(&name).then(|| {
                    let context = Owned::new(ibv_open_device(device), ibv_close_device);
                    (name.into_owned(), context.map(Self))
                })
            }
        };
        let devices = (0..count as usize).filter_map(open).collect();
        // SAFETY: Nothing uses the list any more.
        unsafe { ibv_free_device_list(list.as_ptr()) };
        Ok(devices)
    }

    /// Returns a port's active MTU in bytes.
    pub fn mtu(&self, port: u8) -> io::Result<usize> {
        let mut bytes = 0;
        // SAFETY: The device is open.
        check(unsafe { shim_port_mtu(self.0.raw, port, &mut bytes) })?;
        Ok(bytes as usize)
    }

    /// Returns the GIDs of all ports.
    pub fn gids(&self) -> io::Result<Vec<Gid>> {
        const MOST: usize = 1 << 14;
        let mut gids = vec![Gid::default(); 64];
        loop {
            // SAFETY: The device is open, and `gids` has that much room.
            let count = unsafe { shim_query_gids(self.0.raw, gids.as_mut_ptr(), gids.len()) };
            match usize::try_from(count) {
                Ok(count) => {
                    gids.truncate(count);
                    return Ok(gids);
                }
                // Too little room has no error number of its own.
                Err(_) if gids.len() < MOST => gids.resize(gids.len() * 4, Gid::default()),
                Err(_) => return Err(io::Error::from_raw_os_error(-count as i32)),
            }
        }
    }
}

/// The work requests that each queue holds.
const RECEIVES: usize = 32;
const SENDS: usize = 16;
const SLOTS: usize = RECEIVES + SENDS;
/// One send in this many asks for a completion, which wakes us in the middle of a round trip.
/// A send that fails has one anyway.
const SIGNAL_EVERY: usize = SENDS / 2;
/// A network header and the largest MTU, since a datagram that does not fit can break the QP.
const SLOT_SIZE: usize = 40 + 4096;

/// The slots to receive into, then those to send from. A work request's ID is its slot.
///
/// The device writes here at any time, so no reference covers a slot that is posted.
struct Slots(*mut [u8]);

impl Slots {
    const SIZE: usize = SLOTS * SLOT_SIZE;

    fn new() -> Self {
        Self(Box::into_raw(vec![0; Self::SIZE].into_boxed_slice()))
    }

    /// Returns a pointer that is good for `SLOT_SIZE` bytes.
    fn start(&self, slot: usize) -> *mut u8 {
        assert!(slot < SLOTS);
        self.0.cast::<u8>().wrapping_add(slot * SLOT_SIZE)
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: The pointer is the box from `new`.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

/// What arrived.
pub struct Datagram {
    pub source_qpn: u32,
    pub source_lid: u16,
    /// The 40 bytes for the network header, then the payload.
    pub bytes: Vec<u8>,
}

/// A UD queue pair in RTS that sends to one host. Its descriptor is the completion channel's.
pub struct Endpoint {
    // In the order in which they must be destroyed.
    qp: Owned,
    ah: Option<Owned>,
    cq: Owned,
    channel: Owned,
    mr: Owned,
    pd: Owned,
    slots: Slots,
    _device: Rc<Device>,

    /// The send slots are used in turn. This counts from the first of them.
    next_send: usize,
    /// How many slots before `next_send` the device may still be reading.
    sending: usize,
    qkey: u32,
    failed: bool,
}

impl Endpoint {
    /// Fails with `EPERM` if `qkey` is a controlled one and the process lacks `CAP_NET_RAW`.
    pub fn new(device: Rc<Device>, port: u8, qkey: u32) -> io::Result<Self> {
        let (context, slots) = (device.0.raw, Slots::new());
        // SAFETY: Each verb is given live objects, and its result is paired with its destructor.
        // Both as locals and as fields, they are dropped before what they were made from, and
        // `slots`, which has `SIZE` bytes, after all of them.
        let this = unsafe {
            let pd = Owned::new(ibv_alloc_pd(context), ibv_dealloc_pd)?;
            let mr = shim_reg_mr(pd.raw, slots.start(0), Slots::SIZE);
            let mr = Owned::new(mr, ibv_dereg_mr)?;
            let channel = Owned::new(ibv_create_comp_channel(context), ibv_destroy_comp_channel)?;
            let cq = ibv_create_cq(context, SLOTS as c_int, ptr::null_mut(), channel.raw, 0);
            let cq = Owned::new(cq, ibv_destroy_cq)?;
            let qp = Owned::new(
                shim_create_qp(pd.raw, cq.raw, SENDS as u32, RECEIVES as u32),
                ibv_destroy_qp,
            )?;
            check(shim_start_qp(qp.raw, port, qkey))?;
            check(shim_arm_cq(cq.raw))?;
            Self {
                qp,
                ah: None,
                cq,
                channel,
                mr,
                pd,
                slots,
                _device: device,
                next_send: 0,
                sending: 0,
                qkey,
                failed: false,
            }
        };
        (0..RECEIVES).try_for_each(|slot| this.post_receive(slot))?;
        Ok(this)
    }

    /// Sets the host to send to. This waits for the neighbour, for up to a second.
    pub fn connect(&mut self, to: &Address) -> io::Result<()> {
        assert!(self.ah.is_none(), "a posted send may still use the handle");
        // SAFETY: The PD is live, and `ah` is dropped before it.
        self.ah = Some(unsafe { Owned::new(shim_create_ah(self.pd.raw, to), ibv_destroy_ah)? });
        Ok(())
    }

    /// Whether it is connected, and no work request has failed.
    pub fn is_working(&self) -> bool {
        self.ah.is_some() && !self.failed
    }

    fn post_receive(&self, slot: usize) -> io::Result<()> {
        let (start, length) = (self.slots.start(slot), SLOT_SIZE as u32);
        // SAFETY: The objects are live, and the slot lies in the region and outlives the QP.
        check(unsafe { shim_post_recv(self.qp.raw, slot as u64, self.mr.raw, start, length) })
    }

    /// Sends `payload` with the endpoint's own Q_Key. It is lost if the send queue is full.
    pub fn send(&mut self, qpn: u32, payload: &[u8]) -> io::Result<()> {
        assert!(payload.len() <= SLOT_SIZE);
        let ah = self.ah.as_ref().ok_or(io::ErrorKind::NotConnected)?.raw;
        if self.sending == SENDS {
            return Ok(());
        }
        let slot = RECEIVES + self.next_send;
        let signalled = self.next_send % SIGNAL_EVERY == SIGNAL_EVERY - 1;
        let (qp, mr, id) = (self.qp.raw, self.mr.raw, slot as u64);
        let (start, length) = (self.slots.start(slot), payload.len() as u32);
        // SAFETY: The slot was idle, so the device is not using it, and the payload fits. The
        // objects are live.
        check(unsafe {
            start.copy_from_nonoverlapping(payload.as_ptr(), payload.len());
            shim_post_send(qp, id, mr, start, length, ah, qpn, self.qkey, signalled)
        })?;
        self.next_send = (self.next_send + 1) % SENDS;
        self.sending += 1;
        Ok(())
    }

    /// Takes the event that made the descriptor readable, and asks for the next.
    ///
    /// Call [`Endpoint::receive`] until it has nothing before waiting again.
    pub fn rearm(&mut self) -> io::Result<()> {
        let (mut cq, mut tag) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: The objects are live. The channel serves one CQ, so the event is for that.
        unsafe {
            check(ibv_get_cq_event(self.channel.raw, &mut cq, &mut tag))?;
            ibv_ack_cq_events(self.cq.raw, 1);
            check(shim_arm_cq(self.cq.raw))
        }
    }

    /// Returns the next datagram, without waiting.
    pub fn receive(&mut self) -> io::Result<Option<Datagram>> {
        while let Some(completion) = self.poll()? {
            let slot = completion.wr_id as usize;
            if slot >= RECEIVES {
                // Sends complete in order, so only those after this one are left.
                self.sending = (self.next_send + SLOTS - 1 - slot) % SENDS;
                continue;
            }
            let length = SLOT_SIZE.min(completion.length as usize);
            // SAFETY: The completion hands the slot back, and `length` lies within it.
            let bytes = unsafe { std::slice::from_raw_parts(self.slots.start(slot), length) };
            let datagram = Datagram {
                source_qpn: completion.source_qpn,
                source_lid: completion.source_lid,
                bytes: bytes.to_vec(),
            };
            self.post_receive(slot)?;
            return Ok(Some(datagram));
        }
        Ok(None)
    }

    /// Returns the next completion, unless that has failed.
    fn poll(&mut self) -> io::Result<Option<Completion>> {
        let mut completion = Completion::default();
        // SAFETY: The CQ is live.
        match unsafe { shim_poll_cq(self.cq.raw, &mut completion) } {
            0 => Ok(None),
            1 if completion.status == 0 => Ok(Some(completion)),
            1 => {
                self.failed = true;
                Ok(None)
            }
            _ => Err(io::Error::other("cannot poll the completion queue")),
        }
    }
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: The channel keeps its descriptor open for as long as `self` lives.
        unsafe { BorrowedFd::borrow_raw(shim_channel_fd(self.channel.raw)) }
    }
}
