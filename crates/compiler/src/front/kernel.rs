//! Parses entry points, with their arguments and attributes.

use std::collections::HashMap;

use spirv::{ExecutionMode, ExecutionModel, Op as Opcode, Word};

use super::Frontend;
use super::body::Signature;
use super::reader::Instruction;
use super::types::TypeKind;
use crate::error::{Result, WithLocation, bail, ensure};
use crate::interface::{Argument, ArgumentKind, Kernel, Qualifiers};
use crate::ir::{AddressSpace, EntryPoint, EntryRole, FunctionId, Layout, Scalar, Type};

/// The prefixes of the strings in which llvm-spirv preserves kernel argument metadata.
const TYPE_NAMES_PREFIX: &str = "kernel_arg_type.";
const QUALIFIERS_PREFIX: &str = "kernel_arg_type_qual.";

/// The name of the function that constructs a file's variables. clang's own SPIR-V target gives it
/// no `Initializer` mode.
const CONSTRUCTOR_PREFIX: &str = "_GLOBAL__sub_I_";

/// Kernel declarations, which precede the functions and constants that they refer to.
#[derive(Default)]
pub struct KernelDeclarations<'a> {
    entry_points: Vec<Instruction<'a>>,
    modes: HashMap<Word, Vec<Instruction<'a>>>,
    /// Comma-separated lists by prefix and kernel name.
    metadata_lists: HashMap<String, String>,
}

