//! Prints the message of a failed device-side `assert`, as `cl_intel_devicelib_assert` defines it.
//!
//! DPC++ links a definition of the handler into the module that only records the failure in a
//! variable. Its runtime does not read that by default, and relies on the driver to print.

use spirv::OpenclStd100Op as Std;

use super::body::FunctionBuilder;
use crate::ir::{AddressSpace, Block, Literal, Op, Operands, Terminator, Type, Value};

const HANDLER_NAME: &str = "__devicelib_assert_fail";

/// The expression, the file, the line, the function, the global id and the local id.
const PARAMETER_TYPES: [Type; 10] = {
    let mut types = [Type::LONG; 10];
    (types[0], types[1], types[2], types[3]) =
        (Type::GENERIC, Type::GENERIC, Type::INT, Type::GENERIC);
    types
};

const FORMAT: &[u8] =
    b"%s:%d: %s: global id: [%lu,%lu,%lu], local id: [%lu,%lu,%lu] Assertion `%s` failed.\n";

/// The parameter index of each conversion in [`FORMAT`].
const ARGUMENT_ORDER: [usize; 10] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 0];

impl FunctionBuilder<'_, '_> {
    /// If the function is the assertion handler, makes it print first. A declaration gets a body.
    pub fn add_assertion_message(&mut self) {
        let function = &self.function;
        let name = function.linkage.as_ref().map_or(&*function.name, |linkage| &linkage.name);
        let types = function.parameters.iter().map(|parameter| function[parameter.register]);
        if name != HANDLER_NAME || function.result_type != Type::Void || !types.eq(PARAMETER_TYPES)
        {
            return;
        }
        let mut operands = Operands::from(
            &ARGUMENT_ORDER.map(|index| Value::Register(function.parameters[index].register)),
        );
        let format = Literal::String(FORMAT.to_vec());
        operands.insert(0, self.create_constant(Type::Pointer(AddressSpace::Constant), format));
        self.emit_value(Op::ExtInst(Std::printf, None), Type::INT, &operands);
        let call = std::mem::take(&mut self.current_instructions);
        match self.function.blocks.first_mut() {
            Some(entry) => _ = entry.instructions.splice(..0, call),
            None => {
                self.function.blocks.push(Block::new(call, Terminator::Return(None), self.location))
            }
        }
    }
}
