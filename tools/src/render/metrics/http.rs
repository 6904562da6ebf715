// SPDX-License-Identifier: GPL-2.0

//! Just enough HTTP for Prometheus: one thread that never waits for any one client.

use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
};
use std::{
    collections::VecDeque,
    io::{self, ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

pub const MAX_REQUEST: usize = 8192;
const MAX_HEADERS: usize = 64;
const MAX_CONNECTIONS: usize = 64;
/// From the accept to the close.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// A page is served again for this long, which bounds the work that clients can cause.
const FRESH: Duration = Duration::from_secs(1);

const PLAIN: &str = "text/plain; charset=utf-8";
const EXPOSITION: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The page at `/metrics`.
pub struct Page<F> {
    make: F,
    last: Option<(Instant, Rc<str>)>,
}

impl<F: FnMut() -> String> Page<F> {
    pub fn new(make: F) -> Self {
        Self { make, last: None }
    }

    fn get(&mut self) -> Rc<str> {
        let fresh = self.last.take().filter(|(made, _)| made.elapsed() < FRESH);
        let last = fresh.unwrap_or_else(|| {
            let text = (self.make)().into();
            (Instant::now(), text)
        });
        self.last.insert(last).1.clone()
    }
}

pub enum State {
    Reading(Vec<u8>),
    Writing {
        head: String,
        body: Rc<str>,
        done: usize,
    },
    /// Closing with bytes unread would reset the connection, and could lose the response.
    Draining,
}

impl State {
    fn response(status: &str, kind: &str, body: Rc<str>, head_only: bool) -> Self {
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\
             Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
            body.len()
        );
        let body = if head_only { "".into() } else { body };
        Self::Writing {
            head,
            body,
            done: 0,
        }
    }

    /// Returns the response to a request, or `None` if more of it is to come.
    pub fn answer(bytes: &[u8], page: &mut Page<impl FnMut() -> String>) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = request.parse(bytes);
        let head_only = request.method == Some("HEAD");
        let path = request.path.and_then(|target| target.split('?').next());
        let status = match parsed {
            Ok(httparse::Status::Partial) if bytes.len() < MAX_REQUEST => return None,
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                "431 Request Header Fields Too Large"
            }
            Err(_) => "400 Bad Request",
            Ok(_) if request.method != Some("GET") && !head_only => "405 Method Not Allowed",
            Ok(_) if path != Some("/metrics") => "404 Not Found",
            Ok(_) => return Some(Self::response("200 OK", EXPOSITION, page.get(), head_only)),
        };
        let body = format!("{status}. The metrics are at GET /metrics.\n");
        Some(Self::response(status, PLAIN, body.into(), head_only))
    }
}

struct Connection {
    stream: TcpStream,
    deadline: Instant,
    state: State,
}

impl Connection {
    fn is_writing(&self) -> bool {
        matches!(self.state, State::Writing { .. })
    }

    /// Does one read or one write. Returns whether the connection is to stay.
    fn step(&mut self, page: &mut Page<impl FnMut() -> String>) -> io::Result<bool> {
        let mut buffer = [0; MAX_REQUEST];
        let length = match &mut self.state {
            State::Reading(request) => {
                let length = self
                    .stream
                    .read(&mut buffer[..MAX_REQUEST - request.len()])?;
                request.extend(&buffer[..length]);
                if let Some(response) = State::answer(request, page) {
                    self.state = response;
                }
                length
            }
            State::Writing { head, body, done } => {
                let length = self.stream.write(match done.checked_sub(head.len()) {
                    Some(offset) => &body.as_bytes()[offset..],
                    None => &head.as_bytes()[*done..],
                })?;
                *done += length;
                if *done == head.len() + body.len() {
                    self.stream.shutdown(Shutdown::Write)?;
                    self.state = State::Draining;
                }
                length
            }
            State::Draining => self.stream.read(&mut buffer)?,
        };
        Ok(length != 0)
    }
}

/// Sleeps until there is work. Returns whether the listener, and then each connection, is ready.
fn wait(listener: &TcpListener, connections: &VecDeque<Connection>) -> io::Result<Vec<bool>> {
    let mut sockets = vec![PollFd::new(listener, PollFlags::IN)];
    sockets.extend(connections.iter().map(|connection| {
        let wanted = if connection.is_writing() {
            PollFlags::OUT
        } else {
            PollFlags::IN
        };
        PollFd::new(&connection.stream, wanted)
    }));
    let left = connections
        .front()
        .map(|oldest| oldest.deadline.saturating_duration_since(Instant::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left).ok());
    match poll(&mut sockets, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(sockets.iter().map(|s| !s.revents().is_empty()).collect()),
        Err(error) => Err(error.into()),
    }
}

