// SPDX-License-Identifier: GPL-2.0

//! From what a ping measured to what is amiss with the path.

use crate::model::ping::{Address, Finding, Outcome, Path, Probe, Sizes};

/// A probe, and what follows from it.
pub struct Report {
    pub probe: Probe,
    pub outcome: Outcome,
    pub finding: Option<Finding>,
    /// Whether a recorded QP could use its path now; `None` if full packets could not be tried.
    pub qp_path_works: Option<bool>,
}

impl Report {
    /// Returns the error of the call or the set-up that kept the target from being tried.
    pub fn error(&self) -> Option<&str> {
        match &self.finding {
            Some(Finding::NotTried(error)) => Some(error),
            _ => None,
        }
    }
}

fn of_sizes(host: Address, sizes: Sizes) -> Option<Finding> {
    let (ours, theirs) = (sizes.port_mtu, sizes.peer_mtu);
    match sizes.lost_on {
        Some(direction) => Some(Finding::LargePayloadsLost {
            host,
            direction,
            sizes,
        }),
        None => (ours != theirs).then_some(Finding::PortMtusDiffer { host, ours, theirs }),
    }
}

fn of_measurements(probe: &Probe, path: &Path) -> Option<Finding> {
    let (summary, host) = (&probe.summary, path.destination);
    let with = |passes| {
        let tried = probe.classes.iter().filter(move |class| class.1 == passes);
        Vec::from_iter(tried.map(|class| class.0))
    };
    let (passing, lost) = (with(true), with(false));
    if !passing.is_empty() && !lost.is_empty() {
        return Some(Finding::ClassesLost {
            host,
            passing,
            lost,
        });
    }
    if summary.received > 0 {
        return of_sizes(host, probe.sizes?);
    }
    let default_passes = probe.like.as_ref().and_then(|like| like.default_passes);
    Some(match summary.last_refusal {
        Some(refusal) => Finding::Refused { host, refusal },
        None if default_passes == Some(true) => Finding::FlowLost {
            host,
            flow: path.flow,
        },
        None if summary.late > 0 => Finding::LateReplies { host },
        None => Finding::no_reply(path),
    })
}

pub fn judge(probe: Probe) -> Report {
    let takes_qp_mtu = probe.like.as_ref().zip(probe.sizes).map(|(like, sizes)| {
        sizes.lost_on.is_none() && like.mtu.is_none_or(|mtu| sizes.largest_ok >= mtu as usize)
    });
    let too_small = takes_qp_mtu == Some(false);
    let measured = || of_measurements(&probe, probe.path.as_ref()?);
    let finding = probe.cut_short.clone().or_else(measured);
    let finding = finding.or(too_small.then_some(Finding::MtuShrank));
    let outcome = match &finding {
        _ if too_small => Outcome::SizeLimited,
        Some(finding) => finding.outcome(),
        None if probe.summary.received > 0 => Outcome::Replied,
        None => Outcome::Silence,
    };
    Report {
        qp_path_works: takes_qp_mtu.or(probe.summary.is_silent().then_some(false)),
        probe,
        outcome,
        finding,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ping::{Direction, Flow, Like, Refusal};

    const HOST: Address = Address::Lid(2);

    /// Judges three unanswered pings along the path of a QP with an MTU of 2048, once changed.
    fn verdict(change: impl FnOnce(&mut Probe)) -> (Outcome, Option<Finding>, Option<bool>) {
        let mut probe = Probe {
            path: Some(Path {
                device: "ib0".into(),
                port: 1,
                source: Address::Lid(1),
                destination: HOST,
                lid: Some(2),
                global: None,
                flow: Flow::default(),
                hop_limit: 1,
                pkey_index: 0,
                pkey: None,
            }),
            like: Some(Like {
                snapshot: 1,
                mtu: Some(2048),
                default_passes: None,
            }),
            ..Probe::default()
        };
        probe.summary.sent = 3;
        change(&mut probe);
        let report = judge(probe);
        (report.outcome, report.finding, report.qp_path_works)
    }

    #[test]
    fn silence_is_told_from_late_replies_and_a_lost_flow() {
        let silence = |finding| (Outcome::Silence, Some(finding), Some(false));
        let (host, flow) = (HOST, Flow::default());
        assert_eq!(
            verdict(|_| ()),
            silence(Finding::NoReply {
                host,
                infiniband: true
            })
        );
        assert_eq!(
            verdict(|probe| probe.summary.late = 1),
            silence(Finding::LateReplies { host })
        );
        assert_eq!(
            verdict(|probe| probe.like.as_mut().unwrap().default_passes = Some(true)),
            silence(Finding::FlowLost { host, flow })
        );
    }

    #[test]
    fn a_refusal_says_nothing_of_full_packets() {
        for (no_agent, expected) in [(true, Outcome::NoPingd), (false, Outcome::Refused)] {
            let refusal = Refusal {
                status: 1,
                no_agent,
            };
            let found = verdict(|probe| {
                (probe.summary.refused, probe.summary.last_refusal) = (3, Some(refusal));
            });
            assert_eq!(
                found,
                (
                    expected,
                    Some(Finding::Refused {
                        host: HOST,
                        refusal
                    }),
                    None
                )
            );
        }
    }

    #[test]
    fn a_path_works_only_if_it_takes_the_mtu_of_the_qp() {
        let swept = |largest_ok, port_mtu, peer_mtu, lost_on| {
            let sizes = Some(Sizes {
                largest_ok,
                port_mtu,
                peer_mtu,
                lost_on,
            });
            verdict(|probe| (probe.summary.received, probe.sizes) = (3, sizes))
        };
        let differ = |ours, theirs| {
            Some(Finding::PortMtusDiffer {
                host: HOST,
                ours,
                theirs,
            })
        };
        let limited = |finding| (Outcome::SizeLimited, finding, Some(false));
        assert_eq!(
            swept(2048, 4096, 4096, None),
            (Outcome::Replied, None, Some(true))
        );
        assert_eq!(
            swept(2048, 4096, 2048, None),
            (Outcome::Replied, differ(4096, 2048), Some(true))
        );
        assert_eq!(swept(1024, 4096, 1024, None), limited(differ(4096, 1024)));
        assert_eq!(
            swept(1024, 1024, 1024, None),
            limited(Some(Finding::MtuShrank))
        );
        assert!(matches!(
            swept(1400, 4096, 4096, Some(Direction::Reply)),
            (
                Outcome::SizeLimited,
                Some(Finding::LargePayloadsLost { .. }),
                Some(false)
            )
        ));
    }

    #[test]
    fn what_ended_a_probe_is_its_finding() {
        let found = verdict(|probe| {
            (probe.summary.received, probe.cut_short) = (3, Some(Finding::Interrupted));
        });
        assert_eq!(
            found,
            (Outcome::Interrupted, Some(Finding::Interrupted), None)
        );
    }
}
