// SPDX-License-Identifier: GPL-2.0

//! One failure is often logged several times: by the driver, the library and the framework.

use crate::model::{
    log::{Library, Message, Symptom, Writer},
    verbs::WcStatus,
};
use foldhash::{HashMap, HashSet};

/// A library reports a completion within so many lines of libmlx5's dump of it.
const NEAR_LINES: u64 = 64;

/// PyTorch repeats NCCL's last warning without its process, and a file may be given twice.
fn drop_echoes(messages: &mut Vec<Message>) {
    let said = |message: &Message| (message.symptom.clone(), message.details.clone());
    let by_process = (messages.iter()).filter(|message| message.writer.pid.is_some());
    let (original, mut seen) = (HashSet::from_iter(by_process.map(said)), HashSet::default());
    messages.retain(|message| {
        let is_echo = message.origin.library == Library::Nccl
            && message.writer.pid.is_none()
            && original.contains(&said(message));
        !is_echo
            && seen.insert((
                message.origin.library,
                message.writer.clone(),
                said(message),
            ))
    });
}

fn may_be_one<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_none() || other.is_none() || one == other
}

fn tells_of(dump: &Message, told: &Message) -> bool {
    let (one, other) = (&dump.details, &told.details);
    dump.origin.library == Library::Libmlx5
        && !matches!(told.origin.library, Library::Libmlx5 | Library::Kernel)
        && (&dump.origin.file, dump.writer.rank) == (&told.origin.file, told.writer.rank)
        && told.origin.line.abs_diff(dump.origin.line) <= NEAR_LINES
        && dump.symptom == told.symptom
        && may_be_one(&dump.writer.host, &told.writer.host)
        && may_be_one(&one.vendor_error, &other.vendor_error)
        && may_be_one(&one.qpn, &other.qpn)
}

/// Gives a library's message the QP and the opcode of the dump before it, if only one dump fits.
fn absorb_dumps(messages: &mut Vec<Message>) {
    let mut absorbed = vec![false; messages.len()];
    for at in 0..messages.len() {
        let (before, [told, ..]) = messages.split_at_mut(at) else {
            break;
        };
        let near = at.saturating_sub(NEAR_LINES as usize)..at;
        let dumps = Vec::from_iter(near.filter(|&n| !absorbed[n] && tells_of(&before[n], told)));
        if let [only] = dumps[..] {
            let (dump, details) = (&before[only], &mut told.details);
            told.writer.host = told.writer.host.take().or(dump.writer.host.clone());
            details.qpn = dump.details.qpn;
            details.vendor_error = dump.details.vendor_error;
            details.opcode = dump.details.opcode.clone().or(details.opcode.take());
            absorbed[only] = true;
        }
    }
    let mut absorbed = absorbed.into_iter();
    messages.retain(|_| absorbed.next() == Some(false));
}

/// A rank's lines that name no host get that of its other lines.
fn name_ranks(messages: &mut [Message]) {
    let key = |message: &Message| Some((message.origin.file.clone(), message.writer.rank?));
    let mut hosts = HashMap::<_, HashSet<String>>::default();
    for message in messages.iter() {
        if let Some((key, host)) = key(message).zip(message.writer.host.clone()) {
            hosts.entry(key).or_default().insert(host);
        }
    }
    for message in (messages.iter_mut()).filter(|message| message.writer.host.is_none()) {
        let known = key(message).and_then(|key| hosts.get(&key));
        let only = known.filter(|known| known.len() == 1);
        message.writer.host = only.and_then(|known| known.iter().next().cloned());
    }
}

/// A process's flushes follow from its error, where it has logged one.
fn drop_flushes(messages: &mut Vec<Message>) {
    let is_flush = |message: &Message| message.status() == Some(WcStatus::WrFlushErr);
    let of_qp = |message: &&Message| match &message.symptom {
        Symptom::Status(_) => !is_flush(message),
        Symptom::Event(event) => event.is_fatal_to_qp(),
        Symptom::ModifyFailed { .. } => false,
    };
    let failed = messages.iter().filter(of_qp).map(|one| one.writer.clone());
    let failed = HashSet::<Writer>::from_iter(failed);
    messages.retain(|message| !is_flush(message) || !failed.contains(&message.writer));
}

/// The messages come file by file, each in the order of its lines.
pub fn merge(mut messages: Vec<Message>) -> Vec<Message> {
    drop_echoes(&mut messages);
    absorb_dumps(&mut messages);
    name_ranks(&mut messages);
    drop_flushes(&mut messages);
    messages
}
