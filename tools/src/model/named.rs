// SPDX-License-Identifier: GPL-2.0

//! Enums that the kernel writes by name.

use serde::de::{Error, Visitor};
use std::{fmt, marker::PhantomData, str::FromStr};

/// Parses a name where it stands, with no copy of it.
pub(crate) struct ByName<T>(pub PhantomData<T>);

impl<T: FromStr<Err: fmt::Display>> Visitor<'_> for ByName<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<T, E> {
        name.parse().map_err(E::custom)
    }
}

/// Defines an enum that is read and written by name, as text and with serde.
///
/// It gains the variant `Other`, so a name that a newer kernel adds is kept as it came.
macro_rules! named {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident,)+ }) => {
        #[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
            /// Any other name.
            #[strum(default)]
            Other(String),
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::model::named::ByName(std::marker::PhantomData))
            }
        }
    };
}

pub(crate) use named;
