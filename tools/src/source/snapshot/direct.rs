// SPDX-License-Identifier: GPL-2.0

//! A record's text, read straight into a struct. A tree of its fields takes five times as long.
//!
//! What this refuses may still be a record, such as one that has a key twice.

use crate::source::fields::{bare, unescape};
use serde::{
    de::{
        self, value::BorrowedStrDeserializer, DeserializeSeed, IntoDeserializer, MapAccess,
        SeqAccess, Visitor,
    },
    forward_to_deserialize_any, Deserialize, Deserializer,
};
use serde_json::{Error, Result};

/// Sorting the lines into sections takes the square of their number.
const MAX_LINES: usize = 512;
const MAX_NAME_BYTES: usize = 64;

/// On words this short, a loop is faster than `split_once`.
#[inline(always)]
fn split(text: &str, at: u8) -> Option<(&str, &str)> {
    let at = text.bytes().position(|byte| byte == at)?;
    Some((&text[..at], &text[at + 1..]))
}

#[derive(Clone, Copy)]
struct Line<'a> {
    /// The part of its name that is to be entered next, and the parts after that.
    head: &'a str,
    tail: &'a str,
    fields: &'a str,
}

impl Line<'_> {
    fn enter(&mut self) {
        (self.head, self.tail) = split(self.tail, b'.').unwrap_or((self.tail, ""));
    }
}

enum Scalar<'a> {
    Quoted(&'a str),
    Bare(&'a str),
}

/// The lines of one object, with the fields that are left of the one that is being read.
struct Section<'a, 'b> {
    fields: &'a str,
    lines: &'b mut [Line<'a>],
    value: Option<Value<'a, 'b>>,
}

/// Each line is one item.
struct List<'a, 'b>(&'b mut [Line<'a>]);

enum Value<'a, 'b> {
    Scalar(Scalar<'a>),
    Section(&'b mut [Line<'a>]),
    List(&'b mut [Line<'a>]),
}

fn refuse() -> Error {
    de::Error::custom("it is not as the kernel writes it")
}

impl<'a, 'b> Section<'a, 'b> {
    fn new(lines: &'b mut [Line<'a>]) -> Self {
        let (fields, value) = ("", None);
        Self {
            fields,
            lines,
            value,
        }
    }

    #[inline(always)]
    fn field(&mut self) -> Option<(&'a str, Scalar<'a>)> {
        let (key, rest) = split(self.fields, b'=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => split(quoted, b'"').map(|(text, rest)| (Scalar::Quoted(text), rest))?,
            None => {
                let (word, rest) = split(rest, b' ').unwrap_or((rest, ""));
                (Scalar::Bare(word), rest)
            }
        };
        self.fields = rest.trim_ascii_start();
        Some((key, value))
    }

    /// Takes all the lines whose name begins as that of the next does.
    fn child(&mut self) -> (&'a str, Value<'a, 'b>) {
        let (lines, mut count) = (std::mem::take(&mut self.lines), 1);
        let head = lines[0].head;
        for at in 1..lines.len() {
            if lines[at].head == head {
                lines[count..=at].rotate_right(1);
                count += 1;
            }
        }
        let child;
        (child, self.lines) = lines.split_at_mut(count);
        child.iter_mut().for_each(Line::enter);
        match head.strip_suffix("[]") {
            Some(key) => (key, Value::List(child)),
            None => (head, Value::Section(child)),
        }
    }
}

impl<'a> MapAccess<'a> for Section<'a, '_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        while self.fields.is_empty() && self.lines.first().is_some_and(|line| line.head.is_empty())
        {
            let lines = std::mem::take(&mut self.lines);
            (self.fields, self.lines) = (lines[0].fields, &mut lines[1..]);
        }
        let (key, value) = match (self.fields.is_empty(), self.lines.is_empty()) {
            (true, true) => return Ok(None),
            (true, false) => self.child(),
            (false, _) => {
                let (key, value) = self.field().ok_or_else(refuse)?;
                (key, Value::Scalar(value))
            }
        };
        self.value = Some(value);
        seed.deserialize(BorrowedStrDeserializer::new(key))
            .map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(self.value.take().ok_or_else(refuse)?)
    }
}

