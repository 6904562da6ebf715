// SPDX-License-Identifier: GPL-2.0

//! The IP state of a network namespace, in the terms of `ip -j`.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, net::IpAddr};

/// How to get into a network namespace.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Entrance {
    /// It is that of the tool.
    #[default]
    Own,
    Named(String),
    /// It is that of this process, as of a container.
    Process(u32),
}

impl Entrance {
    /// Returns the words that run a command in it.
    pub fn prefix(&self) -> Vec<String> {
        match self {
            Self::Own => Vec::new(),
            Self::Named(name) => ["ip", "netns", "exec", name].map(Into::into).into(),
            Self::Process(pid) => vec!["nsenter".into(), format!("--net=/proc/{pid}/ns/net")],
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Namespace {
    pub entrance: Entrance,
    pub interfaces: Vec<Interface>,
    /// `None` if they could not be had.
    pub routes: Option<Vec<Route>>,
    /// Those of IPv4.
    pub rules: Option<Vec<Rule>>,
    /// `None` if they could not be had.
    pub neighbours: Option<Vec<Neighbour>>,
    /// The files in `/proc/sys/net/ipv4/conf`, as in `all/arp_ignore`.
    pub settings: BTreeMap<String, u32>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Interface {
    pub ifname: String,
    pub mtu: Option<u32>,
    /// Its link-layer address.
    pub address: Option<String>,
    pub operstate: Option<String>,
    pub addr_info: Vec<Address>,
}

#[derive(Deserialize, Serialize)]
pub struct Address {
    pub local: Option<IpAddr>,
    pub prefixlen: Option<u8>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct NextHop {
    pub gateway: Option<IpAddr>,
    pub dev: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Route {
    /// `None` for a unicast route.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub dst: String,
    /// `None` for the main table.
    pub table: Option<String>,
    /// Only routes of IPv6 have this.
    pub pref: Option<String>,
    #[serde(flatten)]
    pub hop: NextHop,
    pub nexthops: Vec<NextHop>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Rule {
    pub src: Option<String>,
    pub srclen: Option<u8>,
    pub table: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Neighbour {
    pub dst: IpAddr,
    pub dev: String,
    pub lladdr: Option<String>,
    #[serde(default)]
    pub state: Vec<String>,
}

pub fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

impl Interface {
    pub fn has(&self, address: IpAddr) -> bool {
        (self.addr_info.iter()).any(|own| own.local == Some(address))
    }

    /// Returns each of its addresses that is not link-local, with its prefix.
    pub fn subnets(&self) -> impl Iterator<Item = IpNet> + '_ {
        let all = self.addr_info.iter();
        all.filter_map(|own| IpNet::new(own.local?, own.prefixlen?).ok())
            .filter(|subnet| !is_link_local(subnet.addr()))
    }

    pub fn is_down(&self) -> bool {
        (self.operstate.as_deref()).is_some_and(|state| state.ends_with("DOWN"))
    }
}

impl Route {
    /// Returns the length of its prefix, if that covers `address`.
    pub fn covers(&self, address: IpAddr) -> Option<u8> {
        let prefix = match self.dst.as_str() {
            "default" => return (self.pref.is_some() == address.is_ipv6()).then_some(0),
            dst => dst
                .parse()
                .or_else(|_| dst.parse().map(|ip: IpAddr| IpNet::from(ip))),
        };
        (prefix.ok().filter(|prefix| prefix.contains(&address))).map(|prefix| prefix.prefix_len())
    }

    pub fn hops(&self) -> impl Iterator<Item = &NextHop> {
        let all = std::iter::once(&self.hop).chain(&self.nexthops);
        all.filter(|hop| hop.dev.is_some() && self.kind.is_none())
    }
}

impl Rule {
    /// Whether it may send packets from `source` to `table`. Its other selectors are taken to match.
    pub fn may_select(&self, table: &str, source: IpAddr) -> bool {
        let from = self.src.as_deref().and_then(|src| src.parse().ok());
        let from = from.and_then(|from| IpNet::new(from, self.srclen.unwrap_or(32)).ok());
        // That of a VRF names no table.
        self.table.as_deref().is_none_or(|own| own == table)
            && from.is_none_or(|from| from.contains(&source))
    }
}

impl Namespace {
    /// Returns a setting as it holds for an interface.
    fn setting(&self, interface: &str, name: &str) -> Option<u32> {
        let get = |of: &str| self.settings.get(&format!("{of}/{name}")).copied();
        get(interface).max(get("all"))
    }

    /// Returns another interface that answers ARP for this address of `owner`, since it is in the
    /// same subnet and no setting forbids that.
    pub fn answers_too(&self, owner: &Interface, address: IpAddr) -> Option<&Interface> {
        self.interfaces.iter().find(|other| {
            let is_off = |name| self.setting(&other.ifname, name) == Some(0);
            // A bond, a VLAN and its parent share an address, and so do no harm.
            let apart = other.address.is_none() || other.address != owner.address;
            other.ifname != owner.ifname
                && address.is_ipv4()
                && apart
                && !other.is_down()
                && other.subnets().any(|subnet| subnet.contains(&address))
                && is_off("arp_ignore")
                && is_off("arp_filter")
        })
    }
}
