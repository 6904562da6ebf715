// SPDX-License-Identifier: GPL-2.0

//! The parameters of the modules that bear on RDMA. Sysfs tells which drivers those are.

use super::{
    collection::Collection,
    files::{names, SMALL},
    mask::Rule,
    reader::{Mode, Reader},
    sysfs::CLASS,
};
use crate::model::bundle::format::PARAMETERS;
use std::collections::{BTreeMap, BTreeSet};

const MODULES: &str = "/sys/module";
const PCI_DEVICES: &str = "/sys/bus/pci/devices";
/// Network controllers, and InfiniBand adapters from before they counted as such.
const ADAPTER_CLASSES: [&str; 2] = ["0x02", "0x0c06"];

/// What is asked of sysfs to find the drivers. An error reads as absence.
trait Sysfs {
    fn names(&mut self, folder: &str) -> Vec<String>;
    fn text(&mut self, path: &str, mode: Mode) -> Option<String>;

    /// Returns the module whose driver is bound to a bus device.
    fn module_of(&mut self, device: &str) -> Option<String> {
        self.text(&format!("{device}/driver/module"), Mode::Link)
    }
}

impl Sysfs for Reader<'_> {
    fn names(&mut self, folder: &str) -> Vec<String> {
        self.list(folder).0.into_iter().map(|name| name.0).collect()
    }

    fn text(&mut self, path: &str, mode: Mode) -> Option<String> {
        String::from_utf8(self.read(path, mode).bytes?).ok()
    }
}

/// Returns the users of `ib_core`, and the drivers of RDMA devices and network adapters.
///
/// An adapter counts even with no RDMA device, since the lack of one may be the fault.
fn drivers(sysfs: &mut impl Sysfs, modules: &[String]) -> BTreeSet<String> {
    let mut found = BTreeSet::from_iter(sysfs.names(&format!("{MODULES}/ib_core/holders")));
    for device in sysfs.names(CLASS) {
        found.extend(sysfs.module_of(&format!("{CLASS}/{device}/device")));
    }

    let mut unbound = false;
    for address in sysfs.names(PCI_DEVICES) {
        let device = format!("{PCI_DEVICES}/{address}");
        let class = (sysfs.text(&format!("{device}/class"), SMALL)).unwrap_or_default();
        if ADAPTER_CLASSES.iter().any(|start| class.starts_with(start)) {
            unbound |= sysfs
                .text(&format!("{device}/driver"), Mode::Link)
                .is_none();
            found.extend(sysfs.module_of(&device));
        }
    }
    // Nothing tells which driver failed to probe an adapter, so any PCI driver may have.
    for module in modules.iter().filter(|_| unbound) {
        let drivers = sysfs.names(&format!("{MODULES}/{module}/drivers"));
        if drivers.iter().any(|driver| driver.starts_with("pci:")) {
            found.insert(module.clone());
        }
    }
    found
}

/// Returns how the names of a driver's other modules begin: `mlx` for `mlx4_core` and `mlx4_en`.
fn family(module: &str) -> &str {
    let letters = module.split(|c: char| !c.is_ascii_alphabetic()).next();
    // The `e` of `e1000e` would match far too much.
    letters.filter(|start| start.len() >= 3).unwrap_or(module)
}

/// Whether it is ours, or named as part of the RDMA stack. Built-in code holds no module.
fn is_of_stack(module: &str) -> bool {
    let starts = ["ib_", "iw_", "sdpprf"];
    starts.iter().any(|start| module.starts_with(start)) || module.contains("rdma")
}

fn select(sysfs: &mut impl Sysfs, mut modules: Vec<String>) -> Vec<String> {
    let drivers = drivers(sysfs, &modules);
    modules.retain(|module| {
        is_of_stack(module) || (drivers.iter()).any(|driver| module.starts_with(family(driver)))
    });
    modules
}

