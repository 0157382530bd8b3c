//! Replaces OpenCL's images and samplers with CUDA's texture and surface objects.

mod formats;
mod handles;
mod samplers;

use std::fmt::Write;

use formats::{STORE_PIXEL_FUNCTION, generate_store_pixel_function, generate_swizzle};
use handles::{Handle, Handles};
use samplers::{DEFAULT_SAMPLER_INDEX, extract_constant_samplers};

use super::conversion::Conversion;
use super::edit::{insert_after_header, insert_prologue, replace_instructions};
use super::error::PassError;
use super::prune::remove_target_option;
use crate::abi::ImageProperty;
use crate::opcodes::{Category, classify_instruction};
use crate::scope::Scopes;
use crate::syntax::{Instruction, Operand};

/// Replaces image and sampler parameters with the slots that each kernel needs.
///
/// It must be the first pass to change parameters. CUDA ignores a separate sampler, so each pair of
/// an image and a sampler gets a texture object.
pub fn lower_images(conversion: &mut Conversion) -> Result<(), PassError> {
    remove_target_option(&mut conversion.module, "texmode_independent");
    let constants = extract_constant_samplers(&mut conversion.module)?;
    let mut stores_pixels = false;
    for (function, state) in conversion.functions_mut() {
        let mut handles = Handles::new(&constants, &function.signature.parameters, state);
        replace_instructions(function, |instruction, scopes| {
            if !uses_images(instruction, scopes, &handles) {
                return Ok(None);
            }
            let text = rewrite_instruction(instruction, scopes, &mut handles).ok_or(instruction)?;
            stores_pixels |= text.contains(STORE_PIXEL_FUNCTION);
            Ok(Some(text))
        })?;
        let (parameters, prologue) = handles.finish();
        if let Some(parameter) = parameters.iter().find(|other| other.get_opaque_type().is_some()) {
            return Err(parameter.into());
        }
        function.signature.parameters = parameters;
        insert_prologue(function, &prologue);
    }
    if stores_pixels {
        insert_after_header(&mut conversion.module, &generate_store_pixel_function());
    }
    Ok(())
}

fn uses_images<'a>(instruction: &'a Instruction, scopes: &Scopes<'a>, handles: &Handles) -> bool {
    let is_opaque = |name| {
        matches!(handles.resolve_name(name, scopes), Some(Handle::Image(_) | Handle::Sampler(_)))
    };
    matches!(classify_instruction(instruction), Some(Category::ImageRead | Category::ImageWrite))
        || instruction.mnemonic() == "istypep"
        || instruction.collect_names().into_iter().any(is_opaque)
}

/// Returns `None` for a form that NVIDIA's OpenCL compiler does not generate.
fn rewrite_instruction<'a>(
    instruction: &'a Instruction,
    scopes: &Scopes<'a>,
    handles: &mut Handles,
) -> Option<String> {
    use Operand::{Address, Name, Vector};
    let parts: Vec<_> = instruction.opcode.split('.').collect();
    match (&parts[..], &instruction.operands[..]) {
        (["mov", "u64" | "b64"], [Name(target), source]) => {
            let handle = handles.resolve(source, scopes)?;
            Some(format!("mov.u64 {target}, {};", handles.get_value(handle)))
        }
        (["ld", "param", "u64" | "b64"], [Name(target), Address(address)]) => {
            let [source] = &address[..] else { return None };
            let handle = handles.resolve(source, scopes)?;
            Some(format!("mov.u64 {target}, {};", handles.get_value(handle)))
        }
        (["istypep", kind @ ("texref" | "surfref")], [Name(target), image]) => {
            let load =
                handles.load_is_texture("%__clutch_kind", handles.resolve(image, scopes)?)?;
            let expected = u8::from(*kind == "texref");
            Some(format!(
                ".reg .b32 %__clutch_kind; {load} setp.eq.b32 {target}, %__clutch_kind, {expected};"
            ))
        }
        (["txq" | "suq", query, "b32"], [Name(target), Address(address)]) => {
            let [image] = &address[..] else { return None };
            let property = match *query {
                "width" => ImageProperty::Width,
                "height" => ImageProperty::Height,
                "depth" => ImageProperty::Depth,
                "array_size" => ImageProperty::ArraySize,
                "channel_order" => ImageProperty::ChannelOrder,
                "channel_data_type" => ImageProperty::ChannelDataType,
                _ => return None,
            };
            handles.load_property(target, handles.resolve(image, scopes)?, property)
        }
        (
            ["tex", geometry, "v4", result_type, coordinate_type],
            [Vector(targets), Address(address)],
        ) => {
            let ([image, sampler, Vector(coordinates)], 4) = (&address[..], targets.len()) else {
                return None;
            };
            let (image, sampler) =
                (handles.resolve(image, scopes)?, handles.resolve(sampler, scopes)?);
            let (sampler, needs_conversion) = match *coordinate_type {
                "s32" => select_integer_sampler(geometry, sampler, handles),
                _ => (sampler, false),
            };
            let loads = handles.load_texture("%__clutch_texture", image, sampler)?
                + &handles.load_property("%__clutch_order", image, ImageProperty::ChannelOrder)?;
            let coordinate_type = if needs_conversion { "f32" } else { coordinate_type };
            let opcode = format!("tex.{geometry}.v4.{result_type}.{coordinate_type}");
            let read = generate_texture_read(&opcode, coordinates, needs_conversion);
            let one = match *result_type {
                "f32" => 1f32.to_bits(),
                "s32" | "u32" => 1,
                _ => return None,
            };
            let targets: Vec<_> = targets.iter().map(Operand::to_string).collect();
            Some(format!(
                ".reg .b64 %__clutch_texture; .reg .b32 %__clutch_order, %__clutch_channel<4>;
                {loads} {read} {}",
                generate_swizzle(&targets, one)
            ))
        }
        (["suld", ..], [values, Address(address)]) | (["sust", ..], [Address(address), values]) => {
            let [image, coordinates] = &address[..] else { return None };
            let image = handles.resolve(image, scopes)?;
            let load = handles.load_surface("%__clutch_surface", image)?;
            let access = match parts[..] {
                [_, _, "1d_buffer", ..] => {
                    generate_buffer_access(&parts, coordinates, values, image, handles)?
                }
                ["suld", ..] => {
                    format!("{} {values}, [%__clutch_surface, {coordinates}];", instruction.opcode)
                }
                _ => {
                    format!("{} [%__clutch_surface, {coordinates}], {values};", instruction.opcode)
                }
            };
            Some(format!(".reg .b64 %__clutch_surface; {load} {access}"))
        }
        _ => None,
    }
}

