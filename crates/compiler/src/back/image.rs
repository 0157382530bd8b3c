//! Emits image reads, writes and queries.

use spirv::Op as Opcode;

use super::function::FunctionWriter;
use super::syntax;
use crate::error::{Result, bail, ensure};
use crate::ir::{ImageShape, Instruction, Numeric, Scalar, Signedness, Type, Value};

/// The suffixes of the `get_image_` size queries, one for each coordinate.
fn get_size_queries(shape: ImageShape) -> &'static [&'static str] {
    match shape {
        ImageShape::Image1d | ImageShape::Image1dBuffer => &["width"],
        ImageShape::Image1dArray => &["width", "array_size"],
        ImageShape::Image2d | ImageShape::Image2dDepth => &["width", "height"],
        ImageShape::Image2dArray | ImageShape::Image2dArrayDepth => {
            &["width", "height", "array_size"]
        }
        ImageShape::Image3d => &["width", "height", "depth"],
    }
}

/// Calls `format_call` with the function suffix and texel type name that match `texel`.
fn format_texel_access(
    image: &str,
    texel: Numeric,
    signedness: Signedness,
    format_call: impl Fn(&str, &str) -> String,
) -> Result<String> {
    ensure!(matches!(texel.lane_count, 1 | 4), "invalid texel type {texel}");
    Ok(match (texel.scalar, signedness) {
        (Scalar::F32, _) => format_call("f", &texel.to_string()),
        (Scalar::F16, _) => format_call("h", &texel.to_string()),
        (Scalar::I32, Signedness::Signed) => format_call("i", "int4"),
        (Scalar::I32, Signedness::Unsigned) => format_call("ui", "uint4"),
        (Scalar::I32, Signedness::ByFormat) => format!(
            "(uint)(get_image_channel_data_type({image}) - CLK_UNSIGNED_INT8) < 3 ? {} : {}",
            format_call("ui", "uint4"),
            format_call("i", "int4")
        ),
        _ => bail!("invalid texel type {texel}"),
    })
}

impl FunctionWriter<'_> {
    fn format_image(&self, value: Value) -> Result<(String, ImageShape)> {
        match self.get_value_type(value) {
            Type::Image(image) => Ok((self.format_operand(value)?, image.shape)),
            ty => bail!("expected an image, found {ty}"),
        }
    }

    /// OpenCL C takes a four-lane vector for three coordinates, and the exact lane count otherwise.
    fn format_coordinate(&self, value: Value, shape: ImageShape) -> Result<String> {
        let (text, coordinate_type) =
            (self.format_signed(value)?, self.get_value_type(value).to_numeric()?);
        let coordinate_count = get_size_queries(shape).len() as u8;
        ensure!(
            coordinate_type.lane_count >= coordinate_count
                && coordinate_type.scalar.get_size() == 4,
            "invalid coordinate type {coordinate_type} for {}",
            shape.get_name()
        );
        Ok(match coordinate_count {
            _ if coordinate_type.lane_count == coordinate_count.next_power_of_two() => text,
            1 => format!("{text}.x"),
            2 => format!("{text}.xy"),
            _ => format!("{text}.xyzz"),
        })
    }

    pub fn format_image_read(
        &self,
        instruction: &Instruction,
        signedness: Signedness,
    ) -> Result<String> {
        let (image, shape) = self.format_image(instruction.operands[0])?;
        let coordinate = self.format_coordinate(instruction.operands[1], shape)?;
        let sampler = match instruction.operands.get(2) {
            Some(&sampler) => self.format_operand_as(sampler, Type::Sampler)? + ", ",
            None => String::new(),
        };
        let texel = self.get_result_type(instruction).to_numeric()?;
        format_texel_access(&image, texel, signedness, |suffix, _| {
            let call = format!("read_image{suffix}({image}, {sampler}{coordinate})");
            // OpenCL C reads a scalar from a depth image and a vector from any other. SPIR-V allows
            // either result type.
            match (shape.is_depth(), texel.is_vector()) {
                (true, true) => format!("({texel})({call}, 0.0f, 0.0f, 1.0f)"),
                (false, false) => format!("as_{texel}({call}.x)"),
                _ => format!("as_{texel}({call})"),
            }
        })
    }

    pub fn format_image_write(
        &self,
        instruction: &Instruction,
        signedness: Signedness,
    ) -> Result<String> {
        let [image, coordinate, texel] = instruction.get_operands()?;
        let (image, shape) = self.format_image(image)?;
        let coordinate = self.format_coordinate(coordinate, shape)?;
        let (mut texel, mut ty) = self.format_numeric(texel)?;
        if shape.is_depth() {
            (texel, ty) = (syntax::format_lane(&texel, ty, 0), ty.to_lane_type());
        }
        format_texel_access(&image, ty, signedness, |suffix, name| {
            format!("write_image{suffix}({image}, {coordinate}, as_{name}({texel}))")
        })
    }

    pub fn format_image_query(&self, instruction: &Instruction, opcode: Opcode) -> Result<String> {
        let (image, shape) = self.format_image(instruction.get_operands::<1>()?[0])?;
        let ty = self.get_result_type(instruction).to_numeric()?;
        ensure!(ty.scalar.is_integer(), "invalid result type {ty}");
        Ok(match opcode {
            // SPIR-V enumerates these in OpenCL's order, but from zero.
            Opcode::ImageQueryOrder => format!("get_image_channel_order({image}) - CLK_R"),
            Opcode::ImageQueryFormat => {
                format!("get_image_channel_data_type({image}) - CLK_SNORM_INT8")
            }
            _ => {
                let format_lane = |index: usize| match get_size_queries(shape).get(index) {
                    Some(query) => format!("({})get_image_{query}({image})", ty.to_lane_type()),
                    None => syntax::format_zero(ty.to_lane_type()),
                };
                let lanes: Vec<_> = (0..ty.lane_count.into()).map(format_lane).collect();
                format!("({ty})({})", lanes.join(", "))
            }
        })
    }
}
