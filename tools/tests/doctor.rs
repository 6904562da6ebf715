// SPDX-License-Identifier: GPL-2.0

//! The checks of `rdmadiag doctor` that need hardware, on an imitation of sysfs.

use rdmadiag::{analysis::doctor::examine, render::doctor::json, source::survey::survey};
use serde_json::Value;
use std::{fs, os::unix::fs::symlink, path::Path};
use tempfile::TempDir;

const SWITCH: &str = "sys/devices/pci0000:00/0000:00:01.0/0000:01:00.0";

/// A host with two InfiniBand cards and an NVIDIA GPU, the cards behind one PCIe switch.
struct Host(TempDir);

/// Returns a configuration space whose second extended capability is ACS, with these controls.
fn config(controls: u8) -> Vec<u8> {
    let mut space = vec![0; 4096];
    space[0x100..0x104].copy_from_slice(&[0x01, 0, 0x01, 0x14]);
    space[0x140..0x148].copy_from_slice(&[0x0d, 0, 0x01, 0, 0x5f, 0, controls, 0]);
    space
}

fn card(number: u8) -> String {
    format!("{SWITCH}/0000:02:00.{number}")
}

impl Host {
    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn healthy() -> Self {
        let host = Self(TempDir::new().unwrap());
        for module in ["ib_qpsnap", "nvidia", "nvidia_peermem"] {
            host.write(&format!("sys/module/{module}/refcnt"), "0\n");
        }
        let root_port = Path::new(SWITCH).parent().unwrap().display();
        host.write(&format!("{root_port}/config"), config(0x1d));
        host.write(&format!("{SWITCH}/config"), config(0));
        for number in 0..2 {
            for (file, text) in [
                ("config", ""),
                ("device", "0x1021\n"),
                ("current_link_width", "16\n"),
                ("max_link_width", "16\n"),
                ("current_link_speed", "32.0 GT/s PCIe\n"),
                ("max_link_speed", "32.0 GT/s PCIe\n"),
            ] {
                host.write(&format!("{}/{file}", card(number)), text);
            }
            let device = format!("sys/class/infiniband/mlx5_{number}");
            host.write(&format!("{device}/ports/1/link_layer"), "InfiniBand\n");
            host.write(&format!("{device}/ports/1/state"), "4: ACTIVE\n");
            host.write(&format!("{device}/ports/1/rate"), "400 Gb/sec (4X NDR)\n");
            let at = |path: String| host.0.path().join(path);
            symlink(at(card(number)), at(format!("{device}/device"))).unwrap();
            let verbs = format!("sys/class/infiniband_verbs/uverbs{number}/ibdev");
            host.write(&verbs, format!("mlx5_{number}\n"));
            host.write(&format!("dev/infiniband/uverbs{number}"), "");
        }
        host
    }

    /// Returns the checks that did not pass, but for the recorder's, which is this machine's.
    fn others(&self) -> Vec<String> {
        let mut out = Vec::new();
        json(&mut out, &examine(&survey(self.0.path()))).unwrap();
        let rows: Vec<Value> = serde_json::from_slice(&out).unwrap();
        let line = |row: &Value| {
            let keys = ["check", "status", "detail", "fix"];
            keys.map(|key| row[key].as_str().unwrap()).join(": ")
        };
        let rows = rows.iter().filter(|row| row["check"] != "backend");
        Vec::from_iter(rows.filter(|row| row["status"] != "ok").map(line))
    }

    fn expect(&self, count: usize, phrases: &[&str]) {
        let others = self.others();
        assert_eq!(others.len(), count, "{others:#?}");
        for phrase in phrases {
            assert!(others[0].contains(phrase), "{phrase} is not in {others:#?}");
        }
    }
}

#[test]
fn a_healthy_host_has_nothing_to_tell() {
    Host::healthy().expect(0, &[]);
}

#[test]
fn a_narrow_pcie_link_is_a_problem_and_an_unknown_one_is_not_passed() {
    let host = Host::healthy();
    let set = |file: &str, text| host.write(&format!("{}/{file}", card(1)), text);
    set("current_link_width", "8\n");
    host.expect(
        1,
        &[
            "pcie: warn",
            "mlx5_1 is x8",
            "could be x16",
            "-s 0000:02:00.1",
        ],
    );
    set("current_link_width", "0\n");
    set("current_link_speed", "Unknown\n");
    host.expect(1, &["pcie: skipped"]);
}

#[test]
fn acs_on_a_switch_matters_only_with_gpus() {
    let (host, file) = (Host::healthy(), format!("{SWITCH}/config"));
    host.write(&file, &config(0x1d)[..64]);
    host.expect(2, &["acs: skipped", "as root"]);
    host.write(&file, config(0x1d));
    host.expect(2, &["acs: warn", "setpci -s 0000:01:00.0"]);
    fs::remove_dir_all(host.0.path().join("sys/module/nvidia")).unwrap();
    host.expect(0, &[]);
}

#[test]
fn a_gpu_needs_peer_memory_or_dma_buf() {
    let host = Host::healthy();
    fs::remove_dir_all(host.0.path().join("sys/module/nvidia_peermem")).unwrap();
    host.expect(1, &["peer_memory: warn", "modprobe nvidia_peermem"]);
    let version = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64\n";
    host.write("proc/driver/nvidia/version", version);
    host.expect(0, &[]);
}

#[test]
fn a_port_is_compared_with_the_others() {
    let host = Host::healthy();
    let set = |file, text| host.write(&format!("sys/class/infiniband/mlx5_1/ports/1/{file}"), text);
    set("rate", "100 Gb/sec (1X NDR)\n");
    host.expect(1, &["rate: warn", "mlx5_1 port 1 runs at 100 Gb/sec"]);
    set("state", "2: INIT\n");
    host.expect(1, &["port: fail", "opensm"]);
    set("state", "1: DOWN\n");
    host.expect(0, &[]);
    set("counters/link_downed", "1\n");
    host.expect(1, &["port: fail", "is down"]);
}

#[test]
fn the_limit_that_slurms_jobs_inherit_is_checked() {
    let host = Host::healthy();
    host.write("proc/812/comm", "slurmd\n");
    let limits = "Max locked memory         8388608              8388608              bytes\n";
    host.write("proc/812/limits", limits);
    host.expect(1, &["memlock: warn", "slurmd", "8 MiB", "LimitMEMLOCK"]);
}

#[test]
fn a_core_from_outside_the_tree_is_a_problem() {
    let host = Host::healthy();
    host.write("sys/module/ib_core/taint", "E\n");
    host.expect(0, &[]);
    host.write("sys/module/ib_core/taint", "OE\n");
    host.expect(1, &["modules: warn", "MLNX_OFED or DOCA"]);
}
