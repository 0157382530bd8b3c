//! Parses SPIR-V types and computes their layouts.

use std::collections::HashMap;

use smallvec::SmallVec;
use spirv::{AccessQualifier, Dim, Op as Opcode, StorageClass, Word};

use super::Frontend;
use super::reader::Instruction;
use crate::error::{Result, bail, ensure, error};
use crate::interface::ImageAccess;
use crate::ir::{AddressSpace, Image, ImageShape, Layout, Numeric, Scalar, Type, Value};
use crate::limits;

pub struct TypeInfo {
    pub ty: Type,
    pub kind: TypeKind,
    depth: u32,
}

pub enum TypeKind {
    Simple,
    Queue,
    Pipe {
        is_writable: bool,
    },
    /// A vector or an array.
    Sequence {
        element: Word,
        length: u64,
    },
    Struct {
        members: Vec<(u64, Word)>,
        packed: bool,
    },
    Pointer {
        pointee: Word,
    },
}

#[derive(Default)]
pub struct TypeTable(HashMap<Word, TypeInfo>);

impl TypeTable {
    pub fn get_info(&self, id: Word) -> Result<&TypeInfo> {
        self.0.get(&id).ok_or_else(|| error!("%{id} is not a type"))
    }

    pub fn get_ir_type(&self, id: Word) -> Result<Type> {
        Ok(self.get_info(id)?.ty)
    }

    pub fn get_layout(&self, id: Word) -> Result<Layout> {
        Ok(self.get_ir_type(id)?.get_layout())
    }

    pub fn get_pointee(&self, id: Word) -> Result<Word> {
        match self.get_info(id)? {
            TypeInfo { kind: TypeKind::Pointer { pointee }, .. } => Ok(*pointee),
            other => bail!("expected a pointer, found {}", other.ty),
        }
    }

    pub fn is_queue(&self, id: Word) -> bool {
        matches!(self.get_info(id), Ok(TypeInfo { kind: TypeKind::Queue, .. }))
    }

    pub fn get_member_count(&self, id: Word) -> Result<u64> {
        match &self.get_info(id)?.kind {
            TypeKind::Sequence { length, .. } => Ok(*length),
            TypeKind::Struct { members, .. } => Ok(members.len() as u64),
            _ => bail!("%{id} is not a composite type"),
        }
    }

    /// The offset and type of a member of a composite.
    pub fn get_member(&self, id: Word, index: u64) -> Result<(u64, Word)> {
        let count = self.get_member_count(id)?;
        ensure!(index < count, "index {index} exceeds {count} members");
        match &self.get_info(id)?.kind {
            TypeKind::Struct { members, .. } => Ok(members[index as usize]),
            TypeKind::Sequence { element, .. } => {
                Ok((index * self.get_layout(*element)?.size, *element))
            }
            _ => bail!("%{id} is not a composite type"),
        }
    }

    /// The offset and type of a nested member.
    pub fn get_nested_member(&self, id: Word, indices: &[Word]) -> Result<(u64, Word)> {
        indices.iter().try_fold((0, id), |(base_offset, id), &index| {
            let (offset, member) = self.get_member(id, index.into())?;
            Ok((base_offset + offset, member))
        })
    }
}

/// The byte offset of an access chain: a constant, plus the products of indices and strides.
#[derive(Default)]
pub struct AccessPath {
    pub constant_offset: i64,
    pub indices: SmallVec<Value, 2>,
    pub strides: SmallVec<u64, 2>,
    /// Whether the chain indexes into a packed struct.
    pub packed: bool,
}

pub fn to_address_space(storage_class: StorageClass) -> Result<AddressSpace> {
    Ok(match storage_class {
        // Built-in variables are copied into private memory when their address is needed.
        StorageClass::Function | StorageClass::Input => AddressSpace::Private,
        StorageClass::CrossWorkgroup => AddressSpace::Global,
        StorageClass::UniformConstant => AddressSpace::Constant,
        StorageClass::Workgroup => AddressSpace::Local,
        StorageClass::Generic => AddressSpace::Generic,
        other => bail!("the storage class {other:?} is not supported"),
    })
}

