//! A library to preload. While the file that `FULL_DISK` names exists, no other file can grow.
//!
//! Each refusal makes the folder that `FULL_DISK_HIT` names. Mounting a small disk would need root.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{IoSlice, Seek};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::path::Path;

const ENOSPC: c_int = 28;
const F_GETFL: c_int = 3;
const O_APPEND: c_int = 0o2000;
const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const std::ffi::c_char) -> *const c_void;
    fn fcntl(file: c_int, command: c_int, ...) -> c_int;
    fn __errno_location() -> *mut c_int;
}

/// With no offset, the write is at the file's own position. Standard streams are spared, since they hold the logs.
fn is_refused(descriptor: c_int, offset: Option<i64>, bytes: usize) -> bool {
    // SAFETY: errno is this thread's, and the file is never closed here.
    let (errno, before) = unsafe { (__errno_location(), *__errno_location()) };
    let grows = || {
        let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        let length = file.metadata().ok().filter(|about| about.is_file())?.len();
        let is_appended = unsafe { fcntl(descriptor, F_GETFL) } & O_APPEND != 0;
        let start = offset.map(|offset| offset as u64).or_else(|| file.stream_position().ok())?;
        Some(is_appended || start + bytes as u64 > length)
    };
    let is_full = || std::env::var_os("FULL_DISK").is_some_and(|flag| Path::new(&flag).exists());
    let is_refused = descriptor > 2 && grows() == Some(true) && is_full();
    if is_refused {
        let _ = std::env::var_os("FULL_DISK_HIT").map(std::fs::create_dir);
    }
    unsafe { *errno = if is_refused { ENOSPC } else { before } };
    is_refused
}

fn total(parts: *const IoSlice<'_>, count: c_int) -> usize {
    // SAFETY: the caller passed this many `iovec`s, whose layout is that of `IoSlice`.
    (0..count as usize).map(|index| unsafe { &*parts.add(index) }.len()).sum()
}

macro_rules! guard {
    ($($name:ident)+, $parameters:tt -> $output:ty, $refused:expr, $refusal:expr) => {
        $(guard!(@one $name $parameters $output, $refused, $refusal);)+
    };
    (@one $name:ident ($($parameter:ident: $of:ty),+) $output:ty, $refused:expr, $refusal:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $of),+) -> $output {
            let name = CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap_or_default();
            // SAFETY: the next function of this name is the C library's, which has this signature.
            let next: extern "C" fn($($of),+) -> $output = unsafe { std::mem::transmute(dlsym(RTLD_NEXT, name.as_ptr())) };
            if $refused { $refusal } else { next($($parameter),+) }
        }
    };
}

guard!(write, (file: c_int, data: *const c_void, bytes: usize) -> isize, is_refused(file, None, bytes), -1);
guard!(pwrite pwrite64, (file: c_int, data: *const c_void, bytes: usize, at: i64) -> isize,
    is_refused(file, Some(at), bytes), -1);
guard!(writev, (file: c_int, parts: *const IoSlice<'_>, count: c_int) -> isize,
    is_refused(file, None, total(parts, count)), -1);
guard!(pwritev pwritev64, (file: c_int, parts: *const IoSlice<'_>, count: c_int, at: i64) -> isize,
    is_refused(file, Some(at), total(parts, count)), -1);
guard!(posix_fallocate posix_fallocate64, (file: c_int, at: i64, bytes: i64) -> c_int,
    is_refused(file, Some(at), bytes as usize), ENOSPC);
