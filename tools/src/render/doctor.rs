// SPDX-License-Identifier: GPL-2.0

//! The checks of `rdmadiag doctor`, each with its fix.

use super::{
    advice::{arp_fix, memlock_fix, revive_rxe},
    terminal::{self, say},
    words::{bytes, count, optional, shell_word},
};
use crate::{
    analysis::doctor::{Outcome, PortOf, Status, ROCE_HEADERS},
    model::{snapshot::Backend, survey::Memlock},
    source::survey::PATIENCE,
};
use anyhow::Result;
use serde::Serialize;
use std::io::{ErrorKind, Write};

#[derive(Serialize)]
struct Row {
    check: &'static str,
    status: &'static str,
    detail: String,
    fix: Option<String>,
}

fn port((adapter, port): &PortOf) -> String {
    format!("{} port {}", adapter.name, port.number)
}

fn whose(memlock: &Memlock) -> String {
    (memlock.daemon.as_ref()).map_or("this shell".into(), |name| {
        format!("{name}, whose jobs inherit it,")
    })
}

fn detail(outcome: &Outcome) -> String {
    use Outcome::*;
    let rate = |of: &PortOf| optional(" at ", of.1.rate.as_ref(), "");
    match outcome {
        Recording(modules) => format!("Loaded: {}.", modules.join(", ")),
        ForeignCore => "The modules do not load: they are built for the kernel's own ib_core, and \
                        the loaded one is out of tree, as from MLNX_OFED or DOCA."
            .into(),
        RecorderMissing => "ib_qpsnap is not loaded, so no failure is being recorded.".into(),
        RecorderOff => "ib_qpsnap is at level 0, so no failure is being recorded.".into(),
        RecorderUnread => "ib_qpsnap could not be asked what it records.".into(),
        Qp1Failed(device, _) => format!(
            "QP1 of {device} failed when its interface went down: it gets no pings, and rdma_cm no \
             connections."
        ),
        BackendWorks(of) => format!("{} is recorded by the {} back end.", of.device, of.backend),
        BackendAbsent(of) => format!(
            "{} is recorded without a back end, since {} has none.",
            of.device, of.driver
        ),
        BackendBroken(of) => format!(
            "{} is recorded without its back end, which {}.",
            of.device,
            match of.backend {
                Backend::NotBuilt => "was not built",
                Backend::Mismatch => "was built for another version of the driver",
                _ => "is off",
            }
        ),

        NoDevice => "There is no RDMA device.".into(),
        DeviceSilent(name) => format!("{name} did not answer within {PATIENCE:?}."),
        DeviceUsable(adapter) => format!("{} can be opened.", adapter.name),
        NoUverbs(adapter) => format!(
            "{} has no uverbs device for programs to open.",
            adapter.name
        ),
        NodeUnusable(adapter, path, error) => format!("{path} of {}: {error}.", adapter.name),

        PortActive(of) => format!("{} is active{}.", port(of), rate(of)),
        PortUnused(of) => format!("{} is down, and does not seem to be in use.", port(of)),
        PortDown(of) => format!("{} is down.", port(of)),
        NoSubnetManager(of) => format!(
            "{} has a link, but no subnet manager has set it up.",
            port(of)
        ),
        SlowPort(of, other) => format!(
            "{} runs{}, and {}, of the same model,{}.",
            port(of),
            rate(of),
            port(other),
            rate(other)
        ),

        GidChosen(of, gid) => format!(
            "On {}, choose GID index {}: {}, RoCE v2{}.",
            port(of),
            gid.index,
            gid.address,
            optional(" on ", gid.netdev.as_ref(), "")
        ),
        NoRoutableGid(of) => format!("{} has no GID that can cross a router.", port(of)),

        MemlockAmple(of) => format!("The memlock limit of {} is ample.", whose(of)),
        MemlockLow(of, limit) => {
            format!("The memlock limit of {} is {}.", whose(of), bytes(*limit))
        }

        MtusAgree => "No two RoCE interfaces in one subnet differ in their MTU.".into(),
        MtusDiffer(one, other) => format!(
            "{}{} and {}{} are in one subnet.",
            one.ifname,
            optional(" with MTU ", one.mtu, ""),
            other.ifname,
            optional(" with MTU ", other.mtu, "")
        ),
        MtuWasted(one, mtu) => format!(
            "The MTU {mtu} of {} leaves no room for RoCE's headers, so its path MTU is 2048.",
            one.ifname
        ),
        ArpSound => "No interface answers ARP for the address of a RoCE interface.".into(),
        ArpFlux(one, other) => format!(
            "{} and {} are in one subnet, and each may answer ARP for the other.",
            one.ifname, other.ifname
        ),
        Elsewhere(_, of) => format!(
            "The interface of {} is in another network namespace.",
            port(of)
        ),

        NoGpu(_) => "No driver for computing on GPUs is loaded.".into(),
        PeerMemoryWorks => "GPU memory can be registered, by peer memory or dma-buf.".into(),
        PeerMemoryMissing => "GPU memory cannot be registered: nvidia_peermem is not loaded, and \
                              this GPU driver has no dma-buf."
            .into(),
        PcieFull(adapter) => format!("{} has its full PCIe link.", adapter.name),
        PcieNarrow(adapter, pci) => {
            let link = |at: usize| {
                let part = |both: Option<[f32; 2]>| both.map(|both| both[at]);
                optional("x", part(pci.width), " ") + &optional("at ", part(pci.speed), " GT/s")
            };
            let (now, most) = (link(0), link(1));
            format!(
                "The PCIe link of {} is {now}, and could be {most}.",
                adapter.name
            )
        }
        PcieUnknown(adapter) => format!(
            "{} does not show its PCIe link, as in a guest.",
            adapter.name
        ),
        AcsOff(adapter) => format!("No switch above {} redirects traffic by ACS.", adapter.name),
        AcsRedirects(adapter, bridge) => format!(
            "ACS on {bridge} sends the traffic between {} and GPUs through the root complex.",
            adapter.name
        ),
        AcsUnread(adapter) => format!("The switches above {} could not be read.", adapter.name),
    }
}

