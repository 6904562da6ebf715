// SPDX-License-Identifier: GPL-2.0

//! Messages from C.
//!
//! A site's first message translates its format, so that later ones only copy their arguments. A
//! format that has no translation, or may change, goes through `vsnprintf` every time.

use crate::{
    dispatch::Exports,
    sink::{Item, Sink, Site},
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Release},
};
use kernel::{page::PAGE_SIZE, prelude::*};
use prf::{format::MAX_FORMAT, Kind, Ports, Signature, Token, INLINE_ARGUMENTS, MAX_MESSAGE};
use support::percpu::CpuGuard;

/// `struct sdpprf_site`.
#[repr(C)]
pub struct CSite {
    /// 0, or the [`Signature`] above the flags and the ID.
    state: AtomicU64,
    pub(crate) function: *const c_char,
    pub(crate) line: u32,
    constant: bool,
}

// `exports.c` asserts the same of the C structure.
kernel::static_assert!(size_of::<CSite>() == 24 && core::mem::offset_of!(CSite, constant) == 20);

/// The site's messages are formatted as they are logged.
const PREFORMATTED: u64 = 1 << 15;
/// Its arguments are a few numbers.
const WORDS: u64 = 1 << 14;
const ID: u64 = WORDS - 1;

/// A pointer to a `va_list`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct List(*mut c_void);

extern "C" {
    fn sdpprf_helper_next_int(list: List) -> c_uint;
    fn sdpprf_helper_next_long(list: List) -> c_ulong;
    fn sdpprf_helper_next_pointer(list: List) -> *const c_char;
    fn sdpprf_helper_format(text: *mut u8, size: usize, format: *const u8, list: List) -> c_int;
    fn strnlen(text: *const c_char, max: usize) -> usize;
}

impl List {
    /// # Safety
    ///
    /// The next argument is of this kind, and no string.
    #[inline]
    pub(crate) unsafe fn number(self, kind: Kind) -> u64 {
        // SAFETY: The caller says that the list's next argument is of `kind`, and each arm takes
        // the C type that such an argument is passed as: an `int` for all that is smaller.
        unsafe {
            match kind {
                Kind::U64 | Kind::I64 => sdpprf_helper_next_long(self) as u64,
                Kind::Token => sdpprf_helper_next_pointer(self).addr() as u64,
                _ => sdpprf_helper_next_int(self).into(),
            }
        }
    }

    /// # Safety
    ///
    /// The next argument is of this kind. If it is a string, it lives and stays as it is for `'a`.
    #[inline]
    unsafe fn item<'a>(self, kind: Kind) -> Item<'a> {
        // SAFETY: The caller says that the list's next argument is of `kind`. If that is text, it
        // keeps the string unchanged for `'a`.
        unsafe {
            if kind != Kind::Text {
                return Item::Number(self.number(kind));
            }
            Item::Text(text_of(sdpprf_helper_next_pointer(self)))
        }
    }
}

/// Returns what `%s` prints. As in `vsnprintf`, a null or error pointer is no reason to crash.
///
/// # Safety
///
/// `text` is such a pointer, or a C string that lives and stays as it is for `'a`.
#[inline]
pub(crate) unsafe fn text_of<'a>(text: *const c_char) -> &'a [u8] {
    match text.addr() {
        0 => b"(null)",
        address if address < PAGE_SIZE || address.wrapping_neg() < 4096 => b"(efault)",
        // SAFETY: `text` is no such pointer, so it is a string for `'a`. `strnlen` stays within it.
        _ => unsafe { core::slice::from_raw_parts(text, strnlen(text, MAX_MESSAGE)) },
    }
}

/// A format that is being put together.
pub(crate) struct Format {
    /// With room for a NUL after the longest.
    bytes: [u8; MAX_FORMAT + 1],
    length: usize,
}

impl Format {
    pub(crate) const EMPTY: Self = Self {
        bytes: [0; MAX_FORMAT + 1],
        length: 0,
    };

    /// Appends all of `text`, or none of it.
    pub(crate) fn push(&mut self, text: &[u8]) -> Option<()> {
        let end = self.length.checked_add(text.len())?;
        let room = self
            .bytes
            .get_mut(..MAX_FORMAT)?
            .get_mut(self.length..end)?;
        room.iter_mut().zip(text).for_each(|(to, from)| *to = *from);
        self.length = end;
        Some(())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }
}

