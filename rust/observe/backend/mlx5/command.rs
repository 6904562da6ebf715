// SPDX-License-Identifier: GPL-2.0

//! The fields of firmware commands, which a process writes and which may be cut short.
//!
//! C header: [`include/linux/mlx5/mlx5_ifc.h`](srctree/include/linux/mlx5/mlx5_ifc.h)

/// Where a field is, in bits from the top of the first byte.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub(super) offset: usize,
    pub(super) width: usize,
}

impl Field {
    /// `pick` is never called. The header's structures have a byte for each bit of a command.
    pub(super) const fn new<S, F>(offset: usize, _pick: fn(&S) -> &F) -> Self {
        let width = size_of::<F>();
        Self { offset, width }
    }

    /// Returns a part of a field that the kernel's header has as reserved.
    pub(super) const fn part(self, offset: usize, width: usize) -> Self {
        let offset = self.offset.saturating_add(offset);
        Self { offset, width }
    }
}

/// Returns the [`Field`] with this path in a structure of the header.
macro_rules! field {
    ($layout:ident, $($name:ident).+) => {
        $crate::backend::mlx5::command::Field::new(
            core::mem::offset_of!($crate::bindings::$layout, $($name).+),
            |layout: &$crate::bindings::$layout| &layout.$($name).+,
        )
    };
}
pub(super) use field;

#[derive(Clone, Copy)]
pub(super) struct Command<'a>(pub(super) &'a [u8]);

impl Command<'_> {
    /// Returns a field of up to 128 bits that does not straddle more than 16 bytes.
    pub(super) fn wide(self, field: Field) -> Option<u128> {
        let end = field.offset.checked_add(field.width)?;
        let bytes = self.0.get(field.offset / 8..end.div_ceil(8))?;
        let bits = bytes
            .iter()
            .fold(0u128, |bits, &byte| (bits << 8) | u128::from(byte));
        let mask = u128::MAX.checked_shr(128usize.checked_sub(field.width)? as u32)?;
        Some((bits >> (end.wrapping_neg() % 8)) & mask)
    }

    pub(super) fn get<T: TryFrom<u128>>(self, field: Field) -> Option<T> {
        self.wide(field)?.try_into().ok()
    }

    pub(super) fn flag(self, field: Field) -> Option<bool> {
        Some(self.wide(field)? != 0)
    }

    /// Returns two to the power of a field.
    pub(super) fn power<T: TryFrom<u64>>(self, field: Field) -> Option<T> {
        1u64.checked_shl(self.get(field)?)?.try_into().ok()
    }

    pub(super) fn opcode(self) -> Option<u32> {
        self.get(field!(mlx5_ifc_create_qp_in_bits, opcode))
    }
}
