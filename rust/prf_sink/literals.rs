// SPDX-License-Identifier: GPL-2.0

//! Messages from C whose arguments are a few numbers, and string literals.
//!
//! The first message makes the literals part of the site's format. `sdp_prf()` then passes only
//! the numbers, in registers.

use crate::{
    dispatch::Exports,
    printf::{text_of, translate, CSite, Format, List},
    sink::{Sink, Site},
};
use core::sync::atomic::{
    AtomicIsize,
    Ordering::{Relaxed, Release},
};
use kernel::prelude::*;
use prf::{
    format::{split, Field, Piece},
    Kind, Ports, Signature, Token, INLINE_ARGUMENTS,
};

const LITERALS: usize = 6;
/// In place of an ID: the format takes more than numbers and literals.
const UNFIT: isize = -1;

/// `struct sdpprf_quick_site`.
#[repr(C)]
pub struct QuickSite {
    site: CSite,
    literals: [*const c_char; LITERALS],
    id: AtomicIsize,
    is_literal: [bool; LITERALS],
}

// `exports.c` asserts the same of the C structure.
kernel::static_assert!(size_of::<QuickSite>() == 88 && core::mem::offset_of!(QuickSite, id) == 72);

/// Appends what `field` makes of `text`, as bytes that stand for themselves.
fn push_literal(out: &mut Format, field: Field, text: &[u8]) -> Option<()> {
    let pad = |out: &mut Format, side| {
        let mut spaces = (text.len()..field.width.into()).filter(|_| field.align == side);
        spaces.try_for_each(|_| out.push(b" "))
    };
    pad(out, b'>')?;
    text.iter().try_for_each(|&byte| match byte {
        b'{' | b'}' => out.push(&[byte, byte]),
        _ => out.push(&[byte]),
    })?;
    pad(out, b'<')
}

/// Translates a printf format into `out`, with `literals` in place of its strings.
///
/// Returns the kinds of all its arguments, and of those that are left.
///
/// # Safety
///
/// Each literal that `format` takes as a string is what [`text_of`] takes, throughout the call.
unsafe fn fold(
    format: &[u8],
    mut literals: impl Iterator<Item = Option<*const c_char>>,
    out: &mut Format,
) -> Option<(Signature, Signature)> {
    let mut translation = Format::EMPTY;
    let all = translate(format, &mut translation)?;
    let (mut rest, mut kinds) = (translation.as_bytes(), all);
    let (mut left, mut shifts) = (0, (0..).step_by(4).take(INLINE_ARGUMENTS));
    while let Some((piece, after)) = split(rest) {
        let text = rest.get(..rest.len().checked_sub(after.len())?)?;
        rest = after;
        let Piece::Field(field) = piece else {
            out.push(text)?;
            continue;
        };
        match (kinds.next()?, literals.next()?) {
            // SAFETY: The format takes this literal as a string, so the caller vouches for it.
            (Kind::Text, Some(literal)) => push_literal(out, field, unsafe { text_of(literal) })?,
            (Kind::Text, None) | (_, Some(_)) => return None,
            (kind, None) => {
                out.push(text)?;
                left |= (kind as u64).checked_shl(shifts.next()?)?;
            }
        }
    }
    Some((all, Signature(left)))
}

impl QuickSite {
    /// Registers the site if it is fit. Returns its ID and the kinds of all its arguments.
    ///
    /// # Safety
    ///
    /// The site's function is a C string, and its literals are arguments that fit `format`.
    #[cold]
    #[inline(never)]
    unsafe fn register(&self, sink: &impl Sink, format: &CStr) -> Option<(u16, Signature)> {
        let literals = self.is_literal.into_iter().zip(self.literals);
        let literals = literals.map(|(is_literal, literal)| is_literal.then_some(literal));
        let mut folded = Format::EMPTY;
        // SAFETY: The literals fit the format, and a literal lives and stays as it is for as long
        // as the module that is calling us.
        let (all, signature) = unsafe { fold(format.to_bytes(), literals, &mut folded) }?;
        let id = sink.register(&Site {
            format: folded.as_bytes(),
            signature,
            // SAFETY: The caller passes a site whose function is a C string.
            function: unsafe { CStr::from_char_ptr(self.site.function) }.to_bytes(),
            line: self.site.line,
        });
        // To `sdp_prf()`, 0 means that it has yet to ask.
        (id != 0).then_some((id, all))
    }
}

impl<S: Sink> Exports<S> {
    /// Logs the first message of a site, and every message of one that turns out to be unfit.
    ///
    /// # Safety
    ///
    /// As for [`Exports::put_list`], and the site has never had another format. Each of its
    /// flagged literals is the constant that is passed as that argument.
    #[doc(hidden)]
    pub unsafe fn put_first_list(
        &self,
        site: &QuickSite,
        ports: Ports,
        buffer: Token,
        format: *const c_char,
        list: List,
    ) {
        let first = |sink: &S, guard: &_| {
            // SAFETY: The caller passes C strings as `format` and as the site's function, and
            // literals that are among the arguments of `list`, which fits the format.
            let registered = unsafe { site.register(sink, CStr::from_char_ptr(format)) };
            // Release: whoever logs with the ID also publishes what the sink has stored under it.
            site.id
                .store(registered.map_or(UNFIT, |(id, _)| id as isize), Release);
            let (id, kinds) = registered?;

            let mut words = [buffer.subject(id), ports.0, 0, 0, 0, 0];
            let mut numbers = words.iter_mut().skip(2);
            for kind in kinds {
                if kind == Kind::Text {
                    // SAFETY: `list` fits the format, whose next argument is a pointer.
                    unsafe { list.number(Kind::Token) };
                } else if let Some(word) = numbers.next() {
                    // SAFETY: `list` fits the format, whose next argument is of `kind`.
                    *word = unsafe { list.number(kind) };
                }
            }
            sink.words(guard, words);
            Some(())
        };
        if site.id.load(Relaxed) == UNFIT || self.with(first).is_none() {
            // SAFETY: The caller meets the requirements of `put_list`, and `first` has taken
            // nothing from `list` if it failed.
            unsafe { self.put_list(&site.site, ports, buffer, format, list) };
        }
    }
}
