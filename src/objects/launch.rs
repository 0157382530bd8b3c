//! Validates kernel launches.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::command_builder::{CommandBuilder, Enqueued};
use super::device::DeviceLimits;
use super::kernel::{Binding, Bindings, Kernel};
use super::program::Function;
use crate::backend::KernelQuery;
use crate::cl::*;
use crate::command::{Arg, Args, Command, Launch, NdRange, RangeSplit};
use crate::error::Result;
use crate::features::SUGGESTED_LOCAL_SIZE;
use crate::scheduler::EnqueueWaitMode;

/// The work sizes of a launch, as passed by the application. Unused dimensions have offset 0 and
/// size 1.
#[derive(Clone, Copy, PartialEq)]
pub struct WorkSizes {
    pub dimensions: cl_uint,
    pub offset: Option<[usize; 3]>,
    pub global: Option<[usize; 3]>,
    pub local: Option<[usize; 3]>,
}

/// A launch that has passed all validation, including the backend's.
#[derive(Clone)]
pub struct ValidatedLaunch {
    device_index: usize,
    sizes: WorkSizes,
    range: NdRange,
}

impl WorkSizes {
    /// The work sizes of `clEnqueueTask`.
    pub const TASK: Self =
        Self { dimensions: 1, offset: None, global: Some([1; 3]), local: Some([1; 3]) };

    pub(super) fn to_nd_range(self) -> NdRange {
        NdRange {
            dimensions: self.dimensions,
            offset: self.offset.unwrap_or_default(),
            global: self.global.unwrap_or_default(),
            local: self.local,
        }
    }

    fn validate_range(&self, limits: &DeviceLimits, function: &Function) -> Result<NdRange> {
        let mut range = self.to_nd_range();
        range.local = function.resolve_local_size(range.global, range.local)?;
        let NdRange { offset, global, local, .. } = range;
        let max_size = usize::MAX >> (usize::BITS.saturating_sub(limits.address_bits));
        let may_be_empty = limits.version >= make_version(2, 1, 0);
        ensure!(
            global.iter().all(|&size| size <= max_size && (size > 0 || may_be_empty)),
            CL_INVALID_GLOBAL_WORK_SIZE,
            "global_work_size {global:?} is empty or exceeds the device's size_t range"
        );
        let is_in_range =
            |axis: usize| offset[axis].checked_add(global[axis]).is_some_and(|end| end <= max_size);
        ensure!(
            (0..3).all(is_in_range),
            CL_INVALID_GLOBAL_OFFSET,
            "global_work_offset {offset:?} + global_work_size {global:?} overflows"
        );
        let Some(local) = local.filter(|_| !global.contains(&0)) else { return Ok(range) };

        ensure!(
            !local.contains(&0),
            CL_INVALID_WORK_GROUP_SIZE,
            "local_work_size {local:?} has a zero dimension"
        );
        ensure!(
            function.required_work_group_size.is_none_or(|required| required == local),
            CL_INVALID_WORK_GROUP_SIZE,
            "local_work_size {local:?} does not match the kernel's reqd_work_group_size"
        );
        let is_in_range =
            local.iter().zip(&limits.max_work_item_sizes).all(|(size, max_size)| size <= max_size);
        ensure!(
            is_in_range,
            CL_INVALID_WORK_ITEM_SIZE,
            "local_work_size {local:?} exceeds CL_DEVICE_MAX_WORK_ITEM_SIZES {:?}",
            limits.max_work_item_sizes
        );
        // The backend enforces the per-kernel limit, because a driver may accept work-groups larger
        // than the `CL_KERNEL_WORK_GROUP_SIZE` that it reports (NVIDIA's does).
        let work_item_count: usize = local.iter().product();
        ensure!(
            work_item_count <= limits.max_work_group_size,
            CL_INVALID_WORK_GROUP_SIZE,
            "work-group size {work_item_count} exceeds CL_DEVICE_MAX_WORK_GROUP_SIZE {}",
            limits.max_work_group_size
        );

        Ok(range)
    }
}

