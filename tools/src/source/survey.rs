// SPDX-License-Identifier: GPL-2.0

//! Reading this host's set-up for `rdmadiag doctor`. It writes nothing, and runs no program.

mod adapter;
mod memlock;
mod pci;

use super::{
    modules,
    ports::{list, read},
    snapshot::Module,
};
use crate::model::{
    network::{Address, Interface, Namespace},
    survey::{Gpus, Survey},
};

use std::{
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

const MODULES: [&str; 4] = ["ib_qpsnap", "sdpprf", "ib_pingd", "ib_madstat"];
/// How long the devices and the recorder have to answer. Dead firmware takes a minute not to.
pub const PATIENCE: Duration = Duration::from_millis(1500);

fn network(root: &Path) -> Namespace {
    let mut namespace = Namespace::default();
    for found in if_addrs::get_if_addrs().unwrap_or_default() {
        let prefixlen = Some(match &found.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        });
        let (local, all) = (Some(found.ip()), &mut namespace.interfaces);
        // An address with a label, as in "eth0:1", is one of eth0.
        let name = found.name.split(':').next().unwrap_or_default();
        let place = all.iter().position(|known| known.ifname == name);
        let get = |file| read(root.join(format!("sys/class/net/{name}/{file}")));
        let place = place.unwrap_or_else(|| {
            all.push(Interface {
                ifname: name.into(),
                mtu: get("mtu").and_then(|mtu| mtu.parse().ok()),
                address: get("address"),
                operstate: get("operstate").map(|state| state.to_uppercase()),
                addr_info: Vec::new(),
            });
            all.len() - 1
        });
        all[place].addr_info.push(Address { local, prefixlen });
    }
    let names = namespace.interfaces.iter().map(|one| one.ifname.as_str());
    for name in names.chain(["all"]) {
        for file in ["arp_ignore", "arp_filter"].map(|setting| format!("{name}/{setting}")) {
            let value = read(root.join("proc/sys/net/ipv4/conf").join(&file));
            let value = value.and_then(|value| value.parse().ok());
            namespace.settings.extend(value.map(|value| (file, value)));
        }
    }
    namespace
}

fn gpus(root: &Path) -> Gpus {
    let has = |module: &str| root.join("sys/module").join(module).exists();
    let version = read(root.join("proc/driver/nvidia/version")).unwrap_or_default();
    let amd = root.join("sys/class/kfd").exists();
    Gpus {
        present: has("nvidia") || amd,
        peer_memory: has("nvidia_peermem") || has("nv_peer_mem"),
        dma_buf: version.contains("Open Kernel Module") || (amd && !has("nvidia")),
    }
}

/// Runs `read` in a thread that is left behind if it sleeps in a driver.
fn aside<T: Send + 'static>(read: impl FnOnce() -> T + Send + 'static) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(read()));
    receiver
}

/// `root` is where `sys`, `proc` and `dev` are.
pub fn survey(root: &Path) -> Survey {
    let end = Instant::now() + PATIENCE;
    let left = || end.saturating_duration_since(Instant::now());
    let ours = aside(|| {
        let status = Module::open().and_then(|mut module| module.status());
        (status.ok(), modules::read_pingd().unwrap_or_default())
    });
    let names = list(root.join("sys/class/infiniband"));
    let adapters = Vec::from_iter(names.into_iter().map(|name| {
        let (root, own) = (root.to_owned(), name.clone());
        (name, aside(move || adapter::adapter(&root, own)))
    }));
    let is_loaded = |name: &&str| root.join("sys/module").join(name).exists();
    let mut survey = Survey {
        modules: MODULES.into_iter().filter(is_loaded).collect(),
        foreign_core: read(root.join("sys/module/ib_core/taint"))
            .is_some_and(|flags| flags.contains('O')),
        network: network(root),
        memlock: memlock::limits(root),
        gpus: gpus(root),
        ..Survey::default()
    };
    for (name, adapter) in adapters {
        match adapter.recv_timeout(left()) {
            Ok(mut adapter) => {
                adapter.pci = pci::place(root, &name);
                survey.adapters.push(adapter);
            }
            Err(_) => survey.silent.push(name),
        }
    }
    (survey.recorder, survey.pingd) = ours.recv_timeout(left()).unwrap_or_default();
    survey
}
