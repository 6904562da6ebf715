// SPDX-License-Identifier: GPL-2.0

//! The lines for what the driver showed: the failure, and the queues.

use super::writer::Writer;
use crate::{
    fields::{fields, section, Bare, Value},
    snapshot::{Action, Findings, Snapshot},
};
use core::fmt::{self, Write};
use observe::event::{Contents, CqEntry, Excerpt, Failure, WorkRequest};

impl Writer<'_> {
    pub(super) fn failure(
        &mut self,
        failure: &Failure,
        now_ns: u64,
        revoked: Option<Action>,
    ) -> fmt::Result {
        section!(
            self.text,
            "failure",
            "site" = failure.site,
            "fatal" = failure.fatal,
            "socket_error"? = failure.socket_error,
            "reason"? = failure.reason.and_then(|reason| reason.name),
            "reason_code"? = failure.reason.map(|reason| reason.code),
        );
        if let Some(refusal) = failure.refusal {
            section!(
                self.text,
                "refusal",
                "check" = refusal.check,
                "posted_length"? = refusal.posted_length
            );
            if let Some(request) = refusal.incoming {
                fields!(
                    self.text,
                    "operation" ?= request.operation,
                    "wire_opcode" = request.wire_opcode,
                    "psn" ?= request.psn,
                    "payload" ?= request.payload,
                    "length" ?= request.length,
                    "partial" = request.partial,
                    "address" := self.address(request.address),
                );
            }
        }
        if let Some(key) = failure.key {
            // From an address far off, the offset would give the region's own away.
            let near = |offset: &i64| self.user || offset.unsigned_abs() < 1 << 24;
            section!(
                self.text,
                "key",
                "role" = key.role,
                "fault" = key.fault,
                "needs"? = key.access.map(|access| access.needs),
                "length"? = key.access.map(|access| access.length),
                "offset"? = key.offset().filter(near),
                "window"? = key.region.map(|region| region.window),
                "grants"? = key.region.map(|region| region.grants),
                "region_length"? = key.region.and_then(|region| region.length),
            );
        }
        if let Some(action) = revoked {
            section!(self.text, "key.deregistered");
            self.action(action, now_ns)?;
        }
        if let Some(codes) = failure.terminate {
            section!(
                self.text,
                "terminate",
                "layer" = codes.layer,
                "type" = codes.kind,
                "code" = codes.code
            );
        }
        Ok(())
    }

    pub(super) fn queues(&mut self, snapshot: &Snapshot, findings: &Findings) -> fmt::Result {
        let (queues, [send, receive, shared]) = (snapshot.profile.queues, &findings.sharers);
        let [_, send_context, receive_context] = &findings.contexts;
        for (name, queue, sharers, context) in [
            ("send_cq", queues.send_cq, send, send_context),
            ("recv_cq", queues.recv_cq, receive, receive_context),
            ("srq", queues.srq, shared, &None),
        ] {
            let Some(queue) = queue else { continue };
            section!(
                self.text,
                name,
                "id" = queue.id,
                "handle" = self.hasher.handle(queue.identity),
                "size" ?= queue.size,
                "failed" = sharers.failed,
                "qpns" := sharers.numbers.as_slice(),
                "more_qpns" = sharers.more,
                "context" := context.as_deref(),
            );
        }
        Ok(())
    }

    pub(super) fn request(&mut self, request: &WorkRequest) -> fmt::Result {
        fields!(
            self.text,
            "wr_id" ?= request.id.map(|id| self.wr_id(id)),
            "opcode" ?= request.opcode,
            "length" ?= request.length,
            "remote_addr" := self.address(request.remote_addr),
            "progress" ?= request.progress,
            "psn" ?= request.psn,
        );
        Ok(())
    }

    /// Ends the line that is open with the queue's length, and adds a line for each entry.
    fn requests(&mut self, name: &str, queue: &Excerpt<WorkRequest>) -> fmt::Result {
        fields!(self.text, "outstanding" = queue.outstanding);
        for request in queue.entries.iter() {
            section!(self.text, format_args!("{name}.entries[]"));
            self.request(request)?;
        }
        Ok(())
    }

    fn completions(&mut self, name: &str, queue: &Excerpt<CqEntry>) -> fmt::Result {
        section!(self.text, name, "unpolled" = queue.outstanding);
        for completion in queue.entries.iter() {
            section!(
                self.text,
                format_args!("{name}.latest[]"),
                "wr_id" = self.wr_id(completion.id),
                "status"? = completion.status,
                "opcode"? = completion.opcode,
                "length" = completion.length,
                "own" = completion.own,
                "polled" = completion.polled,
            );
        }
        Ok(())
    }

    fn sends(&mut self, contents: &Contents) -> fmt::Result {
        section!(
            self.text,
            "sq",
            "wqe_mode" = if contents.wqe_size == 0 {
                "variable"
            } else {
                "static"
            },
            "wqe_size"? = Some(contents.wqe_size).filter(|&size| size != 0),
            "waiting"? = contents.waiting,
        );
        if let Some(transport) = contents.transport {
            fields!(
                self.text,
                "next_psn" = transport.next_psn,
                "unacked_psn" = transport.unacked_psn,
                "retries_left" = transport.retries_left,
                "rnr_retries_left" = transport.rnr_retries_left,
            );
        }
        self.requests("sq", &contents.sends)
    }

    pub(super) fn contents(&mut self, contents: &Contents) -> fmt::Result {
        // A reader of CQs cannot tell an empty send queue from one that has yet to be flushed.
        if contents.wqe_size != 0 || contents.sends.outstanding != 0 {
            self.sends(contents)?;
        }
        if let Some(receives) = &contents.receives {
            section!(self.text, "rq");
            self.requests("rq", receives)?;
        }
        let queues = [
            ("send_cq", &contents.send_completions),
            ("recv_cq", &contents.recv_completions),
        ];
        for (name, queue) in queues {
            queue
                .as_ref()
                .map_or(Ok(()), |queue| self.completions(name, queue))?;
        }
        Ok(())
    }
}
