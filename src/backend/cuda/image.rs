//! Images, their texture and surface objects, and samplers.

use std::ffi::c_uint;

use clutch_ptx::abi::{AddressMode, ConstantSampler, ImageProperty};
use cudarc::driver::sys::*;
use parking_lot::Mutex;

use super::device::{CurrentContext, Owned};
use super::image_format::ImageFormat;
use crate::backend::SamplerDescriptor;
use crate::cl::*;
use crate::command::{Address, ImageLayout, NativeHandle, Registry, Resource};
use crate::error::Result;

/// CUDA has no sampler objects: the state is part of each texture object.
static SAMPLERS: Registry<ConstantSampler> = Registry::new();

pub fn create_sampler(descriptor: SamplerDescriptor) -> Resource {
    let sampler = ConstantSampler {
        has_normalized_coordinates: descriptor.is_normalized,
        address_mode: match descriptor.addressing {
            CL_ADDRESS_REPEAT => AddressMode::Wrap,
            CL_ADDRESS_MIRRORED_REPEAT => AddressMode::Mirror,
            CL_ADDRESS_CLAMP => AddressMode::ClampToBorder,
            _ => AddressMode::ClampToEdge,
        },
        has_linear_filter: descriptor.filter == CL_FILTER_LINEAR,
    };
    SAMPLERS.register(NativeHandle::default(), sampler)
}

pub fn get_sampler(resource: &Resource) -> Result<ConstantSampler> {
    SAMPLERS.get(resource).map(|sampler| *sampler)
}

pub enum ImageStorage {
    Array(Owned<CUarray>),
    /// A 1D image buffer, in its parent's memory.
    Linear(Address),
}

pub struct Image {
    // These are destroyed before the storage.
    textures: Mutex<Vec<(ConstantSampler, Owned<CUtexObject>)>>,
    surface: Mutex<Option<Owned<CUsurfObject>>>,
    pub storage: ImageStorage,
    pub format: ImageFormat,
    pub layout: ImageLayout,
}

impl Image {
    /// `buffer` is the address of the parent of a 1D image buffer.
    pub fn new(
        current: &CurrentContext,
        layout: ImageLayout,
        flags: cl_mem_flags,
        buffer: Option<Address>,
    ) -> Result<Self> {
        let format = ImageFormat::from_layout(&layout)?;
        let storage = match buffer {
            Some(address) => ImageStorage::Linear(address),
            None => ImageStorage::Array(create_array(current, &layout, format, flags)?),
        };
        Ok(Self { textures: Mutex::default(), surface: Mutex::default(), storage, format, layout })
    }

    pub fn get_property(&self, property: ImageProperty) -> u32 {
        let [width, second, third] = self.layout.extent.map(|size| size as u32);
        match (property, self.layout.kind) {
            (ImageProperty::Width, _) => width,
            (ImageProperty::ArraySize, CL_MEM_OBJECT_IMAGE1D_ARRAY) => second,
            (ImageProperty::Height, _) => second,
            (ImageProperty::Depth | ImageProperty::ArraySize, _) => third,
            (ImageProperty::ChannelOrder, _) => self.layout.channel_order,
            (ImageProperty::ChannelDataType, _) => self.layout.channel_type,
        }
    }

    fn describe_resource(&self) -> CUDA_RESOURCE_DESC {
        // SAFETY: zero is `CU_RESOURCE_TYPE_ARRAY`, and valid for every other field.
        let mut resource: CUDA_RESOURCE_DESC = unsafe { std::mem::zeroed() };
        match &self.storage {
            ImageStorage::Array(array) => resource.res.array.hArray = array.handle(),
            ImageStorage::Linear(address) => {
                resource.resType = CUresourcetype::CU_RESOURCE_TYPE_LINEAR;
                resource.res.linear.devPtr = address.0 as CUdeviceptr;
                resource.res.linear.format = self.format.get_element_format();
                resource.res.linear.numChannels = self.format.get_channel_count();
                resource.res.linear.sizeInBytes = self.layout.get_byte_count();
            }
        }
        resource
    }

