//! Typed wrappers for the application's pointers. Rust code cannot construct a non-null one: each
//! is a parameter of an entry point, whose caller keeps it valid until the call returns.

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::sync::Arc;

use crate::cl::*;
use crate::command::{Address, HostSpan};
use crate::error::Result;
use crate::info::Info;
use crate::objects::{HostData, Memory, Object, ObjectType, is_list_property};

/// A nullable handle that has not been validated. It may be of any type and from any driver.
#[repr(transparent)]
pub struct Handle<'a, O>(*const c_void, PhantomData<&'a O>);

impl<O> Clone for Handle<'_, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O> Copy for Handle<'_, O> {}

impl<'a, T: ObjectType> Handle<'a, Object<T>> {
    pub fn get(self) -> Result<&'a Object<T>> {
        self.get_optional()?
            .ok_or_else(|| error!(T::INVALID_HANDLE_ERROR, "the {} handle is NULL", T::NAME))
    }

    pub fn get_optional(self) -> Result<Option<&'a Object<T>>> {
        if self.0.is_null() {
            return Ok(None);
        }
        let (words, [dispatch, tag]) = (self.0.cast::<usize>(), Object::<T>::get_header_words());
        // SAFETY: every ICD handle starts with a dispatch table pointer. The tag is read only if
        // that pointer identifies a Clutch object.
        let is_valid = words.is_aligned() && unsafe { *words == dispatch && *words.add(1) == tag };
        ensure!(
            is_valid,
            T::INVALID_HANDLE_ERROR,
            "{:p} is not a valid Clutch {} handle",
            self.0,
            T::NAME
        );
        // SAFETY: the tag identifies a live `Object<T>`, which the caller keeps alive.
        Ok(Some(unsafe { &*self.0.cast() }))
    }

    /// Transfers one reference to the application and returns the raw handle.
    pub fn into_raw(object: Arc<Object<T>>) -> *mut c_void {
        if !object.is_reference_counted() {
            return Address(object.get_handle_address()).as_pointer();
        }
        object.increment_reference_count();
        Arc::into_raw(object).cast_mut().cast()
    }

    pub fn retain(self) -> Result<()> {
        Self::into_raw(self.get()?.to_arc());
        Ok(())
    }

    /// Releases one application reference.
    ///
    /// # Safety
    /// No reference obtained from a copy of this handle may be used afterwards, because the object
    /// may be destroyed.
    pub unsafe fn release(self) -> Result<()> {
        let object = self.get()?;
        if object.is_reference_counted() {
            let remaining_count = object.decrement_reference_count().ok_or_else(|| {
                error!(T::INVALID_HANDLE_ERROR, "the {} has already been released", T::NAME)
            })?;
            // SAFETY: each counted reference owns a strong count that `into_raw` leaked.
            let object = unsafe { Arc::from_raw(self.0.cast::<Object<T>>()) };
            if remaining_count == 0 {
                object.handle_last_release();
            }
        }
        Ok(())
    }
}

/// A nullable pointer to one input value.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct InPointer<T>(*const T);

impl<T: Copy> InPointer<T> {
    pub fn get_optional(self) -> Option<T> {
        // SAFETY: the pointer is valid for reads. Applications do not always align it.
        (!self.0.is_null()).then(|| unsafe { self.0.read_unaligned() })
    }

    pub fn get(self, parameter_name: &str) -> Result<T> {
        self.get_optional().ok_or_else(|| error!(CL_INVALID_VALUE, "{parameter_name} is NULL"))
    }
}

/// A nullable pointer to the origin within an image. It has three elements, or four if the image is
/// a mipmapped 3D image or 2D array.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct ImageOriginPointer(*const usize);

impl ImageOriginPointer {
    /// Returns the mip level of `image` that the origin selects, and the coordinates within it.
    pub fn resolve_level<'a>(
        self,
        image: &'a Memory,
        parameter_name: &str,
    ) -> Result<(&'a Memory, [usize; 3])> {
        let mut origin = InPointer::<[usize; 3]>(self.0.cast()).get(parameter_name)?;
        let level = match image.get_mip_level_axis() {
            None => 0,
            Some(axis @ ..3) => std::mem::take(&mut origin[axis]),
            Some(axis) => InPointer(self.0.wrapping_add(axis)).get(parameter_name)?,
        };
        Ok((image.get_mip_level(level)?, origin))
    }
}

/// A nullable pointer to one output value.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct OutPointer<T>(*mut T);

impl<T: Copy> OutPointer<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn is_requested(self) -> bool {
        !self.0.is_null()
    }

    pub fn set(self, value: T) {
        if self.is_requested() {
            // SAFETY: the pointer is valid for writes. Applications do not always align it.
            unsafe { self.0.write_unaligned(value) }
        }
    }
}

/// A nullable pointer to a C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct CStrPointer<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> CStrPointer<'a> {
    pub fn get_optional(self) -> Option<&'a CStr> {
        // SAFETY: the string is NUL-terminated.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }

    pub fn get(self, parameter_name: &str) -> Result<&'a CStr> {
        self.get_optional().ok_or_else(|| error!(CL_INVALID_VALUE, "{parameter_name} is NULL"))
    }
}

