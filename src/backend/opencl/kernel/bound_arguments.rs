//! A vendor's kernel object, which caches its arguments so that unchanged ones are not set again.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use crate::backend::opencl::dispatch_table::OwnedHandle;
use crate::backend::opencl::vendor_context::{VendorContext, VendorObject};
use crate::cl::*;
use crate::command::{Arg, NativeHandle, Resource, Value};
use crate::error::Result;

pub struct KernelInstance {
    handle: OwnedHandle,
    context: Arc<VendorContext>,
    /// `None` where the vendor's value is unknown.
    arguments: Vec<Option<ArgumentKey>>,
}

/// Identifies an argument without keeping it alive.
#[derive(PartialEq)]
enum ArgumentKey {
    Value([u8; 16], u8),
    Local(usize),
    /// The ID too, because a vendor can reuse the handle of a released object.
    Object(u64, NativeHandle),
}

impl ArgumentKey {
    fn from_arg(arg: &Arg) -> Option<Self> {
        let from_resource = |resource: &Resource| Self::Object(resource.id, resource.handle());
        match arg {
            &Arg::Value(Value::Small { bytes, len }) => Some(Self::Value(bytes, len)),
            &Arg::Local(size) => Some(Self::Local(size)),
            Arg::Memory(memory) => Some(from_resource(&memory.resource)),
            Arg::Sampler(resource) | Arg::Queue(resource) => Some(from_resource(resource)),
            Arg::Value(Value::Large(_)) | Arg::NullBuffer | Arg::Svm(_) => None,
        }
    }
}

impl KernelInstance {
    pub fn new(program: &VendorObject, name: &CStr) -> Result<Self> {
        let table = program.table();
        // SAFETY: the program is live, and `name` is NUL-terminated.
        let handle = unsafe {
            create!(table, clCreateKernel(program.raw(), name.as_ptr()) => clReleaseKernel)
        }?;
        Ok(Self { handle, context: program.context.clone(), arguments: Vec::new() })
    }

    pub fn raw(&self) -> cl_kernel {
        self.handle.raw()
    }

    pub fn set_args(&mut self, args: &[Arg]) -> Result<()> {
        args.iter().enumerate().try_for_each(|(index, arg)| self.set_arg(index, arg))
    }

    pub fn set_arg(&mut self, index: usize, arg: &Arg) -> Result<()> {
        if self.arguments.len() <= index {
            self.arguments.resize_with(index + 1, || None);
        }
        let key = ArgumentKey::from_arg(arg);
        if key.is_none() || self.arguments[index] != key {
            self.arguments[index] = None;
            self.set_vendor_arg(index as cl_uint, arg)?;
            self.arguments[index] = key;
        }
        Ok(())
    }

    fn set_vendor_arg(&self, index: cl_uint, arg: &Arg) -> Result<()> {
        let (table, kernel) = (self.context.table, self.raw());
        // SAFETY: each value is a slice with its length, or a handle that `arg` keeps alive.
        unsafe {
            let set_bytes = |size, value: *const c_void| {
                call!(table, clSetKernelArg(kernel, index, size, value))
            };
            let set_handle =
                |handle: *mut c_void| set_bytes(size_of_val(&handle), (&raw const handle).cast());
            match arg {
                Arg::Value(value) => {
                    set_bytes(value.as_bytes().len(), value.as_bytes().as_ptr().cast())
                }
                Arg::Local(size) => set_bytes(*size, null()),
                Arg::Memory(memory) => set_handle(memory.resource.handle().as_pointer()),
                Arg::NullBuffer => set_handle(null_mut()),
                Arg::Sampler(resource) | Arg::Queue(resource) => {
                    set_handle(resource.handle().as_pointer())
                }
                Arg::Svm(address) if self.context.is_vendor_usm(*address) => call!(
                    self.context.get_extension_table(),
                    clSetKernelArgMemPointerINTEL(kernel, index, address.as_pointer())
                ),
                Arg::Svm(address) => {
                    call!(table, clSetKernelArgSVMPointer(kernel, index, address.as_pointer()))
                }
            }
        }
    }
}
