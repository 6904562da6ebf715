// SPDX-License-Identifier: GPL-2.0

//! What on a host lies behind a failure, in words, with its fix or the command that settles it.

use super::{
    document::{Details, Remark},
    names::{duration, time, Names},
};
use crate::{
    analysis::cluster::{Fault, NetworkCause, Place, RootCause, Side},
    model::bundle::contents::Gid,
    render::{
        advice::arp_fix,
        history, process,
        words::{optional, shell_word},
    },
};

/// Puts a command into the network namespace of a place.
fn there(place: &Place, command: String) -> String {
    let prefix = place.namespace.entrance.prefix();
    let words = prefix.iter().map(|word| match word.starts_with("--net=") {
        true => word.clone(),
        false => shell_word(word),
    });
    Vec::from_iter(words.chain([command])).join(" ")
}

fn choose(better: Option<&Gid>, netdev: &str) -> String {
    match better {
        Some(gid) => format!(
            "Use GID index {} ({}, RoCE v2), which would route, and the like at the other end.",
            gid.index, gid.address
        ),
        None => format!("Give {netdev} an IP address, and use the RoCE v2 GID of that."),
    }
}

pub fn add_network<'a>(details: &mut Details<'a>, names: &'a Names, cause: &NetworkCause) {
    let (at, host) = (&cause.at, names.host(cause.at.host));
    let (netdev, address) = (at.interface.ifname.as_str(), at.address);
    let dev = shell_word(netdev);
    let lookup = |to| format!("ip route get {to} from {address}");
    let (text, command, fix) = match &cause.fault {
        Fault::GidLinkLocal { better, apart } => (
            format!(
                "The GID {address} is link-local, and does not cross a router. {}",
                match apart {
                    true => "The peer is in another subnet.",
                    false => "That matters if the peer is behind one.",
                }
            ),
            format!("ip neighbour show dev {dev}"),
            choose(*better, netdev),
        ),
        Fault::GidRoceV1 { better, gateway } => (
            format!("The GID {address} is of RoCE v1, which does not cross the router {gateway}."),
            format!("ip route show dev {dev}"),
            choose(*better, netdev),
        ),
        Fault::RouteMissing { to, other } => (
            format!(
                "On {host}, {netdev} has no route to {to}, and RoCE sends only through the \
                 interface of its GID{}.",
                optional(". The route there is through ", *other, ""),
            ),
            lookup(to),
            format!("On {host}, give {netdev} a route to {to}, or use the device that has one."),
        ),
        Fault::RuleMissing { to, table } => (
            format!(
                "On {host}, the route from {netdev} to {to} is in table {table}, which no rule \
                 selects for {address}."
            ),
            lookup(to),
            format!(
                "On {host}, add the rule: {}",
                there(
                    at,
                    format!("ip rule add from {address} table {}", shell_word(table))
                )
            ),
        ),
        Fault::WrongMac {
            owner,
            found,
            answered,
        } => (
            format!(
                "ARP was answered by the wrong interface: {host} has {} at {found}, which is {} \
                 of {}, but that address is on {}.",
                owner.address,
                answered.ifname,
                names.host(owner.host),
                owner.interface.ifname,
            ),
            format!("ip neighbour show {} dev {dev}", owner.address),
            format!(
                "On {}: {}; then have {host} forget that neighbour.",
                names.host(owner.host),
                arp_fix()
            ),
        ),
        Fault::NeighbourFailed { hop } => (
            format!("On {host}, the neighbour {hop} on {netdev} does not resolve."),
            format!("ping -c 3 -I {dev} {hop}"),
            format!("See whether the host or the router with {hop} is up, and on that link."),
        ),
        Fault::ArpFlux { other } => (
            format!(
                "On {host}, {netdev} and {} are in one subnet with arp_ignore 0, so the wrong one \
                 may have answered ARP for {address}. Compare these with the peer's neighbours.",
                other.ifname
            ),
            "ip -brief link show".into(),
            format!("On {host}: {}", arp_fix()),
        ),
    };
    let remark = Remark {
        what: (&cause.fault).into(),
        text,
        command: Some(there(at, command)),
        host: Some(host),
    };
    details.add_cause(cause.is_seen(), remark, fix);
}

pub fn add<'a>(details: &mut Details<'a>, names: &'a Names, cause: &RootCause) {
    let (what, text, fix) = match cause {
        RootCause::Network(cause) => return add_network(details, names, cause),
        RootCause::Exit(departed) => {
            let (exit, gap) = (departed.exit, departed.gap);
            let whose = match departed.side {
                Side::Ours => "Its owner",
                Side::Theirs => "The peer's process",
            };
            let when = match departed.is_certain() {
                true => format!("{} before", duration(gap.high)),
                false if gap.high <= 0 => "at about that time, perhaps afterwards".into(),
                false => "before that, if the hosts' clocks agree".into(),
            };
            let (who, how) = (process::process(&exit.process), process::ended(&exit.ended));
            let text = format!(
                "{whose}, {who} on {}, {how} {when}.",
                names.host(departed.host)
            );
            (
                "process_ended",
                text,
                process::exit_advice(&exit.ended, exit.process.pid),
            )
        }
        RootCause::PeerStopped(host, owner) => {
            let (host, state) = (names.host(host), owner.state.as_ref());
            let (who, how) = (process::process(&owner.process), process::stopped(state));
            let text =
                format!("The peer's process, {who} on {host}, is {how}, and posts no receives.");
            let fix = format!("On {host}: {}", process::resume(state, owner.process.pid));
            ("process_stopped", text, fix)
        }
        RootCause::LinkDown {
            host,
            event,
            ago,
            related,
            back,
        } => (
            "link_down",
            format!(
                "The link of {} {} port {} went down {} before{}, and {}.",
                names.host(host),
                event.device,
                event.port,
                duration(*ago),
                if *related {
                    ""
                } else {
                    " if the hosts' clocks agree"
                },
                if *back {
                    "has come up since"
                } else {
                    "is still down"
                },
            ),
            "Look at that cable, the switch's log, and who took the interface down.".into(),
        ),
        RootCause::Loss(host, loss) => {
            let text = history::loss(loss, |ns| time(host.time(ns)));
            ("packet_loss", text, history::loss_advice(loss))
        }
    };
    let remark = Remark {
        what,
        text,
        command: None,
        host: None,
    };
    details.add_cause(cause.is_seen(), remark, fix);
}
