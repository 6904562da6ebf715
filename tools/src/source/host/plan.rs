// SPDX-License-Identifier: GPL-2.0

//! Which commands are run, and what their files are called.

use crate::model::{
    bundle::{
        collected::Gap,
        format::{port_attribute, Devices},
    },
    network::Entrance,
};
use memchr::memmem;
use std::collections::{BTreeMap, BTreeSet};

/// What sos's infiniband plugin runs once, and for each port of [`fabric_ports`].
const SOS: [&str; 4] = ["ibv_devices", "ibv_devinfo -v", "ibstat", "ibstatus"];
/// Releases of sos differ in which of the two lists has `ibswitches`.
const SOS_EACH_PORT: [&str; 5] = ["ibhosts", "iblinkinfo", "sminfo", "perfquery", "ibswitches"];

const KERNEL_LOG: &str = "dmesg";
/// What `explain` reads.
const ESSENTIAL: [&str; 2] = ["rdma -j resource show qp", "ip -j address show"];
const OURS: [&str; 14] = [
    "rdma -d resource show qp",
    "rdma resource show",
    "rdma resource show cm_id",
    "rdma resource show cq",
    "rdma resource show srq",
    "rdma resource show mr",
    "rdma resource show pd",
    "rdma resource show ctx",
    "rdma -d dev show",
    "rdma -d link show",
    "rdma system show",
    "rdma statistic qp show",
    "tc -s qdisc show",
    KERNEL_LOG,
];
/// Drivers put keys into these under names of their own, or none.
const WITH_KEYS: [&str; 4] = [
    "rdma -dd resource show mr",
    "rdma -j -r resource show qp",
    "rdma -j -r resource show cq",
    "rdma -j -r resource show mr",
];
/// The arguments of `ip`, for each network namespace.
const NETWORK: [&str; 6] = [
    "-d -s address show",
    "-4 route show table all",
    "-6 route show table all",
    "-4 rule show",
    "-6 rule show",
    "-s neighbour show nud all",
];

/// The link, the driver, the pause settings and PFC, for each interface of a RoCE port.
const EACH_NETDEV: [&str; 7] = [
    "ethtool",
    "ethtool -i",
    "ethtool -a",
    "ethtool -S",
    "dcb -s pfc show dev",
    "dcb ets show dev",
    "dcb app show dev",
];

/// A kernel message is kept if one of its words begins with one of these, or names a device.
///
/// The log outlasts devices and modules, so the host's own cannot stand in for these words.
const SUBJECTS: &str =
    "rdma infiniband ib_ iw_ ibv_ iwarp iwpm roce rxe siw sdpprf ipoib mlx4 mlx5 \
    bnxt hns hfi1 irdma erdma efa qedr ocrdma cxgb4 mana mthca usnic vmw_pvrdma ionic nvme iser \
    srp rtrs rnbd rpcrdma svcrdma xprtrdma smc rds lnet cqe_dump";

#[derive(PartialEq)]
pub struct Command {
    pub words: Vec<String>,
    plugin: &'static str,
    /// If it asks about an interface, whether that is of an adapter and not of a software device.
    of_adapter: Option<bool>,
}

impl Command {
    fn new(plugin: &'static str, parts: &[&[&str]]) -> Self {
        let words = parts.concat().into_iter().map(Into::into).collect();
        Self {
            words,
            plugin,
            of_adapter: None,
        }
    }

    pub fn within(namespace: &Entrance, line: &str) -> Self {
        let mut command = Self::new("rdmadiag", &[&Vec::from_iter(line.split(' '))]);
        command.words.splice(..0, namespace.prefix());
        command
    }

    /// Whether it can fail in this way on a sound host.
    pub fn excuses(&self, gap: &Gap) -> bool {
        match gap {
            Gap::CommandFailed { .. } => self.of_adapter.is_some(),
            Gap::NotInstalled { .. } => self.of_adapter == Some(false),
            _ => false,
        }
    }

    pub fn line(&self) -> String {
        self.words.join(" ")
    }

