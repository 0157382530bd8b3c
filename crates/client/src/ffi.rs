//! The calling conventions that all of OpenCL shares: codes, lists, queries, handles and callbacks.

use std::ffi::{CString, c_void};
use std::ptr;

use bytemuck::Pod;

use crate::sys::{CL_SUCCESS, cl_int, cl_uint};
use crate::{Error, Result};

/// The loader's entry points.
///
/// # Safety
/// `cl3` declares them safe, but each needs the arguments that the specification requires.
#[inline]
pub unsafe fn loader() -> Result<&'static cl3::OpenCl> {
    match cl3::load_library() {
        Ok(library) => Ok(library),
        Err(error) => Err(Error::NoLoader(error.to_string())),
    }
}

/// Turns the code that `call` returned into a result.
#[inline]
pub fn check_status(call: &'static str, code: cl_int) -> Result<()> {
    match code {
        CL_SUCCESS => Ok(()),
        code => Err(Error::Call { call, code }),
    }
}

/// Runs a function that reports through an `errcode_ret` pointer.
#[inline]
pub fn create<T>(call: &'static str, run: impl FnOnce(*mut cl_int) -> Result<T>) -> Result<T> {
    let mut code = CL_SUCCESS;
    let created = run(&mut code)?;
    check_status(call, code).map(|()| created)
}

/// Calls a core entry point and returns what it returned. Needs an `unsafe` block.
#[macro_export]
macro_rules! raw_call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::loader().and_then(|loader| match loader.$name($($argument),*) {
            Some(returned) => Ok(returned),
            None => Err($crate::Error::Unavailable(stringify!($name))),
        })
    };
}

/// Calls a core entry point that returns a code: `unsafe { call!(clFlush(queue.raw())) }`.
#[macro_export]
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::raw_call!($name($($argument),*))
            .and_then(|code| $crate::check_status(stringify!($name), code))
    };
}

/// Like [`call!`], for an entry point whose last parameter is `errcode_ret`; leave that one out.
#[macro_export]
macro_rules! create {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::create(stringify!($name), |code| $crate::raw_call!($name($($argument,)* code)))
    };
}

/// An object that supports `clGet*Info`. Read handles as `usize`.
pub trait Info {
    /// The query with the C API's parameters.
    ///
    /// # Safety
    /// `value` is null or is valid for writing `size` bytes, and `size_ret` is null or writable.
    unsafe fn query(
        &self,
        name: cl_uint,
        size: usize,
        value: *mut c_void,
        size_ret: *mut usize,
    ) -> Result<()>;

    fn get_info<T: Pod>(&self, name: cl_uint) -> Result<T> {
        let mut value = T::zeroed();
        let destination = ptr::from_mut(&mut value).cast();
        // SAFETY: `value` has the stated size, and any bytes are a valid `T`.
        unsafe { self.query(name, size_of::<T>(), destination, ptr::null_mut()) }?;
        Ok(value)
    }

    fn get_info_vec<T: Pod>(&self, name: cl_uint) -> Result<Vec<T>> {
        let mut size = 0;
        // SAFETY: only the size is written.
        unsafe { self.query(name, 0, ptr::null_mut(), &mut size) }?;
        let mut values = vec![T::zeroed(); size.div_ceil(size_of::<T>())];
        if size > 0 {
            // SAFETY: `values` holds at least `size` bytes.
            unsafe { self.query(name, size, values.as_mut_ptr().cast(), ptr::null_mut()) }?;
        }
        Ok(values)
    }

    fn get_info_string(&self, name: cl_uint) -> Result<String> {
        self.get_info_vec(name).map(|bytes| decode_string(&bytes))
    }
}

/// The text before the first NUL.
pub(crate) fn decode_string(bytes: &[u8]) -> String {
    let end = bytes.iter().position(|&byte| byte == 0);
    String::from_utf8_lossy(&bytes[..end.unwrap_or(bytes.len())]).into_owned()
}

