//! Emits the preamble, program-scope variables and kernels.

use super::syntax::{self, AggregateTypeName};
use super::{Emitter, INITIALIZER_KERNEL_NAME, append, enqueue, pipe};
use crate::error::{Result, WithLocation, ensure, error};
use crate::extension::REQUIRED_SIZE;
use crate::interface::{GlobalSymbol, Kernel};
use crate::ir::{
    AddressSpace, Capture, ConstantData, EntryPoint, EntryRole, Layout, Literal, Scalar, Type,
    VariableId,
};
use crate::passes::VariableLocation;

/// The size in bytes of a GPU's widest local memory access.
const MAX_LOCAL_ACCESS_BYTES: u64 = 16;
/// The size of a `ulong16`.
const MAX_VECTOR_BYTES: u64 = 128;

impl Emitter<'_> {
    pub fn emit_preamble(&self) -> String {
        let preamble = self.preamble.borrow();
        let mut text = String::new();
        for extension in &preamble.extensions {
            append!(text, "#pragma OPENCL EXTENSION {extension} : enable\n");
        }
        for &layout in &preamble.aggregates {
            let (size, align, name) = (layout.size.max(1), layout.align, AggregateTypeName(layout));
            let (word, word_count) = syntax::split_into_words(layout, MAX_VECTOR_BYTES);
            append!(text, "typedef union __attribute__((may_alias, aligned({align}))) ");
            append!(text, "{{ uchar bytes[{size}]; {word} words[{word_count}]; }} {name};\n");
        }
        for (name, (ty, align)) in &preamble.alias_types {
            append!(text, "typedef {ty} {name} __attribute__((may_alias, aligned({align})));\n");
        }
        for &id in &preamble.samplers {
            if let Literal::Sampler(flags) = &self.module[id].literal {
                append!(text, "__constant sampler_t s{} = {flags};\n", id.0);
            }
        }
        if preamble.uses_generic_pointers {
            text.push_str(match self.target.has_generic_pointers {
                true => include_str!("generic_native.cl"),
                false => include_str!("generic.cl"),
            });
        }
        if preamble.uses_pipes {
            text.extend(pipe::PIPE_LIBRARY);
        }
        let is_enqueue_capture = |capture: &Capture| {
            matches!(capture, Capture::NestedLaunch | Capture::Range | Capture::SubGroups)
        };
        if self
            .module
            .functions
            .iter()
            .flat_map(|function| &function.captures)
            .any(is_enqueue_capture)
            || self.target.launches_regions
        {
            text.extend([clutch_device_abi::DECLARATIONS, include_str!("enqueue.cl")]);
        }
        if self.uses_sub_group_limits() {
            text.push_str(include_str!("sub_groups.cl"));
        }
        text
    }

    pub fn emit_constant_variables(&self) -> Result<String> {
        let mut text = String::new();
        for (index, variable) in self.module.variables.iter().enumerate() {
            if self.storage.locations[index] != VariableLocation::Constant {
                continue;
            }
            let Layout { size, align } = variable.layout;
            let bytes = ConstantData::from_constant(self.module, variable.initializer)?
                .to_dense_bytes(self.module)?;
            let element_type = if (size | align) % 4 == 0 { Scalar::I32 } else { Scalar::I8 };
            let (ty, length) =
                (Type::from_scalar(element_type), (size / element_type.get_size()).max(1));
            let elements = syntax::format_initializer_list(&bytes, element_type);
            append!(text, "__constant {ty} c{index}[{length}] ");
            append!(text, "__attribute__((aligned({align}))) = {{{elements}}};\n");
        }
        Ok(text)
    }

    /// A kernel declares its kernel-scope variables and calls the entry point's function.
    pub fn emit_kernel(&self, entry: &EntryPoint, symbol: &str) -> Result<String> {
        let function = &self.module[entry.function];
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        let typed_parameters = function.parameters.iter().zip(&entry.pointee_types);
        for (index, (parameter, &pointee)) in typed_parameters.enumerate() {
            let ty = function[parameter.register];
            let restrict = if parameter.restrict { "restrict " } else { "" };
            let (declaration, argument) = match ty {
                Type::Pointer(AddressSpace::Private) => {
                    (self.format_type(pointee), format!("p{index}.bytes"))
                }
                Type::Pointer(space) => {
                    let element = self.format_type(get_parameter_pointee(space, pointee))?;
                    let declaration =
                        format!("{} {element} *{restrict}", self.get_qualifier(space));
                    (Ok(declaration), format!("({})p{index}", self.format_type(ty)?))
                }
                _ => (self.format_type(ty), format!("p{index}")),
            };
            parameters.push(syntax::format_declaration(
                &declaration.with_location(entry.location)?,
                format_args!("p{index}"),
            ));
            arguments.push(argument);
        }
        let mut declarations = String::new();
        let [range, sub_groups] = match self.target.launches_regions {
            true => [enqueue::REGION_RANGE, enqueue::REGION_SUB_GROUPS],
            false => [enqueue::LAUNCHED_RANGE, enqueue::LAUNCHED_SUB_GROUPS],
        };
        for &capture in &function.captures {
            match capture {
                Capture::Globals => parameters.push(syntax::format_capture_parameter(capture)),
                Capture::NestedLaunch => {
                    parameters.push(enqueue::NESTED_LAUNCH_PARAMETERS.to_owned());
                    declarations.push_str(&enqueue::declare_nested_launch("0"));
                }
                Capture::Range => declarations.push_str(range),
                Capture::SubGroups => declarations.push_str(sub_groups),
                Capture::Local(variable) => {
                    declarations.push_str(&self.declare_local_variable(variable))
                }
            }
            arguments.push(syntax::format_capture(capture));
        }
        parameters.extend(self.target.launches_regions.then(|| "Region region".to_owned()));
        let attributes = self.format_attributes(&entry.kernel).with_location(entry.location)?;
        Ok(format!(
            "\n{attributes}__kernel void {symbol}({}) {{\n{declarations}  {}({});\n}}\n",
            syntax::format_parameter_list(&parameters),
            self.format_function_name(entry.function),
            arguments.join(", "),
        ))
    }

    fn format_attributes(&self, kernel: &Kernel) -> Result<String> {
        let mut text = String::new();
        // The required size is the enqueued one, and a region's work-groups may be smaller.
        if let Some([x, y, z]) = kernel.required_work_group_size
            && !self.target.launches_regions
        {
            append!(text, "__attribute__((reqd_work_group_size({x}, {y}, {z})))\n");
        }
        // On a device without sub-groups, each work-item is its own.
        let required_size =
            kernel.required_sub_group_size.filter(|&size| self.target.has_sub_groups || size != 1);
        if kernel.required_sub_group_count.or(required_size).is_some() {
            self.require_sub_groups()?;
        }
        if let Some(size) = required_size
            && self.target.sub_group_size != Some(size)
        {
            ensure!(
                self.target.has_extension(REQUIRED_SIZE)
                    && !self.target.is_library_extension(REQUIRED_SIZE),
                "the device lacks sub-groups of {size}"
            );
            append!(text, "__attribute__((intel_reqd_sub_group_size({size})))\n");
        }
        Ok(text)
    }

    pub fn declare_local_variable(&self, variable: VariableId) -> String {
        let Layout { size, mut align } = self.module[variable].layout;
        if size % MAX_LOCAL_ACCESS_BYTES == 0 {
            align = align.max(MAX_LOCAL_ACCESS_BYTES);
        }
        let (name, size) = (syntax::format_capture(Capture::Local(variable)), size.max(1));
        format!("  __local uchar {name}[{size}] __attribute__((aligned({align})));\n")
    }

    pub fn emit_initializer_kernel(&self) -> Result<String> {
        let globals = syntax::format_capture_parameter(Capture::Globals);
        let mut text = format!("\n__kernel void {INITIALIZER_KERNEL_NAME}({globals}) {{\n");
        for &(offset, address) in &self.storage.buffer.addresses {
            let store =
                self.format_address_store(AddressSpace::Global, "globals", offset, address)?;
            append!(text, "  {store}\n");
        }
        let constructors = self.module.entry_points.iter();
        for entry in constructors.filter(|entry| entry.role == EntryRole::Initializer) {
            let captures = self.module[entry.function].captures.as_slice();
            let arguments = match captures {
                [] => String::new(),
                [Capture::Globals] => syntax::format_capture(Capture::Globals),
                _ => {
                    let name = &entry.kernel.name;
                    return Err(error!(
                        "the Initializer {name} uses local memory or a device queue"
                    ))
                    .with_location(entry.location);
                }
            };
            append!(text, "  {}({arguments});\n", self.format_function_name(entry.function));
        }
        Ok(text + "}\n")
    }

    pub fn collect_symbols(&self) -> Vec<GlobalSymbol> {
        let variables = self.module.variables.iter().zip(&self.storage.locations);
        let symbols = variables.filter_map(|(variable, location)| {
            let &VariableLocation::Buffer { offset } = location else { return None };
            let linkage_name = variable.linkage.as_ref().map(|linkage| &linkage.name);
            let name = variable.host_name.as_ref().or(linkage_name)?.to_string();
            let (offset, size) = (offset as usize, variable.layout.size as usize);
            (variable.space == AddressSpace::Global).then_some(GlobalSymbol { name, offset, size })
        });
        symbols.collect()
    }
}

/// The pointee type of a kernel parameter. Only its alignment matters: vendors align local
/// arguments by it, and a byte pointer may point to any type.
fn get_parameter_pointee(space: AddressSpace, pointee: Type) -> Type {
    let align = match pointee.get_layout().align {
        1 if space == AddressSpace::Local => MAX_LOCAL_ACCESS_BYTES,
        align => align,
    };
    Type::Numeric(
        syntax::split_into_words(Layout::with_natural_alignment(align), MAX_VECTOR_BYTES).0,
    )
}