impl Frontend<'_> {
    /// Returns whether `instruction` declared a type.
    pub fn parse_type(&mut self, instruction: Instruction) -> Result<bool> {
        let create_simple_type = |ty| TypeInfo { ty, kind: TypeKind::Simple, depth: 0 };
        let info = match instruction.opcode() {
            Opcode::TypeVoid
            | Opcode::TypeOpaque
            | Opcode::TypeFunction
            | Opcode::TypeSampledImage => create_simple_type(Type::Void),
            Opcode::TypeBool => create_simple_type(Type::BOOL),
            Opcode::TypeInt | Opcode::TypeFloat => {
                create_simple_type(Type::from_scalar(parse_scalar_type(instruction)?))
            }
            // Asynchronous copies complete synchronously, so an event has no state.
            Opcode::TypeEvent => create_simple_type(Type::LONG),
            Opcode::TypeDeviceEvent | Opcode::TypeReserveId => create_simple_type(Type::LONG),
            Opcode::TypePipe => {
                let access = instruction.get_enumerant(1, AccessQualifier::from_u32)?;
                let kind = TypeKind::Pipe { is_writable: access != AccessQualifier::ReadOnly };
                TypeInfo { kind, ..create_simple_type(Type::Pointer(AddressSpace::Global)) }
            }
            Opcode::TypeQueue => {
                TypeInfo { kind: TypeKind::Queue, ..create_simple_type(Type::LONG) }
            }
            Opcode::TypeSampler => create_simple_type(Type::Sampler),
            Opcode::TypeImage => create_simple_type(Type::Image(parse_image_type(instruction)?)),
            Opcode::TypeVector | Opcode::TypeArray | Opcode::TypeRuntimeArray => {
                self.parse_sequence_type(instruction)?
            }
            Opcode::TypeStruct => self.parse_struct_type(instruction)?,
            Opcode::TypePointer | Opcode::TypeForwardPointer => TypeInfo {
                ty: Type::Pointer(to_address_space(
                    instruction.get_enumerant(1, StorageClass::from_u32)?,
                )?),
                kind: TypeKind::Pointer { pointee: instruction.get_optional_word(2).unwrap_or(0) },
                depth: 0,
            },
            _ => return Ok(false),
        };
        ensure!(
            info.depth <= limits::MAX_TYPE_DEPTH,
            "the type is nested deeper than {}",
            limits::MAX_TYPE_DEPTH
        );
        let (id, ty) = (instruction.get_word(0)?, info.ty);
        if let Some(previous) = self.types.0.insert(id, info) {
            let is_forward_pointer = matches!(previous.kind, TypeKind::Pointer { pointee: 0 });
            ensure!(is_forward_pointer && previous.ty == ty, "%{id} is defined twice");
        }
        Ok(true)
    }

    fn parse_sequence_type(&self, instruction: Instruction) -> Result<TypeInfo> {
        let element = instruction.get_word(1)?;
        let TypeInfo { ty, depth, .. } = *self.types.get_info(element)?;
        let length = match instruction.opcode() {
            Opcode::TypeVector => instruction.get_word(2)?.into(),
            Opcode::TypeArray => self.get_integer(instruction.get_word(2)?)?,
            _ => 0,
        };
        let ty = if instruction.opcode() == Opcode::TypeVector {
            let lane = ty.to_numeric()?;
            ensure!(
                !lane.is_vector() && matches!(length, 2 | 3 | 4 | 8 | 16),
                "SPIR-V for OpenCL has no vector of {length} {lane} lanes"
            );
            Type::Numeric(Numeric { lane_count: length as u8, ..lane })
        } else {
            let Layout { size, align } = ty.get_layout();
            create_aggregate_type(size.saturating_mul(length), align)?
        };
        Ok(TypeInfo { ty, kind: TypeKind::Sequence { element, length }, depth: depth + 1 })
    }

    fn parse_struct_type(&self, instruction: Instruction) -> Result<TypeInfo> {
        let packed = self.annotations.get_decorations(instruction.get_word(0)?).packed;
        let (mut end_offset, mut align, mut depth) = (0_u64, 1, 0);
        let mut members = Vec::new();
        for &id in instruction.get_words_from(1) {
            let member = self.types.get_info(id)?;
            let layout = member.ty.get_layout();
            if !packed {
                end_offset = end_offset.next_multiple_of(layout.align);
                align = align.max(layout.align);
            }
            members.push((end_offset, id));
            end_offset = create_aggregate_type(end_offset + layout.size, 1)?.get_layout().size;
            depth = depth.max(member.depth);
        }
        Ok(TypeInfo {
            ty: create_aggregate_type(end_offset.next_multiple_of(align), align)?,
            kind: TypeKind::Struct { members, packed },
            depth: depth + 1,
        })
    }

    /// Computes the offset of an access chain whose base pointer has the type `pointer`.
    pub fn compute_access_path(
        &self,
        opcode: Opcode,
        pointer: Word,
        indices: &[Value],
    ) -> Result<AccessPath> {
        let mut path = AccessPath::default();
        let mut current_type = self.types.get_pointee(pointer)?;
        let mut indices = indices.iter();
        if matches!(opcode, Opcode::PtrAccessChain | Opcode::InBoundsPtrAccessChain) {
            let index = indices.next().ok_or_else(|| error!("the Element operand is missing"))?;
            self.add_index(&mut path, *index, current_type)?;
        }
        for &index in indices {
            current_type = match self.types.get_info(current_type)?.kind {
                TypeKind::Sequence { element, .. } => {
                    self.add_index(&mut path, index, element)?;
                    element
                }
                TypeKind::Struct { packed, .. } => {
                    let index = self.get_known_integer(index);
                    let index =
                        index.ok_or_else(|| error!("a struct member index is not constant"))?;
                    let (offset, member) = self.types.get_member(current_type, index as u64)?;
                    path.constant_offset = path.constant_offset.wrapping_add(offset as i64);
                    path.packed |= packed;
                    member
                }
                _ => bail!("the access chain indexes into a non-composite type"),
            };
        }
        Ok(path)
    }

    fn add_index(&self, path: &mut AccessPath, index: Value, element: Word) -> Result<()> {
        let stride = self.types.get_layout(element)?.size;
        if let Some(index) = self.get_known_integer(index) {
            path.constant_offset =
                path.constant_offset.wrapping_add(index.wrapping_mul(stride as i64));
        } else if stride > 0 {
            path.indices.push(index);
            path.strides.push(stride);
        }
        Ok(())
    }
}

