// SPDX-License-Identifier: GPL-2.0

//! The errors of UCX's IB transports. Most take two lines, which other ranks' lines may part.

use super::{
    codes,
    line::{Head, Line},
    pattern::{address, field, hex, part, pattern, ADDRESS, DEVICE},
};
use crate::{
    model::{
        log::{Details, Library, Message, Symptom, Writer},
        verbs::Opcode,
    },
    source::prefix::HOST,
};
use foldhash::HashMap;

const QPN: &str = "0x(?<qpn>[[:xdigit:]]{1,6})";
const VENDOR: &str = "0x(?<vendor>[[:xdigit:]]+)";

pattern!(
    HEAD,
    r"\[(?<host>{HOST}):(?<pid>[0-9]+) *(?::[^\]]*)?\] +[[:word:].]+:[0-9]+ "
);
pattern!(
    DIRECT,
    r" on (?:(?<device>{DEVICE}):(?<port>[0-9]+)(?:/[A-Za-z]+)? )?(?:QP {QPN} wqe[^(]*)?\(synd 0x(?<syndrome>[[:xdigit:]]+) vend {VENDOR}[^)]*\)(?: opcode (?<opcode>[A-Z_]+))?"
);
pattern!(
    VERBS,
    r"(?<side>[Ss]end|[Rr]eceive) completion(?:\[[0-9]+\]| \(wr_id=[^ ]*)? with error(?: on (?<device>{DEVICE})/[^ ]*)?: (?<status>[A-Za-z ]+?)(?:,| \[?qpn {QPN} |$)(?:.*vendor_err {VENDOR})?"
);
pattern!(
    EVENT,
    "IB Async event on (?<device>{DEVICE}): (?<event>[a-zA-Z ]+?) on (?:QPN {QPN}|port (?<port>[0-9]+))"
);
pattern!(
    REQUEST,
    r"(?<kind>[A-Z]+) QP {QPN} wqe\[[0-9]+\]: (?:opcode )?(?<opcode>[A-Z_]{{1,24}})?"
);
pattern!(
    PEER,
    r"\[rqpn 0x(?<qpn>[[:xdigit:]]{{1,6}})(?<path> [^\]]*\])"
);
pattern!(LID, r" (?:dlid=|rlid )([0-9]+)");
pattern!(GID, r" dgid[= ]({ADDRESS})");
pattern!(CLASS, r" (?:traffic_class=|tc )([0-9]+)");
pattern!(LENGTH, r"\[(?:inl|va [^ ]+) len (?<bytes>[0-9]{{1,10}})");

/// A message, and whether its port is RoCE's, where UCX keeps the UDP port in place of a LID.
type Begun = (Message, bool);

#[derive(Default)]
pub struct Reader(HashMap<Writer, Begun>);

fn opcode(name: String) -> Opcode {
    match name.as_str() {
        "CSWAP" => Opcode::AtomicCmpAndSwp,
        "FETCH_ADD" => Opcode::AtomicFetchAndAdd,
        _ => name.parse().unwrap_or(Opcode::Other(name)),
    }
}

fn begin(head: Head, text: &str) -> Option<Message> {
    let (found, symptom) = if let Some(found) = DIRECT.captures(text) {
        let status = codes::of_syndrome(hex(&found, "syndrome")?);
        (
            found,
            Symptom::Status(status.unwrap_or(codes::GENERAL_ERROR)),
        )
    } else if let Some(found) = VERBS.captures(text) {
        let symptom = codes::status(&found["status"])?;
        (found, symptom)
    } else {
        let found = EVENT.captures(text)?;
        let symptom = codes::event(&found["event"])?;
        (found, symptom)
    };
    let is_receive = (found.name("side")).is_some_and(|side| side.as_str().ends_with("eceive"));
    let details = Details {
        device: part(&found, "device"),
        port: part(&found, "port"),
        qpn: hex(&found, "qpn"),
        vendor_error: hex(&found, "vendor"),
        opcode: (part(&found, "opcode").map(opcode)).or(is_receive.then_some(Opcode::Recv)),
        ..Details::default()
    };
    Some(head.says(symptom, details))
}

fn complete(details: &mut Details, text: &str, is_roce: bool) {
    if let Some(found) = REQUEST.captures(text) {
        details.qpn = hex(&found, "qpn");
        if &found["kind"] == "SRQ" {
            details.opcode = Some(Opcode::Recv);
        } else {
            details.kind = part(&found, "kind");
            details.opcode = part(&found, "opcode").map(opcode);
            let lengths = LENGTH.captures_iter(text);
            details.length =
                (lengths.filter_map(|one| part::<u64>(&one, "bytes"))).reduce(|a, b| a + b);
        }
    }
    if let Some(found) = PEER.captures(text) {
        let path = &found["path"];
        details.dest_qpn = hex(&found, "qpn");
        details.destination = address(&GID, path);
        details.traffic_class = field(&CLASS, path);
        // Those above are for multicast, and are where RoCE's UDP ports lie.
        details.dlid = field(&LID, path).filter(|lid| !is_roce && (1..0xc000).contains(lid));
    }
}

impl Reader {
    /// Returns the message that this line completes, or shows that nothing will complete.
    pub fn message(&mut self, line: &Line) -> Option<Message> {
        let own = HEAD.captures(line.text)?;
        let (head, text) = (
            line.head(Library::Ucx, &own),
            &line.text[own.get(0)?.end()..],
        );
        let writer = head.writer.clone();
        if let Some(message) = begin(head, text) {
            return match message.symptom {
                Symptom::Status(_) => {
                    let earlier = self.0.insert(writer, (message, text.contains("/RoCE ")));
                    earlier.map(|(message, _)| message)
                }
                _ => Some(message),
            };
        }
        // Tracing prints the peer of every request, after other words.
        let is_peer = PEER.find(text).is_some_and(|peer| {
            let mut words = text[..peer.start()].split_whitespace();
            words.all(|word| ["UCX", "ERROR", "DIAG", "WARN", "FATAL"].contains(&word))
        });
        if !is_peer && !REQUEST.is_match(text) {
            return None;
        }
        let (mut message, is_roce) = self.0.remove(&writer)?;
        complete(&mut message.details, text, is_roce);
        Some(message)
    }

    pub fn waiting(&self) -> usize {
        self.0.len()
    }

    /// Returns the messages that have had no second line.
    pub fn rest(self) -> impl Iterator<Item = Message> {
        self.0.into_values().map(|(message, _)| message)
    }
}