impl CommandBuilder<'_> {
    fn resolve_args(
        &mut self,
        function: &Function,
        bindings: &Bindings,
        args: &mut Args,
    ) -> Result<()> {
        for (index, binding) in bindings.args.iter().enumerate() {
            args.push(match binding {
                Binding::Resolved(arg) => arg.clone(),
                Binding::Memory(memory) => match memory.upgrade() {
                    Some(memory) => Arg::Memory(self.acquire_backing(&memory)?),
                    None => bail!(
                        CL_INVALID_KERNEL_ARGS,
                        "argument {index} of kernel {} has been released",
                        function.get_name()
                    ),
                },
                Binding::Unset => {
                    bail!(
                        CL_INVALID_KERNEL_ARGS,
                        "argument {index} of kernel {} is not set",
                        function.get_name()
                    )
                }
            });
        }
        function.hidden_args.iter().for_each(|arg| args.push(arg.clone()));
        Ok(())
    }

    pub(super) fn check_launch<'k>(
        &self,
        kernel: &'k Kernel,
        bindings: &Bindings,
        sizes: &WorkSizes,
    ) -> Result<(&'k Function, NdRange)> {
        self.queue.context.ensure_same_context(&kernel.program.context, "kernel")?;
        let (function, limits) =
            (kernel.get_function(self.queue.device_index)?, self.queue.device.limits());
        let mut range = sizes.validate_range(limits, function)?;
        if bindings.selects_local_size && range.local.is_none() {
            range.local = Some(
                range.select_local_size(function.max_work_group_size, &limits.max_work_item_sizes),
            );
        }
        let is_valid_local_size = range.global.contains(&0)
            || range.is_uniform()
            || (limits.supports_non_uniform_groups
                && !kernel.program.requires_uniform_work_groups(self.queue.device_index));
        ensure!(
            is_valid_local_size,
            CL_INVALID_WORK_GROUP_SIZE,
            "local_work_size {:?} does not divide global_work_size {:?}",
            range.local.unwrap_or_default(),
            range.global
        );
        let local_memory_size = bindings.get_local_memory_size() as cl_ulong;
        ensure!(
            local_memory_size <= limits.local_memory_size,
            CL_OUT_OF_RESOURCES,
            "local argument size {local_memory_size} exceeds CL_DEVICE_LOCAL_MEM_SIZE {}",
            limits.local_memory_size
        );
        Ok((function, range))
    }

    pub(super) fn build_recorded_launch(
        &mut self,
        kernel: &Kernel,
        bindings: &Bindings,
        sizes: &WorkSizes,
    ) -> Result<Command> {
        let (function, range) = self.check_launch(kernel, bindings, sizes)?;
        ensure!(
            function.parent_kernel.is_none(),
            CL_INVALID_OPERATION,
            "a command buffer cannot record a kernel that uses device-side enqueue"
        );
        let (split, region_function) = self.plan_split(kernel, function, &range)?.unzip();
        let function = region_function.as_ref().and_then(Option::as_deref).unwrap_or(function);
        self.build_validated_launch(function, bindings, range, split)
    }

    /// Returns how Clutch splits `range`, and the function that replaces `function`, if any.
    fn plan_split(
        &self,
        kernel: &Kernel,
        function: &Function,
        range: &NdRange,
    ) -> Result<Option<(RangeSplit, Option<Arc<Function>>)>> {
        if range.global.contains(&0) || range.is_uniform() {
            return Ok(None);
        }
        kernel.program.plan_split(self.queue.device_index, function, range)
    }

    // Inlined, because returning the command through memory stalls store forwarding.
    #[inline(always)]
    fn build_validated_launch(
        &mut self,
        function: &Function,
        bindings: &Bindings,
        range: NdRange,
        split: Option<RangeSplit>,
    ) -> Result<Command> {
        let (backend_kernel, exec_info) =
            (function.backend_kernel.clone(), bindings.exec_info.clone());
        let mut launch =
            Box::new(Launch { kernel: backend_kernel, range, args: Args::new(), exec_info, split });
        self.resolve_args(function, bindings, &mut launch.args)?;
        Ok(if range.global.contains(&0) { Command::MARKER } else { Command::Launch(launch) })
    }

    pub fn launch_kernel(mut self, kernel: &Kernel, sizes: &WorkSizes) -> Result<Enqueued> {
        let bindings = kernel.bindings.lock();
        let matches_request = |previous_launch: &&ValidatedLaunch| {
            previous_launch.device_index == self.queue.device_index
                && previous_launch.sizes == *sizes
                && self.queue.context.is_same_object(&kernel.program.context)
        };
        let Some(previous_launch) = bindings.validated_launch.as_ref().filter(matches_request)
        else {
            return self.validate_and_launch(kernel, bindings, sizes);
        };
        let command = self.build_validated_launch(
            kernel.get_function(previous_launch.device_index)?,
            &bindings,
            previous_launch.range,
            None,
        )?;
        drop(bindings);
        self.enqueue_with_wait_mode(command, EnqueueWaitMode::Queued)
    }

    /// Validates and enqueues a launch. A work-group configuration that the backend has not yet
    /// accepted is submitted before returning, because autotuners rely on the error code.
    #[inline(never)]
    fn validate_and_launch(
        mut self,
        kernel: &Kernel,
        mut bindings: MutexGuard<Bindings>,
        sizes: &WorkSizes,
    ) -> Result<Enqueued> {
        let (function, range) = self.check_launch(kernel, &bindings, sizes)?;
        let (split, region_function) = self.plan_split(kernel, function, &range)?.unzip();
        let function = region_function.as_ref().and_then(Option::as_deref).unwrap_or(function);
        let command = self.build_validated_launch(function, &bindings, range, split)?;
        // A nested or split launch is never cached as validated, so it always takes this path.
        if let (Some(parent), Command::Launch(root_launch)) = (&function.parent_kernel, &command) {
            drop(bindings);
            let nested_launch = parent.create_nested_launch(
                Launch::clone(root_launch),
                self.queue.get_default_queue_name(),
            );
            return self.enqueue_with_wait_mode(
                Command::NestedLaunch(Box::new(nested_launch)),
                EnqueueWaitMode::Queued,
            );
        }
        let largest_group =
            range.local.map(|local| [0, 1, 2].map(|axis| local[axis].min(range.global[axis])));
        let configuration = (largest_group, range.is_uniform(), bindings.get_local_memory_size());
        let is_accepted = function.validated_shapes.lock().contains(&configuration);
        if is_accepted && split.is_none() {
            bindings.validated_launch = Some(ValidatedLaunch {
                device_index: self.queue.device_index,
                sizes: *sizes,
                range,
            });
        }
        drop(bindings);
        if is_accepted || !matches!(command, Command::Launch(_)) {
            return self.enqueue_with_wait_mode(command, EnqueueWaitMode::Queued);
        }
        let enqueued = self.enqueue_with_wait_mode(command, EnqueueWaitMode::TrySubmit)?;
        if enqueued
            .as_ref()
            .is_some_and(|completion| (CL_COMPLETE..CL_QUEUED).contains(&completion.status()))
        {
            function.validated_shapes.lock().insert(configuration);
        }
        Ok(enqueued)
    }

    pub fn suggest_local_size(self, kernel: &Kernel, sizes: &WorkSizes) -> Result<Vec<usize>> {
        if self.queue.device.features().supplies_extension(SUGGESTED_LOCAL_SIZE) {
            let bindings = &mut *kernel.bindings.lock();
            (bindings.selects_local_size, bindings.validated_launch) = (true, None);
        }
        let bindings = kernel.bindings.lock().clone();
        let (function, range) = self.check_launch(kernel, &bindings, sizes)?;
        ensure!(
            !range.global.contains(&0),
            CL_INVALID_GLOBAL_WORK_SIZE,
            "global_work_size is NULL or has a zero dimension"
        );
        // No command runs, so an OpenGL object need not be acquired, as in a recording.
        let mut args = Args::new();
        Self::new_recording(self.queue)?.resolve_args(function, &bindings, &mut args)?;
        let mut local_size = match range.local {
            Some(local_size) => local_size.to_vec(),
            None => function.get_info(KernelQuery::SuggestedLocalSize(&range, &args))?.to_vec(),
        };
        local_size.truncate(range.dimensions as usize);
        Ok(local_size)
    }
}
