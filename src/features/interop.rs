//! Dependencies and queries of the vendor's semaphore and external memory extensions.

use super::{Features, MIPMAP_IMAGE};
use crate::cl::*;
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};

pub const SEMAPHORE: &str = "cl_khr_semaphore";
pub const EXTERNAL_SEMAPHORE: &str = "cl_khr_external_semaphore";
pub const SEMAPHORE_SYNC_FD: &str = "cl_khr_external_semaphore_sync_fd";
pub const EXTERNAL_MEMORY: &str = "cl_khr_external_memory";
pub const GL_EVENT: &str = "cl_khr_gl_event";
pub const GL_SHARING: &str = "cl_khr_gl_sharing";
pub const NV_CREATE_BUFFER: &str = "cl_nv_create_buffer";

type HandleTypes = [(cl_uint, &'static str)];

const SEMAPHORE_HANDLE_TYPES: &HandleTypes = &[
    (CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR, "cl_khr_external_semaphore_opaque_fd"),
    (CL_SEMAPHORE_HANDLE_SYNC_FD_KHR, SEMAPHORE_SYNC_FD),
];

const MEMORY_HANDLE_TYPES: &HandleTypes = &[
    (CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, "cl_khr_external_memory_opaque_fd"),
    (CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, "cl_khr_external_memory_dma_buf"),
];

fn find_handle_extension(
    handle_types: &HandleTypes,
    handle_type: cl_properties,
) -> Option<&'static str> {
    handle_types
        .iter()
        .find(|&&(known_type, _)| handle_type == u64::from(known_type))
        .map(|&(_, extension)| extension)
}

/// Returns the extension that defines `handle_type`, if Clutch forwards it.
pub fn find_semaphore_handle_extension(handle_type: cl_properties) -> Option<&'static str> {
    find_handle_extension(SEMAPHORE_HANDLE_TYPES, handle_type)
}

pub fn find_memory_handle_extension(handle_type: cl_properties) -> Option<&'static str> {
    find_handle_extension(MEMORY_HANDLE_TYPES, handle_type)
}

/// Whether `extension` requires `dependency`.
pub(super) fn depends_on_extension(extension: &str, dependency: &str) -> bool {
    let defines_handle_type =
        |handle_types: &HandleTypes| handle_types.iter().any(|&(_, name)| name == extension);
    match dependency {
        SEMAPHORE => extension == EXTERNAL_SEMAPHORE || defines_handle_type(SEMAPHORE_HANDLE_TYPES),
        EXTERNAL_SEMAPHORE => defines_handle_type(SEMAPHORE_HANDLE_TYPES),
        EXTERNAL_MEMORY => defines_handle_type(MEMORY_HANDLE_TYPES),
        MIPMAP_IMAGE => extension == "cl_khr_mipmap_image_writes",
        _ => false,
    }
}

impl Features {
    /// Removes hidden extensions and handle types from `info`, the vendor's result for a platform
    /// or device `query`.
    pub fn filter_interop_info(&self, query: cl_uint, info: Info) -> Result<Info> {
        let (extension, handle_types) = match query {
            CL_PLATFORM_SEMAPHORE_TYPES_KHR | CL_DEVICE_SEMAPHORE_TYPES_KHR => (SEMAPHORE, None),
            CL_PLATFORM_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR
            | CL_PLATFORM_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR
            | CL_DEVICE_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR
            | CL_DEVICE_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR => {
                (EXTERNAL_SEMAPHORE, Some(SEMAPHORE_HANDLE_TYPES))
            }
            CL_PLATFORM_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR
            | CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR
            | CL_DEVICE_EXTERNAL_MEMORY_IMPORT_ASSUME_LINEAR_IMAGES_HANDLE_TYPES_KHR => {
                (EXTERNAL_MEMORY, Some(MEMORY_HANDLE_TYPES))
            }
            _ => return Ok(info),
        };
        if self.is_hidden(extension) {
            return Err(create_unknown_query_error(query));
        }
        let Some(handle_types) = handle_types else { return Ok(info) };
        let is_reported = |&handle_type: &cl_uint| {
            find_handle_extension(handle_types, handle_type.into())
                .is_some_and(|name| !self.is_hidden(name))
        };
        Ok(Info::from_values(info.to_vec().into_iter().filter(is_reported)))
    }
}
