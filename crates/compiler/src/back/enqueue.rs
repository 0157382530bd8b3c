//! Emits device-side enqueue instructions and block kernels. `enqueue.cl` is the run-time library.

use spirv::BuiltIn;

use super::function::{FunctionWriter, format_assignment};
use super::memory::Pointer;
use super::{Emitter, append, syntax};
use crate::error::{Result, bail, ensure};
use crate::interface::{BlockKernel, Kernel};
use crate::ir::{
    AddressSpace, Capture, ChildEntry, DeviceOp, EntryPoint, Instruction, Layout, MemoryAccessInfo,
    Op, SubGroupQuery, Type, Value,
};

/// The parameters that follow the hidden buffer in a kernel that may enqueue.
pub const NESTED_LAUNCH_PARAMETERS: &str = "__global uchar *output_log, __global Event *events, \
    __global const BlockLimits *limits, NestingLevel level, ulong default_queue";
/// The additional parameters of a block kernel.
const BATCH_PARAMETERS: &str = "__global const uchar *restrict previous_log, \
    __global const uchar *restrict upload, Batch batch, Speculation speculation";

pub const LAUNCHED_RANGE: &str = "  Range range[1] = {LAUNCHED_RANGE};\n";
pub const LAUNCHED_SUB_GROUPS: &str =
    "  SubGroups sub_groups[1] = {{get_enqueued_num_sub_groups(), get_max_sub_group_size()}};\n";
pub const REGION_RANGE: &str = "  Range range[1] = {REGION_RANGE};\n";
pub const REGION_SUB_GROUPS: &str =
    "  SubGroups sub_groups[1] = {{region.sub_group_count, region.max_sub_group_size}};\n";
const CHILD_SUB_GROUPS: &str =
    "  SubGroups sub_groups[1] = {get_group_sub_groups(&limits[child->block_index],
    child->group_size[0], child->group_size[1], child->group_size[2])};\n";
const CHILD_RANGE: &str = "  uint group = (uint)get_group_id(0);
  __global const Record *child = find_child(previous_log, upload, batch, &group);
  Range range[1];
  bool is_swapped = child->dimensions & AXES_SWAPPED;
  range->dimensions = child->dimensions & ~AXES_SWAPPED;
  ulong x = get_local_id(0), width = get_local_size(0);
  ulong z = get_local_id(2), depth = get_local_size(2);
  initialize_axis(range, child, 0, is_swapped ? z : x, is_swapped ? depth : width, &group);
  initialize_axis(range, child, 1, get_local_id(1), get_local_size(1), &group);
  initialize_axis(range, child, 2, is_swapped ? x : z, is_swapped ? width : depth, &group);
";

pub fn declare_nested_launch(ancestor_event: &str) -> String {
    format!(
        "  NestedLaunch nested_launch[1] = {{{{output_log, events, limits, level, default_queue, {ancestor_event}}}}};\n"
    )
}

/// The operands that kernels and markers have in common.
struct CommandOperands {
    queue: Value,
    wait_count: Value,
    wait_list: Value,
    event: Value,
}

