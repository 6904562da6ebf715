// SPDX-License-Identifier: GPL-2.0

//! What a back end sees at the moment a queue pair goes wrong.

use super::{contents::WorkRequest, key::KeyCheck};
use rdma::names::Status;
use support::named_enum;

/// A work request that did not succeed.
#[derive(Clone, Copy)]
pub struct WorkError {
    /// The true status.
    pub status: Status,
    /// Whether the owner gets to see at most a flush in its place.
    pub hidden: bool,
    /// The status that the driver noted, where that is a less telling one.
    pub driver_status: Option<Status>,
    /// The hardware's own code.
    pub vendor_error: Option<u32>,
    /// The request.
    pub request: WorkRequest,
}

impl WorkError {
    pub(crate) fn new(status: Status, request: WorkRequest) -> Self {
        Self {
            status,
            hidden: false,
            driver_status: None,
            vendor_error: None,
            request,
        }
    }
}

named_enum! {
    /// Where in the driver a failure arose.
    Site {
        /// In carrying out this end's own request.
        Requester => "requester",
        /// In serving the peer's request.
        Responder => "responder",
        /// The network interface is going down or away.
        LinkDown => "link_down",
        /// The iWARP peer sent a Terminate message.
        PeerTerminated => "peer_terminated",
        /// The TCP connection ended with an error, or with sends under way.
        ConnectionLost => "connection_lost",
        /// A process posted a send after the connection had ended.
        PostedAfterClose => "posted_after_close",
        /// In the device, which does not say on which side.
        Device => "device",
    }
}

named_enum! {
    /// The check that an incoming request or frame failed.
    Check {
        /// A message was continued that had not been begun.
        MissingFirst => "missing_first_packet",
        /// A message was begun before the last one had ended.
        MissingLast => "missing_last_packet",
        /// The queue pair's access flags forbid the operation.
        QpAccess => "qp_access_denied",
        /// There was no room for another read or atomic.
        NoResources => "no_responder_resources",
        /// No receive was posted, on a transport that cannot wait for one.
        NoReceive => "no_receive_posted",
        /// The posted receive claims more segments than the queue allows.
        BadReceive => "bad_receive_entry",
        /// The message is longer than the posted receive.
        ReceiveTooSmall => "receive_too_small",
        /// The only packet of a message is longer than the MTU.
        PacketTooLong => "packet_exceeds_mtu",
        /// A first or middle packet is not exactly one MTU.
        MtuMismatch => "mtu_mismatch",
        /// A last packet is empty, or longer than the MTU.
        BadLastPacket => "bad_last_packet",
        /// The request is for more than 2 GiB.
        RequestTooLong => "request_too_long",
        /// A write's packets do not add up to the length that it announced.
        WriteLength => "write_length_mismatch",
        /// An atomic write is not of 8 bytes.
        AtomicWriteLength => "atomic_write_length",
        /// An atomic's address is not a multiple of 8.
        MisalignedAtomic => "misaligned_atomic",
        /// A key was refused; see the [`KeyCheck`].
        Key => "key",
        /// Every check passed, but the memory could not be reached.
        MemoryFault => "memory_fault",
        /// The frame has an unknown DDP version.
        DdpVersion => "bad_ddp_version",
        /// The frame has an unknown RDMAP version.
        RdmapVersion => "bad_rdmap_version",
        /// The frame has an unknown opcode.
        Opcode => "bad_opcode",
        /// The frame names the wrong untagged queue.
        QueueNumber => "bad_queue_number",
        /// The frame has the wrong message sequence number.
        Sequence => "bad_message_sequence",
        /// The frame does not carry on where the last one ended.
        Offset => "bad_message_offset",
        /// The frame's CRC is wrong.
        Crc => "bad_crc",
        /// The frame is shorter than its header.
        ShortFrame => "short_frame",
        /// A read response does not fit any read of ours.
        BadResponse => "bad_read_response",
        /// Frames came in an order, or with a payload, that the protocol forbids.
        Protocol => "protocol_violation",
    }
}

