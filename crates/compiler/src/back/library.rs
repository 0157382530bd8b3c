//! Emits `OpenCL.std` instructions. Nearly all map to the built-in function of the same name.

use spirv::{FPRoundingMode, OpenclStd100Op as Std};

use super::arithmetic::get_rounding_suffix;
use super::function::{FunctionWriter, format_assignment};
use super::memory::Pointer;
use super::{append, syntax};
use crate::error::{Result, bail, ensure};
use crate::ir::{
    AddressSpace, ConstantId, Instruction, Literal, MemoryAccessInfo, Numeric, Scalar, Type, Value,
};

impl FunctionWriter<'_> {
    pub fn emit_ext_inst(
        &self,
        instruction: &Instruction,
        function: Std,
        rounding: Option<FPRoundingMode>,
    ) -> Result<String> {
        use Std::*;
        match function {
            vloadn | vstoren => self.emit_vector_access(instruction, function == vstoren),
            vload_half | vload_halfn => self.emit_half_vector_access(instruction, "vload", None),
            vloada_halfn => self.emit_half_vector_access(instruction, "vloada", None),
            vstore_half | vstore_half_r | vstore_halfn | vstore_halfn_r => {
                self.emit_half_vector_access(instruction, "vstore", rounding)
            }
            vstorea_halfn | vstorea_halfn_r => {
                self.emit_half_vector_access(instruction, "vstorea", rounding)
            }
            fract | modf | sincos | frexp | lgamma_r | remquo => {
                self.emit_two_result_call(instruction, function)
            }
            printf => self.emit_printf(instruction, &instruction.operands),
            // Producers write a fusable `a * b + c` as `mad`, which some vendors never fuse.
            mad if !self.function.contraction_off => {
                let ty = self.get_result_type(instruction);
                ensure!(ty.to_numeric()?.scalar.is_float(), "expected floats, found {ty}");
                let [a, b, c] =
                    instruction.get_operands()?.map(|value| self.format_operand_as(value, ty));
                Ok(format_assignment(instruction, &format!("{} * {} + {}", a?, b?, c?)))
            }
            _ => Ok(format_assignment(
                instruction,
                &self.format_built_in_call(instruction, function)?,
            )),
        }
    }

    fn format_built_in_call(&self, instruction: &Instruction, function: Std) -> Result<String> {
        let ty = self.get_result_type(instruction).to_numeric()?;
        let instruction_name = format!("{function:?}");
        let name = match function {
            Std::fclamp => "clamp",
            Std::fmax_common => "max",
            Std::fmin_common => "min",
            _ => instruction_name.trim_start_matches("s_").trim_start_matches("u_"),
        };
        let is_signed = |index| match function {
            Std::ldexp | Std::pown | Std::rootn => true,
            Std::s_upsample => index == 0,
            _ => instruction_name.starts_with("s_"),
        };
        let (expected, actual) = (get_arity(name), instruction.operands.len());
        ensure!(expected == actual, "{instruction_name} takes {expected} operands, not {actual}");
        let arguments =
            instruction.operands.iter().enumerate().map(|(index, &value)| match is_signed(index) {
                true => self.format_signed(value),
                false => Ok(self.format_numeric(value)?.0),
            });
        let arguments = arguments.collect::<Result<Vec<_>>>()?.join(", ");
        let call = match function {
            // OpenCL C 1.2 has no `ctz`.
            Std::ctz => format!("popcount(({ty})(~{arguments} & ({arguments} - ({ty})(1))))"),
            // Modules use clang's value of `FP_ILOGBNAN`, which differs from NVIDIA's.
            Std::ilogb => {
                let signed_type = syntax::format_signed_type(ty);
                format!(
                    "select(ilogb({arguments}), ({signed_type})(INT_MAX), convert_{signed_type}(isnan({arguments})))"
                )
            }
            _ => format!("{name}({arguments})"),
        };
        let returns_signed = function == Std::ilogb || instruction_name.starts_with("s_");
        Ok(if returns_signed { syntax::format_reinterpret(ty, ty, &call) } else { call })
    }

    /// The second result is written through a temporary, so the pointer may have any address space
    /// and may alias.
    fn emit_two_result_call(&self, instruction: &Instruction, function: Std) -> Result<String> {
        let ty = self.get_result_type(instruction).to_numeric()?;
        let inputs = 1 + usize::from(function == Std::remquo);
        let Some((inputs, &[pointer])) = instruction.operands.split_at_checked(inputs) else {
            bail!("{function:?} takes {} operands", inputs + 1);
        };
        let inputs = inputs.iter().map(|&value| self.format_operand_as(value, Type::Numeric(ty)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?.join(", ");
        let (second_type, name) = match function {
            Std::fract | Std::modf | Std::sincos => (ty, ty.to_string()),
            _ => (
                ty.with_scalar(Scalar::I32),
                syntax::format_signed_type(ty.with_scalar(Scalar::I32)),
            ),
        };
        let call = format_assignment(instruction, &format!("{function:?}({inputs}, &second)"));
        let (value, access) = (
            format!("as_{second_type}(second)"),
            MemoryAccessInfo::with_alignment(second_type.get_size()),
        );
        let store = self.access_memory(pointer, |address| {
            self.emitter.format_store(address, &value, Type::Numeric(second_type), access)
        })?;
        Ok(format!("{{ {name} second; {call} {store} }}"))
    }

    /// Decodes the vector, offset and pointer of a vector load or store.
    fn decode_vector_access(
        &self,
        instruction: &Instruction,
        is_store: bool,
    ) -> Result<VectorAccess> {
        let (vector, ty, [offset, pointer]) = if is_store {
            let [vector, offset, pointer] = instruction.get_operands()?;
            (self.format_operand(vector)?, self.get_value_type(vector), [offset, pointer])
        } else {
            (
                self.format_result(instruction)?,
                self.get_result_type(instruction),
                instruction.get_operands()?,
            )
        };
        Ok(VectorAccess {
            vector,
            ty: ty.to_numeric()?,
            offset: self.format_scalar_integer(offset)?.0,
            pointer,
        })
    }

    fn emit_vector_access(&self, instruction: &Instruction, is_store: bool) -> Result<String> {
        let VectorAccess { vector, ty, offset, pointer } =
            self.decode_vector_access(instruction, is_store)?;
        let access = MemoryAccessInfo::with_alignment(ty.scalar.get_size());
        let emit_transfer = |value: &str, ty: Numeric, address: &Pointer| match is_store {
            true => self.emitter.format_store(address, value, Type::Numeric(ty), access),
            false => self.emitter.format_load(value, Type::Numeric(ty), address, access),
        };
        self.access_memory(pointer, |base| {
            let stride = u64::from(ty.lane_count) * ty.scalar.get_size();
            let start = base.with_offset(format_args!("{offset} * {stride}ul"));
            if ty.lane_count != 3 {
                return emit_transfer(&vector, ty, &start);
            }
            // An access to the whole vector would touch a fourth lane.
            let lanes = (0..3).map(|lane| {
                let address = start.with_offset(lane * ty.scalar.get_size());
                emit_transfer(&syntax::format_lane(&vector, ty, lane), ty.to_lane_type(), &address)
            });
            Ok(lanes.collect::<Result<Vec<_>>>()?.join(" "))
        })
    }

    fn emit_half_vector_access(
        &self,
        instruction: &Instruction,
        name_prefix: &str,
        rounding: Option<FPRoundingMode>,
    ) -> Result<String> {
        let is_store = name_prefix.starts_with("vstore");
        let VectorAccess { vector, ty, offset, pointer } =
            self.decode_vector_access(instruction, is_store)?;
        ensure!(ty.scalar.is_float(), "expected floats, found {ty}");
        let rounding = get_rounding_suffix(rounding);
        let name = match ty.lane_count {
            1 => format!("{}_half{rounding}", name_prefix.trim_end_matches('a')),
            lanes => format!("{name_prefix}_half{lanes}{rounding}"),
        };
        self.dispatch_address_space(pointer, |address| {
            let half_pointer = format!(
                "({} half *){}",
                self.emitter.get_qualifier(address.space),
                address.expression
            );
            Ok(match is_store {
                true => format!("{name}({vector}, {offset}, {half_pointer});"),
                false => format!("{vector} = {name}({offset}, {half_pointer});"),
            })
        })
    }

    /// One call for each of `formats`, since NVIDIA accepts only a literal.
    pub fn emit_selected_printf(
        &self,
        instruction: &Instruction,
        formats: &[(ConstantId, ConstantId)],
    ) -> Result<String> {
        let mut operands = instruction.operands.clone();
        let pointer_type = self.get_value_type(operands[0]);
        let (pointer, mut code) = (self.format_operand(operands[0])?, String::new());
        for (index, &(address, literal)) in formats.iter().enumerate() {
            operands[0] = Value::Constant(literal);
            let call = self.emit_printf(instruction, &operands)?;
            self.emitter.module.budget.consume_bytes(call.len() as u64)?;
            if index + 1 < formats.len() {
                append!(
                    code,
                    "if ({pointer} == {}) {call} else ",
                    self.format_operand_as(Value::Constant(address), pointer_type)?
                );
            } else {
                code += &call;
            }
        }
        Ok(code)
    }

    fn emit_printf(&self, instruction: &Instruction, operands: &[Value]) -> Result<String> {
        ensure!(!operands.is_empty(), "printf has no format operand");
        let is_literal = |value| matches!(value, Value::Constant(id) if matches!(self.emitter.module[id].literal, Literal::String(_)));
        let arguments = operands.iter().enumerate().map(|(index, &value)| {
            let text = self.format_operand(value)?;
            Ok(match self.get_value_type(value) {
                _ if is_literal(value) => text,
                // The format parameter is `constant` even if that space has moved to global memory.
                Type::Pointer(_) if index == 0 => format!("(__constant char *)(ulong){text}"),
                Type::GENERIC => format!("(__global void *)(ulong){text}"),
                Type::Pointer(AddressSpace::Constant) => {
                    format!("({} char *){text}", self.emitter.get_qualifier(AddressSpace::Constant))
                }
                // Compilers differ on whether they promote a `half` argument.
                ty if ty == Type::from_scalar(Scalar::F16) => format!("(float){text}"),
                Type::Numeric(_) | Type::Pointer(_) => text,
                ty => bail!("invalid printf argument type: {ty}"),
            })
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?.join(", ");
        Ok(format_assignment(instruction, &format!("printf({arguments})")))
    }
}

struct VectorAccess {
    vector: String,
    ty: Numeric,
    offset: String,
    pointer: Value,
}

fn get_arity(name: &str) -> usize {
    const BINARY_FUNCTIONS: &str = "abs_diff add_sat atan2 atan2pi copysign cross distance divide fdim fmax \
        fmin fmod hadd hypot ldexp max maxmag min minmag mul24 mul_hi nextafter pow pown powr \
        remainder rhadd rootn rotate shuffle step sub_sat upsample";
    const TERNARY_FUNCTIONS: &str =
        "bitselect clamp fma mad mad24 mad_hi mad_sat mix select shuffle2 smoothstep";
    let precision_prefixes = ["half_", "native_", "fast_"];
    let name =
        precision_prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let count_matches = |list: &str| usize::from(list.split(' ').any(|entry| entry == name));
    1 + count_matches(BINARY_FUNCTIONS) + 2 * count_matches(TERNARY_FUNCTIONS)
}