impl FunctionWriter<'_> {
    pub fn emit_device_op(&self, instruction: &Instruction, op: DeviceOp) -> Result<String> {
        let format_long = |value| self.format_operand_as(value, Type::LONG);
        let format_event = || format_long(instruction.get_operands::<1>()?[0]);
        let (expression, result_type) = match op {
            DeviceOp::Enqueue { block_index } => {
                return self.emit_enqueue_kernel(instruction, block_index);
            }
            DeviceOp::Marker => {
                let [queue, wait_count, wait_list, event] = instruction.get_operands()?;
                let command = CommandOperands { queue, wait_count, wait_list, event };
                let validation = "record.block_index = NO_BLOCK;
    if (!record.wait_count) code = INVALID_EVENT_WAIT_LIST;";
                return self.emit_append_record(instruction, &command, validation, 0, "");
            }
            DeviceOp::DefaultQueue => ("nested_launch->default_queue".to_owned(), Type::LONG),
            DeviceOp::MaxGroupSize { block_index } => {
                (format!("nested_launch->limits[{block_index}].max_group_size"), Type::INT)
            }
            DeviceOp::PreferredMultiple { block_index } => {
                (format!("nested_launch->limits[{block_index}].preferred_multiple"), Type::INT)
            }
            DeviceOp::SubGroups { block_index, query } => {
                (self.format_sub_group_query(instruction, block_index, query)?, Type::INT)
            }
            DeviceOp::CreateEvent => ("allocate_event(nested_launch)".to_owned(), Type::LONG),
            DeviceOp::IsValidEvent => {
                (format!("is_retained_event(nested_launch, {})", format_event()?), Type::BOOL)
            }
            DeviceOp::RetainEvent => {
                (format!("add_event_references(nested_launch, {}, 1)", format_event()?), Type::Void)
            }
            DeviceOp::ReleaseEvent => (
                format!("add_event_references(nested_launch, {}, -1)", format_event()?),
                Type::Void,
            ),
            DeviceOp::SetEventStatus => {
                let [event, status] = instruction.get_operands()?;
                let (event, status) =
                    (format_long(event)?, self.format_operand_as(status, Type::INT)?);
                (format!("complete_user_event(nested_launch, {event}, (int){status})"), Type::Void)
            }
            DeviceOp::CaptureProfilingInfo => {
                let [event, _, target] = instruction.get_operands()?;
                let target = self.format_operand_as(target, Type::Pointer(AddressSpace::Global))?;
                (
                    format!(
                        "capture_profiling_info(nested_launch, {}, (ulong){target})",
                        format_long(event)?
                    ),
                    Type::Void,
                )
            }
        };
        Ok(format_assignment(
            instruction,
            &self.coerce_expression(expression, result_type, self.get_result_type(instruction))?,
        ))
    }

    fn format_sub_group_query(
        &self,
        instruction: &Instruction,
        block_index: u32,
        query: SubGroupQuery,
    ) -> Result<String> {
        ensure!(self.emitter.target.has_sub_groups, "the device lacks sub-groups");
        let (limits, operand) =
            (format!("&nested_launch->limits[{block_index}]"), instruction.get_operands::<1>());
        let field = match query {
            SubGroupQuery::MaxCount => return Ok(format!("get_max_sub_group_count({limits})")),
            SubGroupQuery::GroupSize => {
                let count = self.format_operand_as(operand?[0], Type::INT)?;
                return Ok(format!("get_group_size_for_sub_groups({limits}, {count})"));
            }
            SubGroupQuery::Count => "count",
            SubGroupQuery::MaxSize => "max_size",
        };
        Ok(format!(
            "get_range_sub_groups(nested_launch, {block_index}, {}.bytes).{field}",
            self.format_nd_range(operand?[0])?
        ))
    }

    fn format_nd_range(&self, value: Value) -> Result<String> {
        let ty = self.get_value_type(value);
        ensure!(ty == Type::Aggregate(Layout::ND_RANGE), "expected an ND-range, found {ty}");
        self.format_operand(value)
    }

    fn emit_enqueue_kernel(&self, instruction: &Instruction, block_index: u32) -> Result<String> {
        let [queue, range, wait_count, wait_list, event, literal, ref local_sizes @ ..] =
            *instruction.operands
        else {
            bail!("expected at least 6 operands, found {}", instruction.operands.len());
        };
        let enqueued_block = &self.emitter.module.enqueued_blocks[block_index as usize];
        let (expected, actual) = (enqueued_block.local_argument_count, local_sizes.len());
        ensure!(expected == actual, "expected {expected} local sizes, found {actual}");

        let (mut validation, mut payload) =
            (format!("record.block_index = {block_index};"), String::new());
        let mut total_local_bytes = "0".to_owned();
        for (index, &size) in local_sizes.iter().enumerate() {
            let size = self.format_scalar_integer(size)?.0;
            append!(validation, "\n    if (!{size}) code = INVALID_ARG_SIZE;");
            append!(total_local_bytes, " + min((ulong){size}, (ulong)UINT_MAX)");
            append!(payload, "\n      wait_list[-{}] = (uint){size};", local_sizes.len() - index);
        }
        let range = self.format_nd_range(range)?;
        append!(
            validation,
            "\n    if (!code) code = set_child_range(nested_launch, &record, {range}.bytes, {total_local_bytes});"
        );

        let Layout { size, align } = enqueued_block.literal_layout;
        let text = "(start + sizeof(Record))".to_owned();
        let (destination, access) = (
            Pointer { space: AddressSpace::Global, expression: text },
            MemoryAccessInfo::with_alignment(align),
        );
        let copy = self.dispatch_address_space(literal, |source| {
            self.emitter.format_copy(&destination, source, size, access)
        })?;
        append!(payload, "\n      {copy}");
        let payload_bytes = size + 4 * local_sizes.len() as u64;
        self.emit_append_record(
            instruction,
            &CommandOperands { queue, wait_count, wait_list, event },
            &validation,
            payload_bytes,
            &payload,
        )
    }

    /// `validation` completes `record` or sets `code`. `payload` writes the `payload_bytes` that
    /// follow the record.
    fn emit_append_record(
        &self,
        instruction: &Instruction,
        command: &CommandOperands,
        validation: &str,
        payload_bytes: u64,
        payload: &str,
    ) -> Result<String> {
        let access = MemoryAccessInfo::with_alignment(8);
        let queue = self.format_operand_as(command.queue, Type::LONG)?;
        let wait_count = self.format_scalar_integer(command.wait_count)?.0;
        let (wait_list, event) =
            (self.format_operand(command.wait_list)?, self.format_operand(command.event)?);
        let load_wait_event = self.dispatch_address_space(command.wait_list, |wait_list| {
            self.emitter.format_load(
                "wait_event",
                Type::LONG,
                &wait_list.with_offset("8ul * i"),
                access,
            )
        })?;
        let store_event = self.dispatch_address_space(command.event, |destination| {
            self.emitter.format_store(destination, "record.event", Type::LONG, access)
        })?;
        let result = "get_enqueue_result(nested_launch, code)".to_owned();
        let result = format_assignment(
            instruction,
            &self.coerce_expression(result, Type::INT, self.get_result_type(instruction))?,
        );
        Ok(format!(
            "{{
    Record record = {{0}};
    ulong wait_event, record_offset;
    record.wait_count = (uint){wait_count};
    int code = !record.wait_count != !{wait_list} ? INVALID_EVENT_WAIT_LIST : 0;
    for (uint i = 0; !code && i < record.wait_count; i++) {{
      {load_wait_event}
      if (!is_allocated_event(nested_launch, wait_event)) code = INVALID_EVENT_WAIT_LIST;
    }}
    {validation}
    if (!code) code = append_record(nested_launch, {queue}, &record, {payload_bytes}ul, !!{event}, &record_offset);
    if (!code) {{
      __global uchar *start = nested_launch->output_log + record_offset;
      __global uint *wait_list = (__global uint *)(start + record.unit_count * LOG_UNIT_BYTES) - record.wait_count;{payload}
      for (uint i = 0; i < record.wait_count; i++) {{
        {load_wait_event}
        wait_list[i] = (uint)wait_event;
      }}
      if (record.event) {{ {store_event} }}
    }}
    {result}
  }}"
        ))
    }

    /// A built-in whose value in a child differs from that in the coalesced launch.
    pub fn format_child_range_query(
        &self,
        instruction: &Instruction,
        built_in: BuiltIn,
    ) -> Result<String> {
        // Called only to check the types.
        self.format_work_item_query(instruction, built_in)?;
        let Ok([dimension]) = instruction.get_operands() else {
            let format_linear_id = |id: &str, size: &str| {
                let [x, y, z] = ["0", "1", "2"]
                    .map(|axis_index| id.replace('#', &format!("range->axes[{axis_index}]")));
                format!("({z} * range->axes[1].{size} + {y}) * range->axes[0].{size} + {x}")
            };
            return Ok(match built_in {
                BuiltIn::WorkDim => "range->dimensions".to_owned(),
                BuiltIn::LocalInvocationIndex => format_linear_id("#.local_id", "local_size"),
                _ => format_linear_id("(#.id - #.offset)", "size"),
            });
        };
        let (field, default_value) = match built_in {
            BuiltIn::GlobalInvocationId => ("id", 0),
            BuiltIn::LocalInvocationId => ("local_id", 0),
            BuiltIn::GlobalOffset => ("offset", 0),
            BuiltIn::WorkgroupId => ("group_id", 0),
            BuiltIn::GlobalSize => ("size", 1),
            BuiltIn::WorkgroupSize => ("local_size", 1),
            BuiltIn::EnqueuedWorkgroupSize => ("group_size", 1),
            _ => ("group_count", 1),
        };
        let axis = self.format_scalar_integer(dimension)?.0;
        Ok(format!("{axis} < 3 ? range->axes[{axis}].{field} : {default_value}"))
    }

    /// A built-in whose value in a child's partial work-group differs from that in its launch.
    pub fn format_child_sub_group_query(
        &self,
        instruction: &Instruction,
        built_in: BuiltIn,
    ) -> Result<String> {
        // Called only to check the types and the device's sub-group support.
        self.format_work_item_query(instruction, built_in)?;
        let field = if built_in == BuiltIn::SubgroupMaxSize { "max_size" } else { "count" };
        Ok(format!("sub_groups->{field}"))
    }
}