named_enum! {
    /// What an incoming request asks for.
    Operation {
        /// To fill a receive.
        Send => "SEND",
        /// To write memory.
        Write => "RDMA_WRITE",
        /// To read memory.
        Read => "RDMA_READ",
        /// To compare and swap, or fetch and add.
        Atomic => "ATOMIC",
        /// To write 8 bytes at once.
        AtomicWrite => "ATOMIC_WRITE",
        /// To flush memory.
        Flush => "FLUSH",
        /// To take the data of a read of ours.
        ReadResponse => "RDMA_READ_RESPONSE",
    }
}

/// The headers of an incoming packet or frame.
#[derive(Clone, Copy, Default)]
pub struct Incoming {
    /// What it asks for.
    pub operation: Option<Operation>,
    /// Its opcode on the wire.
    pub wire_opcode: u8,
    /// Its packet sequence number.
    pub psn: Option<u32>,
    /// The bytes of payload in it.
    pub payload: Option<u32>,
    /// The length of the whole message; only a lower bound if `partial`.
    pub length: Option<u32>,
    /// Whether more packets of an unannounced length were to follow.
    pub partial: bool,
    /// The address that it names. For a kernel queue pair that can be a kernel address.
    pub address: Option<u64>,
}

/// A request that this end turned down.
#[derive(Clone, Copy)]
pub struct Refusal {
    /// Why.
    pub check: Check,
    /// The request, if it was still at hand.
    pub incoming: Option<Incoming>,
    /// The size of the receive that it was to fill.
    pub posted_length: Option<u32>,
}

/// The codes of an iWARP Terminate message (RFC 5040).
#[derive(Clone, Copy)]
pub struct Terminate {
    /// 0 for RDMAP, 1 for DDP, 2 for MPA.
    pub layer: u8,
    /// The error type.
    pub kind: u8,
    /// The error code.
    pub code: u8,
}

/// Why a device says that it has failed a queue pair.
#[derive(Clone, Copy)]
pub struct DeviceReason {
    /// Its own code.
    pub code: u32,
    /// What its driver's header calls that.
    pub name: Option<&'static str>,
}

/// A queue pair going wrong.
#[derive(Clone, Copy)]
pub struct Failure {
    /// Where.
    pub site: Site,
    /// Whether it is the end of the queue pair's use, rather than of one message.
    pub fatal: bool,
    /// Whether the driver leaves the state as it is even so.
    pub keeps_state: bool,
    /// Whether the driver changes the state at this very point.
    pub entering: bool,
    /// The work request that failed.
    pub error: Option<WorkError>,
    /// The peer's request that was turned down.
    pub refusal: Option<Refusal>,
    /// The key that was at fault.
    pub key: Option<KeyCheck>,
    /// The Terminate message that is sent or was received.
    pub terminate: Option<Terminate>,
    /// The errno of the TCP socket.
    pub socket_error: Option<i32>,
    /// The hardware's own reason.
    pub reason: Option<DeviceReason>,
}

impl Failure {
    pub(crate) fn at(site: Site) -> Self {
        Self {
            site,
            fatal: true,
            keeps_state: false,
            entering: false,
            error: None,
            refusal: None,
            key: None,
            terminate: None,
            socket_error: None,
            reason: None,
        }
    }

    /// Adds the reason for which hardware has put the queue pair into the error state.
    pub(crate) fn because(self, code: u32, name: Option<&'static str>) -> Self {
        Self {
            reason: Some(DeviceReason { code, name }),
            entering: self.refusal.is_none(),
            ..self
        }
    }

    pub(crate) fn refused(check: Check, incoming: Option<Incoming>, posted: Option<u32>) -> Self {
        let refusal = Refusal {
            check,
            incoming,
            posted_length: posted,
        };
        Self {
            refusal: Some(refusal),
            ..Self::at(Site::Responder)
        }
    }
}

/// Why a request is being sent again.
#[derive(Clone, Copy)]
pub struct Retry {
    /// The oldest sequence number that the peer has not acknowledged.
    pub psn: u32,
    /// The timer code in the peer's receiver-not-ready answer; `None` after silence or loss.
    pub rnr_timer: Option<u8>,
}
