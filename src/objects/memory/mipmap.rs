//! The mipmapped images of `cl_khr_mipmap_image`.
//!
//! Each level above 0 is an internal memory object with that level's extent, so commands validate
//! and access it like any image.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{ImageRequest, Memory, MemoryState};
use crate::backend::Allocation;
use crate::cl::*;
use crate::command::{self, Address, ImageLayout, Mem, MemoryView, Resource};
use crate::error::Result;
use crate::features::MIPMAP_IMAGE;
use crate::objects::context::Context;

impl Memory {
    /// `level_count` exceeds 1. The caller has checked `flags` and `layout` as for any image.
    pub(super) fn new_mipmapped_image(
        context: &Context,
        flags: cl_mem_flags,
        request: &ImageRequest,
        layout: ImageLayout,
    ) -> Result<MemoryState> {
        let level_count = request.mip_level_count;
        let max_size = layout.extent[..layout.get_filtered_axis_count()].iter().max();
        let max_level_count = max_size.map_or(1, |size| size.ilog2() + 1);
        ensure!(
            level_count <= max_level_count && layout.channel_order != CL_DEPTH,
            CL_INVALID_IMAGE_DESCRIPTOR,
            "num_mip_levels {level_count} exceeds {max_level_count}, or the image is a depth image"
        );
        let allocation = Allocation::MipmappedImage {
            flags: flags & !super::flags::HOST_ACCESS_FLAGS,
            layout,
            level_count,
        };
        let flags = if flags == 0 { CL_MEM_READ_WRITE } else { flags };
        let root = context
            .scheduler
            .allocate_with_retry(|| context.backend.allocate_memory(&allocation))?;
        let create_level = |level| {
            let backing = create_level_view(&root, layout.to_mip_level(level));
            Self::from_state(MemoryState::from_backing(context, flags, backing))
        };
        let mut state = MemoryState::from_backing(context, flags, root.clone());
        state.mip_levels = (1..level_count).map(create_level).collect();
        state.size += state.mip_levels.iter().map(|level| level.size).sum::<usize>();
        Ok(state)
    }

    /// The index of an origin's element that selects the level, or `None` without mipmaps.
    pub fn get_mip_level_axis(&self) -> Option<usize> {
        let layout = self.get_image_layout().ok().filter(|_| !self.mip_levels.is_empty());
        layout.map(ImageLayout::get_axis_count)
    }

    pub fn get_mip_level(&self, level: usize) -> Result<&Self> {
        let Some(index) = level.checked_sub(1) else { return Ok(self) };
        self.mip_levels.get(index).map(Arc::as_ref).ok_or_else(|| {
            error!(
                CL_INVALID_MIP_LEVEL,
                "mip level {level} exceeds the image's last level {}",
                self.mip_levels.len()
            )
        })
    }

    /// The level that has a mapping at `address`, or else the object itself.
    pub(in crate::objects) fn find_mapped_level(&self, address: Address) -> &Self {
        let level = self.mip_levels.iter().find(|level| level.is_mapped_at(address));
        level.map_or(self, Arc::as_ref)
    }
}

impl ImageRequest<'_> {
    /// `has_contents` is true for a host pointer or an import.
    pub(super) fn check_mip_level_count(
        &self,
        context: &Context,
        has_contents: bool,
    ) -> Result<()> {
        let count = self.mip_level_count;
        ensure!(
            count == 0 || context.supports_extension(MIPMAP_IMAGE),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "num_mip_levels {count} requires {MIPMAP_IMAGE}"
        );
        ensure!(
            count <= 1 || !(has_contents || self.parent.is_some()),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "num_mip_levels {count} cannot be combined with host_ptr, mem_object or an import"
        );
        Ok(())
    }
}

fn create_level_view(root: &Mem, layout: ImageLayout) -> Mem {
    Arc::new(command::Memory {
        resource: Resource::new(root.resource.handle(), ()),
        size: layout.get_byte_count(),
        image: Some(layout),
        is_externally_accessible: root.is_externally_accessible,
        is_reusable: AtomicBool::new(false),
        is_address_retained: AtomicBool::new(false),
        view: Some(MemoryView { parent: root.clone(), offset: 0 }),
    })
}
