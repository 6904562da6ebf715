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
    pub const fn describe(&'static self, name: &'static str, mode: u16) -> KernelParam {
        assert!(matches!(name.as_bytes(), [.., 0]));
        KernelParam::new(bindings::kernel_param {
            name: name.as_ptr(),
            mod_: &raw mut bindings::__this_module,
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
        // SAFETY: By this function's requirements. Without `KERNEL_PARAM_OPS_FL_NOARG` the core
        // never passes a null `text`.
        let (this, text) = unsafe {
            let this = &*(*param).__bindgen_anon_1.arg.cast::<Self>();
            (this, CStr::from_char_ptr(text))
        };
        let value = text.to_str().ok().and_then(|t| t.trim().parse().ok());
        match value.filter(|value| this.range.contains(value)) {
            Some(value) => {
                this.value.store(value, Relaxed);
                0
            }
            None => EINVAL.to_errno(),
        }
    }
}

/// Declares a [`Param`](crate::param::Param): `STATIC = "name", default, range, mode, "about"`.
#[macro_export]
macro_rules! param {
    ($item:ident = $name:literal, $default:expr, $range:expr, $mode:literal, $about:literal) => {
        #[doc = $about]
        static $item: $crate::param::Param = $crate::param::Param::new($default, $range);

        const _: () = {
            const INFO: &str =
                concat!("parmtype=", $name, ":uint\0parm=", $name, ":", $about, "\0");

            // The compiler evaluates this, so it cannot panic in the kernel.
            #[link_section = ".modinfo"]
            #[used(compiler)]
            static MODINFO: [u8; INFO.len()] = *INFO.as_bytes().first_chunk().unwrap();

            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam =
                $item.describe(concat!($name, "\0"), $mode);
        };
    };
}