/// A nullable pointer to a zero-terminated property list.
#[repr(transparent)]
pub struct PropertiesPointer(*const cl_properties);

impl PropertiesPointer {
    /// Reads name-value pairs, including the terminator. A null pointer gives an empty list.
    pub fn read_pairs(&self, error_code: cl_int) -> Result<Vec<cl_properties>> {
        // SAFETY: any property list that is read as pairs ends at or before its terminator.
        unsafe { self.read_elements(error_code, |_| Ok(false)) }
    }

    /// Reads the properties of a semaphore or memory object, where some values are nested lists.
    /// Fails at a duplicate name, because the rest of the list may be malformed.
    ///
    /// # Safety
    /// The value of each name for which [`is_list_property`] is true must be a zero-terminated
    /// list. In a list of plain pairs, such a name would cause a read past the terminator.
    pub unsafe fn read_with_nested_lists(&self) -> Result<Vec<cl_properties>> {
        let mut seen_names = Vec::new();
        let check_name = |name| {
            ensure!(
                !seen_names.contains(&name),
                CL_INVALID_PROPERTY,
                "duplicate property {name:#x}"
            );
            seen_names.push(name);
            Ok(is_list_property(name))
        };
        // SAFETY: guaranteed by the caller.
        unsafe { self.read_elements(CL_INVALID_PROPERTY, check_name) }
    }

    /// # Safety
    /// `is_list_property` may return true only for a name whose value is a zero-terminated list.
    unsafe fn read_elements(
        &self,
        error_code: cl_int,
        mut is_list_property: impl FnMut(cl_properties) -> Result<bool>,
    ) -> Result<Vec<cl_properties>> {
        /// Far exceeds the number of property names and devices.
        const MAX_ELEMENT_COUNT: usize = 256;
        let mut elements = Vec::new();
        let mut read_next = || {
            ensure!(
                elements.len() < MAX_ELEMENT_COUNT,
                error_code,
                "the property list has no terminator within {MAX_ELEMENT_COUNT} elements"
            );
            // SAFETY: nothing past the terminator is read.
            let element = unsafe { self.0.add(elements.len()).read_unaligned() };
            elements.push(element);
            Ok(element)
        };
        while !self.0.is_null() {
            let name = read_next()?;
            if name == 0 {
                break;
            }
            let is_list = is_list_property(name)?;
            while read_next()? != 0 && is_list {}
        }
        Ok(elements)
    }
}

/// A nullable pointer to host memory whose size is determined by the call's other arguments.
#[repr(transparent)]
pub struct HostPointer(*mut c_void);

impl HostPointer {
    /// Returns a span from this pointer to the end of the address space, or `None` if it is null.
    ///
    /// # Safety
    /// - The consumer must narrow the span to the range that the entry point's other arguments
    ///   describe before it accesses any byte.
    /// - That range must stay valid, and free of conflicting accesses, until the command completes
    ///   or the memory object that retains it is destroyed. OpenCL requires this of applications.
    pub unsafe fn to_host_data(&self) -> HostData {
        let start = Address::from_pointer(self.0);
        // SAFETY: the caller guarantees that every byte that is accessed is valid.
        HostData((!start.is_null()).then(|| unsafe { HostSpan::new(start, usize::MAX - start.0) }))
    }
}

/// Converts a pointer and a length to a slice. A null pointer gives an empty slice.
///
/// # Safety
/// `pointer` is null, or is aligned and points to `len` values that are valid for `'a`.
pub unsafe fn to_slice<'a, T>(pointer: *const T, len: usize) -> &'a [T] {
    if pointer.is_null() || len == 0 {
        &[]
    } else {
        // SAFETY: guaranteed by the caller.
        unsafe { std::slice::from_raw_parts(pointer, len) }
    }
}

/// Like [`to_slice`], but fails with `error_code` unless `pointer` is null exactly when `len` is 0.
///
/// # Safety
/// Same as [`to_slice`].
pub unsafe fn to_checked_slice<'a, T>(
    parameter_name: &str,
    pointer: *const T,
    len: cl_uint,
    error_code: cl_int,
) -> Result<&'a [T]> {
    ensure!(
        pointer.is_null() == (len == 0),
        error_code,
        "{parameter_name} {pointer:p} must be NULL if and only if its length {len} is 0"
    );
    // SAFETY: guaranteed by the caller.
    Ok(unsafe { to_slice(pointer, len as usize) })
}

/// Validates an array of handles with [`to_checked_slice`], and returns their objects.
///
/// # Safety
/// Same as [`to_slice`].
pub unsafe fn resolve_handles<'a, T: ObjectType>(
    parameter_name: &str,
    handles: *const Handle<'a, Object<T>>,
    len: cl_uint,
) -> Result<Vec<&'a Object<T>>> {
    // SAFETY: guaranteed by the caller.
    unsafe { to_checked_slice(parameter_name, handles, len, CL_INVALID_VALUE) }?
        .iter()
        .map(|handle| handle.get())
        .collect()
}