fn split_while(text: &[u8], wanted: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    let length = text.iter().take_while(|byte| wanted(byte)).count();
    text.split_at_checked(length).unwrap_or_default()
}

/// One byte of a printf format, or one conversion.
#[derive(Default)]
struct Piece<'a> {
    /// All of it.
    text: &'a [u8],
    flags: &'a [u8],
    /// The width and the precision.
    sizes: &'a [u8],
    /// The length and the conversion, with what follows a `p`. Empty for a plain byte.
    kind: &'a [u8],
}

fn pieces(mut format: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    core::iter::from_fn(move || {
        let (&first, mut rest) = format.split_first()?;
        let mut piece = Piece::default();
        if first == b'%' {
            (piece.flags, rest) = split_while(rest, |byte| b"-+ #0".contains(byte));
            (piece.sizes, rest) = split_while(rest, |byte| b"0123456789.*".contains(byte));
            let (length, after) = split_while(rest, |byte| b"hlLzt".contains(byte));
            let conversion = match after {
                [b'p', ..] => split_while(after, u8::is_ascii_alphanumeric).0.len(),
                _ => 1,
            };
            (piece.kind, rest) = rest.split_at_checked(length.len().checked_add(conversion)?)?;
        }
        piece.text = format.get(..format.len().checked_sub(rest.len())?)?;
        format = rest;
        Some(piece)
    })
}

impl Piece<'_> {
    /// Appends the field that prints just what `vsnprintf` would, if there is one.
    fn translate(&self, out: &mut Format) -> Option<Kind> {
        let (&conversion, length) = self.kind.split_last()?;
        let (unsigned, signed) = match length {
            b"hh" => (Kind::U8, Kind::I8),
            b"h" => (Kind::U16, Kind::I16),
            b"" => (Kind::U32, Kind::I32),
            b"l" | b"ll" | b"L" | b"z" | b"t" => (Kind::U64, Kind::I64),
            _ => return None,
        };
        let (kind, flags, radix): (_, &[u8], &[u8]) = match (conversion, length) {
            (b'd' | b'i', _) => (signed, b"-0+", b""),
            (b'u', _) => (unsigned, b"-0", b""),
            (b'x', _) => (unsigned, b"-0#", b"x"),
            (b'X', _) => (unsigned, b"-0", b"X"),
            (b'o', _) => (unsigned, b"-0", b"o"),
            (b'c', b"") => (Kind::Byte, b"-", b""),
            (b's', b"") => (Kind::Text, b"-", b""),
            (b'p', b"") => (Kind::Token, b"-", b""),
            _ => return None,
        };
        let plain = self.flags.iter().all(|flag| flags.contains(flag))
            && self.sizes.len() <= 2
            && self.sizes.iter().all(u8::is_ascii_digit);
        plain.then_some(())?;

        let (has, left) = (
            |flag| self.flags.contains(&flag),
            self.flags.contains(&b'-'),
        );
        out.push(b"{:")?;
        let marks = [
            (left, b'<'),
            (!left && !self.sizes.is_empty(), b'>'),
            (has(b'+'), b'+'),
            (has(b'#'), b'#'),
            (has(b'0') && !left, b'0'),
        ];
        for (_, mark) in marks.into_iter().filter(|mark| mark.0) {
            out.push(&[mark])?;
        }
        [self.sizes, radix, b"}"]
            .into_iter()
            .try_for_each(|text| out.push(text))?;
        Some(kind)
    }

    /// Whether it would print a kernel address as it is.
    fn leaks_address(&self) -> bool {
        matches!(self.kind, [b'p', b'x' | b'K', ..])
    }
}

