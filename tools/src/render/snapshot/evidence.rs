// SPDX-License-Identifier: GPL-2.0

//! The facts of a record in words. Nothing here is inferred.

use super::{
    phrases::{self, hex, or, sharers, when},
    verdict::verdict,
};
use crate::{
    analysis::snapshot::cause,
    model::{
        snapshot::{Facts, Request, SharedQueue, Site},
        verbs::{ack_timeout_ns, rnr_pause_ns},
    },
    render::words::{count, duration, optional},
};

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

fn request(request: &Request) -> String {
    phrases::request(Some(request)) + &optional(" at remote address ", hex(request.remote_addr), "")
}

fn shared_queue(name: &str, queue: Option<&SharedQueue>) -> Option<String> {
    let queue = queue?;
    labelled(
        &format!("{name} {}", queue.id),
        &[
            optional("", queue.size, " entries"),
            optional("", queue.unpolled, " unpolled"),
            when(queue.failed, "failed").into(),
            format!("used by {}", sharers(queue)),
        ],
    )
}

fn failure(facts: &Facts) -> [Option<String>; 8] {
    [
        phrases::reason(facts).map(|reason| format!("The device's reason: {reason}")),
        facts.first_error.as_ref().map(|error| {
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
                when(
                    error.hidden,
                    "; the owner saw no such completion, at most a flush"
                ),
            )
        }),
        facts.interval_ns().map(|(earliest, latest)| {
            let ago = |ns| duration(facts.time_ns - ns);
            let (earliest, latest) = (ago(earliest), ago(latest));
            format!("It failed between {earliest} and {latest} before this record")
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
            let way = if facts.site() == Some(&Site::PeerTerminated) {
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
            let pause = stall.peer_rnr_timer.map(rnr_pause_ns).map(duration);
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
            ack_timeout_ns(code).map_or("none".into(), duration)
        )
    });
    let pause = attributes
        .min_rnr_timer
        .map(|code| format!("{code} ({})", duration(rnr_pause_ns(code))));
    [
        labelled(
            "Path",
            &[
                optional("from ", path.source.as_ref(), "")
                    + &optional(" port ", path.source_port, ""),
                optional("to ", connected.then(|| phrases::peer(&facts.peer())), ""),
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

pub(super) fn seen(facts: &Facts, peer: Option<&Facts>) -> Vec<String> {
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
                phrases::owner(facts),
                optional("cgroup ", facts.owner.cgroup.as_ref(), ""),
                optional("which created the QP ", age, " earlier"),
            ],
        ),
        facts.asked.as_ref().map(|action| {
            let (state, ago) = (or(action.state.as_ref(), "ERR"), duration(action.ago_ns));
            format!(
                "{} asked for {state} {ago} earlier",
                phrases::process(action)
            )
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
                verdict(peer, &cause(peer)),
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
pub(super) fn queues(facts: &Facts) -> Vec<(String, Vec<String>)> {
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
                when(!completion.own, "of another QP").into(),
                when(!completion.polled, "not polled").into(),
            ])
        });
        sections.push((
            format!("Latest completions of CQ {}", cq.id),
            lines.collect(),
        ));
    }
    sections
}