impl<'a> KernelDeclarations<'a> {
    /// Returns whether `instruction` was a kernel declaration.
    pub fn parse_declaration(&mut self, instruction: Instruction<'a>) -> Result<bool> {
        match instruction.opcode() {
            Opcode::EntryPoint => self.entry_points.push(instruction),
            Opcode::ExecutionMode | Opcode::ExecutionModeId => {
                let modes = self.modes.entry(instruction.get_word(0)?).or_default();
                modes.push(instruction);
            }
            Opcode::String => {
                if let Some((key, list)) = instruction.get_string(1)?.0.rsplit_once('.') {
                    self.metadata_lists.insert(key.to_owned(), list.to_owned());
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn add_entry_points(
        self,
        frontend: &mut Frontend,
        signatures: &HashMap<FunctionId, Signature>,
    ) -> Result<()> {
        for &instruction in &self.entry_points {
            let function = instruction.get_word(1).and_then(|id| frontend.get_function(id));
            if function.is_ok_and(|function| frontend.is_block(function)) {
                continue;
            }
            let build_entry_point = |frontend: &mut Frontend| {
                self.build_entry_point(frontend, instruction, signatures)
                    .with_location(instruction.location)
            };
            let entry = build_entry_point(frontend)?;
            // It stays a kernel too, because clang's manual tells applications to launch it.
            if entry.role == EntryRole::Kernel
                && entry.kernel.name.starts_with(CONSTRUCTOR_PREFIX)
                && entry.kernel.arguments.is_empty()
            {
                let constructor = build_entry_point(frontend)?;
                let role = EntryRole::Initializer;
                frontend.module.entry_points.push(EntryPoint { role, ..constructor });
            }
            if entry.role != EntryRole::Finalizer {
                frontend.module.entry_points.push(entry);
            }
        }
        Ok(())
    }

    fn build_entry_point(
        &self,
        frontend: &mut Frontend,
        instruction: Instruction,
        signatures: &HashMap<FunctionId, Signature>,
    ) -> Result<EntryPoint> {
        let model = instruction.get_enumerant(0, ExecutionModel::from_u32)?;
        ensure!(model == ExecutionModel::Kernel, "execution model {model:?} is not supported");
        let id = instruction.get_word(1)?;
        let function = frontend.get_function(id)?;
        let mut kernel = Kernel { name: instruction.get_string(2)?.0, ..Kernel::default() };
        let (mut attributes, mut role) = (Vec::new(), EntryRole::Kernel);
        for &mode in self.modes.get(&id).into_iter().flatten() {
            frontend.module.budget.consume_bytes(size_of::<Kernel>() as u64)?;
            attributes.extend(
                apply_mode(frontend, mode, &mut kernel, &mut role).with_location(mode.location)?,
            );
        }
        kernel.attributes = attributes.join(" ");

        let mut type_names =
            self.get_metadata_list(frontend, TYPE_NAMES_PREFIX, &kernel.name)?.into_iter();
        let mut qualifiers =
            self.get_metadata_list(frontend, QUALIFIERS_PREFIX, &kernel.name)?.into_iter();
        ensure!(
            role == EntryRole::Kernel || signatures[&function].is_empty(),
            "the {role:?} {} has parameters",
            kernel.name
        );
        let mut pointee_types = Vec::new();
        for &(id, ty) in &signatures[&function] {
            let (mut argument, pointee) = describe_argument(frontend, id, ty)?;
            if let Some(name) = type_names.next().filter(|name| !name.is_empty()) {
                name.clone_into(&mut argument.type_name);
            }
            if let Some(keywords) = qualifiers.next() {
                argument.qualifiers = Qualifiers {
                    constant: keywords.contains("const"),
                    restrict: keywords.contains("restrict"),
                    volatile: keywords.contains("volatile"),
                };
            }
            kernel.arguments.push(argument);
            pointee_types.push(pointee);
        }
        Ok(EntryPoint {
            function,
            kernel,
            pointee_types,
            location: instruction.location,
            child: None,
            role,
        })
    }

    fn get_metadata_list(
        &self,
        frontend: &Frontend,
        prefix: &str,
        kernel: &str,
    ) -> Result<Vec<&str>> {
        let Some(list) = self.metadata_lists.get(&format!("{prefix}{kernel}")) else {
            return Ok(Vec::new());
        };
        frontend.module.budget.consume_bytes(list.len() as u64)?;
        // Commas inside template arguments are not separators.
        let mut depth = 0;
        let is_separator = |character| {
            depth += i32::from(character == '<') - i32::from(character == '>');
            character == ',' && depth == 0
        };
        Ok(list.split_terminator(is_separator).collect())
    }
}

/// Returns the OpenCL C attribute that corresponds to `mode`.
fn apply_mode(
    frontend: &mut Frontend,
    mode: Instruction,
    kernel: &mut Kernel,
    role: &mut EntryRole,
) -> Result<Option<String>> {
    let get_operand = |frontend: &Frontend, word| match mode.opcode() {
        Opcode::ExecutionMode => Ok(word),
        _ => frontend.get_integer(word).map(|value| value as u32),
    };
    let get_size = |frontend: &Frontend| {
        let [_, _, x, y, z] = mode.get_words()?;
        Ok([get_operand(frontend, x)?, get_operand(frontend, y)?, get_operand(frontend, z)?])
    };
    Ok(match mode.get_enumerant(1, ExecutionMode::from_u32)? {
        ExecutionMode::LocalSize | ExecutionMode::LocalSizeId => {
            let [x, y, z] = *kernel.required_work_group_size.insert(get_size(frontend)?);
            ensure!(
                x != 0 && y != 0 && z != 0,
                "the work-group size ({x}, {y}, {z}) has a zero dimension"
            );
            Some(format!("reqd_work_group_size({x},{y},{z})"))
        }
        ExecutionMode::LocalSizeHint | ExecutionMode::LocalSizeHintId => {
            let [x, y, z] = get_size(frontend)?;
            Some(format!("work_group_size_hint({x},{y},{z})"))
        }
        ExecutionMode::VecTypeHint => {
            let hint = mode.get_word(2)?;
            let names = ["char", "short", "int", "long", "half", "float", "double"];
            names.get(hint as usize & 0xffff).map(|name| match hint >> 16 {
                0 | 1 => format!("vec_type_hint({name})"),
                lanes => format!("vec_type_hint({name}{lanes})"),
            })
        }
        ExecutionMode::SubgroupSize => {
            let size = *kernel.required_sub_group_size.insert(mode.get_word(2)?);
            Some(format!("intel_reqd_sub_group_size({size})"))
        }
        ExecutionMode::SubgroupsPerWorkgroup | ExecutionMode::SubgroupsPerWorkgroupId => {
            let count =
                *kernel.required_sub_group_count.insert(get_operand(frontend, mode.get_word(2)?)?);
            ensure!(count != 0, "the number of sub-groups is zero");
            None
        }
        ExecutionMode::ContractionOff => {
            let function = frontend.get_function(mode.get_word(0)?)?;
            frontend.module[function].contraction_off = true;
            None
        }
        ExecutionMode::Initializer => {
            *role = EntryRole::Initializer;
            None
        }
        ExecutionMode::Finalizer => {
            *role = EntryRole::Finalizer;
            None
        }
        // These are promises about the launches, or hints.
        ExecutionMode::MaxWorkgroupSizeINTEL
        | ExecutionMode::MaxWorkDimINTEL
        | ExecutionMode::NoGlobalOffsetINTEL
        | ExecutionMode::NumSIMDWorkitemsINTEL
        | ExecutionMode::SchedulerTargetFmaxMhzINTEL
        | ExecutionMode::MaximumRegistersINTEL
        | ExecutionMode::MaximumRegistersIdINTEL
        | ExecutionMode::NamedMaximumRegistersINTEL => None,
        other => bail!("{other:?} is not supported"),
    })
}

/// Returns the argument's metadata and its pointee type.
fn describe_argument(frontend: &Frontend, id: Word, type_id: Word) -> Result<(Argument, Type)> {
    let ty = frontend.types.get_ir_type(type_id)?;
    let pointee_id = frontend.types.get_pointee(type_id).unwrap_or(type_id);
    let mut pointee = frontend.types.get_ir_type(pointee_id)?;
    let to_value_kind = |ty: Type| ArgumentKind::Value { size: ty.get_layout().size as usize };
    let kind = match ty {
        _ if frontend.types.is_queue(type_id) => ArgumentKind::Queue,
        _ if let TypeKind::Pipe { is_writable } = frontend.types.get_info(type_id)?.kind => {
            pointee = Type::LONG;
            ArgumentKind::Pipe { is_writable }
        }
        Type::Pointer(AddressSpace::Global) => ArgumentKind::Global,
        Type::Pointer(AddressSpace::Constant) => ArgumentKind::Constant,
        Type::Pointer(AddressSpace::Local) => ArgumentKind::Local,
        Type::Pointer(AddressSpace::Private) => {
            let Layout { size, align } = frontend.get_variable_layout(id, pointee_id)?;
            pointee = Type::Aggregate(Layout::without_padding(size.max(1), align));
            to_value_kind(pointee)
        }
        Type::Image(image) => ArgumentKind::Image(image.access),
        Type::Sampler => ArgumentKind::Sampler,
        Type::Aggregate(_) => to_value_kind(ty),
        Type::Numeric(numeric) if numeric.scalar != Scalar::Bool => to_value_kind(ty),
        _ => bail!("invalid kernel parameter type: {ty}"),
    };
    let is_pointer =
        matches!(kind, ArgumentKind::Global | ArgumentKind::Constant | ArgumentKind::Local);
    let mut qualifiers = Qualifiers::default();
    if is_pointer {
        qualifiers = frontend.annotations.get_decorations(id).qualifiers;
        qualifiers.constant |= kind == ArgumentKind::Constant;
    }
    let argument = Argument {
        kind,
        name: frontend.annotations.get_name(id).to_owned(),
        type_name: get_type_name(frontend, pointee_id)? + if is_pointer { "*" } else { "" },
        qualifiers,
    };
    let size = size_of::<Argument>() + argument.name.len() + argument.type_name.len();
    frontend.module.budget.consume_bytes(size as u64)?;
    Ok((argument, pointee))
}

/// The closest OpenCL C type name. SPIR-V integer types have no signedness.
fn get_type_name(frontend: &Frontend, id: Word) -> Result<String> {
    Ok(match (frontend.types.get_ir_type(id)?, frontend.annotations.get_name(id)) {
        _ if frontend.types.is_queue(id) => "queue_t".to_owned(),
        (Type::Numeric(numeric), _) => numeric.to_string().trim_start_matches('u').to_owned(),
        (ty, _) if ty.is_handle() => ty.to_string(),
        (_, "") => "void".to_owned(),
        (_, name) => name.replacen('.', " ", 1),
    })
}