    /// Replaces the settings that OpenCL leaves undefined for this image, and CUDA may reject.
    fn describe_texture(&self, sampler: ConstantSampler) -> CUDA_TEXTURE_DESC {
        use CUaddress_mode::*;
        let is_array = matches!(self.storage, ImageStorage::Array(_));
        let is_normalized = sampler.has_normalized_coordinates && is_array;
        // SAFETY: zero is valid for every field.
        let mut texture: CUDA_TEXTURE_DESC = unsafe { std::mem::zeroed() };
        texture.addressMode = [match sampler.address_mode {
            AddressMode::Wrap if is_normalized => CU_TR_ADDRESS_MODE_WRAP,
            AddressMode::Mirror if is_normalized => CU_TR_ADDRESS_MODE_MIRROR,
            AddressMode::ClampToBorder => CU_TR_ADDRESS_MODE_BORDER,
            _ => CU_TR_ADDRESS_MODE_CLAMP,
        }; 3];
        if sampler.has_linear_filter && is_array && !self.format.is_integer() {
            texture.filterMode = CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
        }
        texture.flags = if is_normalized { CU_TRSF_NORMALIZED_COORDINATES } else { 0 }
            | if self.format.is_integer() { CU_TRSF_READ_AS_INTEGER } else { 0 };
        texture
    }

    /// Creates the texture object at its first use. There are 16 distinct samplers.
    pub fn get_texture(&self, current: &CurrentContext, sampler: ConstantSampler) -> Result<u64> {
        let mut textures = self.textures.lock();
        if let Some((_, texture)) = textures.iter().find(|(cached, _)| *cached == sampler) {
            return Ok(texture.handle());
        }
        let (resource, description) = (self.describe_resource(), self.describe_texture(sampler));
        // SAFETY: the descriptions are locals, and the storage outlives the texture.
        let texture = unsafe {
            create_owned!(current, cuTexObjectCreate(&resource, &description, std::ptr::null()) => cuTexObjectDestroy)
        }?;
        Ok(textures.push_mut((sampler, texture)).1.handle())
    }

    /// The surface object, or the address of a 1D image buffer.
    pub fn get_surface(&self, current: &CurrentContext) -> Result<u64> {
        if let ImageStorage::Linear(address) = self.storage {
            return Ok(address.0 as u64);
        }
        let mut surface = self.surface.lock();
        if let Some(surface) = &*surface {
            return Ok(surface.handle());
        }
        // SAFETY: the description is a temporary, and the array outlives the surface.
        let created = unsafe {
            create_owned!(current, cuSurfObjectCreate(&self.describe_resource()) => cuSurfObjectDestroy)
        }?;
        Ok(surface.insert(created).handle())
    }
}

fn create_array(
    current: &CurrentContext,
    layout: &ImageLayout,
    format: ImageFormat,
    flags: cl_mem_flags,
) -> Result<Owned<CUarray>> {
    let [width, second, third] = layout.extent;
    let (height, depth, layered_flag): (_, _, c_uint) = match layout.kind {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => (0, second, CUDA_ARRAY3D_LAYERED),
        CL_MEM_OBJECT_IMAGE2D => (second, 0, 0),
        CL_MEM_OBJECT_IMAGE2D_ARRAY => (second, third, CUDA_ARRAY3D_LAYERED),
        CL_MEM_OBJECT_IMAGE3D => (second, third, 0),
        _ => (0, 0, 0),
    };
    // Surfaces have lower size limits than textures.
    let surface_flag = if flags & CL_MEM_READ_ONLY == 0 { CUDA_ARRAY3D_SURFACE_LDST } else { 0 };
    let description = CUDA_ARRAY3D_DESCRIPTOR {
        Width: width,
        Height: height,
        Depth: depth,
        Format: format.get_array_format(),
        NumChannels: format.get_channel_count(),
        Flags: layered_flag | surface_flag,
    };
    // SAFETY: the description is a local.
    unsafe { create_owned!(current, cuArray3DCreate_v2(&description) => cuArrayDestroy) }
}
