// SPDX-License-Identifier: GPL-2.0

//! What in a host's set-up would stop or slow a job.

use crate::model::{
    bundle::contents::{Gid, PortState},
    counters::AgentState,
    network::Interface,
    snapshot::{Backend, DeviceStatus},
    survey::{Adapter, Memlock, Pci, PortSetup, Survey},
};
use std::io::ErrorKind;

/// Jobs pin their buffers, which are seldom smaller than this together.
const AMPLE_MEMLOCK: u64 = 4 << 30;
/// What RoCE v2 adds to a packet's payload at most, as the kernel counts it.
pub const ROCE_HEADERS: u32 = 96;
const LARGEST_PATH_MTU: u32 = 4096;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Fail,
    Warn,
    /// It could not be made.
    Skipped,
    Ok,
}

/// Scripts depend on the names.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Check {
    Modules,
    Backend,
    Device,
    Port,
    Rate,
    Gid,
    Memlock,
    Mtu,
    Arp,
    PeerMemory,
    Pcie,
    Acs,
}

pub type PortOf<'a> = (&'a Adapter, &'a PortSetup);

/// What one check has found.
pub enum Outcome<'a> {
    Recording(&'a [&'static str]),
    ForeignCore,
    RecorderMissing,
    RecorderOff,
    /// It takes root, or did not answer.
    RecorderUnread,
    Qp1Failed(&'a str, Option<&'a str>),
    BackendWorks(&'a DeviceStatus),
    BackendAbsent(&'a DeviceStatus),
    BackendBroken(&'a DeviceStatus),

    NoDevice,
    DeviceSilent(&'a str),
    DeviceUsable(&'a Adapter),
    NoUverbs(&'a Adapter),
    NodeUnusable(&'a Adapter, &'a str, ErrorKind),

    PortActive(PortOf<'a>),
    /// It is down, but nothing shows that it is meant to be used.
    PortUnused(PortOf<'a>),
    PortDown(PortOf<'a>),
    NoSubnetManager(PortOf<'a>),
    /// It is slower than another port of the same model.
    SlowPort(PortOf<'a>, PortOf<'a>),

    GidChosen(PortOf<'a>, &'a Gid),
    NoRoutableGid(PortOf<'a>),

    MemlockAmple(&'a Memlock),
    MemlockLow(&'a Memlock, u64),

    MtusAgree,
    MtusDiffer(&'a Interface, &'a Interface),
    /// It is just too small for the largest path MTU.
    MtuWasted(&'a Interface, u32),
    ArpSound,
    ArpFlux(&'a Interface, &'a Interface),
    /// The interface of this port is in another network namespace.
    Elsewhere(Check, PortOf<'a>),

    NoGpu(Check),
    PeerMemoryWorks,
    PeerMemoryMissing,
    PcieFull(&'a Adapter),
    PcieNarrow(&'a Adapter, &'a Pci),
    PcieUnknown(&'a Adapter),
    AcsOff(&'a Adapter),
    AcsRedirects(&'a Adapter, &'a str),
    AcsUnread(&'a Adapter),
}

impl Outcome<'_> {
    pub fn class(&self) -> (Check, Status) {
        use {Outcome::*, Status::*};
        match self {
            Recording(_) => (Check::Modules, Ok),
            ForeignCore | RecorderMissing | RecorderOff | Qp1Failed(..) => (Check::Modules, Warn),
            RecorderUnread => (Check::Backend, Skipped),
            BackendWorks(_) | BackendAbsent(_) => (Check::Backend, Ok),
            BackendBroken(_) => (Check::Backend, Warn),
            NoDevice | NoUverbs(_) | NodeUnusable(..) => (Check::Device, Fail),
            DeviceSilent(_) => (Check::Device, Skipped),
            DeviceUsable(_) => (Check::Device, Ok),
            PortActive(_) | PortUnused(_) => (Check::Port, Ok),
            PortDown(_) | NoSubnetManager(_) => (Check::Port, Fail),
            SlowPort(..) => (Check::Rate, Warn),
            GidChosen(..) => (Check::Gid, Ok),
            NoRoutableGid(_) => (Check::Gid, Warn),
            MemlockAmple(_) => (Check::Memlock, Ok),
            MemlockLow(..) => (Check::Memlock, Warn),
            MtusAgree => (Check::Mtu, Ok),
            MtusDiffer(..) | MtuWasted(..) => (Check::Mtu, Warn),
            ArpSound => (Check::Arp, Ok),
            ArpFlux(..) => (Check::Arp, Warn),
            Elsewhere(check, _) => (*check, Skipped),
            NoGpu(check) => (*check, Ok),
            PeerMemoryWorks => (Check::PeerMemory, Ok),
            PeerMemoryMissing => (Check::PeerMemory, Warn),
            PcieFull(_) => (Check::Pcie, Ok),
            PcieNarrow(..) => (Check::Pcie, Warn),
            PcieUnknown(_) => (Check::Pcie, Skipped),
            AcsOff(_) => (Check::Acs, Ok),
            AcsRedirects(..) => (Check::Acs, Warn),
            AcsUnread(_) => (Check::Acs, Skipped),
        }
    }
}

fn ports(survey: &Survey) -> impl Iterator<Item = PortOf> + Clone {
    (survey.adapters.iter()).flat_map(|adapter| adapter.ports.iter().map(move |p| (adapter, p)))
}

fn is_active((_, port): &PortOf) -> bool {
    port.state == Some(PortState::Active)
}

fn recorder<'a>(survey: &'a Survey, found: &mut Vec<Outcome<'a>>) {
    use Outcome::*;
    let loaded = survey.modules.contains(&"ib_qpsnap");
    found.push(match &survey.recorder {
        _ if survey.foreign_core => ForeignCore,
        _ if !loaded => RecorderMissing,
        Some(status) if status.level == 0 => RecorderOff,
        _ => Recording(&survey.modules),
    });
    found.extend((loaded && survey.recorder.is_none()).then_some(RecorderUnread));
    let devices = survey.recorder.iter().flat_map(|status| &status.devices);
    found.extend(
        devices
            .filter(|device| device.present)
            .map(|device| match device.backend {
                Backend::Other(_) => BackendWorks(device),
                Backend::Unsupported => BackendAbsent(device),
                Backend::NotBuilt | Backend::Mismatch | Backend::Off => BackendBroken(device),
            }),
    );
    for deaf in (survey.pingd.iter()).filter(|port| port.state == AgentState::Qp1Failed) {
        let own = ports(survey).find(|(adapter, _)| adapter.name == deaf.device);
        let netdev = own.and_then(|(_, port)| port.gids.first()?.netdev.as_deref());
        found.push(Qp1Failed(&deaf.device, netdev));
    }
}

fn devices<'a>(survey: &'a Survey, found: &mut Vec<Outcome<'a>>) {
    use Outcome::*;
    found.extend((survey.adapters.is_empty() && survey.silent.is_empty()).then_some(NoDevice));
    found.extend(survey.silent.iter().map(|name| DeviceSilent(name)));
    found.extend(survey.adapters.iter().map(|adapter| match &adapter.node {
        None => NoUverbs(adapter),
        Some((path, Some(error))) => NodeUnusable(adapter, path, *error),
        Some((_, None)) => DeviceUsable(adapter),
    }));

    let any_active = ports(survey).any(|port| is_active(&port));
    let gigabits = |port: &PortSetup| port.rate.as_ref()?.split(' ').next()?.parse::<f32>().ok();
    for of @ (adapter, port) in ports(survey) {
        let in_use = port.downed != 0 || port.gids.iter().any(Gid::is_routable);
        found.push(match port.state {
            Some(PortState::Active) => PortActive(of),
            Some(PortState::Init | PortState::Armed) => NoSubnetManager(of),
            _ if in_use || !any_active => PortDown(of),
            _ => PortUnused(of),
        });
        if !is_active(&of) {
            continue;
        }
        let is_faster = |&(other, its): &PortOf| {
            (&other.board, its.infiniband) == (&adapter.board, port.infiniband)
                && gigabits(port).is_some_and(|own| gigabits(its) > Some(own))
        };
        let faster = ports(survey).filter(is_active).find(is_faster);
        found.extend(
            faster
                .filter(|_| adapter.board.is_some())
                .map(|to| SlowPort(of, to)),
        );
        if !port.infiniband && !adapter.iwarp {
            found.push(Gid::best(&port.gids).map_or(NoRoutableGid(of), |gid| GidChosen(of, gid)));
        }
    }
}

fn network<'a>(survey: &'a Survey, found: &mut Vec<Outcome<'a>>) {
    use Outcome::*;
    let (namespace, mut interfaces) = (&survey.network, Vec::<&Interface>::new());
    for of @ (_, port) in ports(survey).filter(is_active) {
        let routable = || port.gids.iter().filter(|gid| gid.is_routable());
        let is_used = |interface: &&Interface| {
            routable().any(|gid| {
                gid.netdev.as_ref() == Some(&interface.ifname) && interface.has(gid.address)
            })
        };
        let before = interfaces.len();
        interfaces.extend(namespace.interfaces.iter().filter(is_used));
        if interfaces.len() == before && routable().next().is_some() {
            found.extend([Check::Mtu, Check::Arp].map(|check| Elsewhere(check, of)));
        }
    }

    let (mut mtus, mut arp) = (Vec::new(), Vec::new());
    for (index, &one) in interfaces.iter().enumerate() {
        let shares_subnet = |other: &Interface| {
            (one.subnets()).any(|subnet| other.subnets().any(|its| subnet.contains(&its.addr())))
        };
        let mut later = interfaces[index + 1..].iter();
        let unlike = later.find(|other| other.mtu != one.mtu && shares_subnet(other));
        mtus.extend(unlike.map(|other| MtusDiffer(one, other)));
        let just_short = LARGEST_PATH_MTU..LARGEST_PATH_MTU + ROCE_HEADERS;
        mtus.extend(
            (one.mtu.filter(|mtu| just_short.contains(mtu))).map(|mtu| MtuWasted(one, mtu)),
        );
        let other = (one.subnets()).find_map(|subnet| namespace.answers_too(one, subnet.addr()));
        // One setting cures them all.
        arp.extend(
            other
                .filter(|_| arp.is_empty())
                .map(|other| ArpFlux(one, other)),
        );
    }
    for (troubles, well) in [(mtus, MtusAgree), (arp, ArpSound)] {
        found.extend((troubles.is_empty() && !interfaces.is_empty()).then_some(well));
        found.extend(troubles);
    }
}

fn bus<'a>(survey: &'a Survey, found: &mut Vec<Outcome<'a>>) {
    use Outcome::*;
    let gpus = &survey.gpus;
    found.push(match gpus.present {
        false => NoGpu(Check::PeerMemory),
        true if gpus.peer_memory || gpus.dma_buf => PeerMemoryWorks,
        true => PeerMemoryMissing,
    });
    found.extend((!gpus.present).then_some(NoGpu(Check::Acs)));
    for adapter in &survey.adapters {
        let Some(pci) = &adapter.pci else { continue };
        let both = || pci.width.iter().chain(&pci.speed);
        found.push(match both().next() {
            None => PcieUnknown(adapter),
            Some(_) if both().any(|[now, most]| now < most) => PcieNarrow(adapter, pci),
            Some(_) => PcieFull(adapter),
        });
        let with = |state| pci.switches.iter().find(|switch| switch.1 == state);
        found.extend(gpus.present.then(|| match (with(Some(true)), with(None)) {
            (Some((bridge, _)), _) => AcsRedirects(adapter, bridge),
            (None, Some(_)) => AcsUnread(adapter),
            (None, None) => AcsOff(adapter),
        }));
    }
}

pub fn examine(survey: &Survey) -> Vec<Outcome> {
    let mut found = Vec::new();
    recorder(survey, &mut found);
    devices(survey, &mut found);
    found.extend(survey.memlock.iter().map(|of| match of.limit {
        Some(limit @ ..AMPLE_MEMLOCK) => Outcome::MemlockLow(of, limit),
        _ => Outcome::MemlockAmple(of),
    }));
    network(survey, &mut found);
    bus(survey, &mut found);
    found
}
