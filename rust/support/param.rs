// SPDX-License-Identifier: GPL-2.0

//! Module parameters with a range, which show in sysfs. Those of `module!` have neither.
//!
//! C header: [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

use core::{ops::RangeInclusive, ptr};
use kernel::{
    bindings,
    module_param::KernelParam,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    ModuleMetadata,
};

/// A number that [`param!`](crate::param!) declares.
#[repr(C)]
pub struct Param {
    /// Comes first, where `param_get_uint` looks for it.
    value: Atomic<u32>,
    range: RangeInclusive<u32>,
}

const OPS: &bindings::kernel_param_ops = &bindings::kernel_param_ops {
    flags: 0,
    set: Some(Param::set),
    get: Some(bindings::param_get_uint),
    free: None,
};

impl Param {
    /// Returns the present value.
    pub fn get(&self) -> u32 {
        self.value.load(Relaxed)
    }

    #[doc(hidden)]
    pub const fn new(default: u32, range: RangeInclusive<u32>) -> Self {
        let value = Atomic::new(default);
        Self { value, range }
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: &'static [u8], mode: u16) -> KernelParam {
        assert!(matches!(name, [.., 0]));
        KernelParam::new(bindings::kernel_param {
            name: name.as_ptr(),
            mod_: crate::module::THIS,
            ops: OPS,
            perm: mode,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: ptr::from_ref(self).cast_mut().cast(),
            },
        })
    }

    /// # Safety
    ///
    /// `text` is a C string, and `param` comes from [`Param::describe`].
    unsafe extern "C" fn set(text: *const c_char, param: *const bindings::kernel_param) -> c_int {
        if let Err(error) = crate::access::check_setting() {
            return error.to_errno();
        }
        let mut value = 0;
        // SAFETY: `describe` set the `arg` of `param` to a `&'static Self`. `text` is a C string:
        // without `KERNEL_PARAM_OPS_FL_NOARG` the core never passes null.
        let (this, parsed) = unsafe {
            let this = &*(*param).__bindgen_anon_1.arg.cast::<Self>();
            (this, bindings::kstrtouint(text, 0, &mut value) == 0)
        };
        if !parsed || !this.range.contains(&value) {
            return EINVAL.to_errno();
        }
        this.value.store(value, Relaxed);
        0
    }
}

/// Writes `records` one after the other, and returns their length. With an empty `out` it only
/// measures. Built in, each record starts with the module's name and a dot.
#[doc(hidden)]
#[expect(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    reason = "only the compiler runs it"
)]
pub const fn join<M: ModuleMetadata>(records: &[&str], out: &mut [u8]) -> usize {
    let (mut length, mut i) = (0, 0);
    while i < records.len() * 3 {
        let mut part = match i % 3 {
            2 => records[i / 3].as_bytes(),
            _ if cfg!(MODULE) => b"",
            0 => M::NAME.to_bytes(),
            _ => b".",
        };
        while let [byte, rest @ ..] = part {
            if !out.is_empty() {
                out[length] = *byte;
            }
            (length, part) = (length + 1, rest);
        }
        i += 1;
    }
    length
}

/// Declares a [`Param`](crate::param::Param): `STATIC = "name", default, range, mode, "about"`.
///
/// The calling crate has to have a `module!`.
///
/// # Examples
///
/// Root can change this one in `/sys/module/*/parameters/depth`, within its range.
///
/// ```
/// support::param!(DEPTH = "depth", 16, 1..=1024, 0o644, "The most requests that wait");
///
/// fn has_room(waiting: u32) -> bool {
///     waiting < DEPTH.get()
/// }
/// ```
#[macro_export]
#[expect(clippy::crate_in_macro_def, reason = "the caller's module is meant")]
macro_rules! param {
    ($vis:vis $item:ident = $name:literal, $default:expr, $range:expr, $mode:literal, $about:literal) => {
        #[doc = $about]
        $vis static $item: $crate::param::Param = $crate::param::Param::new($default, $range);

        const _: () = {
            $crate::param!(@join NAME = concat!($name, "\0"));
            $crate::param!(@join
                #[link_section = ".modinfo"]
                #[used(compiler)]
                MODINFO = concat!("parmtype=", $name, ":uint\0"),
                concat!("parm=", $name, ":", $about, "\0")
            );

            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam =
                $item.describe(&NAME, $mode);
        };
    };
    (@join $(#[$attribute:meta])* $item:ident = $($record:expr),+) => {
        $(#[$attribute])*
        static $item: [u8; $crate::param::join::<crate::LocalModule>(&[$($record),+], &mut [])] = {
            let mut bytes = [0; _];
            $crate::param::join::<crate::LocalModule>(&[$($record),+], &mut bytes);
            bytes
        };
    };
}
