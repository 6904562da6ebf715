// SPDX-License-Identifier: GPL-2.0

//! The failures that only the ring tells of, in words.

use super::document::Details;
use crate::{
    analysis::cluster::{ConnectFailure, Incident, Remedy},
    render::words::optional,
};
use std::io;

/// Gives the kernel's reason, or else that of the error number.
fn why(status: i32, reason: Option<&str>) -> String {
    match (reason, status.checked_neg()) {
        (Some(reason), _) => reason.into(),
        (None, Some(errno @ 1..)) => io::Error::from_raw_os_error(errno).to_string(),
        _ => "the ring gives no reason".into(),
    }
}

pub fn explanation(incident: &Incident) -> String {
    match *incident {
        Incident::ModifyFailed {
            state,
            errno,
            reason,
            ..
        } => {
            let step = state.map_or("Changing the QP".into(), |to| {
                format!("Moving the QP to {to}")
            });
            format!("{step} failed with {errno}: {}.", why(errno, reason))
        }
        Incident::ConnectFailed {
            failure,
            event,
            status,
            reason,
            remote_port,
        } => {
            let what = match failure {
                ConnectFailure::Rejected => "was rejected",
                ConnectFailure::Unreachable => "got no answer",
                ConnectFailure::SetUp => "could not be set up",
                ConnectFailure::Address => "failed at resolving the address",
                ConnectFailure::Route => "failed at resolving the route",
            };
            let (to, why) = (
                optional(" with remote port ", remote_port, ""),
                why(status, reason),
            );
            format!("A connection{to} {what}: {why} ({event}, status {status}).")
        }
        Incident::PortDown { port } => {
            format!("The link{} went down.", optional(" of port ", port, ""))
        }
        Incident::DeviceFatal => "The device reported a fatal error.".into(),
    }
}

fn remedy(remedy: Remedy) -> String {
    match remedy {
        Remedy::FindRoute(address) => format!(
            "See whether any host has that address, and the way to it: ip route get {address}"
        ),
        Remedy::CompareAttributes => {
            "Compare the attributes that the application gives with what that step needs.".into()
        }
        Remedy::FindListener => {
            "On the other host, see who listens: rdma resource show cm_id".into()
        }
        Remedy::ProbePath => {
            "See whether there is a route to the other host, and whether rdmadiag ping reaches it."
                .into()
        }
        Remedy::InspectLink => {
            "Look at the cable, the switch's log, and who took the interface down.".into()
        }
        Remedy::ReadKernelLog => {
            "Read the driver's message in the bundle's sos_commands/rdmadiag/dmesg.".into()
        }
    }
}

pub fn details(incident: &Incident) -> Details<'static> {
    Details {
        next: vec![remedy(incident.remedy())],
        ..Details::default()
    }
}
