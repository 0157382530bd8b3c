//! Defines the OpenCL C built-in functions that a module imports by their mangled names.
//!
//! Producers leave a call to a built-in function as an import when they have no instruction for it.
//! The function keeps its `Import` linkage, so a definition in any linked module replaces this one.

mod groups;
mod images;
mod mangling;
mod numeric;
mod synchronization;

use spirv::{LinkageType, Op as Opcode};

use self::mangling::Symbol;
use super::body::FunctionBuilder;
use crate::error::Result;
use crate::ir::{Block, Literal, Op, Terminator, Type, Value};

/// A built-in function to define.
struct Import<'a> {
    symbol: Symbol<'a>,
    parameters: Vec<Value>,
    result_type: Type,
}

/// The function's result, which is a void register if it has none. `None` if the name is not in
/// this category of built-in functions.
type Definition = Result<Option<Value>>;

impl FunctionBuilder<'_, '_> {
    /// Gives a declaration a body if it is a built-in function with a valid signature. Any other
    /// stays undefined, which is an error only if a kernel reaches it.
    pub fn define_imported_built_in(&mut self) {
        let Some(linkage) = self.function.linkage.clone() else { return };
        let symbol = Symbol::parse(&linkage.name).filter(|_| linkage.kind == LinkageType::Import);
        let Some(symbol) = symbol else { return };
        let parameters =
            self.function.parameters.iter().map(|parameter| Value::Register(parameter.register));
        let import = Import {
            symbol,
            parameters: parameters.collect(),
            result_type: self.function.result_type,
        };
        let categories = [
            Self::define_barrier,
            Self::define_clock,
            Self::define_atomic,
            Self::define_address_query,
            Self::define_work_item_query,
            Self::define_collective,
            Self::define_group_copy,
            Self::define_image_function,
            Self::define_conversion,
            Self::define_relational,
            Self::define_integer_extension,
            Self::define_vector_access,
            Self::define_math_function,
        ];
        let definition = categories.iter().find_map(|define| define(self, &import).transpose());
        if let Some(Ok(result)) = definition {
            let terminator =
                Terminator::Return((import.result_type != Type::Void).then_some(result));
            self.function.blocks.push(Block::new(
                std::mem::take(&mut self.current_instructions),
                terminator,
                self.location,
            ));
            self.function.inline = true;
        }
    }

    /// An integer constant, repeated in each lane of `ty`.
    fn emit_integer(&mut self, ty: Type, bits: u64) -> Result<Value> {
        let numeric = ty.to_numeric()?;
        let literal = Literal::Bits(numeric.scalar.truncate_bits(bits));
        let scalar = self.create_constant(Type::from_scalar(numeric.scalar), literal);
        Ok(self.emit_splat(scalar, numeric.lane_count))
    }

    /// Repeats a scalar `value` in `lane_count` lanes. Any other value is returned unchanged.
    fn emit_splat(&mut self, value: Value, lane_count: u8) -> Value {
        match self.get_value_type(value) {
            Type::Numeric(mut numeric) if !numeric.is_vector() && lane_count > 1 => {
                numeric.lane_count = lane_count;
                self.emit_value(
                    Op::Swizzle(vec![0; lane_count.into()]),
                    Type::Numeric(numeric),
                    &[value],
                )
            }
            _ => value,
        }
    }

    fn emit_is_nonzero(&mut self, value: Value) -> Value {
        let zero = self.create_zero(self.get_value_type(value));
        self.emit_compute(Opcode::INotEqual, Type::BOOL, &[value, zero])
    }

    /// Converts a Boolean to OpenCL C's true of type `ty`: 1 for a scalar, and -1 in a vector.
    fn emit_truth_value(&mut self, condition: Value, ty: Type) -> Result<Value> {
        if ty == Type::BOOL {
            return Ok(condition);
        }
        let true_bits = if ty.to_numeric()?.is_vector() { u64::MAX } else { 1 };
        let operands = [condition, self.emit_integer(ty, true_bits)?, self.create_zero(ty)];
        Ok(self.emit_value(Op::Select, ty, &operands))
    }
}
