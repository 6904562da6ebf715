// SPDX-License-Identifier: GPL-2.0

//! Processes: who they are, what they hold, and how they ended.

use crate::{
    analysis::history::Holding,
    model::{
        history::{Ending, MadTimeout, Owner, Process},
        mad::class,
        snapshot::RunState,
    },
    render::words::{bytes, count, job, optional},
};

/// "trainer (pid 7, Slurm job 4711)".
pub fn process(process: &Process) -> String {
    let job = optional(", ", process.job().as_ref().map(job), "");
    format!("{} (pid {}{job})", process.comm, process.pid)
}

/// "was killed by SIGKILL".
pub fn ended(ending: &Ending) -> String {
    let name = |signal| signal_hook::low_level::signal_name(signal);
    match (ending.signal, ending.code) {
        _ if ending.oom => "was killed by the OOM killer".into(),
        (Some(signal), _) => match name(signal) {
            Some(name) => format!("was killed by {name} (signal {signal})"),
            None => format!("was killed by signal {signal}"),
        },
        (None, Some(code)) => format!("exited with code {code}"),
        (None, None) => "ended".into(),
    }
}

pub fn exit_advice(ending: &Ending, pid: u32) -> String {
    match ending.signal {
        _ if ending.oom => "Give the job more memory, or have it use less. The kernel's account \
                            is in: journalctl -k --grep 'Killed process'"
            .into(),
        None if ending.is_clean() => "It left while its peers still used it: have every rank \
                                      reach the job's last barrier before any exits."
            .into(),
        None => "Read that process's own output for why it gave up.".into(),
        Some(libc::SIGKILL) => "Find who sent it: a user, or the scheduler at a limit of time or \
                                memory."
            .into(),
        Some(_) if ending.is_on_request() => "Somebody asked it to end: a user, the launcher or \
                                              the scheduler."
            .into(),
        Some(_) => format!("It crashed: read its output, or coredumpctl info {pid}"),
    }
}

/// What follows "is".
pub fn stopped(state: Option<&RunState>) -> &'static str {
    match state {
        Some(RunState::Frozen) => "frozen with its cgroup",
        Some(RunState::Traced) => "held by a debugger",
        _ => "stopped",
    }
}

pub fn resume(state: Option<&RunState>, pid: u32) -> String {
    match state {
        Some(RunState::Frozen) => "Thaw its cgroup, or resume its job.".into(),
        Some(RunState::Traced) => "Let it go on in the debugger.".into(),
        _ => format!("Let it go on: kill -CONT {pid}"),
    }
}

fn pinned(owner: &Owner) -> String {
    optional(", and ", owner.pinned.map(bytes), " of pinned memory")
}

pub fn holding(holding: &Holding) -> String {
    format!(
        "{} holds {}, {} connected{}",
        process(&holding.owner.process),
        count(holding.qps, "QP"),
        holding.connected,
        pinned(holding.owner),
    )
}

pub fn timeout(timeout: &MadTimeout) -> String {
    format!(
        "{} did not answer {} of class {:#04x} ({}), attribute {:#06x}, from {}.",
        (timeout.path.peer()).map_or("The peer".into(), |peer| peer.to_string()),
        count(timeout.count, "MAD"),
        timeout.class,
        class::name(timeout.class),
        timeout.attribute,
        process(&timeout.process),
    )
}
