// SPDX-License-Identifier: GPL-2.0

//! The facts of a record in words, and what the record cannot hold. Nothing here is inferred.

use super::{
    diagnosis,
    facts::{Class, Facts, Request, SharedQueue},
    units::{self, count, duration, optional},
};
use std::collections::BTreeSet;

/// Joins the parts that are known.
fn list(parts: &[String]) -> String {
    let known: Vec<_> = parts
        .iter()
        .filter(|part| !part.is_empty())
        .cloned()
        .collect();
    known.join(", ")
}

fn labelled(label: &str, parts: &[String]) -> Option<String> {
    Some(list(parts))
        .filter(|text| !text.is_empty())
        .map(|text| format!("{label}: {text}"))
}

fn hex(value: Option<u64>) -> Option<String> {
    value.map(|value| format!("{value:#x}"))
}

fn request(request: &Request) -> String {
    units::request(Some(request)) + &optional(" at remote address ", hex(request.remote_addr), "")
}

pub fn sharers(queue: &SharedQueue) -> String {
    let sorted: BTreeSet<_> = queue.qpns.iter().collect();
    let numbers: Vec<_> = sorted.iter().map(|qpn| qpn.to_string()).collect();
    let plural = if numbers.len() == 1 { "" } else { "s" };
    format!(
        "QP{plural} {}{}",
        numbers.join(", "),
        if queue.more_qpns { " and more" } else { "" }
    )
}

fn shared_queue(name: &str, queue: Option<&SharedQueue>) -> Option<String> {
    let queue = queue?;
    labelled(
        &format!("{name} {}", queue.id),
        &[
            optional("", queue.size, " entries"),
            optional("", queue.unpolled, " unpolled"),
            optional("", queue.failed.then_some("failed"), ""),
            format!("used by {}", sharers(queue)),
        ],
    )
}

fn failure(facts: &Facts) -> [Option<String>; 6] {
    [
        facts.first_error.as_ref().map(|error| {
            let hidden = error
                .hidden
                .then_some("; the owner saw no such completion, at most a flush");
            format!(
                "First error: {} ({}) on its {}{}{}{}",
                error.name,
                error.status,
                request(&error.request),
                optional(
                    ", vendor error ",
                    hex(error.vendor_error.map(Into::into)),
                    ""
                ),
                optional(
                    ", which the driver files under status ",
                    error.driver_status,
                    ""
                ),
                hidden.unwrap_or(""),
            )
        }),
        facts.refusal.as_ref().and_then(|refusal| {
            labelled(
                "Refused",
                &[
                    optional("", refusal.operation.as_ref(), ""),
                    optional("wire opcode ", refusal.wire_opcode, ""),
                    optional("PSN ", refusal.psn, ""),
                    optional("", refusal.payload, " bytes in this packet"),
                    optional("", refusal.length.filter(|_| !refusal.partial), " in all"),
                    optional("address ", hex(refusal.address), ""),
                    optional("posted receive of ", refusal.posted_length, " bytes"),
                    format!("failed check {}", refusal.check),
                ],
            )
        }),
        facts.terminate.as_ref().map(|codes| {
            let way = if facts.site() == Some("peer_terminated") {
                "received"
            } else {
                "due"
            };
            format!(
                "Terminate {way}: layer {}, type {}, code {}",
                codes.layer, codes.kind, codes.code
            )
        }),
        facts
            .outcome
            .event
            .as_ref()
            .map(|event| format!("Event: {event}")),
        facts.stall.as_ref().and_then(|stall| {
            let pause = stall.peer_rnr_timer.map(units::rnr_pause_ns).map(duration);
            labelled(
                "Retries of the oldest request",
                &[
                    format!("the first {} earlier", duration(stall.for_ns)),
                    format!("{} after silence or loss", stall.resends),
                    format!("{} answered \"not ready\"", stall.rnr_naks),
                    optional("each asking for a pause of ", pause, ""),
                ],
            )
        }),
        (facts.outcome.flushed != 0)
            .then(|| format!("Flushed: {}", count(facts.outcome.flushed, "request"))),
    ]
}

fn connection(facts: &Facts) -> [Option<String>; 3] {
    let (path, attributes) = (&facts.path, &facts.attributes);
    let connected = facts.destination().is_some();
    let timeout = attributes.timeout.map(|code| {
        format!(
            "{code} ({})",
            units::ack_timeout_ns(code).map_or("none".into(), duration)
        )
    });
    let pause = attributes
        .min_rnr_timer
        .map(|code| format!("{code} ({})", duration(units::rnr_pause_ns(code))));
    [
        labelled(
            "Path",
            &[
                optional("from ", path.source.as_ref(), "")
                    + &optional(" port ", path.source_port, ""),
                optional("to ", connected.then(|| units::peer(facts)), ""),
                optional("on ", path.netdev.as_ref(), ""),
                optional("GID index ", path.gid_index, ""),
                optional("type ", path.gid_type.as_ref(), ""),
                optional("traffic class ", path.traffic_class, ""),
                optional("MTU ", attributes.mtu, ""),
            ],
        ),
        path.source_gone
            .then(|| "The source address is no longer in the GID table".into()),
        labelled(
            "Settings",
            &[
                optional("timeout ", timeout, ""),
                optional("retry_cnt ", attributes.retry_cnt, ""),
                optional("rnr_retry ", attributes.rnr_retry, ""),
                optional("min_rnr_timer ", pause, ""),
                optional("send PSN ", attributes.sq_psn, ""),
                optional("receive PSN ", attributes.rq_psn, ""),
            ],
        ),
    ]
}

