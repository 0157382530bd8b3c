//! Passes a launch's execution info to the vendor.

use super::bound_arguments::KernelInstance;
use crate::backend::opencl::pointer_table::PointerTable;
use crate::backend::opencl::quirks::DeviceQuirks;
use crate::backend::opencl::vendor_context::VendorContext;
use crate::backend::{UnifiedKind, UsmKind};
use crate::cl::*;
use crate::command::{Address, ExecInfo};
use crate::error::Result;
use crate::info::Info;

/// `kernel` must have no execution info yet.
pub fn set_exec_info(
    context: &VendorContext,
    quirks: DeviceQuirks,
    pointers: &PointerTable,
    kernel: &KernelInstance,
    exec_info: &ExecInfo,
) -> Result<()> {
    let set_info = |name, value: Info| {
        // SAFETY: the value is a slice with its length.
        unsafe {
            call!(
                context.table,
                clSetKernelExecInfo(kernel.raw(), name, value.0.len(), value.0.as_ptr().cast())
            )
        }
    };
    let set_list = |name, list: &[Address]| match list {
        [] => Ok(()),
        _ => set_info(name, Info::from_values(list.iter().map(|address| address.0))),
    };
    let (mut svm_list, mut usm_list) = (Vec::new(), Vec::new());
    // A pointer outside every allocation is valid, but a vendor may reject it.
    for address in exec_info.iter_pointers() {
        match pointers.find_kind(address) {
            Some(UnifiedKind::Usm(kind)) if context.has_usm() => {
                if quirks.needs_flags_for_usm_list() {
                    set_info(kind.to_exec_info(), Info::from_bool(true))?;
                }
                usm_list.push(address);
            }
            Some(_) => svm_list.push(address),
            None => {}
        }
    }
    if context.has_usm() {
        for &name in &exec_info.indirect_kinds {
            set_info(name, Info::from_bool(true))?;
        }
    } else if quirks.needs_pointer_list() {
        let is_indirect = |kind: UsmKind| exec_info.indirect_kinds.contains(&kind.to_exec_info());
        svm_list.extend(pointers.iter_allocations().filter_map(|(start, kind)| {
            matches!(kind, UnifiedKind::Usm(kind) if is_indirect(kind)).then_some(start)
        }));
    }
    set_list(CL_KERNEL_EXEC_INFO_SVM_PTRS, &svm_list)?;
    set_list(CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, &usm_list)?;
    exec_info.uses_fine_grain_system.map_or(Ok(()), |is_enabled| {
        set_info(CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM, Info::from_bool(is_enabled))
    })
}