fn create_aggregate_type(size: u64, align: u64) -> Result<Type> {
    ensure!(size <= limits::MAX_TYPE_BYTES, "the type exceeds {} bytes", limits::MAX_TYPE_BYTES);
    Ok(Type::Aggregate(Layout { size, align }))
}

fn parse_scalar_type(instruction: Instruction) -> Result<Scalar> {
    Ok(match (instruction.opcode(), instruction.get_words_from(1)) {
        (Opcode::TypeInt, [8, _]) => Scalar::I8,
        (Opcode::TypeInt, [16, _]) => Scalar::I16,
        (Opcode::TypeInt, [32, _]) => Scalar::I32,
        (Opcode::TypeInt, [64, _]) => Scalar::I64,
        (Opcode::TypeFloat, [16]) => Scalar::F16,
        (Opcode::TypeFloat, [32]) => Scalar::F32,
        (Opcode::TypeFloat, [64]) => Scalar::F64,
        _ => bail!("a scalar type of {} bits is not supported", instruction.get_word(1)?),
    })
}

fn parse_image_type(instruction: Instruction) -> Result<Image> {
    let [_, _, _, depth, arrayed, multisampled] = instruction.get_words()?;
    ensure!(multisampled == 0, "multisampled images are not supported");
    let dimension = instruction.get_enumerant(2, Dim::from_u32)?;
    let shape = match (dimension, depth == 1, arrayed == 1) {
        (Dim::Dim1D, false, false) => ImageShape::Image1d,
        (Dim::Dim1D, false, true) => ImageShape::Image1dArray,
        (Dim::DimBuffer, false, false) => ImageShape::Image1dBuffer,
        (Dim::Dim2D, false, false) => ImageShape::Image2d,
        (Dim::Dim2D, false, true) => ImageShape::Image2dArray,
        (Dim::Dim2D, true, false) => ImageShape::Image2dDepth,
        (Dim::Dim2D, true, true) => ImageShape::Image2dArrayDepth,
        (Dim::Dim3D, false, false) => ImageShape::Image3d,
        _ => bail!("unsupported image type: {dimension:?}, depth {depth}, arrayed {arrayed}"),
    };
    let access = match instruction.get_optional_word(8).and_then(AccessQualifier::from_u32) {
        None | Some(AccessQualifier::ReadOnly) => ImageAccess::ReadOnly,
        Some(AccessQualifier::WriteOnly) => ImageAccess::WriteOnly,
        Some(AccessQualifier::ReadWrite) => ImageAccess::ReadWrite,
    };
    Ok(Image { shape, access })
}
