// SPDX-License-Identifier: GPL-2.0

//! The culprit among the lines of many ranks, in jobs whose truth is known.

use super::logs::explained;
use fastrand::Rng;
use std::time::{Duration, UNIX_EPOCH};

const HOSTS: usize = 48;

/// When a host gave up on which peer, in milliseconds.
type Failure = (u64, usize, usize);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    /// Every host loses the dead one, and later some that have given up.
    AllToAll,
    /// Four lose it, and all the others then lose those four.
    Tree,
    /// The failure spreads both ways.
    Ring,
    /// It lives, but it and twelve others lose each other.
    Cable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Library {
    /// With the lines in which each host gives its address.
    NcclAtInfo,
    NcclOnEightRails,
    Ucx,
    /// Only PyTorch's repeat of NCCL's warning, which names no host.
    PyTorch,
}

fn failures(job: Job, bad: usize, rng: &mut Rng) -> Vec<Failure> {
    let mut others = Vec::from_iter((0..HOSTS).filter(|&host| host != bad));
    rng.shuffle(&mut others);
    let mut all = Vec::new();
    for (place, &host) in others.iter().enumerate() {
        let ahead = (host + HOSTS - bad) % HOSTS;
        let steps = ahead.min(HOSTS - ahead);
        let nearer = (host + if steps == ahead { HOSTS - 1 } else { 1 }) % HOSTS;
        let next = others[(place + rng.usize(1..others.len())) % others.len()];
        all.extend(match job {
            Job::AllToAll => vec![(0, host, bad), (20_000, host, next)],
            Job::Tree if place < 4 => vec![(0, host, bad)],
            Job::Tree => vec![(20_000, host, others[rng.usize(..4)])],
            Job::Ring if steps <= 4 => vec![(20_000 * (steps as u64 - 1), host, nearer); 3],
            Job::Cable if place < 12 => vec![(0, host, bad), (0, bad, host)],
            Job::Ring | Job::Cable => vec![],
        });
    }
    all.iter_mut()
        .for_each(|failure| failure.0 += rng.u64(..500));
    all.sort_unstable();
    all
}

fn line(library: Library, timed: bool, (millis, host, peer): Failure, rng: &mut Rng) -> String {
    let time = UNIX_EPOCH + Duration::from_millis(1_798_189_634_000 + millis);
    let time = match timed {
        true => format!("[{}] ", humantime::format_rfc3339_seconds(time)),
        false => String::new(),
    };
    let (rail, number) = (rng.usize(..8), rng.u16(..));
    let head = format!("{}: {time}", 8 * host + rail);
    let warning = format!(
        "NET/IB: Got completion from peer 10.0.0.{peer}<{number}> with status=12 opcode=0 len=0 \
         vendor err 129 (Send)"
    );
    let nccl = format!("{head}n{host}:10{rail}:1 [0] net_ib.cc:1 NCCL WARN {warning}");
    let ucx = format!("{head}[n{host}:10{rail}:0] ib_mlx5_log.c:179 ");
    match library {
        Library::NcclAtInfo => format!("{nccl}\n"),
        Library::NcclOnEightRails => format!(
            "{nccl} localGid ::ffff:10.1.{rail}.{host} remoteGids::ffff:10.1.{rail}.{peer} hca \
             mlx5_{rail}\n"
        ),
        Library::Ucx => format!(
            "{ucx} Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)\n\
             {ucx} RC QP {number:#x} wqe[0]: SEND --e [rqpn {number:#x} dlid={} sl=0]\n",
            1000 + peer
        ),
        Library::PyTorch => format!("{head}{warning}\n"),
    }
}

/// Returns whether each culprit is the right one, and the confidence in it.
fn judged(library: Library, job: Job, timed: bool, seed: u64) -> Vec<(bool, String)> {
    let rng = &mut Rng::with_seed(seed);
    let (bad, mut log) = (rng.usize(..HOSTS), String::new());
    for host in (0..HOSTS).filter(|_| library == Library::NcclAtInfo) {
        log += &format!("n{host}:100:1 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.{host}<0>\n");
    }
    for failure in failures(job, bad, rng) {
        log += &line(library, timed, failure, rng);
    }
    let endings = [format!(".{bad}"), format!("LID {}", 1000 + bad)];
    let explanation = explained(log);
    let culprits = explanation["culprits"].as_array().unwrap().iter();
    let judge = |culprit: &serde_json::Value| {
        let address = culprit["address"].as_str().unwrap_or_default();
        let right = match culprit["host"].as_str() {
            Some(host) => host == format!("n{bad}"),
            None => library != Library::NcclAtInfo && endings.iter().any(|e| address.ends_with(e)),
        };
        (right, culprit["confidence"].as_str().unwrap().to_owned())
    };
    culprits.map(judge).collect()
}

#[test]
fn the_culprit_is_found_with_times_and_never_wrongly_without() {
    use {Job::*, Library::*};
    for library in [NcclAtInfo, NcclOnEightRails, Ucx, PyTorch] {
        for job in [AllToAll, Tree, Ring, Cable] {
            for (timed, seed) in [(true, 1), (true, 2), (false, 3), (false, 4)] {
                let culprits = judged(library, job, timed, seed);
                let case = format!("{library:?} {job:?} {timed} {seed}: {culprits:?}");
                let is_safe = |(right, confidence): &(bool, String)| *right || confidence == "low";
                assert!(culprits.iter().all(is_safe), "{case}");
                assert!(culprits[0].0 || !timed || library == PyTorch, "{case}");
                if timed && job == AllToAll && library != PyTorch {
                    assert_eq!(culprits[0].1, "high", "{case}");
                }
            }
        }
    }
}
