//! Emits fences, barriers and work-item queries.

use spirv::BuiltIn;

use super::function::FunctionWriter;
use super::memory::Pointer;
use crate::error::{Result, bail, ensure};
use crate::extension::{BALLOT, CLOCK};
use crate::ir::{AddressSpace, Fence, Instruction, Layout, MemoryAccessInfo, SyncScope, Type};

pub const LOCAL_LINEAR_ID: &str =
    "(get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0)";
pub const LOCAL_LINEAR_SIZE: &str = "get_local_size(0) * get_local_size(1) * get_local_size(2)";
const GLOBAL_LINEAR_ID: &str = "((get_global_id(2) - get_global_offset(2)) * get_global_size(1) \
    + get_global_id(1) - get_global_offset(1)) * get_global_size(0) \
    + get_global_id(0) - get_global_offset(0)";

/// The relation of the ids in a sub-group mask to the work-item's id.
pub fn get_mask_relation(built_in: BuiltIn) -> Option<&'static str> {
    Some(match built_in {
        BuiltIn::SubgroupEqMask => "eq",
        BuiltIn::SubgroupGeMask => "ge",
        BuiltIn::SubgroupGtMask => "gt",
        BuiltIn::SubgroupLeMask => "le",
        BuiltIn::SubgroupLtMask => "lt",
        _ => return None,
    })
}

impl FunctionWriter<'_> {
    fn format_fence_flags(&self, fence: Fence) -> Result<String> {
        let has_image_flag = fence.image && self.emitter.target.has_read_write_images;
        if has_image_flag {
            self.emitter.require_latest_standard("read-write images", true)?;
        }
        let flags = [
            (fence.local, "CLK_LOCAL_MEM_FENCE"),
            (fence.global, "CLK_GLOBAL_MEM_FENCE"),
            (has_image_flag, "CLK_IMAGE_MEM_FENCE"),
        ];
        let flags: Vec<_> = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).collect();
        Ok(if flags.is_empty() { "0".to_owned() } else { flags.join(" | ") })
    }

    pub fn emit_fence(&self, fence: Fence) -> Result<String> {
        let flags = self.format_fence_flags(fence)?;
        if !(fence.scope == SyncScope::Device && self.emitter.target.has_device_fences) {
            return Ok(format!("mem_fence({flags});"));
        }
        self.emitter.require_latest_standard("device-wide fences", true)?;
        let order = if fence.sequential { "seq_cst" } else { "acq_rel" };
        Ok(format!("atomic_work_item_fence({flags}, memory_order_{order}, memory_scope_device);"))
    }

    pub fn emit_barrier(&self, fence: Fence, sub_group: bool) -> Result<String> {
        if sub_group && !self.emitter.target.has_sub_groups {
            return self.emit_fence(fence);
        }
        let (prefix, barrier_scope) = match sub_group {
            true => {
                self.emitter.require_sub_groups().map(|()| ("sub_group_", SyncScope::SubGroup))?
            }
            false => ("", SyncScope::WorkGroup),
        };
        let barrier = format!("{prefix}barrier({});", self.format_fence_flags(fence)?);
        if fence.scope <= barrier_scope {
            return Ok(barrier);
        }
        let fence = self.emit_fence(fence)?;
        Ok(format!("{fence} {barrier} {fence}"))
    }

    pub fn format_work_item_query(
        &self,
        instruction: &Instruction,
        built_in: BuiltIn,
    ) -> Result<String> {
        let ty = self.get_result_type(instruction);
        ensure!(
            ty == Type::INT || ty == Type::LONG,
            "invalid type {ty} for the built-in {built_in:?}"
        );
        if let Some(value) = self.format_single_item_query(instruction, built_in)? {
            return Ok(value);
        }
        if let Ok([dimension]) = instruction.get_operands() {
            let dimension = self.format_scalar_integer(dimension)?.0;
            if let Some(relation) = get_mask_relation(built_in) {
                self.emitter.require_extension(BALLOT)?;
                return Ok(format!("get_sub_group_{relation}_mask()[{dimension}]"));
            }
            let name = match built_in {
                BuiltIn::GlobalInvocationId => "global_id",
                BuiltIn::GlobalSize => "global_size",
                BuiltIn::GlobalOffset => "global_offset",
                BuiltIn::LocalInvocationId => "local_id",
                // Work-groups are uniform, so the local size equals the enqueued local size.
                BuiltIn::WorkgroupSize | BuiltIn::EnqueuedWorkgroupSize => "local_size",
                BuiltIn::WorkgroupId => "group_id",
                BuiltIn::NumWorkgroups => "num_groups",
                _ => bail!("the built-in {built_in:?} is not a supported vector"),
            };
            return Ok(format!("get_{name}({dimension})"));
        }
        let name = match built_in {
            BuiltIn::WorkDim => return Ok("get_work_dim()".to_owned()),
            BuiltIn::LocalInvocationIndex => return Ok(LOCAL_LINEAR_ID.to_owned()),
            BuiltIn::GlobalLinearId => return Ok(GLOBAL_LINEAR_ID.to_owned()),
            BuiltIn::SubgroupSize => "sub_group_size",
            BuiltIn::SubgroupMaxSize => "max_sub_group_size",
            BuiltIn::NumSubgroups => "num_sub_groups",
            BuiltIn::NumEnqueuedSubgroups => "enqueued_num_sub_groups",
            BuiltIn::SubgroupId => "sub_group_id",
            BuiltIn::SubgroupLocalInvocationId => "sub_group_local_id",
            _ => bail!("the built-in {built_in:?} is not a supported scalar"),
        };
        self.emitter.require_sub_groups()?;
        Ok(format!("get_{name}()"))
    }

    pub fn format_clock_read(&self, instruction: &Instruction, scope: SyncScope) -> Result<String> {
        self.emitter.require_extension(CLOCK)?;
        let ty = self.get_result_type(instruction).to_numeric()?;
        ensure!(ty.get_size() == 8 && ty.scalar.is_integer(), "invalid clock result type {ty}");
        let scope_name = match scope {
            SyncScope::SubGroup => "sub_group",
            SyncScope::WorkGroup => "work_group",
            SyncScope::Device => "device",
        };
        Ok(format!("as_{ty}(clock_read_{scope_name}())"))
    }

    pub fn emit_group_copy(
        &self,
        instruction: &Instruction,
        element_layout: Layout,
    ) -> Result<String> {
        let [target, source, count, stride] = instruction.get_operands()?;
        let (count, stride) =
            (self.format_scalar_integer(count)?.0, self.format_scalar_integer(stride)?.0);
        // The stride applies to the pointer into global memory.
        let get_element_pointer = |base: &Pointer| match base.space {
            AddressSpace::Local => base.with_offset(format_args!("i * {}", element_layout.size)),
            _ => base.with_offset(format_args!("i * {stride} * {}", element_layout.size)),
        };
        let access = MemoryAccessInfo::with_alignment(element_layout.align);
        let copy = self.dispatch_address_space(target, |destination| {
            self.dispatch_address_space(source, |source_pointer| {
                self.emitter.format_copy(
                    &get_element_pointer(destination),
                    &get_element_pointer(source_pointer),
                    element_layout.size,
                    access,
                )
            })
        })?;
        Ok(format!(
            "for (ulong i = {LOCAL_LINEAR_ID};\n       i < {count}; i += {LOCAL_LINEAR_SIZE}) {{ {copy} }}"
        ))
    }
}
