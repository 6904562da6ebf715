// SPDX-License-Identifier: GPL-2.0

//! Streams data over an RC connection with credits, as SDP did, and logs it as SDP did.
//!
//! Both ends are on the first device whose first port is up. Each message uses up a credit, which
//! stands for a receive that the other end has posted. That end hands credits back as it posts
//! receives again.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
    time::{delay::fsleep, Delta},
};
use prf::{prf, Ports, Token};
use rdma::{
    client::{Client, Registration},
    device::Device,
    monotonic_ns,
    names::Status,
    rc::{Done, End},
    workqueue::Workqueue,
    MaySleep,
};

module! {
    type: Sample,
    name: "sdp_stream",
    description: "Sample that streams over RC with credits, and logs into sdpprf from Rust",
    license: "GPL",
}

rdma::param!(
    MESSAGES = "messages",
    1000,
    1..=10_000_000,
    0o444,
    "How many to send"
);
rdma::param!(SIZE = "size", 4096, 1..=65536, 0o444, "The bytes in each");
rdma::param!(
    CREDITS = "credits",
    8,
    2..=255,
    0o444,
    "The receives that are kept posted"
);

/// How long the stream may stand still.
const PATIENCE_NS: u64 = 10_000_000_000;

fn buffer(byte: u8, size: u32) -> Result<KVec<u8>> {
    Ok(KVec::from_elem(byte, size as usize, GFP_KERNEL)?)
}

/// An end, with the numbers of the two QPs in place of a socket's ports.
struct Socket<'a> {
    end: End<'a>,
    ports: Ports,
    /// Sends that have not completed.
    sending: u32,
}

impl Socket<'_> {
    fn send(&mut self, buffer: KVec<u8>, mid: &str) -> Result {
        let token = Token::of(buffer.as_ptr());
        prf!(
            self.ports,
            token,
            "post_send mid = {}, len = {}",
            mid,
            buffer.len()
        );
        self.sending = self.sending.saturating_add(1);
        self.end.send(buffer)
    }

    /// Returns the next message, having logged the completions before it.
    fn next(&mut self) -> Result<Option<KVec<u8>>> {
        while let Some(Done {
            buffer,
            receive,
            status,
        }) = self.end.poll()
        {
            let (token, queue) = (
                Token::of(buffer.as_ptr()),
                if receive { "rx" } else { "tx" },
            );
            prf!(self.ports, token, "{} completion, {}", queue, status.name());
            match status {
                Status::Success if receive => return Ok(Some(buffer)),
                Status::Success => self.sending = self.sending.saturating_sub(1),
                _ => return Err(EIO),
            }
        }
        Ok(None)
    }
}

struct Sender<'a> {
    socket: Socket<'a>,
    credits: u32,
    sent: u32,
    /// A message that cannot be sent yet.
    waiting: Option<KVec<u8>>,
}

impl Sender<'_> {
    fn step(&mut self) -> Result {
        while let Some(update) = self.socket.next()? {
            let more = *update.first().ok_or(EIO)?;
            self.credits = self.credits.saturating_add(more.into());
            prf!(self.socket.ports, Token::NONE, "credits = {}", self.credits);
            self.socket.end.receive(update)?;
        }
        while self.sent < MESSAGES.get() {
            let fresh = self.waiting.is_none();
            let message = self
                .waiting
                .take()
                .map_or_else(|| buffer(self.sent as u8, SIZE.get()), Ok)?;
            let (ports, token) = (self.socket.ports, Token::of(message.as_ptr()));
            if fresh {
                prf!(ports, token, "Created");
            }
            if fresh && self.credits == 0 {
                prf!(ports, token, "credit stall after {} messages", self.sent);
            }
            // A credit can come back before the send that used it has completed.
            if self.credits == 0 || self.socket.sending == CREDITS.get() {
                self.waiting = Some(message);
                break;
            }
            self.socket.send(message, "SDP_MID_DATA")?;
            self.credits = self.credits.saturating_sub(1);
            self.sent = self.sent.saturating_add(1);
        }
        Ok(())
    }
}

struct Receiver<'a> {
    socket: Socket<'a>,
    received: u32,
    /// Receives that have been posted again, of which the sender has not been told.
    owed: u8,
}

