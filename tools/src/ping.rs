// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag ping`: `ibping`'s exchange over RoCE v2.
//!
//! It uses a UD queue pair of its own and not umad, because the MAD core drops every response that
//! arrives over IPv4.

mod route;
#[allow(dead_code)]
mod survey;
mod tally;
mod verbs;
mod wire;

use crate::text::printable;
use anyhow::{anyhow, Context, Result};
use route::Route;
use rustix::{
    event::{poll, PollFd, PollFlags},
    io::Errno,
    rand::{getrandom, GetRandomFlags},
};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::{
    io::{self, Write},
    net::IpAddr,
    os::unix::net::UnixStream,
    process::ExitCode,
    time::{Duration, Instant},
};
use tally::{Pong, Summary, Tally};
use verbs::Endpoint;
use wire::Reply;

#[allow(unused_imports)]
pub use survey::{survey, Finding};
pub use tally::{Outcome, Times};

#[derive(clap::Args)]
pub struct Args {
    /// Requests to send, from 1 to 1000000
    #[arg(short, long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    count: u32,

    /// Time between requests, from 0.001 to 3600
    #[arg(short, long, value_name = "SECONDS", default_value = "0.2", value_parser = seconds)]
    interval: Duration,

    /// Time to wait for each reply, from 0.001 to 3600
    // The host may need a second to find its neighbour before its first reply.
    #[arg(short = 'W', long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    wait: Duration,

    /// Use only this RDMA device
    #[arg(short, long)]
    device: Option<String>,

    /// Send from this address, and not from the route's
    #[arg(short = 'I', long)]
    source: Option<String>,

    /// Use only IPv4
    #[arg(short = '4', conflicts_with = "ipv6")]
    ipv4: bool,

    /// Use only IPv6
    #[arg(short = '6')]
    ipv6: bool,

    /// Traffic class, from 0 to 255: four times the DSCP, plus the ECN bits
    #[arg(long, value_name = "N", default_value_t = 0)]
    tclass: u8,

    /// An IP address, a link-local one with %INTERFACE, or a host name
    target: String,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|s| (0.001..=3600.0).contains(s));
    let duration = seconds.map(Duration::from_secs_f64);
    duration.ok_or("give a number of seconds from 0.001 to 3600")
}

#[derive(Serialize)]
struct Report<'a> {
    target: &'a str,
    address: IpAddr,
    source: IpAddr,
    device: &'a str,
    port: u8,
    gid_index: u8,
    #[serde(flatten)]
    summary: Summary,
    explanation: Option<String>,
}

fn open(route: &Route) -> Result<Endpoint<'_>> {
    Endpoint::new(&route.device, route.port, wire::GSI_QKEY).map_err(|error| {
        let device = printable(&route.device_name);
        match Errno::from_io_error(&error) {
            Some(Errno::PERM) => anyhow!(
                "sending MADs needs CAP_NET_RAW: run as root, \
                 or run setcap cap_net_raw+ep on rdmadiag"
            ),
            Some(Errno::NOMEM) => anyhow!("no memory for a QP on {device}: raise ulimit -l"),
            _ => anyhow!(error).context(format!("cannot set up a QP on {device}")),
        }
    })
}

/// Points `endpoint` along `route`, and returns whether the neighbour has resolved.
fn connect(endpoint: &mut Endpoint, route: &Route, traffic_class: u8) -> Result<bool> {
    // One attempt lasts for a single solicitation, which may be lost. IP itself sends three.
    const ATTEMPTS: u32 = 3;
    let host = route.destination;
    for _ in 0..ATTEMPTS {
        let Err(error) = endpoint.connect(route.gid_index, route::gid_of(host), traffic_class)
        else {
            return Ok(true);
        };
        match Errno::from_io_error(&error) {
            Some(Errno::TIMEDOUT | Errno::HOSTUNREACH | Errno::NODATA) => {}
            _ => return Err(error).with_context(|| format!("cannot address {host}")),
        }
    }
    Ok(false)
}

/// Returns a socket that becomes readable when the user asks the run to end.
fn catch_signals() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

fn random_tid() -> io::Result<u64> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}

/// Sleeps until a completion, a signal or `deadline`. Returns whether the run may go on.
fn sleep(endpoint: &mut Endpoint, signals: &UnixStream, deadline: Instant) -> Result<bool> {
    let timeout = deadline.saturating_duration_since(Instant::now());
    let mut files = [
        PollFd::new(endpoint, PollFlags::IN),
        PollFd::new(signals, PollFlags::IN),
    ];
    match poll(&mut files, Some(&timeout.try_into()?)) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error).context("cannot wait for a reply"),
    }
    let [completed, signalled] = files.map(|file| !file.revents().is_empty());
    if completed {
        endpoint.rearm().context("lost the device")?;
    }
    Ok(!signalled)
}

