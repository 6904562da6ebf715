// SPDX-License-Identifier: GPL-2.0

//! What is amiss with a path, and what to do about it.

use crate::{
    model::ping::{Address, Direction, EchoFault, Finding, Flow, Sizes},
    render::{advice::revive_rxe, words::optional},
};

/// "traffic class 32 and flow label 0x5".
fn describe(flow: Flow) -> String {
    let parts = [
        (flow.traffic_class != 0).then(|| format!("traffic class {}", flow.traffic_class)),
        (flow.flow_label != 0).then(|| format!("flow label {:#x}", flow.flow_label)),
        (flow.service_level != 0).then(|| format!("service level {}", flow.service_level)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" and ")
}

fn size_limit(host: &Address, direction: Direction, sizes: &Sizes) -> String {
    let way = match direction {
        Direction::Request => "to",
        Direction::Reply => "back from",
    };
    format!(
        "payloads over {} bytes are lost on the way {way} {host}, though both ports take {}: \
         raise the MTU of the hop between{}",
        sizes.largest_ok,
        sizes.port_mtu.min(sizes.peer_mtu),
        optional(", or give the QPs a path MTU of ", sizes.largest_mtu(), ""),
    )
}

/// Returns a sentence with no capital and no full stop. Names in it are not yet escaped.
pub fn finding(finding: &Finding) -> String {
    use Finding::*;
    match finding {
        NoRoute { to } => {
            format!("there is no route to {to}, so nothing was sent: see ip route get {to}")
        }
        PortInactive { device, port } => format!(
            "{device} port {port} is not active, so nothing was sent: \
             see ibstat, and whether a subnet manager runs"
        ),
        NoPathRecord { administrator, to } => format!(
            "the subnet administrator at {administrator} knows no path to {to}: \
             see sminfo{}",
            or_lid(to)
        ),
        AdministratorSilent { administrator, to } => format!(
            "the subnet administrator at {administrator} does not answer a query for {to}: \
             see sminfo{}",
            or_lid(to)
        ),
        NotInPartition { device, port, pkey } => format!(
            "{device} port {port} is not in the partition {pkey:#06x}: see the subnet manager's \
             partitions, and /sys/class/infiniband/{device}/ports/{port}/pkeys"
        ),
        SourceGone {
            address,
            device,
            port,
        } => format!(
            "the QP's own address, {}, is not on {device} port {port} now: \
             see ip address and rdma link",
            address.as_deref().unwrap_or("which was not recorded")
        ),
        NoNeighbour { host } => format!(
            "the neighbour on the way to {host} does not resolve, so nothing was sent: \
             check the address, the link and ip neighbour"
        ),
        NoReply {
            host,
            infiniband: true,
        } => {
            format!("no reply from {host}: check its port with ibstat, and the way with ibtracert")
        }
        NoReply {
            host,
            infiniband: false,
        } => format!(
            "no reply from {host}: check that it has a RoCE v2 device on that address, \
             and that the path passes UDP port 4791 both ways; rdmadiag doctor there checks its \
             end, and --sweep-class whether another traffic class gets through"
        ),
        LateReplies { host } => format!("{host} replied too late: wait longer with -W"),
        FlowLost { host, flow } => format!(
            "pings to {host} with the QP's {} are lost, while default ones pass: \
             check how each hop treats that class, and the path that the label picks",
            describe(*flow),
        ),
        ClassesLost {
            host,
            passing,
            lost,
        } => {
            let list =
                |classes: &[u8]| Vec::from_iter(classes.iter().map(ToString::to_string)).join(", ");
            format!(
                "pings to {host} pass with traffic class {}, and are lost with {}: give the QPs a \
                 class that passes, or check how each hop treats the others",
                list(passing),
                list(lost),
            )
        }
        Qp1Failed { device, netdev } => format!(
            "that address is of {device} on this host, which is not serving: its QP1 failed when \
             its interface went down, and a new device revives it: {}",
            revive_rxe(device, netdev.as_deref()),
        ),
        Refused { host, refusal } if refusal.no_agent => format!(
            "{host} is alive, but ib_pingd is not loaded there, or serves another OUI: \
             run modprobe ib_pingd on it"
        ),
        Refused { host, refusal } => {
            format!(
                "{host} is alive, but refused with MAD status {:#06x}",
                refusal.status
            )
        }
        NoEcho { host, fault } => {
            let what = match fault {
                EchoFault::QueryUnanswered => "not the query for its echo QP",
                EchoFault::NoQp => "has no echo QP: load a current ib_pingd there",
                EchoFault::SmallProbesLost => "not even small probes to its echo QP",
            };
            format!("{host} answers pings, but {what}")
        }
        LargePayloadsLost {
            host,
            direction,
            sizes,
        } => size_limit(host, *direction, sizes),
        PortMtusDiffer { host, ours, theirs } => format!(
            "this port's MTU is {ours} and that of {host} is {theirs}: a QP must use the smaller"
        ),
        MtuShrank => "one of the two ports now has a smaller MTU than the QP had".into(),
        Interrupted => "interrupted before it was done".into(),
        SweepNotTried(error) => format!("larger probes could not be sent: {error}"),
        NotTried(error) => error.clone(),
    }
}

/// A LID is looked up only on a port that requires a GRH, where giving one is no way round.
fn or_lid(to: &Address) -> &'static str {
    match to {
        Address::Ip(_) => ", or give a LID",
        Address::Lid(_) => "",
    }
}