    pub fn path(&self) -> String {
        format!("sos_commands/{}/{}", self.plugin, file_name(&self.line()))
    }

    pub fn gives_json(&self) -> bool {
        self.words.iter().any(|word| word == "-j")
    }

    pub fn is_kernel_log(&self) -> bool {
        self.words == [KERNEL_LOG]
    }

    /// The package that has the program.
    pub fn package(&self) -> &'static str {
        match self.words[0].as_str() {
            "ibv_devices" | "ibv_devinfo" => "ibverbs-utils",
            "rdma" | "ip" | "tc" | "dcb" => "iproute2",
            "ethtool" => "ethtool",
            "grep" => "grep",
            KERNEL_LOG | "nsenter" => "util-linux",
            _ => "infiniband-diags",
        }
    }
}

/// Names a command's file as sos does: `ibv_devinfo -v` gives `ibv_devinfo_-v`.
pub fn file_name(line: &str) -> String {
    let kept = |c: char| c.is_alphanumeric() || "_-./".contains(c);
    let pieces: Vec<_> = line.split(|c| !kept(c)).filter(|p| !p.is_empty()).collect();
    let name = pieces.join("_").replace('/', ".");
    let name = name.trim_matches(['.', '_', '-']);
    name.chars().take(200).collect()
}

/// The ports that infiniband-diags can ask: active, InfiniBand, and not Omni-Path.
fn fabric_ports(devices: &Devices) -> Vec<(&str, &str)> {
    let mut ports = Vec::new();
    for (device, attributes) in devices.iter().filter(|(name, _)| !name.starts_with("hfi")) {
        for (path, value) in attributes {
            let Some((port, "link_layer")) = port_attribute(path) else {
                continue;
            };
            let state = attributes.get(&format!("ports/{port}/state"));
            if value == "InfiniBand" && state.is_some_and(|state| state.ends_with(": ACTIVE")) {
                ports.push((device.as_str(), port));
            }
        }
    }
    ports
}

/// Each `DEVICE/PORT` whose driver keeps counters.
fn counting_links(devices: &Devices) -> BTreeSet<String> {
    let links = devices.iter().flat_map(|(device, attributes)| {
        let ports = attributes.keys().filter_map(|path| port_attribute(path));
        let counting = ports.filter(|(_, rest)| rest.starts_with("hw_counters/"));
        counting.map(move |(port, _)| format!("{device}/{port}"))
    });
    links.collect()
}

/// Returns the interface of each RoCE port, with its device and its number. That is the one of its
/// first GID, under which any VLANs are.
pub fn netdevs(devices: &Devices) -> BTreeMap<&str, (&str, &str)> {
    let all = devices.iter().flat_map(|(device, attributes)| {
        attributes.iter().filter_map(move |(path, name)| {
            let (port, rest) = port_attribute(path)?;
            let plain = !name.starts_with('-') && !name.contains(' ');
            (rest == "gid_attrs/ndevs/0" && plain).then_some((&**name, (&**device, port)))
        })
    });
    all.collect()
}

pub fn essentials() -> Vec<Command> {
    (ESSENTIAL.map(|line| Command::within(&Entrance::Own, line))).into()
}

