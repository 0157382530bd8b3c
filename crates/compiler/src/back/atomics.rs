//! Emits relaxed atomic operations.

use super::function::FunctionWriter;
use super::memory::Pointer;
use super::syntax;
use crate::error::{Result, bail, ensure};
use crate::extension::FLOAT_ATOMICS;
use crate::ir::{AddressSpace, Atomic, Instruction, MemoryAccessInfo, Numeric, Scalar, Type};

impl FunctionWriter<'_> {
    pub fn emit_atomic(&self, instruction: &Instruction, atomic: Atomic) -> Result<String> {
        let (result, ty) = (self.format_result(instruction)?, self.get_result_type(instruction));
        let numeric = ty.to_numeric()?;
        let is_float = matches!(atomic, Atomic::FloatAdd | Atomic::FloatMin | Atomic::FloatMax);
        ensure!(!is_float || numeric.scalar.is_float(), "expected a float, found {ty}");
        let integer_type = numeric.with_scalar(numeric.scalar.to_integer_type());
        let type_name = match atomic {
            Atomic::SignedMin | Atomic::SignedMax => syntax::format_signed_type(integer_type),
            _ => integer_type.to_string(),
        };
        // The built-in function's name, and the new value as a function of `old`.
        let format_float_update =
            |template: &str| format!("as_{type_name}({})", template.replace('T', &ty.to_string()));
        let (name, update) = match atomic {
            Atomic::Exchange => ("xchg", "value".to_owned()),
            Atomic::CompareExchange => ("cmpxchg", "old == expected ? value : old".to_owned()),
            Atomic::Add => ("add", "old + value".to_owned()),
            Atomic::Subtract => ("sub", "old - value".to_owned()),
            Atomic::SignedMin | Atomic::UnsignedMin => ("min", "min(old, value)".to_owned()),
            Atomic::SignedMax | Atomic::UnsignedMax => ("max", "max(old, value)".to_owned()),
            Atomic::And => ("and", "old & value".to_owned()),
            Atomic::Or => ("or", "old | value".to_owned()),
            Atomic::Xor => ("xor", "old ^ value".to_owned()),
            Atomic::FloatAdd => ("add", format_float_update("as_T(old) + as_T(value)")),
            Atomic::FloatMin => ("min", format_float_update("fmin(as_T(old), as_T(value))")),
            Atomic::FloatMax => ("max", format_float_update("fmax(as_T(old), as_T(value))")),
        };
        let prefix = self.require_atomic_functions(integer_type)?;
        let operands = ["value", "expected"].iter().zip(&instruction.operands[1..]);
        let operands = operands.map(|(name, &value)| {
            Ok(format!(", {name} = as_{type_name}({})", self.format_operand_as(value, ty)?))
        });
        let operands = operands.collect::<Result<String>>()?;
        let expected = if atomic == Atomic::CompareExchange { "expected, " } else { "" };
        let operation = self.dispatch_address_space(instruction.operands[0], |address| {
            let qualifier = self.emitter.get_qualifier(address.space);
            let pointer = format!("(volatile {qualifier} {type_name} *){}", address.expression);
            Ok(match address.space {
                AddressSpace::Constant => bail!("constant memory cannot be written"),
                AddressSpace::Private => {
                    let access = MemoryAccessInfo::with_alignment(integer_type.get_size());
                    let lvalue =
                        self.emitter.format_lvalue(address, Type::Numeric(integer_type), access)?;
                    format!("old = {lvalue}; {lvalue} = {update};")
                }
                _ if !is_float => format!("old = {prefix}_{name}({pointer}, {expected}value);"),
                _ if self.emitter.target.is_library_extension(FLOAT_ATOMICS) => {
                    let call = self.format_library_atomic(name, address, ty)?;
                    format!("old = as_{type_name}({call});")
                }
                _ => format!(
                    "for ({type_name} observed = *{pointer}; old = observed, \
                     (observed = {prefix}_cmpxchg({pointer}, old, {update})) != old;);"
                ),
            })
        })?;
        Ok(format!("{{ {type_name} old{operands}; {operation} {result} = as_{ty}(old); }}"))
    }

    /// Returns the prefix of the functions' names.
    fn require_atomic_functions(&self, integer_type: Numeric) -> Result<&'static str> {
        if integer_type.scalar != Scalar::I64 {
            return Ok("atomic");
        }
        for extension in ["cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"] {
            self.emitter.enable_extension(extension, self.emitter.target.has_int64_atomics)?;
        }
        Ok("atom")
    }

    /// The library uses the hardware's instruction where there is one.
    fn format_library_atomic(&self, name: &str, address: &Pointer, ty: Type) -> Result<String> {
        self.emitter.require_latest_standard(FLOAT_ATOMICS, true)?;
        Ok(format!(
            "atomic_fetch_{name}_explicit((volatile {} atomic_{ty} *){}, as_{ty}(value), \
             memory_order_relaxed, memory_scope_device)",
            self.emitter.get_qualifier(address.space),
            address.expression
        ))
    }
}
