//! Samplers.

use super::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateSampler(
    context: Handle<Context>,
    normalized_coords: cl_bool,
    addressing_mode: cl_addressing_mode,
    filter_mode: cl_filter_mode,
    errcode_ret: OutPointer<cl_int>,
) -> cl_sampler {
    run_create_entry_point("clCreateSampler", errcode_ret, || {
        Sampler::new(
            context.get()?,
            normalized_coords != CL_FALSE,
            addressing_mode,
            filter_mode,
            Vec::new(),
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateSamplerWithProperties(
    context: Handle<Context>,
    sampler_properties: PropertiesPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_sampler {
    run_create_entry_point("clCreateSamplerWithProperties", errcode_ret, || {
        Sampler::with_properties(context.get()?, sampler_properties.read_pairs(CL_INVALID_VALUE)?)
    })
}

define_retain_release!(Sampler, clRetainSampler, clReleaseSampler);

define_info_query!(clGetSamplerInfo(sampler: Handle<Sampler>, param_name: cl_sampler_info) => sampler.get()?.get_info(param_name));
