// SPDX-License-Identifier: GPL-2.0

//! The MADs of `ibping`.

use core::ops::Range;
use rdma::mad::{Filter, Mad};

const BASE_VERSION: u8 = 1;
const GET_RESPONSE: u8 = 0x81;

/// The transaction ID and the attribute ID, which a reply echoes.
const ECHOED: Range<usize> = 8..18;
const OUI: Range<usize> = 37..40;
const DATA: usize = 40;

/// The Get requests of the OpenIB vendor class for pings.
pub(crate) const REQUESTS: Filter = Filter {
    class: 0x32,
    version: 1,
    oui: [0x00, 0x14, 0x05],
    method: 0x01,
};

/// Builds the answer to `request` from zeros: `host.domain`, or `host` if there is no domain.
pub(crate) fn reply(request: &Mad, host: &[u8], domain: &[u8]) -> Mad {
    // A domain that was never set reads "(none)".
    let (dot, domain): (&[u8], _) = match domain {
        b"" | b"(none)" => (b"", &[][..]),
        _ => (b".", domain),
    };
    let mut mad = [0; size_of::<Mad>()];
    let header = [BASE_VERSION, REQUESTS.class, REQUESTS.version, GET_RESPONSE];
    put(&mut mad, 0, &header);
    put(
        &mut mad,
        ECHOED.start,
        request.get(ECHOED).unwrap_or_default(),
    );
    put(&mut mad, OUI.start, &REQUESTS.oui);
    // Two names of 64 bytes leave the data area well terminated.
    put(&mut mad, DATA, host.iter().chain(dot).chain(domain));
    mad
}

fn put<'a>(mad: &mut Mad, offset: usize, bytes: impl IntoIterator<Item = &'a u8>) {
    for (to, from) in mad.iter_mut().skip(offset).zip(bytes) {
        *to = *from;
    }
}
