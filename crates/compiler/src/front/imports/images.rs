//! Imported image functions.

use spirv::Op as Opcode;

use super::{Definition, Import};
use crate::error::Result;
use crate::front::body::FunctionBuilder;
use crate::ir::{ImageShape, Op, Signedness, Type, Value};

/// The first channel order and data type values in OpenCL C. SPIR-V numbers both from zero.
const CLK_R: u64 = 0x10B0;
const CLK_SNORM_INT8: u64 = 0x10D0;

impl FunctionBuilder<'_, '_> {
    pub(super) fn define_image_function(&mut self, import: &Import) -> Definition {
        let (name, ty) = (import.symbol.name, import.result_type);
        let Some((&image, rest)) = import.parameters.split_first() else { return Ok(None) };
        let Type::Image(image_type) = self.get_value_type(image) else { return Ok(None) };
        let signedness =
            if name.ends_with("ui") { Signedness::Unsigned } else { Signedness::Signed };
        let accessor = ["f", "h", "ui", "i"].iter().find_map(|suffix| name.strip_suffix(suffix));
        let size_index = match (accessor, name, rest) {
            (Some("read_image"), _, &[coordinate]) => {
                return Ok(Some(self.emit_value(
                    Op::ImageRead(signedness),
                    ty,
                    &[image, coordinate],
                )));
            }
            (Some("read_image"), _, &[sampler, coordinate]) => {
                let operands = [image, coordinate, sampler];
                return Ok(Some(self.emit_value(Op::ImageRead(signedness), ty, &operands)));
            }
            (Some("write_image"), ..) => {
                let op = Op::ImageWrite(signedness);
                return Ok(Some(self.emit_value(op, Type::Void, &import.parameters)));
            }
            (_, "get_image_channel_order", []) => {
                return self.emit_channel_query(Opcode::ImageQueryOrder, image, CLK_R).map(Some);
            }
            (_, "get_image_channel_data_type", []) => {
                let opcode = Opcode::ImageQueryFormat;
                return self.emit_channel_query(opcode, image, CLK_SNORM_INT8).map(Some);
            }
            (_, "get_image_dim", []) => {
                return Ok(Some(self.emit_value(
                    Op::ImageQuery(Opcode::ImageQuerySize),
                    ty,
                    &[image],
                )));
            }
            (_, "get_image_width", []) => 0,
            (_, "get_image_height", []) => 1,
            (_, "get_image_array_size", []) if image_type.shape == ImageShape::Image1dArray => 1,
            (_, "get_image_depth" | "get_image_array_size", []) => 2,
            _ => return Ok(None),
        };
        let mut sizes_type = ty.to_numeric()?;
        sizes_type.lane_count = 3;
        let query = Op::ImageQuery(Opcode::ImageQuerySize);
        let sizes = self.emit_value(query, Type::Numeric(sizes_type), &[image]);
        Ok(Some(self.emit_value(Op::Swizzle(vec![size_index]), ty, &[sizes])))
    }

    fn emit_channel_query(&mut self, opcode: Opcode, image: Value, base: u64) -> Result<Value> {
        let index = self.emit_value(Op::ImageQuery(opcode), Type::INT, &[image]);
        let base = self.emit_integer(Type::INT, base)?;
        Ok(self.emit_compute(Opcode::IAdd, Type::INT, &[index, base]))
    }
}