/// Returns the sampler for a read with integer coordinates, and whether they must become floats.
///
/// With a texture object, the assembler turns such a read into a texel fetch, which ignores the
/// sampler. With a separate sampler it does so only for `1d` and for a constant sampler, and
/// otherwise converts the coordinates. A fetch that clamps has no PTX, so it is converted too.
fn select_integer_sampler<'a>(
    geometry: &str,
    sampler: Handle<'a>,
    handles: &Handles,
) -> (Handle<'a>, bool) {
    match sampler {
        _ if geometry == "1d" => (sampler, false),
        Handle::Sampler(index)
            if let Some(index) = handles.constants.find_integer_sampler(index) =>
        {
            (Handle::Sampler(index), index != DEFAULT_SAMPLER_INDEX)
        }
        _ => (sampler, true),
    }
}

/// Reads `%__clutch_texture` into `%__clutch_channel0` to `3`.
fn generate_texture_read(opcode: &str, coordinates: &[Operand], needs_conversion: bool) -> String {
    let (mut text, mut operands) = (String::new(), Vec::new());
    for (index, coordinate) in coordinates.iter().enumerate() {
        let is_array_index = index == 0 && opcode.starts_with("tex.a");
        if needs_conversion && !is_array_index {
            let register = format!("%__clutch_coordinate{index}");
            _ = write!(text, ".reg .f32 {register}; cvt.rn.f32.s32 {register}, {coordinate};");
            operands.push(register);
        } else {
            operands.push(coordinate.to_string());
        }
    }
    format!(
        "{text} {opcode}
        {{%__clutch_channel0, %__clutch_channel1, %__clutch_channel2, %__clutch_channel3}},
        [%__clutch_texture, {{{}}}];",
        operands.join(", ")
    )
}

/// Accesses a 1D image buffer at the address in `%__clutch_surface`, because a CUDA surface needs
/// an array. `opcode` is split at its dots.
fn generate_buffer_access(
    opcode: &[&str],
    coordinates: &Operand,
    values: &Operand,
    image: Handle,
    handles: &mut Handles,
) -> Option<String> {
    let (Operand::Vector(coordinates), Operand::Vector(elements)) = (coordinates, values) else {
        return None;
    };
    let [coordinate] = &coordinates[..] else { return None };
    match (opcode, &elements[..]) {
        (["sust", "p", _, "v4", "b32", "trap"], [first, second, third, fourth]) => Some(format!(
            ".reg .b32 %__clutch_order, %__clutch_type; {} {}
            call {STORE_PIXEL_FUNCTION}, (%__clutch_surface, {coordinate}, %__clutch_order,
                %__clutch_type, {first}, {second}, {third}, {fourth});",
            handles.load_property("%__clutch_order", image, ImageProperty::ChannelOrder)?,
            handles.load_property("%__clutch_type", image, ImageProperty::ChannelDataType)?,
        )),
        // The coordinate of an unformatted access is in bytes.
        ([mnemonic, "b", _, data_type @ .., "trap"], _) => {
            let values = if let [value] = &elements[..] { value } else { values };
            let access = match (*mnemonic, data_type.join(".")) {
                ("suld", data_type) => {
                    format!("ld.global.{data_type} {values}, [%__clutch_surface]")
                }
                (_, data_type) => format!("st.global.{data_type} [%__clutch_surface], {values}"),
            };
            Some(format!(
                "mad.wide.u32 %__clutch_surface, {coordinate}, 1, %__clutch_surface; {access};"
            ))
        }
        _ => None,
    }
}
