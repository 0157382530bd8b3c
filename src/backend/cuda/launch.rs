//! Converts an OpenCL launch to kernel nodes.

use std::sync::Arc;

use clutch_ptx::abi::{RangeValue, SamplerSource, Slot, SlotContent};
use smallvec::SmallVec;

use super::device::CurrentContext;
use super::image::{Image, get_sampler};
use super::kernel::Kernel;
use super::memory::{get_address, get_object};
use super::node::{KernelNode, LaunchParameters};
use crate::cl::*;
use crate::command::{Address, Arg, Launch};
use crate::error::{Error, Result};

/// The same for every compute capability.
const MAX_GRID_SIZE: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];

/// A validated launch.
pub struct LaunchPlan<'a> {
    launch: &'a Launch,
    kernel: &'a Arc<Kernel>,
    local_size: [usize; 3],
    group_count: [usize; 3],
    /// Complete except for the grid size and the range slots.
    parameters: LaunchParameters,
}

impl<'a> LaunchPlan<'a> {
    /// Makes every check that CUDA would, so that a bad launch fails alone and not with its graph.
    pub fn new(
        current: &CurrentContext,
        launch: &'a Launch,
        kernel: &'a Arc<Kernel>,
        printf_buffer: Address,
    ) -> Result<Self> {
        let (range, name) = (&launch.range, &kernel.abi.name);
        let local_size = range.local.unwrap_or_else(|| kernel.select_local_size(range));
        ensure!(
            range.is_uniform(),
            CL_INVALID_WORK_GROUP_SIZE,
            "local size {local_size:?} does not divide global size {:?}",
            range.global
        );
        ensure!(
            local_size.iter().product::<usize>() <= kernel.max_work_group_size,
            CL_OUT_OF_RESOURCES,
            "local size {local_size:?} exceeds the {} work-items that kernel {name} can run with",
            kernel.max_work_group_size
        );
        let group_count = [0, 1, 2].map(|axis| range.global[axis] / local_size[axis]);
        for axis in 0..3 {
            // The vendor's PTX reads both as 32-bit values.
            let last_grid = group_count[axis].saturating_sub(1) / MAX_GRID_SIZE[axis];
            let last_start = last_grid * MAX_GRID_SIZE[axis] * local_size[axis];
            ensure!(
                u32::try_from(group_count[axis].max(last_start)).is_ok(),
                CL_INVALID_GLOBAL_WORK_SIZE,
                "global size {:?} exceeds the 32-bit range of the device",
                range.global
            );
            ensure!(
                u32::try_from(range.offset[axis].saturating_add(last_start)).is_ok(),
                CL_INVALID_GLOBAL_OFFSET,
                "global offset {:?} exceeds the 32-bit range of the device",
                range.offset
            );
        }

        let mut encoder = ArgumentEncoder { current, launch, printf_buffer, shared_size: 0 };
        let mut arguments = SmallVec::new();
        arguments.resize(kernel.abi.parameter_size, 0);
        for slot in &kernel.abi.slots {
            encoder.encode_slot(slot, &mut arguments[slot.offset..][..slot.size])?;
        }
        let local_memory_size = encoder.shared_size.saturating_add(kernel.static_local_size);
        ensure!(
            local_memory_size <= current.context.max_local_memory_size,
            CL_OUT_OF_RESOURCES,
            "kernel {name} needs {local_memory_size} bytes of local memory, and the device has {}",
            current.context.max_local_memory_size
        );
        let parameters = LaunchParameters {
            grid_size: [0; 3],
            block_size: local_size.map(|size| size as u32),
            dynamic_shared_size: encoder.shared_size as u32,
            arguments,
        };
        Ok(Self { launch, kernel, local_size, group_count, parameters })
    }

    /// Calls `submit` for each grid. There is one unless the range exceeds CUDA's grid limits.
    pub fn for_each_node(&self, mut submit: impl FnMut(KernelNode) -> Result<()>) -> Result<()> {
        let iter_offsets = |axis: usize| (0..self.group_count[axis]).step_by(MAX_GRID_SIZE[axis]);
        for z in iter_offsets(2) {
            for y in iter_offsets(1) {
                iter_offsets(0).try_for_each(|x| submit(self.create_node([x, y, z])))?;
            }
        }
        Ok(())
    }

