//! Allocates SVM and USM. Where the vendor has no USM, it is built on SVM.

use std::ptr::null_mut;
use std::sync::Arc;

use super::dispatch_table::{as_list_pointer, require_function};
use super::vendor_context::VendorContext;
use crate::backend::{UnifiedKind, UnifiedRequest, UsmKind};
use crate::cl::*;
use crate::command::{Address, NativeHandle, Resource};
use crate::error::Result;
use crate::process;

/// Vendors may reject a larger alignment, so USM is padded instead.
const MAX_VENDOR_ALIGNMENT: cl_uint = 128;

struct Allocation {
    context: Arc<VendorContext>,
    address: Address,
    is_vendor_usm: bool,
}

pub fn allocate_unified(
    context: &Arc<VendorContext>,
    request: &UnifiedRequest,
) -> Result<Resource> {
    let alignment = match request.kind {
        UnifiedKind::Svm => request.alignment,
        UnifiedKind::Usm(_) => MAX_VENDOR_ALIGNMENT,
    };
    let padding = request.alignment.saturating_sub(alignment) as usize;
    let align_address =
        |address: Address| address.0.next_multiple_of(request.alignment.max(1) as usize);
    let request = &UnifiedRequest { size: request.size + padding, alignment, ..*request };
    let (address, is_vendor_usm) = match request.kind {
        UnifiedKind::Usm(kind) if context.has_usm() => {
            (allocate_usm(context, kind, request)?, true)
        }
        UnifiedKind::Svm => (allocate_svm(context, request.flags, request)?, false),
        UnifiedKind::DEVICE => (allocate_svm(context, CL_MEM_READ_WRITE, request)?, false),
        UnifiedKind::Usm(_) => {
            let has_atomics = context.device_quirks.iter().all(|quirks| quirks.has_svm_atomics);
            let flags = CL_MEM_READ_WRITE
                | CL_MEM_SVM_FINE_GRAIN_BUFFER
                | if has_atomics { CL_MEM_SVM_ATOMICS } else { 0 };
            (allocate_svm(context, flags, request)?, false)
        }
    };
    ensure!(
        !address.is_null(),
        CL_MEM_OBJECT_ALLOCATION_FAILURE,
        "the vendor cannot allocate {} bytes of kind {:?} with alignment {}",
        request.size,
        request.kind,
        request.alignment
    );
    context.pointers.write().insert(address, request.size, request.kind);
    let allocation = Allocation { context: context.clone(), address, is_vendor_usm };
    Ok(Resource::new(NativeHandle(align_address(address)), allocation))
}

fn allocate_svm(
    context: &VendorContext,
    flags: cl_svm_mem_flags,
    &UnifiedRequest { size, alignment, .. }: &UnifiedRequest,
) -> Result<Address> {
    let allocate = require_function(context.table.clSVMAlloc, "clSVMAlloc")?;
    // SAFETY: only a live handle and values are passed.
    Ok(Address::from_pointer(unsafe { allocate(context.handle.raw(), flags, size, alignment) }))
}

fn allocate_usm(
    context: &VendorContext,
    kind: UsmKind,
    &UnifiedRequest { flags, device, size, alignment, .. }: &UnifiedRequest,
) -> Result<Address> {
    let (table, raw) = (context.get_extension_table(), context.handle.raw());
    let device = device.map_or(null_mut(), |index| context.get_device_handle(index));
    let flags = if context.device_quirks[0].rejects_usm_placement() {
        flags & CL_MEM_ALLOC_WRITE_COMBINED_INTEL
    } else {
        flags
    };
    let properties = [CL_MEM_ALLOC_FLAGS_INTEL, flags, 0];
    let properties = as_list_pointer(if flags == 0 { &[] } else { &properties[..] });
    // SAFETY: the handles are live, and the properties are zero-terminated.
    let pointer = unsafe {
        match kind {
            UsmKind::Host => create!(table, clHostMemAllocINTEL(raw, properties, size, alignment)),
            UsmKind::Device => {
                create!(table, clDeviceMemAllocINTEL(raw, device, properties, size, alignment))
            }
            UsmKind::Shared => {
                create!(table, clSharedMemAllocINTEL(raw, device, properties, size, alignment))
            }
        }
    }?;
    Ok(Address::from_pointer(pointer))
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.context.pointers.write().remove(self.address);
        // During exit, the vendor may have destroyed its own state already.
        if process::is_exiting() {
            return;
        }
        let (raw, pointer) = (self.context.handle.raw(), self.address.as_pointer());
        // SAFETY: the pointer came from the matching allocator, and is freed once.
        unsafe {
            if self.is_vendor_usm {
                let _ = call!(self.context.get_extension_table(), clMemFreeINTEL(raw, pointer));
            } else if let Some(free) = self.context.table.clSVMFree {
                free(raw, pointer);
            }
        }
    }
}