/// Translates a printf format into `out`, and returns the kinds of its arguments.
pub(crate) fn translate(format: &[u8], out: &mut Format) -> Option<Signature> {
    let (mut signature, mut shifts) = (0, (0..).step_by(4).take(Signature::MAX_ARGUMENTS));
    for piece in pieces(format) {
        match piece.text {
            b"%%" => out.push(b"%")?,
            b"{" => out.push(b"{{")?,
            b"}" => out.push(b"}}")?,
            _ if piece.kind.is_empty() => out.push(piece.text)?,
            _ => {
                let kind = if piece.leaks_address() {
                    b"p"
                } else {
                    piece.kind
                };
                let kind = Piece { kind, ..piece }.translate(out)?;
                signature |= (kind as u64).checked_shl(shifts.next()?)?;
            }
        }
    }
    Some(Signature(signature))
}

impl CSite {
    /// Registers the site and returns its state.
    #[cold]
    fn register(&self, sink: &impl Sink, function: &CStr, format: &CStr) -> u64 {
        let mut translation = Format::EMPTY;
        let translated = translate(format.to_bytes(), &mut translation).filter(|_| self.constant);
        let (format, signature, flags): (&[u8], _, _) = match translated {
            None => (b"{}", Signature::EMPTY.after(Kind::Text), PREFORMATTED),
            Some(signature) => {
                let few = signature.count() <= INLINE_ARGUMENTS;
                let words = few && signature.into_iter().all(|kind| kind != Kind::Text);
                let flags = if words { WORDS } else { 0 };
                (translation.as_bytes(), signature, flags)
            }
        };
        let id = sink.register(&Site {
            format,
            signature,
            function: function.to_bytes(),
            line: self.line,
        });
        let state = (signature.0 << 16) | flags | (u64::from(id) & ID);
        // Release: whoever logs with the ID also publishes what the sink has stored under it.
        self.state.store(state, Release);
        state
    }
}

/// Formats a message now, as far as its first [`MAX_FORMAT`] bytes of format go.
///
/// # Safety
///
/// `list` fits `format`.
#[inline(never)]
unsafe fn put_formatted(
    sink: &impl Sink,
    guard: &CpuGuard,
    (subject, ports): (u64, Ports),
    format: &CStr,
    list: List,
) {
    let (mut sanitised, mut text) = (Format::EMPTY, [0; MAX_MESSAGE + 1]);
    // A conversion is copied whole or not at all.
    let _ = pieces(format.to_bytes()).try_for_each(|piece| {
        // A width can take an argument, so it has to stay.
        sanitised.push(match piece.kind {
            [_, extension @ ..] if piece.leaks_address() => piece.text.strip_suffix(extension)?,
            _ => piece.text,
        })
    });
    // SAFETY: The copy ends in a NUL, and takes the same arguments as the format or its start.
    let length = unsafe {
        sdpprf_helper_format(
            text.as_mut_ptr(),
            text.len(),
            sanitised.bytes.as_ptr(),
            list,
        )
    };
    let text = text.get(..length as usize).unwrap_or_default();
    sink.items(guard, subject, ports, core::iter::once(Item::Text(text)));
}

impl<S: Sink> Exports<S> {
    /// # Safety
    ///
    /// `format` and the site's function are C strings, and `list` fits the format. No string
    /// changes during the call. If the site is `constant`, it has never had another format.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn put_list(
        &self,
        site: &CSite,
        ports: Ports,
        buffer: Token,
        format: *const c_char,
        list: List,
    ) {
        // SAFETY: The caller passes C strings as `format` and `site.function`, and a `list` that
        // fits `format`. Unless the site is `PREFORMATTED`, its signature has the kinds that this
        // format takes, in order.
        self.with(|sink, guard| unsafe {
            let mut state = site.state.load(Acquire);
            if state == 0 {
                let function = CStr::from_char_ptr(site.function);
                state = site.register(sink, function, CStr::from_char_ptr(format));
            }
            let (subject, kinds) = (buffer.subject((state & ID) as u16), Signature(state >> 16));
            if state & WORDS != 0 {
                let mut words = [subject, ports.0, 0, 0, 0, 0];
                let [_, _, arguments @ ..] = &mut words;
                for (word, kind) in arguments.iter_mut().zip(kinds) {
                    *word = list.number(kind);
                }
                sink.words(guard, words);
            } else if state & PREFORMATTED == 0 {
                sink.items(guard, subject, ports, kinds.map(|kind| list.item(kind)));
            } else {
                let format = CStr::from_char_ptr(format);
                put_formatted(sink, guard, (subject, ports), format, list);
            }
        });
    }
}
