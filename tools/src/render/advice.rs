// SPDX-License-Identifier: GPL-2.0

//! The fixes that more than one command gives.

use super::words::shell_word;

pub fn arp_fix() -> String {
    "Let each interface answer only for its own address: \
     sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"
        .into()
}

/// Says where the limit comes from, for the children of a daemon or else of a login.
pub fn memlock_fix(daemon: Option<&str>) -> String {
    match daemon {
        Some("slurmd") => "Set LimitMEMLOCK=infinity in slurmd's unit, and \
                           PropagateResourceLimitsExcept=MEMLOCK in slurm.conf."
            .into(),
        Some(name) => format!("Set LimitMEMLOCK=infinity in the unit of {name}, and restart it."),
        None => "Put \"* - memlock unlimited\" into /etc/security/limits.d/rdma.conf and log in \
                 again. A service takes LimitMEMLOCK=infinity, and Docker --ulimit memlock=-1."
            .into(),
    }
}

/// Returns the commands that give a device of rxe a new QP1.
pub fn revive_rxe(device: &str, netdev: Option<&str>) -> String {
    let (device, netdev) = (
        shell_word(device),
        netdev.map_or("INTERFACE".into(), shell_word),
    );
    format!("rdma link delete {device} && rdma link add {device} type rxe netdev {netdev}")
}
