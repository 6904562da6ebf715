// SPDX-License-Identifier: GPL-2.0

//! Text files in procfs.
//!
//! Unlike debugfs, procfs is always mounted, works under lockdown, and lets a module go while its
//! files are open.
//!
//! C header: [`include/linux/proc_fs.h`](srctree/include/linux/proc_fs.h)

use crate::{access, bindings, text::Text, with_class, MaySleep};
use core::ptr::{self, NonNull};
use kernel::{
    error::from_result,
    prelude::*,
    sync::{Arc, Mutex},
    uaccess::UserSlice,
};

/// The most bytes of one write that [`File::write`] gets to see.
pub const MAX_WRITE: usize = 128;

/// A file whose text is made a piece at a time, as it is read. It cannot seek.
pub trait File: Send + Sync + 'static {
    /// The most bytes that one call of [`File::read`] produces.
    const PIECE: usize;

    /// The place of one open file in the text.
    type Cursor: Send + Unpin;

    /// Returns a cursor at the start.
    fn open(&self) -> Result<Self::Cursor>;

    /// Puts the next piece into the empty `text`; nothing at the end.
    fn read(&self, cursor: &mut Self::Cursor, text: &mut Text, sleep: &MaySleep) -> Result;

    /// Acts on the first [`MAX_WRITE`] bytes of a write.
    fn write(&self, _cursor: &mut Self::Cursor, _bytes: &[u8], _: &MaySleep) -> Result {
        Err(EPERM)
    }

    /// Called before the file is removed, which waits for every call: wake those that sleep.
    fn closing(&self) {}
}

/// Where a file goes.
#[derive(Clone, Copy)]
pub enum Place {
    /// A path under `/proc`.
    Root(&'static CStr),
    /// A name in the initial namespace's `/proc/net`.
    Net(&'static CStr),
}

/// One open file.
struct Reader<T: File> {
    cursor: T::Cursor,
    text: Text,
    /// How much of `text` has been read.
    offset: usize,
}

/// A registered [`File`]. Dropping it removes the file, even if it is open.
///
/// # Invariants
///
/// `raw` is a live entry whose data points to `*file`. The `private_data` of each of its open
/// files is a leaked, pinned `KBox<Mutex<Reader<T>>>`.
///
/// # Examples
///
/// A file with one line for each online CPU.
///
/// ```
/// use core::fmt::Write;
/// use kernel::{prelude::*, sync::Arc};
/// use support::{
///     host,
///     procfs::{Entry, File, Place},
///     text::Text,
///     MaySleep,
/// };
///
/// struct Cpus;
///
/// impl File for Cpus {
///     const PIECE: usize = 512;
///
///     /// How many lines have been read.
///     type Cursor = usize;
///
///     fn open(&self) -> Result<usize> {
///         Ok(0)
///     }
///
///     fn read(&self, line: &mut usize, text: &mut Text, _: &MaySleep) -> Result {
///         if let Some(cpu) = host::cpus().nth(*line) {
///             writeln!(text, "{} {}", cpu.number, cpu.model)?;
///             *line = line.saturating_add(1);
///         }
///         Ok(())
///     }
/// }
///
/// fn create() -> Result<Entry<Cpus>> {
///     Entry::new(Place::Root(c"driver/cpus"), 0o444, Arc::new(Cpus, GFP_KERNEL)?)
/// }
/// ```
pub struct Entry<T: File> {
    raw: NonNull<bindings::proc_dir_entry>,
    file: Arc<T>,
}

// SAFETY: Any thread may remove an entry, and `T` is `Send` and `Sync`.
unsafe impl<T: File> Send for Entry<T> {}
// SAFETY: There are no methods on `&self`.
unsafe impl<T: File> Sync for Entry<T> {}

impl<T: File> Entry<T> {
    const OPS: &'static bindings::proc_ops = &bindings::proc_ops {
        proc_open: Some(Self::open),
        proc_read: Some(Self::read),
        proc_write: Some(Self::write),
        proc_release: Some(Self::release),
        // SAFETY: The other fields are flags and optional functions.
        ..unsafe { core::mem::zeroed() }
    };

    /// Creates the file, owned by root. Whatever `mode` says, containers cannot use it.
    pub fn new(place: Place, mode: u16, file: Arc<T>) -> Result<Self> {
        let (parent, name) = match place {
            Place::Root(path) => (ptr::null_mut(), path),
            // SAFETY: The function has no preconditions.
            Place::Net(name) => (unsafe { bindings::rdma_helper_proc_net() }, name),
        };
        let data = Arc::as_ptr(&file).cast_mut().cast();
        // SAFETY: The name is copied, `OPS` is static, and `drop` removes the entry before `file`.
        let raw = unsafe {
            bindings::proc_create_data(name.as_char_ptr(), mode, parent, Self::OPS, data)
        };
        // INVARIANT: The entry was just created with that data.
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        Ok(Self { raw, file })
    }

    /// # Safety
    ///
    /// `raw` is an open file of an `Entry<T>`, and `'a` ends with the present operation.
    unsafe fn parts<'a>(raw: *mut bindings::file) -> (&'a T, &'a Mutex<Reader<T>>) {
        // SAFETY: `new` made the `T` the entry's data, and `open` made the reader the
        // `private_data` of `raw`. Both are freed only after the operations that are under way.
        unsafe {
            let file = bindings::rdma_helper_pde_data((*raw).f_inode);
            (&*file.cast(), &*(*raw).private_data.cast())
        }
    }

