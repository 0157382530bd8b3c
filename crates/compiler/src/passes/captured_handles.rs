//! Lowers blocks that capture images and samplers, which OpenCL C cannot store in memory.
//!
//! All functions reachable from the kernel are cloned. In the clones, an image or sampler is an
//! index, each function receives the kernel's handles as extra parameters, and an image instruction
//! switches on the index.

use std::collections::{BTreeSet, HashMap};

use super::child_kernels::ReachableSet;
use crate::error::{Result, SourceLocation};
use crate::ir::{
    Block, BlockId, ConstantId, Function, FunctionId, Instruction, Literal, Module, Op, Operands,
    Terminator, Type, Value,
};

/// Whether `function` loads an image or sampler from memory other than its own variables.
pub fn loads_handles(function: &Function) -> bool {
    let variables = function
        .iter_instructions()
        .filter(|instruction| matches!(instruction.op, Op::Allocate(_)));
    let variables: BTreeSet<_> = variables.filter_map(|instruction| instruction.result).collect();
    function.iter_instructions().any(|instruction| {
        matches!(instruction.op, Op::Load(_))
            && instruction.result.is_some_and(|result| function[result].is_handle())
            && !matches!(*instruction.operands, [Value::Register(register)] if variables.contains(&register))
    })
}

/// The handles in index order: the kernel's parameters, then the constant samplers.
struct HandleTable {
    parameters: Vec<Type>,
    constants: Vec<ConstantId>,
}

/// Returns a map from each reachable function to its clone.
pub fn lower_captured_handles(
    module: &mut Module,
    root: usize,
    reachable: &ReachableSet,
) -> Result<HashMap<FunctionId, FunctionId>> {
    let (kernel, location) =
        (module.entry_points[root].function, module.entry_points[root].location);
    let types: Vec<_> = module[kernel]
        .parameters
        .iter()
        .map(|parameter| module[kernel][parameter.register])
        .collect();
    let operands = reachable.functions.iter().flat_map(|&id| module[id].iter_operands());
    let constants = operands.filter_map(|operand| match operand {
        Value::Constant(id) if matches!(module[id].literal, Literal::Sampler(_)) => Some(id),
        _ => None,
    });
    let handle_table = HandleTable {
        parameters: types.iter().copied().filter(|ty| ty.is_handle()).collect(),
        constants: Vec::from_iter(constants.collect::<BTreeSet<_>>()),
    };

    let ids = (module.functions.len() as u32..).map(FunctionId);
    let clones: HashMap<_, _> = reachable.functions.iter().copied().zip(ids).collect();
    module.functions.resize_with(module.functions.len() + clones.len(), Function::default);
    for &original in &reachable.functions {
        let mut clone = module[original].clone();
        let size = clone.iter_instructions().count() * (size_of::<Instruction>() + types.len());
        module.budget.consume_bytes(size as u64)?;
        clone.redirect_calls(|callee| clones[&callee]);
        handle_table.replace_with_indices(module, &mut clone)?;
        module[clones[&original]] = clone;
    }

    let mut entry = Function {
        name: module[kernel].name.clone(),
        contraction_off: module[kernel].contraction_off,
        ..Function::default()
    };
    let (mut arguments, mut handles) = (Operands::new(), Vec::new());
    for ty in types {
        let parameter = entry.add_parameter(ty);
        arguments.push(if ty.is_handle() {
            create_index_constant(module, handles.len())
        } else {
            parameter
        });
        handles.extend(ty.is_handle().then_some(parameter));
    }
    arguments.extend(handles);
    let call =
        Instruction { op: Op::Call(clones[&kernel]), result: None, operands: arguments, location };
    entry.blocks.push(Block::new(vec![call], Terminator::Return(None), location));
    module.entry_points[root].function = add_function(module, entry);
    module.entry_points[root].kernel.captures_handles = true;
    Ok(clones)
}

fn create_index_constant(module: &mut Module, value: usize) -> Value {
    Value::Constant(module.add_constant(Type::LONG, Literal::Bits(value as u64)))
}

fn add_function(module: &mut Module, function: Function) -> FunctionId {
    module.functions.push(function);
    FunctionId(module.functions.len() as u32 - 1)
}

fn to_index_type(ty: Type) -> Type {
    if ty.is_handle() { Type::LONG } else { ty }
}

impl HandleTable {
    fn add_parameters(&self, function: &mut Function) -> Vec<Value> {
        self.parameters.iter().map(|&ty| function.add_parameter(ty)).collect()
    }