pub fn seen(facts: &Facts, peer: Option<&Facts>) -> Vec<String> {
    let age = facts
        .owner
        .created_ns
        .map(|created| duration(facts.time_ns.saturating_sub(created)));
    let others = [
        labelled(
            "State",
            &[
                optional("", facts.state.as_ref(), ""),
                format!("trigger {}", facts.trigger),
            ],
        ),
        labelled(
            "Owner",
            &[
                units::owner(facts),
                optional("cgroup ", facts.owner.cgroup.as_ref(), ""),
                optional("which created the QP ", age, " earlier"),
            ],
        ),
        facts.asked.as_ref().map(|act| {
            let (state, ago) = (act.state.as_deref().unwrap_or("ERR"), duration(act.ago_ns));
            format!("{} asked for {state} {ago} earlier", units::process(act))
        }),
        facts.port_event.as_ref().map(|event| {
            let port = optional(" on port ", event.port, "");
            format!(
                "Last device event: {}{port}, {} earlier",
                event.event,
                duration(event.ago_ns)
            )
        }),
        peer.map(|peer| {
            let Facts {
                id, device, qpn, ..
            } = peer;
            let (host, verdict) = (
                optional(" of ", peer.host.as_ref(), ""),
                diagnosis::own(peer).verdict,
            );
            format!("The other end (record {id}, QP {qpn} on {device}{host}): {verdict}")
        }),
    ];
    let queues = [
        shared_queue("Send CQ", facts.send_cq.as_ref()),
        shared_queue("Receive CQ", facts.recv_cq.as_ref()),
        shared_queue("SRQ", facts.srq.as_ref()),
        facts
            .attributes
            .context
            .as_ref()
            .map(|_| "The driver's raw contexts are in --json".into()),
    ];
    let lines = failure(facts)
        .into_iter()
        .chain(others)
        .chain(connection(facts))
        .chain(queues);
    lines.flatten().collect()
}

/// Returns a title and lines for each queue that held something.
pub fn queues(facts: &Facts) -> Vec<(String, Vec<String>)> {
    let receives = if facts.srq.is_some() {
        "Shared receive queue"
    } else {
        "Receive queue"
    };
    let mut sections = Vec::new();
    for (name, queue) in [("Send queue", &facts.sq), (receives, &facts.rq)] {
        let Some(queue) = queue else { continue };
        let line = |entry: &Request| request(entry) + &optional(", ", entry.progress.as_ref(), "");
        let title = format!(
            "{name}: {} outstanding, the oldest first",
            queue.outstanding
        );
        sections.push((title, queue.entries.iter().map(line).collect()));
    }
    let same = facts.send_cq.as_ref().map(|cq| cq.id) == facts.recv_cq.as_ref().map(|cq| cq.id);
    for cq in facts
        .send_cq
        .iter()
        .chain(facts.recv_cq.iter().filter(|_| !same))
    {
        let lines = cq.latest.iter().map(|completion| {
            list(&[
                format!("wr_id {:#x}", completion.wr_id),
                optional("", completion.status.as_ref(), ""),
                optional("", completion.opcode.as_ref(), ""),
                optional("", (!completion.own).then_some("of another QP"), ""),
                optional("", (!completion.polled).then_some("not polled"), ""),
            ])
        });
        sections.push((
            format!("Latest completions of CQ {}", cq.id),
            lines.collect(),
        ));
    }
    sections
}

/// Says what this driver, or this kind of queue pair, keeps from us.
pub fn not_visible(facts: &Facts) -> Vec<String> {
    let generic = !facts.has_backend();
    let why_generic = match facts.backend.as_str() {
        "mismatch" => "the loaded driver is not the one that ib_qpsnap was built against",
        "not_built" => "ib_qpsnap was built without this driver's private headers",
        "off" => "ib_qpsnap's back end for this driver is off",
        _ => "ib_qpsnap cannot look inside this driver",
    };
    let queues = format!(
        "The queues' entries, and which check refused a request, are not shown for {}: {why_generic}.",
        facts.driver
    );
    let notes = [
        (generic, queues.as_str()),
        (
            generic && facts.user,
            "A process polls its completions without the kernel, so their status and wr_id are in its own log only.",
        ),
        (
            generic && facts.user && facts.asked.is_some() && facts.class != Class::Failure,
            "If a request failed with no event before that state was asked for, it looks just like this.",
        ),
        (
            generic && !facts.user && facts.polls_watched,
            "An error completion names no opcode, length or address.",
        ),
        (
            generic && !facts.user && !facts.polls_watched,
            "Completions are not being watched: see ib_qpsnap's parameter \"completions\".",
        ),
        (
            facts.backend == "siw",
            "siw completes a send or write once it is in the socket, so a refusal cannot be tied to its wr_id; its CQs' entries and TCP's retries are not shown.",
        ),
        (!facts.user, "The owner is in the kernel: its wr_id is hashed, and its addresses are left out."),
        (
            facts.owner.created_ns.is_none(),
            "The QP is older than ib_qpsnap: its owner is as restrack knew it then, and earlier events are unknown.",
        ),
        (
            !facts.attributes.queried,
            "The QP could not be queried in time, so its attributes are those that it was given.",
        ),
    ];
    notes
        .into_iter()
        .filter(|note| note.0)
        .map(|note| note.1.into())
        .collect()
}