    fn create_node(&self, group_offset: [usize; 3]) -> KernelNode {
        let (range, mut parameters) = (&self.launch.range, self.parameters.clone());
        parameters.grid_size = [0, 1, 2].map(|axis| {
            (self.group_count[axis] - group_offset[axis]).min(MAX_GRID_SIZE[axis]) as u32
        });
        for slot in &self.kernel.abi.slots {
            let SlotContent::Range(value) = slot.content else { continue };
            let value = match value {
                RangeValue::GlobalOffset(axis) => {
                    range.offset[axis] + group_offset[axis] * self.local_size[axis]
                }
                RangeValue::DimensionCount => range.dimensions as usize,
                RangeValue::GroupOffset(axis) => group_offset[axis],
                RangeValue::GroupCount(axis) => self.group_count[axis],
            };
            parameters.arguments[slot.offset..][..slot.size]
                .copy_from_slice(&(value as u32).to_ne_bytes());
        }
        KernelNode { kernel: self.kernel.clone(), parameters }
    }
}

struct ArgumentEncoder<'a> {
    current: &'a CurrentContext<'a>,
    launch: &'a Launch,
    printf_buffer: Address,
    /// The end of the last `local` argument.
    shared_size: usize,
}

impl ArgumentEncoder<'_> {
    fn encode_slot(&mut self, slot: &Slot, output: &mut [u8]) -> Result<()> {
        let (args, name) = (&self.launch.args, &self.launch.kernel.name);
        let mut write = |bytes: &[u8]| {
            ensure!(
                bytes.len() == slot.size,
                CL_INVALID_KERNEL_ARGS,
                "{:?} of kernel {name} has {} bytes instead of {}",
                slot.content,
                bytes.len(),
                slot.size
            );
            output.copy_from_slice(bytes);
            Ok(())
        };
        let word = match slot.content {
            SlotContent::Range(_) => return Ok(()),
            SlotContent::PrintfBuffer => self.printf_buffer.0 as u64,
            SlotContent::Argument(index) => match args.get(index) {
                Some(Arg::Value(value)) => return write(value.as_bytes()),
                Some(Arg::Memory(memory)) if memory.image.is_none() => get_address(memory).0 as u64,
                Some(Arg::Svm(address)) => address.0 as u64,
                Some(Arg::NullBuffer) => 0,
                _ => return Err(self.create_kind_error(index, "a value or a buffer")),
            },
            SlotContent::LocalOffset { argument, alignment } => {
                let Some(&Arg::Local(size)) = args.get(argument) else {
                    return Err(self.create_kind_error(argument, "local memory"));
                };
                let offset = self.shared_size.next_multiple_of(alignment);
                self.shared_size = offset.saturating_add(size).min(u32::MAX as usize);
                offset as u64
            }
            SlotContent::Texture { image, sampler } => {
                let sampler = match sampler {
                    SamplerSource::Constant(sampler) => sampler,
                    SamplerSource::Argument(index) => match args.get(index) {
                        Some(Arg::Sampler(resource)) => get_sampler(resource)?,
                        _ => return Err(self.create_kind_error(index, "a sampler")),
                    },
                };
                self.with_image(image, |image| image.get_texture(self.current, sampler))?
            }
            SlotContent::Surface { image } => {
                self.with_image(image, |image| image.get_surface(self.current))?
            }
            SlotContent::ImageProperty { image, property } => {
                let value = self.with_image(image, |image| Ok(image.get_property(property)))?;
                return write(&value.to_ne_bytes());
            }
        };
        write(&word.to_ne_bytes())
    }

    fn with_image<T>(&self, index: usize, query: impl FnOnce(&Image) -> Result<T>) -> Result<T> {
        let memory = self.launch.args.get(index).and_then(Arg::as_memory);
        let memory = memory.ok_or_else(|| self.create_kind_error(index, "an image"))?;
        query(get_object(memory)?.get_image()?)
    }

    fn create_kind_error(&self, index: usize, expected: &str) -> Error {
        let name = &self.launch.kernel.name;
        error!(CL_INVALID_KERNEL_ARGS, "argument {index} of kernel {name} is not {expected}")
    }
}
