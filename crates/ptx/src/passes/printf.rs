//! Replaces `vprintf` with a function that appends a record to a [`printf`](crate::printf) buffer.

use std::fmt::Write;

use super::address_spaces::move_constants_to_global;
use super::call_graph::get_callee;
use super::conversion::Conversion;
use super::edit::{edit_statements, insert_after_header, parse_item_template};
use super::launch_values::PRINTF_BUFFER_REGISTER;
use crate::printf::{ArgumentLayout, HEADER_SIZE, RECORD_ALIGNMENT, RECORD_HEADER_SIZE};
use crate::queries::read_global_string;
use crate::syntax::*;

const FUNCTION_NAME: &str = "__clutch_printf";

/// Redirects calls of `vprintf`, which cannot format vectors, and collects the formats.
pub fn lower_printf(conversion: &mut Conversion) {
    let module = &mut conversion.module;
    let is_vprintf = |function: &Function| function.signature.name == "vprintf";
    let is_defined = |function: &Function| is_vprintf(function) && function.body.is_some();
    if !module.functions().any(is_vprintf) || module.functions().any(is_defined) {
        return;
    }
    module.items.retain(|item| !matches!(item, Item::Function(function) if is_vprintf(function)));
    for function in module.functions_mut() {
        edit_statements(function, |statement| {
            if let Statement::Instruction(call) = statement
                && call.mnemonic() == "call"
                && get_callee(call) == "vprintf"
            {
                let callee = Operand::Name("vprintf".into());
                let operands = call.operands.iter_mut().filter(|operand| **operand == callee);
                operands.for_each(|operand| *operand = Operand::Name(FUNCTION_NAME.into()));
            }
        });
    }
    let (mut table, mut has_string_arguments) = (String::new(), false);
    for item in &mut module.items {
        if let Item::Variable(variable) = item
            && let Some(format) = read_global_string(variable)
        {
            terminate_literal(variable, format.len());
            let ArgumentLayout { size, string_offsets } = ArgumentLayout::new(&format);
            _ = write!(table, "generic({}), {size}, {}, ", variable.name, string_offsets.len());
            string_offsets.iter().for_each(|offset| _ = write!(table, "{offset}, "));
            has_string_arguments |= !string_offsets.is_empty();
            conversion.printf_formats.push(format);
        }
    }
    // The compiler passes a string that it cannot identify as an offset in the constant bank.
    if has_string_arguments {
        move_constants_to_global(module);
    }
    let signature = format!(
        ".func (.param .b32 result) {FUNCTION_NAME}(.param .b64 format, .param .b64 arguments)"
    );
    insert_after_header(module, &format!("{signature};"));
    module.items.extend(parse_item_template(&format!(
        ".global .align 8 .u64 __clutch_printf_formats[] = {{{table} 0}}; {signature} {}",
        generate_body()
    )));
}

/// Extends a string literal whose array has no space for its terminating zero.
fn terminate_literal(variable: &mut Variable, length: usize) {
    if variable.name.starts_with("_$_") && variable.dimensions == [Some(length as u64)] {
        variable.dimensions = vec![Some(length as u64 + 1)];
    }
}

/// An entry of `__clutch_printf_formats` is the address of a format, the size of its arguments, the
/// number of `%s` arguments, and the offset of each. The table ends with a zero.
fn generate_body() -> String {
    let alignment_mask = RECORD_ALIGNMENT - 1;
    // Runs `action` for each byte of each string, terminator included. A null string is empty.
    let visit_strings = |label: &str, action: &str| {
        format!(
            "mov.u64 %position, 0;
            {label}_next:
            setp.eq.u64 %p, %position, %string_count;
            @%p bra {label}_end;
            mad.lo.u64 %source, %position, 8, %entry;
            add.u64 %position, %position, 1;
            ld.global.u64 %source, [%source+24];
            add.u64 %source, %source, %arguments;
            ld.u64 %source, [%source];
            {label}_byte:
            mov.u32 %byte, 0;
            setp.ne.u64 %p, %source, 0;
            @%p ld.u8 %byte, [%source];
            add.u64 %source, %source, 1;
            {action}
            setp.ne.u32 %p, %byte, 0;
            @%p bra {label}_byte;
            bra {label}_next;
            {label}_end:"
        )
    };
    let measure_strings = visit_strings("$measure", "add.u64 %size, %size, 1;");
    let store_byte = "st.global.u8 [%target], %byte; add.u64 %target, %target, 1;";
    let copy_strings = visit_strings("$copy", store_byte);
    format!(
        "{{
        .reg .pred %p;
        .reg .u32 %index, %byte;
        .reg .u64 %format, %arguments, %entry, %argument_size, %string_count, %position;
        .reg .u64 %buffer, %size, %start, %capacity, %source, %target;
        ld.param.u64 %format, [format];
        ld.param.u64 %arguments, [arguments];
        mov.b64 %buffer, {PRINTF_BUFFER_REGISTER};
        mov.u64 %entry, __clutch_printf_formats;
        mov.u32 %index, 0;
        $search:
        ld.global.u64 %source, [%entry];
        setp.eq.u64 %p, %source, 0;
        @%p bra $fail;
        ld.global.u64 %argument_size, [%entry+8];
        ld.global.u64 %string_count, [%entry+16];
        setp.eq.u64 %p, %source, %format;
        @%p bra $found;
        mad.lo.u64 %entry, %string_count, 8, %entry;
        add.u64 %entry, %entry, 24;
        add.u32 %index, %index, 1;
        bra $search;

        $found:
        // A call without arguments passes a null pointer, whatever its format expects.
        setp.eq.u64 %p, %arguments, 0;
        setp.ne.and.u64 %p, %argument_size, 0, %p;
        @%p bra $fail;
        add.u64 %size, %argument_size, {RECORD_HEADER_SIZE};
        {measure_strings}
        add.u64 %size, %size, {alignment_mask};
        and.b64 %size, %size, ~{alignment_mask};
        atom.global.add.u64 %start, [%buffer], %size;
        ld.global.u64 %capacity, [%buffer+8];
        setp.ge.u64 %p, %start, %capacity;
        @%p bra $fail;
        add.u64 %target, %buffer, %start;
        add.u64 %target, %target, {HEADER_SIZE};
        add.u64 %start, %start, %size;
        setp.gt.u64 %p, %start, %capacity;
        @%p mov.u64 %size, 0;
        st.global.u32 [%target], %size;
        @%p bra $fail;
        st.global.u32 [%target+4], %index;
        add.u64 %target, %target, {RECORD_HEADER_SIZE};

        mov.u64 %position, 0;
        $argument_byte:
        setp.eq.u64 %p, %position, %argument_size;
        @%p bra $argument_end;
        add.u64 %source, %arguments, %position;
        add.u64 %position, %position, 1;
        ld.u8 %byte, [%source];
        {store_byte}
        bra $argument_byte;
        $argument_end:
        {copy_strings}
        st.param.b32 [result], 0;
        ret;
        $fail:
        st.param.b32 [result], -1;
        ret;
        }}"
    )
}