fn fix(outcome: &Outcome) -> Option<String> {
    use Outcome::*;
    let netdev = |of: &PortOf| of.1.gids.first()?.netdev.as_deref().map(shell_word);
    Some(match outcome {
        ForeignCore => "Go back to the kernel's own RDMA modules; or do without ours, and give \
                        rdmadiag explain the job's logs."
            .into(),
        RecorderMissing => "modprobe ib_qpsnap".into(),
        RecorderOff => "rdmadiag snap level 1".into(),
        RecorderUnread | AcsUnread(_) => "Run as root: sudo rdmadiag doctor".into(),
        Qp1Failed(device, netdev) => {
            format!("Make the device anew: {}", revive_rxe(device, *netdev))
        }
        BackendBroken(of) if of.backend == Backend::Off => "Load ib_qpsnap with backends=1.".into(),
        BackendBroken(_) => {
            "Build the modules again, with the source of the running kernel.".into()
        }
        NoDevice => "Load the adapter's driver, such as mlx5_ib; lspci -k shows which.".into(),
        DeviceSilent(_) => "Look for firmware errors in dmesg.".into(),
        NoUverbs(_) => "modprobe ib_uverbs".into(),
        NodeUnusable(_, _, ErrorKind::NotFound) => "Give this container /dev/infiniband.".into(),
        NodeUnusable(..) => "Install rdma-core's udev rules, which make it 0666.".into(),
        PortDown(of) => format!(
            "Look at the cable and the switch's port{}",
            netdev(of).map_or(".".into(), |name| format!(", and at: ip link show {name}"))
        ),
        NoSubnetManager(_) => "Start opensm on one host, or the switch's subnet manager.".into(),
        SlowPort(..) => "Reseat or replace its cable, and look at the switch's port.".into(),
        NoRoutableGid(of) => format!(
            "Give {} an IP address.",
            netdev(of).unwrap_or("its interface".into())
        ),
        MemlockLow(of, _) => memlock_fix(of.daemon.as_deref()),
        MtusDiffer(..) => "Give every interface and switch port of the subnet the same MTU.".into(),
        MtuWasted(one, _) => format!(
            "Here and on the switch, raise it: ip link set {} mtu {}",
            shell_word(&one.ifname),
            4096 + ROCE_HEADERS
        ),
        ArpFlux(..) => arp_fix(),
        Elsewhere(..) => "Run rdmadiag doctor in that namespace.".into(),
        PeerMemoryMissing => "modprobe nvidia_peermem, or use NVIDIA's open kernel modules.".into(),
        PcieNarrow(_, pci) => format!(
            "Reseat the card or move it to a full slot; see LnkSta in: lspci -vv -s {}",
            shell_word(&pci.address)
        ),
        PcieUnknown(_) => "Run rdmadiag doctor on the host that has the card.".into(),
        AcsRedirects(_, bridge) => format!(
            "Unless guests need it, turn ACS off in the firmware, or: setpci -s {} ECAP_ACS+6.w=0",
            shell_word(bridge)
        ),
        _ => return None,
    })
}

fn row(outcome: &Outcome) -> Row {
    let (check, status) = outcome.class();
    Row {
        check: check.into(),
        status: status.into(),
        detail: detail(outcome),
        fix: fix(outcome),
    }
}

pub fn json(out: &mut impl Write, outcomes: &[Outcome]) -> Result<()> {
    terminal::json(out, &Vec::from_iter(outcomes.iter().map(row)))
}

/// Shows the gravest first, and those that passed only with `all`.
pub fn text(out: &mut impl Write, outcomes: &[Outcome], all: bool) -> Result<()> {
    let status = |outcome: &&Outcome| outcome.class().1;
    let mut shown = Vec::from_iter(
        outcomes
            .iter()
            .filter(|one| all || status(one) != Status::Ok),
    );
    shown.sort_by_key(status);
    for row in shown.into_iter().map(row) {
        say(
            out,
            &format!("{:<8} {:<12} {}", row.status, row.check, row.detail),
        )?;
        if let Some(fix) = row.fix {
            say(out, &format!("{:<21} {fix}", ""))?;
        }
    }
    let total = |wanted: &[Status]| {
        let with = outcomes.iter().filter(|one| wanted.contains(&status(one)));
        with.count() as u64
    };
    let skipped = Some(total(&[Status::Skipped])).filter(|&count| count != 0);
    Ok(writeln!(
        out,
        "{} passed, {} found{}.",
        count(total(&[Status::Ok]), "check"),
        count(total(&[Status::Fail, Status::Warn]), "problem"),
        optional("; ", skipped, " could not be made"),
    )?)
}
