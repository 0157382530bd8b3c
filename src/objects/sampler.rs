//! Samplers.

use std::sync::Arc;

use super::context::Context;
use super::object::{Object, ObjectType};
use super::parse_property_pairs;
use crate::backend::{MIP_SAMPLER_PROPERTIES, SamplerDescriptor};
use crate::cl::*;
use crate::command::Resource;
use crate::error::Result;
use crate::features::MIPMAP_IMAGE;
use crate::info::{Info, create_unknown_query_error};

pub type Sampler = Object<SamplerState>;

pub struct SamplerState {
    pub(super) resource: Arc<Resource>,
    pub(super) context: Arc<Context>,
    descriptor: SamplerDescriptor,
    /// The application's property list, including its terminator.
    properties: Vec<cl_properties>,
}

impl ObjectType for SamplerState {
    const NAME: &str = "sampler";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_SAMPLER;
}

impl Sampler {
    pub fn with_properties(context: &Context, properties: Vec<cl_properties>) -> Result<Arc<Self>> {
        let (mut normalized_coords, mut addressing_mode, mut filter_mode) =
            (CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST);
        for (name, value) in parse_property_pairs(&properties, CL_INVALID_VALUE)? {
            match (cl_uint::try_from(name), cl_uint::try_from(value)) {
                (Ok(CL_SAMPLER_NORMALIZED_COORDS), Ok(value @ (CL_FALSE | CL_TRUE))) => {
                    normalized_coords = value
                }
                (Ok(CL_SAMPLER_ADDRESSING_MODE), Ok(value)) => addressing_mode = value,
                (Ok(CL_SAMPLER_FILTER_MODE), Ok(value)) => filter_mode = value,
                (Ok(CL_SAMPLER_MIP_FILTER_MODE), Ok(CL_FILTER_NEAREST | CL_FILTER_LINEAR))
                | (Ok(CL_SAMPLER_LOD_MIN | CL_SAMPLER_LOD_MAX), _)
                    if context.supports_extension(MIPMAP_IMAGE) => {}
                _ => {
                    bail!(CL_INVALID_VALUE, "unsupported property {name:#x} with value {value:#x}")
                }
            }
        }
        Self::new(context, normalized_coords != CL_FALSE, addressing_mode, filter_mode, properties)
    }

    pub fn new(
        context: &Context,
        is_normalized: bool,
        addressing_mode: cl_addressing_mode,
        filter_mode: cl_filter_mode,
        properties: Vec<cl_properties>,
    ) -> Result<Arc<Self>> {
        ensure!(
            (CL_ADDRESS_NONE..=CL_ADDRESS_MIRRORED_REPEAT).contains(&addressing_mode),
            CL_INVALID_VALUE,
            "invalid addressing_mode {addressing_mode:#x}"
        );
        ensure!(
            matches!(filter_mode, CL_FILTER_NEAREST | CL_FILTER_LINEAR),
            CL_INVALID_VALUE,
            "invalid filter_mode {filter_mode:#x}"
        );
        ensure!(
            context.any_device_satisfies(|limits| limits.supports_images),
            CL_INVALID_OPERATION,
            "no device in the context supports images"
        );
        let find_value = |name| properties.as_chunks::<2>().0.iter().find(|pair| pair[0] == name);
        let descriptor = SamplerDescriptor {
            is_normalized,
            addressing: addressing_mode,
            filter: filter_mode,
            mip_values: MIP_SAMPLER_PROPERTIES.map(|name| find_value(name).map(|pair| pair[1])),
        };
        let resource = Arc::new(context.backend.create_sampler(descriptor)?);
        Ok(Self::from_state(SamplerState {
            resource,
            context: context.to_arc(),
            descriptor,
            properties,
        }))
    }

    pub fn get_info(&self, param_name: cl_sampler_info) -> Result<Info> {
        Ok(match param_name {
            CL_SAMPLER_REFERENCE_COUNT => self.get_reference_count_info(),
            CL_SAMPLER_CONTEXT => self.context.get_handle_info(),
            CL_SAMPLER_NORMALIZED_COORDS => Info::from_bool(self.descriptor.is_normalized),
            CL_SAMPLER_ADDRESSING_MODE => Info::from_value(self.descriptor.addressing),
            CL_SAMPLER_FILTER_MODE => Info::from_value(self.descriptor.filter),
            CL_SAMPLER_PROPERTIES => Info::from_slice(&self.properties),
            CL_SAMPLER_MIP_FILTER_MODE..=CL_SAMPLER_LOD_MAX
                if self.context.supports_extension(MIPMAP_IMAGE) =>
            {
                // A level of detail is a `float` in the low bits of its property.
                let defaults = [CL_FILTER_NEAREST, 0f32.to_bits(), f32::MAX.to_bits()];
                let index = (param_name - CL_SAMPLER_MIP_FILTER_MODE) as usize;
                Info::from_value(
                    self.descriptor.mip_values[index].map_or(defaults[index], |value| value as u32),
                )
            }
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }
}
