//! Validation and inheritance of `cl_mem_flags`.

use crate::cl::*;
use crate::error::Result;
use crate::objects::context::Context;

pub const ACCESS_FLAGS: cl_mem_flags = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
pub const HOST_ACCESS_FLAGS: cl_mem_flags =
    CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
pub const HOST_POINTER_FLAGS: cl_mem_flags =
    CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

const IMMUTABLE_MEMORY: &str = "cl_ext_immutable_memory_objects";

fn check_flags(flags: cl_mem_flags) -> Result<()> {
    ensure!(
        flags & !(ACCESS_FLAGS | HOST_ACCESS_FLAGS | HOST_POINTER_FLAGS | CL_MEM_IMMUTABLE_EXT)
            == 0,
        CL_INVALID_VALUE,
        "flags {flags:#x} has unknown bits"
    );
    let exclusive_groups = [
        ACCESS_FLAGS,
        HOST_ACCESS_FLAGS,
        CL_MEM_IMMUTABLE_EXT | CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY,
        CL_MEM_IMMUTABLE_EXT | CL_MEM_HOST_WRITE_ONLY,
        CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR,
        CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR,
    ];
    ensure!(
        exclusive_groups.iter().all(|group| (flags & group).count_ones() <= 1),
        CL_INVALID_VALUE,
        "flags {flags:#x} has mutually exclusive bits"
    );
    Ok(())
}

/// Like [`check_flags`], but also rejects flags of extensions that no device in `context` supports.
pub fn check_flags_for_context(context: &Context, flags: cl_mem_flags) -> Result<()> {
    ensure!(
        flags & CL_MEM_IMMUTABLE_EXT == 0 || context.supports_extension(IMMUTABLE_MEMORY),
        CL_INVALID_VALUE,
        "flags {flags:#x} requires {IMMUTABLE_MEMORY}, which no device in the context supports"
    );
    check_flags(flags)
}

pub fn check_host_pointer(flags: cl_mem_flags, has_host_ptr: bool) -> Result<()> {
    let requires_host_ptr = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0;
    ensure!(
        has_host_ptr || !requires_host_ptr,
        CL_INVALID_HOST_PTR,
        "host_ptr is NULL, but flags {flags:#x} requires it"
    );
    ensure!(
        requires_host_ptr || !has_host_ptr,
        CL_INVALID_HOST_PTR,
        "host_ptr is not NULL, but flags {flags:#x} has neither CL_MEM_USE_HOST_PTR nor CL_MEM_COPY_HOST_PTR"
    );
    Ok(())
}

/// Returns the effective flags of a sub-buffer or image. `flags` may only restrict the access that
/// `parent_flags` allows.
pub fn inherit_flags(flags: cl_mem_flags, parent_flags: cl_mem_flags) -> Result<cl_mem_flags> {
    check_flags(flags | parent_flags & CL_MEM_IMMUTABLE_EXT)?;
    ensure!(
        flags & !parent_flags & CL_MEM_IMMUTABLE_EXT == 0,
        CL_INVALID_VALUE,
        "flags {flags:#x} has CL_MEM_IMMUTABLE_EXT, but the parent's flags {parent_flags:#x} does not"
    );
    ensure!(
        flags & HOST_POINTER_FLAGS == 0,
        CL_INVALID_VALUE,
        "flags {flags:#x} has host pointer bits, which are inherited from the parent"
    );
    let mut effective_flags = flags | parent_flags & (HOST_POINTER_FLAGS | CL_MEM_IMMUTABLE_EXT);
    for (group, least_restrictive, most_restrictive) in
        [(ACCESS_FLAGS, CL_MEM_READ_WRITE, 0), (HOST_ACCESS_FLAGS, 0, CL_MEM_HOST_NO_ACCESS)]
    {
        let (requested_access, parent_access) = (flags & group, parent_flags & group);
        let is_allowed = [0, parent_access, most_restrictive].contains(&requested_access)
            || [0, least_restrictive].contains(&parent_access);
        ensure!(
            is_allowed,
            CL_INVALID_VALUE,
            "flags {flags:#x} allows more access than the parent's flags {parent_flags:#x}"
        );
        effective_flags |= if requested_access == 0 { parent_access } else { 0 };
    }
    Ok(effective_flags)
}