/// Like [`resolve_handles`], but rejects an empty array.
///
/// # Safety
/// Same as [`to_slice`].
pub unsafe fn resolve_nonempty_handles<'a, T: ObjectType>(
    parameter_name: &str,
    handles: *const Handle<'a, Object<T>>,
    len: cl_uint,
) -> Result<Vec<&'a Object<T>>> {
    ensure!(len > 0, CL_INVALID_VALUE, "{parameter_name} must have at least one {}", T::NAME);
    // SAFETY: guaranteed by the caller.
    unsafe { resolve_handles(parameter_name, handles, len) }
}

/// A nullable output array, with a nullable output for the number of available elements.
pub struct OutArray<T> {
    elements: *mut T,
    capacity: usize,
    count_ret: OutPointer<cl_uint>,
}

impl<T> OutArray<T> {
    /// # Safety
    /// `elements` is null or valid for writes of `capacity` values while the result is in use.
    pub unsafe fn new(capacity: cl_uint, elements: *mut T, count_ret: OutPointer<cl_uint>) -> Self {
        Self { elements, capacity: capacity as usize, count_ret }
    }

    /// Checks the output parameters as `clGetPlatformIDs` and `clGetDeviceIDs` specify.
    pub fn check_outputs(&self) -> Result<()> {
        let is_valid =
            if self.elements.is_null() { self.count_ret.is_requested() } else { self.capacity > 0 };
        ensure!(
            is_valid,
            CL_INVALID_VALUE,
            "num_entries is 0 with a non-NULL array, or both outputs are NULL"
        );
        Ok(())
    }

    pub fn check_capacity(&self, required_count: usize) -> Result<()> {
        ensure!(
            self.elements.is_null() || self.capacity >= required_count,
            CL_INVALID_VALUE,
            "the output array's capacity {} is less than the required {required_count} elements",
            self.capacity
        );
        Ok(())
    }

    /// Reports the length of `values`, and consumes and writes at most `capacity` of them.
    pub fn write_elements(self, values: impl ExactSizeIterator<Item = T>) {
        self.count_ret.set(values.len() as cl_uint);
        for (index, element) in
            values.take(if self.elements.is_null() { 0 } else { self.capacity }).enumerate()
        {
            // SAFETY: `index` is less than `capacity`.
            unsafe { self.elements.add(index).write_unaligned(element) };
        }
    }
}

/// The output parameters of a `clGet…Info` query.
pub struct InfoWriter {
    param_value_size: usize,
    param_value: *mut c_void,
    param_value_size_ret: OutPointer<usize>,
}

impl InfoWriter {
    /// # Safety
    /// `param_value` is null or valid for writes of `param_value_size` bytes while the result is in
    /// use.
    pub unsafe fn new(
        param_value_size: usize,
        param_value: *mut c_void,
        param_value_size_ret: OutPointer<usize>,
    ) -> Self {
        Self { param_value_size, param_value, param_value_size_ret }
    }

    /// Checks that `param_value` can hold `required_size` bytes, and writes `param_value_size_ret`.
    pub fn report_size(&self, required_size: usize) -> Result<()> {
        ensure!(
            self.param_value.is_null() || self.param_value_size >= required_size,
            CL_INVALID_VALUE,
            "param_value_size {} is less than the required {required_size} bytes",
            self.param_value_size
        );
        self.param_value_size_ret.set(required_size);
        Ok(())
    }

    pub fn write_info(self, Info(bytes): &Info) -> Result<()> {
        self.report_size(bytes.len())?;
        if !self.param_value.is_null() {
            // SAFETY: `report_size` checked that `param_value` can hold `bytes`.
            unsafe { bytes.as_ptr().copy_to_nonoverlapping(self.param_value.cast(), bytes.len()) };
        }
        Ok(())
    }
}

/// A callback that receives an object handle and `user_data`.
pub type ObjectCallback = unsafe extern "C" fn(*mut c_void, *mut c_void);

pub fn require_callback<F>(pfn_notify: Option<F>) -> Result<F> {
    pfn_notify.ok_or_else(|| error!(CL_INVALID_VALUE, "pfn_notify is NULL"))
}

/// Binds `callback` to its arguments. `object` may be destroyed before the result is called.
///
/// # Safety
/// The application must have registered `callback` for `object` and `user_data`, so that it can be
/// called with them once, on any thread.
pub unsafe fn bind_callback<T: ObjectType>(
    callback: ObjectCallback,
    object: &Object<T>,
    user_data: Address,
) -> Box<dyn FnOnce() + Send> {
    let handle = Address(object.get_handle_address());
    // SAFETY: guaranteed by the caller.
    Box::new(move || unsafe { callback(handle.as_pointer(), user_data.as_pointer()) })
}

pub fn check_user_data(has_callback: bool, user_data: Address) -> Result<()> {
    ensure!(
        has_callback || user_data.is_null(),
        CL_INVALID_VALUE,
        "user_data {:#x} is not NULL, but pfn_notify is NULL",
        user_data.0
    );
    Ok(())
}