/// Serves what `make` returns, for ever.
pub fn serve(
    listener: &TcpListener,
    patience: Duration,
    make: impl FnMut() -> String,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let mut page = Page::new(make);
    // Oldest first.
    let mut connections = VecDeque::<Connection>::new();
    loop {
        let mut ready = wait(listener, &connections)?.into_iter();
        let (knocking, now) = (ready.next() == Some(true), Instant::now());
        connections.retain_mut(|connection| {
            let idle = ready.next() != Some(true);
            now < connection.deadline
                && (idle
                    || connection.step(&mut page).unwrap_or_else(|error| {
                        matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
                    }))
        });
        if !knocking {
            continue;
        }
        // One at a time, so that each connection gets many turns before it can be the oldest.
        match listener.accept() {
            Ok((stream, _)) if stream.set_nonblocking(true).is_ok() => {
                // Refusing the newcomer instead would let idle clients lock Prometheus out.
                if connections.len() == MAX_CONNECTIONS {
                    let idle = connections.iter().position(|old| !old.is_writing());
                    let writers = connections.iter().filter(|old| old.is_writing()).count();
                    connections.remove(idle.filter(|_| writers < MAX_CONNECTIONS / 2).unwrap_or(0));
                }
                connections.push_back(Connection {
                    stream,
                    deadline: Instant::now() + patience,
                    state: State::Reading(Vec::new()),
                });
            }
            // Out of files or memory, perhaps: do not spin.
            _ => thread::sleep(Duration::from_millis(10)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::SocketAddr;

    /// More than the sockets' buffers hold.
    const LARGE: usize = 24 << 20;
    const GET: &[u8] = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n";
    const NEVER: Duration = Duration::from_secs(3600);

    fn server(patience: Duration, size: usize) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || serve(&listener, patience, || "m".repeat(size)));
        address
    }

    fn send(address: SocketAddr, request: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        stream.write_all(request).unwrap();
        stream
    }

    fn response(stream: TcpStream) -> String {
        io::read_to_string(stream).unwrap()
    }

    #[test]
    fn requests_get_their_status() {
        let address = server(NEVER, 3);
        let long = format!(
            "GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n",
            "x".repeat(3 * MAX_REQUEST)
        );
        let many = format!(
            "GET /metrics HTTP/1.1\r\n{}\r\n",
            "X: x\r\n".repeat(MAX_HEADERS + 1)
        );
        for (request, status, end) in [
            ("GET /metrics?a=1 HTTP/1.0\n\n", "200", "\r\n\r\nmmm"),
            ("HEAD /metrics HTTP/1.1\r\n\r\n", "200", "\r\n\r\n"),
            ("GET / HTTP/1.1\r\n\r\n", "404", "/metrics.\n"),
            (
                "POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nab",
                "405",
                ".\n",
            ),
            ("\x16\x03\x01", "400", ".\n"),
            (&long, "431", ".\n"),
            (&many, "431", ".\n"),
        ] {
            let text = response(send(address, request.as_bytes()));
            assert!(
                text.starts_with(&format!("HTTP/1.1 {status} ")) && text.ends_with(end),
                "{text}"
            );
        }
    }

    #[test]
    fn a_request_may_come_in_pieces() {
        let address = server(NEVER, 3);
        let mut stream = send(address, &GET[..7]);
        // Once this is answered, the first piece has been read.
        response(send(address, GET));
        stream.write_all(&GET[7..]).unwrap();
        assert!(response(stream).ends_with("mmm"));
    }

    #[test]
    fn clients_that_neither_write_nor_read_stall_nobody() {
        let address = server(NEVER, LARGE);
        let _deaf: Vec<_> = (0..3).map(|_| send(address, GET)).collect();
        let mut mute: Vec<_> = (0..MAX_CONNECTIONS + 8)
            .map(|_| send(address, b""))
            .collect();
        assert!(response(send(address, GET)).len() > LARGE);
        // The oldest of them has made room.
        assert_eq!(response(mute.remove(0)), "");
    }

    #[test]
    fn a_slow_client_is_closed_at_its_deadline() {
        let address = server(Duration::from_millis(200), 3);
        assert_eq!(response(send(address, b"")), "");
        let mut drip = send(address, b"GET /");
        let cut_off = (0..MAX_REQUEST / 2).any(|_| {
            thread::sleep(Duration::from_millis(10));
            drip.write_all(b"x").is_err()
        });
        assert!(cut_off);
    }

    #[test]
    fn a_page_is_made_once_while_it_is_fresh() {
        let mut page = Page::new(|| "new".into());
        page.last = Some((Instant::now() + NEVER, "old".into()));
        assert_eq!(&*page.get(), "old");
        page.last = Some((Instant::now() - FRESH, "old".into()));
        assert_eq!(&*page.get(), "new");
    }
}