impl Receiver<'_> {
    /// Takes one message at a time, so that the sender runs out of credits now and then.
    fn step(&mut self) -> Result {
        if let Some(message) = self.socket.next()? {
            let intact = message.iter().all(|&byte| byte == self.received as u8);
            if !intact || message.len() != SIZE.get() as usize {
                return Err(EIO);
            }
            self.socket.end.receive(message)?;
            self.received = self.received.saturating_add(1);
            self.owed = self.owed.saturating_add(1);
        }
        if u32::from(self.owed) == CREDITS.get() && self.socket.sending == 0 {
            self.socket.send(
                buffer(core::mem::take(&mut self.owed), 1)?,
                "SDP_MID_CREDITS",
            )?;
        }
        Ok(())
    }
}

fn stream(ends: [End<'_>; 2], stop: &Atomic<bool>, sleep: &MaySleep) -> Result {
    let [a, b] = ends.each_ref().map(|end| end.number() as u16);
    let [out, back] = ends;
    let socket = |end, ports| Socket {
        end,
        ports,
        sending: 0,
    };
    let mut sender = Sender {
        socket: socket(out, Ports::new(a, b)),
        credits: CREDITS.get(),
        sent: 0,
        waiting: None,
    };
    let mut receiver = Receiver {
        socket: socket(back, Ports::new(b, a)),
        received: 0,
        owed: 0,
    };
    sender.socket.end.receive(buffer(0, 1)?)?;
    (0..CREDITS.get()).try_for_each(|_| receiver.socket.end.receive(buffer(0, SIZE.get())?))?;

    let mut last_progress = monotonic_ns();
    while receiver.received < MESSAGES.get() || sender.socket.sending != 0 {
        let before = receiver.received;
        sender.step()?;
        receiver.step()?;
        if stop.load(Relaxed) {
            return Err(EINTR);
        } else if receiver.received != before {
            last_progress = monotonic_ns();
            sleep.yield_cpu();
        } else if monotonic_ns().saturating_sub(last_progress) < PATIENCE_NS {
            fsleep(Delta::from_micros(50));
        } else {
            return Err(ETIMEDOUT);
        }
    }
    Ok(())
}

/// Ends its stream when the device or the module goes.
struct Running {
    stop: Arc<Atomic<bool>>,
    /// Dropping it waits for the stream.
    _queue: Workqueue,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

struct Starter {
    started: Atomic<bool>,
}

impl Client for Starter {
    type Data<'a> = Running;

    fn add<'a>(&'a self, device: &'a Device, sleep: &MaySleep) -> Result<Running> {
        let port = *device.ports().start();
        if !End::can_pair(device, port, sleep) || self.started.xchg(true, Relaxed) {
            return Err(ENODEV);
        }
        Running::start(device, port, sleep).inspect_err(|_| self.started.store(false, Relaxed))
    }
}

impl Running {
    fn start(device: &Device, port: u32, sleep: &MaySleep) -> Result<Self> {
        let depth = CREDITS.get() as u16;
        let (device, queue) = (
            device.try_get().ok_or(ENODEV)?,
            Workqueue::new(c"sdp_stream", 1)?,
        );
        let stop = Arc::new(Atomic::new(false), GFP_KERNEL)?;
        let stopped = stop.clone();
        queue.spawn(sleep, move |sleep| {
            let ends = End::pair(c"sdp_stream", &device, port, depth, sleep);
            match ends.and_then(|ends| stream(ends, &stopped, sleep)) {
                Ok(()) => prf!("streamed {} messages", MESSAGES.get()),
                Err(error) => prf!("the stream ended with error {}", error.to_errno()),
            }
        })?;
        Ok(Self {
            stop,
            _queue: queue,
        })
    }
}

struct Sample {
    _client: Pin<KBox<Registration<Starter>>>,
}

impl kernel::Module for Sample {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let started = Atomic::new(false);
        let client = Registration::new(c"sdp_stream", Arc::new(Starter { started }, GFP_KERNEL)?);
        Ok(Self {
            _client: KBox::pin_init(client, GFP_KERNEL)?,
        })
    }
}