    /// # Safety
    ///
    /// Only for `proc_ops::proc_open`.
    unsafe extern "C" fn open(inode: *mut bindings::inode, raw: *mut bindings::file) -> c_int {
        from_result(|| {
            access::check_open()?;
            // SAFETY: `new` made the `T` the data of `inode`'s entry, and `Entry` keeps it until
            // removal has waited for this call.
            let file: &T = unsafe { &*bindings::rdma_helper_pde_data(inode).cast() };
            let reader = Reader::<T> {
                cursor: file.open()?,
                text: Text::with_capacity(T::PIECE)?,
                offset: 0,
            };
            let reader = KBox::pin_init(with_class!(Mutex, reader), GFP_KERNEL)?;
            // SAFETY: `raw` is ours during `open`. The mutex is not moved before `release`.
            // INVARIANT: Sets `private_data`.
            unsafe {
                (*raw).private_data = KBox::into_raw(Pin::into_inner_unchecked(reader)).cast();
                Ok(kernel::bindings::nonseekable_open(inode, raw))
            }
        })
    }

    /// # Safety
    ///
    /// Only for `proc_ops::proc_read`.
    unsafe extern "C" fn read(
        raw: *mut bindings::file,
        buffer: *mut c_char,
        length: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: `raw` is open for the duration of the call.
        let (file, reader) = unsafe { Self::parts(raw) };
        from_result(|| {
            // SAFETY: The VFS keeps `raw` open during a read.
            unsafe { access::check_use(raw, false) }?;
            let mut guard = reader.lock();
            let reader = &mut *guard;
            if reader.offset >= reader.text.as_bytes().len() {
                reader.text.clear();
                reader.offset = 0;
                // SAFETY: procfs calls this from the `read` system call, with no spinlock held.
                let sleep = unsafe { MaySleep::assume() };
                file.read(&mut reader.cursor, &mut reader.text, &sleep)
                    .inspect_err(|_| reader.text.clear())?;
            }
            let mut user = UserSlice::new(UserPtr::from_ptr(buffer.cast()), length).writer();
            let copied = user.write_slice_partial(reader.text.as_bytes(), reader.offset)?;
            reader.offset = reader.offset.saturating_add(copied);
            Ok(copied as isize)
        })
    }

    /// # Safety
    ///
    /// Only for `proc_ops::proc_write`.
    unsafe extern "C" fn write(
        raw: *mut bindings::file,
        buffer: *const c_char,
        length: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: `raw` is open for the duration of the call.
        let (file, reader) = unsafe { Self::parts(raw) };
        from_result(|| {
            // SAFETY: The VFS keeps `raw` open during a write.
            unsafe { access::check_use(raw, true) }?;
            let mut bytes = [0; MAX_WRITE];
            let mut user = UserSlice::new(UserPtr::from_addr(buffer.addr()), length).reader();
            let copied = user.read_slice_partial(&mut bytes, 0)?;
            let bytes = bytes.get(..copied).ok_or(EINVAL)?;
            let mut reader = reader.lock();
            reader.text.clear();
            // SAFETY: procfs calls this from the `write` system call, with no spinlock held.
            file.write(&mut reader.cursor, bytes, &unsafe { MaySleep::assume() })?;
            Ok(length as isize)
        })
    }

    /// # Safety
    ///
    /// Only for `proc_ops::proc_release`.
    unsafe extern "C" fn release(_: *mut bindings::inode, raw: *mut bindings::file) -> c_int {
        // SAFETY: `private_data` is the box from `open`, and no operation follows this one.
        drop(unsafe { KBox::from_raw((*raw).private_data.cast::<Mutex<Reader<T>>>()) });
        0
    }
}

impl<T: File> Drop for Entry<T> {
    fn drop(&mut self) {
        self.file.closing();
        // SAFETY: `new` created `raw`, and only this removes it. The call waits for operations, and
        // releases open files.
        unsafe { bindings::proc_remove(self.raw.as_ptr()) }
    }
}