pub(crate) fn to_c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Nul(text.to_owned()))
}

/// A list as OpenCL takes it: a count, and a pointer that is null when the count is zero.
#[inline]
pub(crate) fn to_raw_list<T>(items: &[T]) -> (cl_uint, *const T) {
    match items {
        [] => (0, ptr::null()),
        _ => (items.len() as cl_uint, items.as_ptr()),
    }
}

/// Passes `callback` to `register` as user data, which [`take_callback`] consumes.
pub(crate) fn register_callback<F>(
    callback: F,
    register: impl FnOnce(*mut c_void) -> Result<()>,
) -> Result<()> {
    let data = Box::into_raw(Box::new(callback)).cast();
    // SAFETY: the callback never runs if registration fails, so this function still owns the box.
    register(data).inspect_err(|_| drop(unsafe { take_callback::<F>(data) }))
}

/// # Safety
/// `data` came from [`register_callback`] with the same `F`, and is taken once.
pub(crate) unsafe fn take_callback<F>(data: *mut c_void) -> F {
    // SAFETY: the caller upholds this function's safety contract.
    *unsafe { Box::from_raw(data.cast()) }
}

/// The destructor callback of contexts and memory objects.
pub(crate) unsafe extern "C" fn invoke_destructor_callback<F: FnOnce()>(
    _: *mut c_void,
    data: *mut c_void,
) {
    // SAFETY: registered with the data of `register_callback`, and a destructor callback is called
    // once.
    let callback = unsafe { take_callback::<F>(data) };
    callback();
}

/// Implements [`Info`] by a query whose leading arguments are the given expressions.
macro_rules! impl_info {
    ($type:ty, |$this:ident| $query:ident($($leading:expr),+)) => {
        impl $crate::Info for $type {
            unsafe fn query(
                &self,
                name: $crate::sys::cl_uint,
                size: usize,
                value: *mut std::ffi::c_void,
                size_ret: *mut usize,
            ) -> $crate::Result<()> {
                let $this = self;
                // SAFETY: the handles are live, and the caller guarantees that the pointers are
                // valid.
                unsafe { $crate::call!($query($($leading),+, name, size, value, size_ret)) }
            }
        }
    };
}

/// Declares a wrapper of a handle; with `retain` and `release`, one that owns a reference.
macro_rules! define_handle {
    ($(#[$attribute:meta])* $name:ident, $query:ident) => {
        $(#[$attribute])*
        #[derive(Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(*mut std::ffi::c_void);

        // SAFETY: OpenCL objects have no thread affinity.
        unsafe impl Send for $name {}

        impl $name {
            #[inline]
            pub fn raw(&self) -> *mut std::ffi::c_void {
                self.0
            }

            /// # Safety
            /// `raw` is a live handle of this kind. One reference to it passes to the result.
            #[inline]
            pub unsafe fn from_raw(raw: *mut std::ffi::c_void) -> Self {
                Self(raw)
            }
        }

        $crate::ffi::impl_info!($name, |this| $query(this.0));
    };
    ($(#[$attribute:meta])* $name:ident, $query:ident, $retain:ident, $release:ident) => {
        $crate::ffi::define_handle!($(#[$attribute])* $name, $query);

        impl Clone for $name {
            fn clone(&self) -> Self {
                // SAFETY: `self` holds a reference.
                unsafe { $crate::call!($retain(self.0)) }.expect("a live object can be retained");
                Self(self.0)
            }
        }

        impl Drop for $name {
            #[inline]
            fn drop(&mut self) {
                // SAFETY: releases the reference that `self` holds.
                let _ = unsafe { $crate::call!($release(self.0)) };
            }
        }
    };
}

/// Marks objects on which every OpenCL call is thread-safe: all but kernels.
macro_rules! impl_sync {
    ($($name:ident),+) => {$(
        // SAFETY: the specification makes every call on this kind of object thread-safe.
        unsafe impl Sync for $name {}
    )+};
}

pub(crate) use {define_handle, impl_info, impl_sync};