/// Sends the requests, and passes each reply that counts to `show`.
fn exchange(
    args: &Args,
    host: IpAddr,
    mut endpoint: Endpoint,
    signals: &UnixStream,
    mut show: impl FnMut(Pong) -> io::Result<()>,
) -> Result<Summary> {
    let mut tally = Tally::new(args.wait);
    // The time for the next request or, after the last, for giving up.
    let mut due = Instant::now();
    loop {
        if Instant::now() >= due {
            if tally.sent() == args.count {
                break;
            }
            let (tid, now) = (random_tid()?, Instant::now());
            let request = wire::request(tid);
            endpoint
                .send(wire::GSI_QPN, &request)
                .context("cannot send")?;
            tally.add_request(tid, now);
            let last = tally.sent() == args.count;
            due = now + if last { args.wait } else { args.interval };
        }
        let go_on = sleep(&mut endpoint, signals, due)?;
        while let Some(datagram) = endpoint.receive().context("the QP failed")? {
            let reply = Reply::parse(&datagram.bytes, datagram.source_qpn, host);
            if let Some(pong) = tally.add_reply(reply, Instant::now()) {
                show(pong)?;
            }
        }
        if !go_on || tally.sent() == args.count && tally.all_answered() {
            break;
        }
    }
    Ok(tally.finish())
}

/// Says why no reply was received, and what to do about it.
fn explain(summary: &Summary, host: IpAddr) -> Option<String> {
    Some(match summary.outcome {
        Outcome::Replied => return None,
        Outcome::Silence if summary.late > 0 => {
            format!("{host} replied too late: wait longer with -W")
        }
        Outcome::Silence => format!(
            "no reply from {host}: check that it has a RoCE v2 device on that address, \
             and that the path passes UDP port 4791 both ways"
        ),
        Outcome::NoNeighbour => format!(
            "the neighbour on the way to {host} does not resolve, so nothing was sent: \
             check the address, the link and ip neighbour"
        ),
        Outcome::NoPingd => {
            format!(
                "{host} is alive, but ib_pingd is not loaded there: run modprobe ib_pingd on it"
            )
        }
        Outcome::Refused => format!(
            "{host} is alive, but refused with MAD status {:#06x}",
            summary.mad_status?
        ),
    })
}

fn print_pong(out: &mut impl Write, host: IpAddr, pong: &Pong) -> io::Result<()> {
    let (name, millis) = (printable(&pong.name), pong.time.as_secs_f64() * 1e3);
    let sequence = pong.sequence;
    writeln!(
        out,
        "Pong from {name} ({host}): seq={sequence} time={millis:.3} ms"
    )
}

fn print_summary(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let Report {
        address,
        source,
        port,
        summary,
        ..
    } = report;
    let device = printable(report.device);
    writeln!(
        out,
        "--- {address} from {source} on {device} port {port} ---"
    )?;
    write!(out, "{} sent, {} received", summary.sent, summary.received)?;
    let oddities = [
        (summary.refused.into(), "refused"),
        (summary.late.into(), "late"),
        (summary.duplicates, "duplicated"),
        (summary.ignored, "ignored"),
    ];
    for (count, what) in oddities.into_iter().filter(|&(count, _)| count > 0) {
        write!(out, ", {count} {what}")?;
    }
    writeln!(out)?;
    if let Some(times) = &summary.rtt_us {
        let millis = [times.min, times.median, times.p99, times.max];
        let millis = millis.map(|micros| format!("{:.3}", micros / 1e3));
        writeln!(out, "rtt min/median/p99/max = {} ms", millis.join("/"))?;
    }
    if let Some(explanation) = &report.explanation {
        writeln!(out, "{explanation}")?;
    }
    Ok(())
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let route = Route::find(args)?;
    let (host, mut out) = (route.destination, io::stdout().lock());
    let show = |pong| {
        if json {
            Ok(())
        } else {
            print_pong(&mut out, host, &pong)
        }
    };
    let mut endpoint = open(&route)?;
    let summary = if connect(&mut endpoint, &route, args.tclass)? {
        exchange(args, host, endpoint, &catch_signals()?, show)?
    } else {
        Summary {
            outcome: Outcome::NoNeighbour,
            ..Summary::default()
        }
    };
    let report = Report {
        target: &args.target,
        address: host,
        source: route.source,
        device: &route.device_name,
        port: route.port,
        gid_index: route.gid_index,
        explanation: explain(&summary, host),
        summary,
    };
    if json {
        writeln!(out, "{}", serde_json::to_string(&report)?)?;
    } else {
        print_summary(&mut out, &report)?;
    }
    Ok(match report.summary.outcome {
        Outcome::Replied => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_are_bounded() {
        assert_eq!(seconds("0.001"), Ok(Duration::from_millis(1)));
        assert_eq!(seconds("3600"), Ok(Duration::from_secs(3600)));
        for bad in ["0", "-1", "3601", "nan", "inf", "", "1s"] {
            assert!(seconds(bad).is_err(), "{bad}");
        }
    }
}