pub fn collect(collection: &mut Collection, reader: &mut Reader) {
    let all = names(collection, reader, MODULES);
    let mut modules = BTreeMap::<String, BTreeMap<String, String>>::new();
    for module in select(reader, all.into_iter().map(|name| name.0).collect()) {
        let folder = format!("{MODULES}/{module}/parameters");
        let values = modules.entry(module).or_default();
        for (name, _) in names(collection, reader, &folder) {
            let path = format!("{folder}/{name}");
            let capture = reader.read(&path, SMALL);
            if let Some(bytes) = capture.bytes {
                values.insert(name, String::from_utf8_lossy(&bytes).trim().into());
            }
            if let Some(gap) = capture.gap {
                collection.add_gap(&path, gap);
            }
        }
    }
    let json = serde_json::to_vec_pretty(&modules).unwrap_or_default();
    collection.add(MODULES, PARAMETERS, json.into(), Rule::None);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Paths below `/sys/`, each with its text, its target, or the names in it.
    struct Fake<'a>(&'a [(&'a str, &'a str)]);

    impl Sysfs for Fake<'_> {
        fn names(&mut self, folder: &str) -> Vec<String> {
            let text = self.text(folder, Mode::List).unwrap_or_default();
            text.split_whitespace().map(Into::into).collect()
        }

        fn text(&mut self, path: &str, _: Mode) -> Option<String> {
            let found = self
                .0
                .iter()
                .find(|entry| entry.0 == &path["/sys/".len()..]);
            found.map(|entry| entry.1.into())
        }
    }

    fn selected(modules: &str, sysfs: &[(&str, &str)]) -> String {
        let modules = modules.split(' ').map(Into::into).collect();
        select(&mut Fake(sysfs), modules).join(" ")
    }

    #[test]
    fn the_stack_and_its_users_need_no_device() {
        let modules = "ext4 ib_core iw_cm mlx5_core mlx5_ib nvmet_rdma sdpprf siw";
        let holders = [("module/ib_core/holders", "siw mlx5_ib")];
        assert_eq!(selected(modules, &holders), modules["ext4 ".len()..]);
    }

    #[test]
    fn a_built_in_driver_is_found_by_its_device() {
        let sysfs = [
            ("class/infiniband", "ibp1s0 rxe0"),
            ("class/infiniband/ibp1s0/device/driver/module", "mlx4_core"),
        ];
        let modules = "ahci mlx4_core mlx4_en mlx4_ib";
        assert_eq!(selected(modules, &sysfs), "mlx4_core mlx4_en mlx4_ib");
    }

    #[test]
    fn an_adapter_counts_without_its_rdma_driver() {
        let sysfs = [
            ("bus/pci/devices", "a b c"),
            ("bus/pci/devices/a/class", "0x020700\n"),
            ("bus/pci/devices/a/driver", "mlx5_core"),
            ("bus/pci/devices/a/driver/module", "mlx5_core"),
            ("bus/pci/devices/b/class", "0x020000\n"),
            ("bus/pci/devices/b/driver", "e1000e"),
            ("bus/pci/devices/b/driver/module", "e1000e"),
            ("bus/pci/devices/c/class", "0x010601\n"),
            ("bus/pci/devices/c/driver/module", "ahci"),
            ("module/ahci/drivers", "pci:ahci"),
        ];
        let modules = "ahci e1000e ext4 mlx5_core mlxfw";
        assert_eq!(selected(modules, &sysfs), "e1000e mlx5_core mlxfw");
    }

    #[test]
    fn a_driver_that_failed_to_probe_is_kept() {
        let sysfs = [
            ("bus/pci/devices", "a"),
            ("bus/pci/devices/a/class", "0x020700\n"),
            (
                "module/mlx5_core/drivers",
                "auxiliary:mlx5_core.eth pci:mlx5_core",
            ),
        ];
        assert_eq!(selected("ext4 mlx5_core", &sysfs), "mlx5_core");
    }
}
