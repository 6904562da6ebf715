// SPDX-License-Identifier: GPL-2.0

//! The `kernel` crate's initialisers of locks and work items, made fit for generic code.
//!
//! There they have one lock class, but a copy of its name in each crate that instantiates the code.
//! Built in, several do, and lockdep warns of a class whose name has two addresses.

/// Returns the name of the calling line, always at the same address.
macro_rules! class_name {
    () => {{
        #[inline(never)]
        fn name() -> &'static ::kernel::str::CStr {
            ::kernel::optional_name!()
        }
        name()
    }};
}

/// Calls `$type::new` with any value, and then a name and a lock class of this line's own.
macro_rules! with_class {
    ($type:ident $(, $value:expr)?) => {
        $type::new($($value,)? $crate::lock::class_name!(), ::kernel::static_lock_class!())
    };
}

pub(crate) use {class_name, with_class};
