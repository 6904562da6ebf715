// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of the abstractions: what needs a kernel, but no device.

use core::fmt::Write;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

module! {
    type: TestModule,
    name: "rdmadiag_kunit",
    description: "KUnit tests of rdmadiag",
    license: "GPL",
}

struct TestModule;

impl kernel::Module for TestModule {
    fn init(_: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}

#[kunit_tests(rdmadiag_text)]
mod text {
    use super::*;
    use support::text::{Name, Text};

    #[test]
    fn a_name_stays_text() -> Result {
        let mut text = Text::with_capacity(64)?;
        write!(text, "{}", Name(*b"a \x1b\"\\\n\x7f\x80\xff"))?;
        assert_eq!(text.as_bytes(), br"a \x1b\x22\x5c\x0a\x7f\x80\xff");
        Ok(())
    }

    #[test]
    fn a_name_ends_at_its_nul_or_its_size() {
        assert_eq!(Name(*b"ab\0stale").as_bytes(), b"ab");
        assert_eq!(Name(*b"full").as_bytes(), b"full");
        assert_eq!(Name::<4>::EMPTY.as_bytes(), b"");
    }

    #[test]
    fn a_full_buffer_refuses_and_keeps_what_it_has() -> Result {
        let mut text = Text::with_capacity(16)?;
        let room = text.room();
        assert!(room >= 16);
        (1..room).try_for_each(|_| text.push(b"x"))?;
        assert!(text.push(b"yz").is_err());
        text.push(b"y")?;
        assert!(text.as_bytes().ends_with(b"xy"));
        assert_eq!((text.as_bytes().len(), text.room()), (room, 0));
        text.clear();
        assert_eq!(text.room(), room);
        Ok(())
    }
}

#[kunit_tests(rdmadiag_secret)]
mod identity {
    use support::identity::{Hasher, Identity};

    #[test]
    fn each_hasher_has_a_key_of_its_own() {
        let hashes = |hasher: &Hasher| [1, 2, 3, 4].map(|value| hasher.hash(value));
        let (one, other) = (Hasher::random(), Hasher::random());
        assert_eq!(hashes(&one), hashes(&one));
        assert!(hashes(&one) != hashes(&other));
        assert_eq!(one.handle(Identity::NONE), 0);
    }
}

#[kunit_tests(rdmadiag_percpu)]
mod percpu {
    use super::*;
    use support::percpu::{Cpu, PerCpu};

    #[test]
    fn a_local_change_shows_in_one_value() -> Result {
        let values = PerCpu::new(|_| Ok(Atomic::new(0u32)))?;
        assert_eq!(values.iter().count(), Cpu::possible().count());
        assert!(values.with_local(|value| value.store(7, Relaxed)).is_some());
        let sevens = values.iter().filter(|value| value.load(Relaxed) == 7);
        assert_eq!(sevens.count(), 1);
        Ok(())
    }

    #[test]
    fn a_failure_half_way_drops_the_values_so_far() -> Result {
        let counted = Arc::new((), GFP_KERNEL)?;
        let mut left = Cpu::possible().count();
        let values = PerCpu::new(|_| {
            left = left.saturating_sub(1);
            (left != 0).then(|| counted.clone()).ok_or(ENOSPC)
        });
        assert_eq!(values.err(), Some(ENOSPC));
        assert!(Arc::into_unique_or_drop(counted).is_some());
        Ok(())
    }

    #[test]
    fn impossible_sizes_are_refused() -> Result {
        let cpu = Cpu::possible().next().ok_or(ENODEV)?;
        assert_eq!(cpu.allocate::<u64>(0).err(), Some(EINVAL));
        assert_eq!(cpu.allocate::<u64>(usize::MAX).err(), Some(ENOMEM));
        assert_eq!(cpu.allocate::<u8>(usize::MAX).err(), Some(EINVAL));
        assert_eq!(*cpu.allocate::<u64>(1000)?, [0; 1000]);
        Ok(())
    }
}

#[kunit_tests(rdmadiag_workqueue)]
mod workqueue {
    use super::*;
    use kernel::time::{delay::fsleep, Delta};
    use rdma::{
        workqueue::{Job, Worker, Workqueue},
        MaySleep,
    };

    /// Slowly copies one number to another.
    struct Echo {
        asked: Atomic<u32>,
        seen: Atomic<u32>,
    }

    impl Job for Echo {
        fn run(&self, _: &MaySleep) {
            let asked = self.asked.load(Relaxed);
            fsleep(Delta::from_millis(5));
            self.seen.store(asked, Relaxed);
        }
    }

    fn echo() -> Result<Arc<Worker<Echo>>> {
        Worker::new(try_init!(Echo {
            asked: Atomic::new(0),
            seen: Atomic::new(0),
        }))
    }

    #[test]
    fn a_wake_during_a_run_is_not_lost() -> Result {
        let (queue, worker) = (Workqueue::new(c"rdmadiag_kunit", 4)?, echo()?);
        for round in 1..=20 {
            worker.asked.store(round, Relaxed);
            queue.wake(&worker);
            fsleep(Delta::from_millis(1));
        }
        worker.flush();
        assert_eq!(worker.seen.load(Relaxed), 20);
        Ok(())
    }

    #[test]
    fn dropping_the_queue_waits_for_its_work() -> Result {
        let (queue, worker) = (Workqueue::for_reclaim(c"rdmadiag_kunit")?, echo()?);
        worker.asked.store(1, Relaxed);
        queue.wake(&worker);
        drop(queue);
        assert_eq!(worker.seen.load(Relaxed), 1);
        assert!(Arc::into_unique_or_drop(worker).is_some());
        Ok(())
    }
}

#[kunit_tests(rdmadiag_client)]
mod client {
    use super::*;
    use rdma::{
        client::{Client, Registration, MAX_CLIENTS},
        device::Device,
        MaySleep,
    };

    /// Counts the devices that it has.
    struct Census(Atomic<i32>);

    struct Counted<'a>(&'a Census);

    impl Client for Census {
        type Data<'a> = Counted<'a>;

        fn add<'a>(&'a self, _: &'a Device, _: &MaySleep) -> Result<Counted<'a>> {
            self.0.add(1, Relaxed);
            Ok(Counted(self))
        }
    }

    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            self.0 .0.add(-1, Relaxed);
        }
    }

    fn register() -> Result<(Arc<Census>, Pin<KBox<Registration<Census>>>)> {
        let census = Arc::new(Census(Atomic::new(0)), GFP_KERNEL)?;
        let registration = Registration::new(c"rdmadiag_kunit", census.clone());
        Ok((census, KBox::pin_init(registration, GFP_KERNEL)?))
    }

    #[test]
    fn each_client_gets_every_device_and_gives_it_back() -> Result {
        let ((one, first), (other, _second)) = (register()?, register()?);
        let devices = one.0.load(Relaxed);
        pr_info!("devices={devices}\n");
        assert_eq!(other.0.load(Relaxed), devices);
        drop(first);
        assert_eq!((one.0.load(Relaxed), other.0.load(Relaxed)), (0, devices));
        Ok(())
    }

    #[test]
    fn one_too_many_is_refused_until_another_goes() -> Result {
        let mut held = KVec::with_capacity(MAX_CLIENTS, GFP_KERNEL)?;
        for client in (0..MAX_CLIENTS).map_while(|_| register().ok()) {
            held.push(client, GFP_KERNEL)?;
        }
        assert_eq!(register().err(), Some(EBUSY));
        assert!(held.pop().is_some());
        assert!(register().is_ok());
        Ok(())
    }
}