    fn replace_with_indices(&self, module: &mut Module, function: &mut Function) -> Result<()> {
        let mut blocks = std::mem::take(&mut function.blocks);
        let original_register_count = function.registers.len();
        let handles = self.add_parameters(function);
        for instruction in blocks.iter_mut().flat_map(|block| &mut block.instructions) {
            let is_image_op =
                matches!(instruction.op, Op::ImageRead(_) | Op::ImageWrite(_) | Op::ImageQuery(_));
            if is_image_op {
                let dispatcher = self.build_dispatcher(module, function, instruction)?;
                instruction.op = Op::Call(add_function(module, dispatcher));
            }
            for operand in &mut instruction.operands {
                if let Value::Constant(id) = *operand
                    && module[id].ty.is_handle()
                {
                    let index = self.constants.binary_search(&id).unwrap_or(0);
                    *operand = create_index_constant(module, self.parameters.len() + index);
                }
            }
            if matches!(instruction.op, Op::Call(_)) {
                instruction.operands.extend(&handles);
            }
            // Constant samplers are passed as arguments, because PoCL crashes on a switch among
            // constants.
            if is_image_op {
                instruction.operands.extend(self.constants.iter().copied().map(Value::Constant));
            }
        }
        for ty in function.registers[..original_register_count]
            .iter_mut()
            .chain([&mut function.result_type])
        {
            *ty = to_index_type(*ty);
        }
        function.blocks = blocks;
        Ok(())
    }

    /// A function that executes `instruction` on the handles whose indices it receives.
    fn build_dispatcher(
        &self,
        module: &mut Module,
        caller: &Function,
        instruction: &Instruction,
    ) -> Result<Function> {
        let result = instruction.result.map_or(Type::Void, |register| caller[register]);
        let mut function = Function { result_type: result, inline: true, ..Function::default() };
        let types: Vec<_> = instruction
            .operands
            .iter()
            .map(|&value| module.get_value_type(caller, value))
            .collect();
        let arguments: Operands =
            types.iter().map(|&ty| function.add_parameter(to_index_type(ty))).collect();
        let mut handles = self.add_parameters(&mut function);
        handles.extend(self.constants.iter().map(|_| function.add_parameter(Type::Sampler)));
        let mut builder = DispatchBuilder {
            module,
            function,
            handles,
            op: &instruction.op,
            location: instruction.location,
        };
        builder.add_dispatch_block(&types, arguments)?;
        Ok(builder.function)
    }
}

struct DispatchBuilder<'a> {
    module: &'a mut Module,
    function: Function,
    /// Ordered by handle index.
    handles: Vec<Value>,
    op: &'a Op,
    location: SourceLocation,
}

impl DispatchBuilder<'_> {
    /// Adds the blocks that replace each index in `operands` with a handle of the required type.
    fn add_dispatch_block(&mut self, types: &[Type], operands: Operands) -> Result<BlockId> {
        self.module.budget.consume_bytes((size_of::<Block>() + self.handles.len()) as u64)?;
        let (location, result) = (self.location, self.function.result_type);
        let id = BlockId(self.function.blocks.len() as u32);
        let has_result = result != Type::Void;
        let zero = Value::Constant(self.module.add_constant(result, Literal::Zero));
        let terminator = Terminator::Return(has_result.then_some(zero));
        self.function.blocks.push(Block::new(Vec::new(), terminator, location));

        let get_type = |value| self.module.get_value_type(&self.function, value);
        let Some(unresolved_index) =
            (0..types.len()).find(|&index| types[index] != get_type(operands[index]))
        else {
            let result = has_result.then(|| self.function.add_register(result));
            let instructions =
                vec![Instruction { op: self.op.clone(), result, operands, location }];
            self.function[id] =
                Block::new(instructions, Terminator::Return(result.map(Value::Register)), location);
            return Ok(id);
        };
        let candidates = (0..).zip(self.handles.clone());
        let candidates: Vec<_> = candidates
            .filter(|candidate| get_type(candidate.1) == types[unresolved_index])
            .collect();
        let mut cases = Vec::new();
        for (handle_index, handle) in candidates {
            let mut case_operands = operands.clone();
            case_operands[unresolved_index] = handle;
            cases.push((handle_index, self.add_dispatch_block(types, case_operands)?));
        }
        if let Some((_, default)) = cases.pop() {
            self.function[id].terminator =
                Terminator::Switch { selector: operands[unresolved_index], cases, default };
        }
        Ok(id)
    }
}
