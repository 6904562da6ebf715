// SPDX-License-Identifier: GPL-2.0

//! Two readings of the counters, which show what is rising now: on every driver, and with the pause
//! frames that only ethtool has.

use super::{
    collection::Collection,
    command::run_all,
    deadline::Budget,
    mask::Rule,
    plan::{self, Command},
    reader::Reader,
    sysfs::{ATTRIBUTE, ATTRIBUTE_TIME, CLASS},
};
use crate::model::{
    bundle::format::{port_attribute, Devices, RISES},
    history::{CounterKind, Rise},
    network::Entrance,
};
use crate::source::clock::monotonic_ns;
use std::{collections::BTreeMap, thread, time::Duration};

/// The least time between the readings.
const APART: Duration = Duration::from_secs(1);

/// By device, port and name: when each was read, and its value.
pub struct Reading(BTreeMap<(String, u32, String), (u64, u64)>);

impl Reading {
    fn add(&mut self, device: &str, port: &str, name: &str, value: &[u8]) -> Option<()> {
        let value = std::str::from_utf8(value).ok()?.trim().parse().ok()?;
        let key = (device.into(), port.parse().ok()?, name.into());
        self.0.insert(key, (monotonic_ns(), value));
        Some(())
    }

    /// Reads nothing more once a read has failed, since the next would hang too.
    pub fn take(devices: &Devices, reader: &mut Reader, budget: &Budget) -> Self {
        let mut reading = Self(BTreeMap::new());
        for (device, attributes) in devices {
            for path in attributes.keys() {
                let counter = port_attribute(path)
                    .and_then(|(port, rest)| Some((port, rest.split_once("counters/")?.1)));
                let Some((port, name)) = counter.filter(|c| CounterKind::of(c.1).is_some()) else {
                    continue;
                };
                let file = format!("{CLASS}/{device}/{path}");
                let Some(value) = reader.read_within(&file, ATTRIBUTE, ATTRIBUTE_TIME).bytes else {
                    return reading;
                };
                reading.add(device, port, name, &value);
            }
        }
        let netdevs = plan::netdevs(devices);
        let ask = |name: &&str| Command::within(&Entrance::Own, &format!("ethtool -S {name}"));
        let commands = Vec::from_iter(netdevs.keys().map(ask));
        run_all(&commands, budget, |command, capture| {
            let text = capture.bytes.unwrap_or_default();
            let netdev = command.words.last().and_then(|name| netdevs.get(&**name));
            for line in String::from_utf8_lossy(&text).lines() {
                let counter = line.trim().split_once(':');
                let wanted = counter.filter(|(name, _)| CounterKind::of(name).is_some());
                if let Some(((name, value), (device, port))) = wanted.zip(netdev) {
                    reading.add(device, port, name, value.as_bytes());
                }
            }
        });
        reading
    }

    /// Reads again, and adds what has risen to the bundle.
    pub fn compare(
        self,
        collection: &mut Collection,
        devices: &Devices,
        reader: &mut Reader,
        budget: &Budget,
    ) {
        let Some(last_ns) = self.0.values().map(|&(time_ns, _)| time_ns).max() else {
            return;
        };
        let passed = Duration::from_nanos(monotonic_ns().saturating_sub(last_ns));
        thread::sleep(APART.saturating_sub(passed));
        let later = Self::take(devices, reader, budget).0.into_iter();
        let rises = Vec::from_iter(later.filter_map(|(key, (last_ns, value))| {
            let &(since_ns, before) = self.0.get(&key)?;
            let mut rise = Rise {
                device: key.0,
                port: key.1,
                counter: key.2,
                since_ns,
                last_ns,
                total: value.checked_sub(before).filter(|&more| more != 0)?,
                peak_per_s: 0,
                sampled: true,
            };
            rise.peak_per_s = rise.per_second() as u64;
            Some(rise)
        }));
        let json = serde_json::to_vec_pretty(&rises).unwrap_or_default();
        collection.add(
            "two readings of the counters",
            RISES,
            json.into(),
            Rule::None,
        );
    }
}