impl Emitter<'_> {
    /// The kernel that runs a batch of children of one block, and its metadata.
    pub fn emit_block_kernel(
        &self,
        entry: &EntryPoint,
        child: ChildEntry,
        symbol: String,
    ) -> Result<(String, BlockKernel)> {
        let function = &self.module[entry.function];
        let mut parameters = Vec::new();
        let mut arguments = vec!["(__global uchar *)(child + 1)".to_owned()];
        for (index, parameter) in function.parameters.iter().enumerate().skip(1) {
            let ty = function[parameter.register];
            // The block may store any type in local memory, so the parameter has the maximum
            // alignment.
            let (type_name, cast) = match ty {
                Type::Pointer(_) => ("__local ulong16 *".to_owned(), "(__local uchar *)"),
                _ => (self.format_type(ty)?, ""),
            };
            parameters.push(syntax::format_declaration(&type_name, format_args!("p{index}")));
            arguments.push(format!("{cast}p{index}"));
        }
        parameters
            .push(format_root_buffer_parameters(&self.module.entry_points[child.root].kernel));
        parameters.extend([NESTED_LAUNCH_PARAMETERS, BATCH_PARAMETERS].map(String::from));
        let local_argument_count =
            self.module.enqueued_blocks[child.block_index as usize].local_argument_count;
        let uses_device_enqueue = function.captures.contains(&Capture::NestedLaunch);
        let supports_speculation =
            uses_device_enqueue && local_argument_count == 0 && self.can_return_early();
        let mut body = String::new();
        if supports_speculation {
            append!(
                body,
                "  if (speculation.unit_count && !is_speculation_valid(previous_log, speculation, {})) return;\n",
                child.block_index
            );
            body += "  if (get_global_id(0) + get_global_id(1) + get_global_id(2) == 0)
    ((__global LogCounters *)output_log)->sequence_number = speculation.sequence_number;\n";
        }
        body += CHILD_RANGE;
        for &capture in &function.captures {
            match capture {
                Capture::NestedLaunch => {
                    body += &declare_nested_launch(
                        "child->event ? child->event : child->ancestor_event",
                    )
                }
                Capture::Local(variable) => body += &self.declare_local_variable(variable),
                Capture::SubGroups => body += CHILD_SUB_GROUPS,
                Capture::Globals | Capture::Range => {}
            }
            arguments.push(syntax::format_capture(capture));
        }
        let text = format!(
            "\n__kernel void {symbol}({}) {{\n{body}  {}({});\n}}\n",
            parameters.join(", "),
            self.format_function_name(entry.function),
            arguments.join(", "),
        );
        let (block_index, can_swap_axes) = (child.block_index, !function.depends_on_item_layout);
        Ok((
            text,
            BlockKernel {
                block_index,
                symbol,
                local_argument_count,
                uses_device_enqueue,
                supports_speculation,
                can_swap_axes,
            },
        ))
    }

    /// Whether any function reads the sub-group fields of `BlockLimits`.
    pub fn uses_sub_group_limits(&self) -> bool {
        self.module.functions.iter().any(|function| {
            function.captures.contains(&Capture::SubGroups)
                || function.iter_instructions().any(|instruction| {
                    matches!(instruction.op, Op::Device(DeviceOp::SubGroups { .. }))
                })
        })
    }

    /// An early return makes a block's barriers conditional, which some vendors miscompile.
    fn can_return_early(&self) -> bool {
        let child_functions =
            self.module.functions.iter().filter(|function| function.runs_in_child);
        let mut instructions = child_functions.flat_map(|function| function.iter_instructions());
        !self.target.has_conditional_barrier_bug
            || !instructions.any(|instruction| {
                matches!(instruction.op, Op::Barrier { .. } | Op::Collective { .. })
            })
    }
}

/// The kernel that stores the profiling results of completed events, one work-item per slot.
pub fn emit_profiling_kernel(root: &Kernel, symbol: &str) -> String {
    format!(
        "\n__kernel void {symbol}({}, __global Event *events) {{
  store_profiling_info(&events[get_global_id(0)]);\n}}\n",
        format_root_buffer_parameters(root)
    )
}

/// A child accesses the root's buffers through captured addresses. They are also parameters, so
/// that the vendor treats them as in use.
fn format_root_buffer_parameters(root: &Kernel) -> String {
    let buffers =
        root.find_buffer_indices().map(|index| format!("__global uchar *root_buffer{index}, "));
    buffers.chain([syntax::format_capture_parameter(Capture::Globals)]).collect()
}