impl<'a> SeqAccess<'a> for List<'a, '_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let Some((item, rest)) = std::mem::take(&mut self.0).split_at_mut_checked(1) else {
            return Ok(None);
        };
        self.0 = rest;
        seed.deserialize(Value::Section(item)).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

/// Reads the usual words itself, and leaves the rest to [`bare`].
fn visit_bare<'a, V: Visitor<'a>>(word: &'a str, visitor: V) -> Result<V::Value> {
    let number = match word.as_bytes() {
        b"true" => return visitor.visit_bool(true),
        b"false" => return visitor.visit_bool(false),
        b"null" => None,
        [b'A'..=b'Z' | b'a'..=b'z', ..] => return visitor.visit_borrowed_str(word),
        b"0" | [b'1'..=b'9', ..] => word.parse().ok(),
        _ => None,
    };
    match number {
        Some(number) => visitor.visit_u64(number),
        None => bare(word).deserialize_any(visitor),
    }
}

impl<'a> Deserializer<'a> for Value<'a, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Scalar(Scalar::Bare(word)) => visit_bare(word, visitor),
            Self::Scalar(Scalar::Quoted(text)) if text.as_bytes().contains(&b'\\') => {
                visitor.visit_string(unescape(text))
            }
            Self::Scalar(Scalar::Quoted(text)) => visitor.visit_borrowed_str(text),
            Self::Section(lines) => visitor.visit_map(Section::new(lines)),
            Self::List(lines) => visitor.visit_seq(List(lines)),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Scalar(Scalar::Bare("null")) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        match self {
            Self::Scalar(Scalar::Bare(word)) => visitor.visit_enum(word.into_deserializer()),
            _ => Err(refuse()),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier
    }
}

/// Reads the trimmed lines of a block. The fields of the first are its own.
pub fn of_lines<'a, T: Deserialize<'a>>(block: impl Iterator<Item = &'a str>) -> Option<T> {
    let mut lines = Vec::with_capacity(32);
    for whole in block {
        let (name, fields) = split(whole, b' ')?;
        if name.len() > MAX_NAME_BYTES || lines.len() == MAX_LINES {
            return None;
        }
        let mut line = Line {
            head: "",
            tail: name,
            fields,
        };
        if !lines.is_empty() {
            line.enter();
        }
        lines.push(line);
    }
    T::deserialize(Value::Section(&mut lines)).ok()
}

/// Reads a record, from its first line to its `end`.
pub fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    let (mut start, mut is_whole) = (0, false);
    let lines = memchr::memchr_iter(b'\n', text.as_bytes()).map_while(|end| {
        let line = text[start..end].trim_ascii();
        (start, is_whole) = (end + 1, line == "end");
        (!is_whole).then_some(line)
    });
    of_lines(lines).filter(|_| is_whole)
}

#[cfg(test)]
mod tests {
    use super::read;
    use crate::source::snapshot::{text::fields_of, RECORD_START};
    use serde_json::Value;

    #[test]
    fn it_reads_what_the_tree_of_fields_has() {
        let odd = "snapshot id=007 a=-4 b=\"\\x22 \" c=null d=1.5 e=fe80::1 f=10.0.0.1 g=[1,2]\n\
                   s.t[] i=1\nu n=0x10\ns.t[] i=2\ns m=18446744073709551616\nend\n";
        let samples = [
            include_str!("../../../tests/samples/snapshots-v1.txt"),
            include_str!("../../../tests/samples/snapshots-mlx5-v1.txt"),
            odd,
        ];
        for sample in samples {
            for (at, _) in sample.match_indices(RECORD_START) {
                let lines = sample[at..].lines().map(str::trim);
                let lines = Vec::from_iter(lines.take_while(|line| *line != "end"));
                let tree = Value::from(fields_of(&lines, None).unwrap());
                assert_eq!(read(&sample[at..]), Some(tree));
            }
        }
    }
}