/// The rest of a full report. Those that ask the fabric come last, as the likeliest to be slow.
pub fn extras(devices: &Devices, namespaces: &[String], keys: bool) -> Vec<Command> {
    let words = |line: &'static str| line.split(' ').collect::<Vec<_>>();
    let ours = OURS.iter().chain(WITH_KEYS.iter().filter(|_| keys));
    let ours = ours.map(|line| Command::new("rdmadiag", &[&words(line)]));
    let mut commands = Vec::from_iter(ours);

    // "rdma statistic show" stops at the first device that has no counters, or a bad one.
    for link in counting_links(devices) {
        let statistic = ["rdma", "statistic", "show", "link", &link];
        commands.push(Command::new("rdmadiag", &[&statistic]));
    }
    let named = namespaces.iter().map(|name| vec!["ip", "-netns", name]);
    for ip in [vec!["ip"]].into_iter().chain(named) {
        commands.extend(NETWORK.map(|line| Command::new("rdmadiag", &[&ip, &words(line)])));
    }
    for (netdev, (device, _)) in netdevs(devices) {
        commands.extend(EACH_NETDEV.map(|line| Command {
            of_adapter: Some(devices[device].contains_key("device/vendor")),
            ..Command::new("rdmadiag", &[&words(line), &[netdev]])
        }));
    }
    commands.extend(SOS.map(|line| Command::new("infiniband", &[&words(line)])));
    if !fabric_ports(devices).is_empty() {
        commands.push(Command::new("infiniband", &[&["ibswitches"]]));
    }
    for (device, port) in fabric_ports(devices) {
        let command = |name| Command::new("infiniband", &[&[name, "-C", device, "-P", port]]);
        commands.extend(SOS_EACH_PORT.map(command));
    }
    commands
}

/// Keeps the kernel's messages about RDMA, its users, its devices and their interfaces.
pub fn rdma_messages(log: &[u8], devices: &Devices) -> Vec<u8> {
    let attributes = devices.values().flatten();
    let netdevs = attributes.filter(|(path, _)| path.contains("/ndevs/"));
    let names = devices.keys().chain(netdevs.map(|(_, name)| name));
    let mut subjects: Vec<_> = names.map(|name| name.to_ascii_lowercase()).collect();
    subjects.extend(SUBJECTS.split_whitespace().map(Into::into));
    subjects.sort();
    subjects.dedup();
    let finders: Vec<_> = subjects.iter().map(memmem::Finder::new).collect();

    let wanted = |line: &&[u8]| {
        let line = line.to_ascii_lowercase();
        let starts_word = |at: usize| at == 0 || !line[at - 1].is_ascii_alphanumeric();
        (finders.iter()).any(|finder| finder.find_iter(&line).any(starts_word))
    };
    let lines = log.split_inclusive(|&byte| byte == b'\n');
    lines.filter(wanted).flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::bundle::format;
    use serde_json::json;

    fn devices() -> Devices {
        let port = |layer, state| json!({"ports/1/link_layer": layer, "ports/1/state": state});
        serde_json::from_value(json!({
            "mlx5_0": port("InfiniBand", "4: ACTIVE"),
            "mlx5_1": port("InfiniBand", "1: DOWN"),
            "mlx5_2": port("Ethernet", "4: ACTIVE"),
            "mlx5_3": port("InfiniBand", "5: ACTIVE_DEFER"),
            "hfi1_0": port("InfiniBand", "4: ACTIVE"),
            "odd": {"ports/1/link_layer": "InfiniBand", "ports/1/gid_attrs/ndevs/0": "Ens7"},
        }))
        .unwrap()
    }

    #[test]
    fn only_active_infiniband_ports_are_asked() {
        assert_eq!(fabric_ports(&devices()), [("mlx5_0", "1")]);
    }

    #[test]
    fn files_have_the_names_that_sos_and_explain_expect() {
        let mut commands = essentials();
        commands.extend(extras(&devices(), &["a/../b c".into()], false));
        let paths: Vec<_> = commands.iter().map(Command::path).collect();
        for path in [
            "sos_commands/infiniband/ibv_devinfo_-v",
            "sos_commands/infiniband/perfquery_-C_mlx5_0_-P_1",
            "sos_commands/rdmadiag/ip_-netns_a....b_c_-4_rule_show",
            format::QPS,
            format::ADDRESSES,
        ] {
            assert!(paths.iter().any(|found| found == path), "{path}");
        }
    }

    #[test]
    fn other_kernel_messages_stay_on_the_host() {
        let log = "[1] process 7 killed\n[2] rdma_rxe: loaded\n[3] ens7: down\n[4] audit: lib_x\n";
        let kept = rdma_messages(log.as_bytes(), &devices());
        assert_eq!(kept, b"[2] rdma_rxe: loaded\n[3] ens7: down\n");
    }
}
