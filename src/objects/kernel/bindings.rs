//! The arguments and execution info of a kernel's next launch.

use std::sync::{Arc, Weak};

use super::Kernel;
use crate::backend::{KernelQuery, UsmKind};
use crate::cl::*;
use crate::command::{Address, Arg, ExecInfo, ParameterKind, Value};
use crate::error::Result;
use crate::objects::launch::ValidatedLaunch;
use crate::objects::memory::{Memory, MemoryKind};
use crate::objects::queue::Queue;
use crate::objects::sampler::Sampler;

#[derive(Clone)]
pub struct Bindings {
    pub(in crate::objects) args: Vec<Binding>,
    pub(in crate::objects) exec_info: Option<Arc<ExecInfo>>,
    /// The last validated launch. Cleared when the size of a `local` argument changes.
    pub(in crate::objects) validated_launch: Option<ValidatedLaunch>,
    /// Set once Clutch has suggested a local size, so that later launches use the same one.
    pub(in crate::objects) selects_local_size: bool,
}

#[derive(Clone)]
pub enum Binding {
    Unset,
    /// A weak reference, because a launch retains its memory arguments and a kernel does not.
    Memory(Weak<Memory>),
    Resolved(Arg),
}

/// An argument value from the application, decoded according to the parameter's kind.
pub enum ArgValue<'a> {
    Bytes(&'a [u8]),
    Local(usize),
    Memory(Option<&'a Memory>),
    Sampler(&'a Sampler),
    Queue(&'a Queue),
    Svm(Address),
}

pub enum ExecInfoValue {
    SvmPointers(Vec<Address>),
    UsmPointers(Vec<Address>),
    DevicePointers(Vec<Address>),
    IndirectAccess(UsmKind, bool),
    FineGrainSystem(bool),
}

impl Bindings {
    pub(in crate::objects) fn new_unset(parameter_count: usize) -> Self {
        let args = vec![Binding::Unset; parameter_count];
        Self { args, exec_info: None, validated_launch: None, selects_local_size: false }
    }

    pub(in crate::objects) fn get_local_memory_size(&self) -> usize {
        self.args.iter().fold(0, |total, binding| match binding {
            Binding::Resolved(Arg::Local(size)) => total.saturating_add(*size),
            _ => total,
        })
    }
}

impl Kernel {
    pub fn get_parameter_kind(&self, index: cl_uint) -> Result<ParameterKind> {
        let function = self.get_first_function();
        match function.get_parameters().get(index as usize) {
            Some(parameter) => Ok(parameter.kind),
            None => bail!(
                CL_INVALID_ARG_INDEX,
                "arg_index {index} is out of range: kernel {} has {} parameters",
                function.get_name(),
                function.get_parameters().len()
            ),
        }
    }

    pub fn set_arg(&self, index: cl_uint, value: ArgValue) -> Result<()> {
        let binding = self.create_binding(index, value)?;
        let bindings = &mut *self.bindings.lock();
        let current_binding = &mut bindings.args[index as usize];
        if let (Binding::Resolved(Arg::Local(old_size)), Binding::Resolved(Arg::Local(new_size))) =
            (&*current_binding, &binding)
            && old_size != new_size
        {
            bindings.validated_launch = None;
        }
        *current_binding = binding;
        Ok(())
    }

    pub fn set_device_pointer_arg(&self, index: cl_uint, address: Address) -> Result<()> {
        self.program.context.check_device_address_support()?;
        self.set_arg(index, ArgValue::Svm(address))
            .map_err(|error| error.with_code(CL_INVALID_ARG_INDEX))
    }

    pub(in crate::objects) fn create_binding(
        &self,
        index: cl_uint,
        value: ArgValue,
    ) -> Result<Binding> {
        let (kind, context) = (self.get_parameter_kind(index)?, &self.program.context);
        Ok(Binding::Resolved(match value {
            ArgValue::Bytes(bytes) => {
                self.get_first_function().create_value_arg(index as usize, bytes)?
            }
            ArgValue::Local(size) => {
                self.get_first_function().create_local_arg(index as usize, size)?
            }
            ArgValue::Memory(None) => {
                ensure!(
                    kind == ParameterKind::Buffer,
                    CL_INVALID_MEM_OBJECT,
                    "argument {index} of kind {kind:?} cannot be null"
                );
                Arg::NullBuffer
            }
            ArgValue::Memory(Some(memory)) => {
                ensure!(
                    memory.context.is_same_object(context),
                    CL_INVALID_MEM_OBJECT,
                    "the memory object of argument {index} belongs to a different context"
                );
                check_memory_kind(index, kind, memory)?;
                if memory.flags & CL_MEM_IMMUTABLE_EXT != 0 {
                    self.check_parameter_is_read_only(index, kind)?;
                }
                return Ok(Binding::Memory(memory.as_weak().clone()));
            }
            ArgValue::Sampler(sampler) => {
                ensure!(
                    sampler.context.is_same_object(context),
                    CL_INVALID_SAMPLER,
                    "the sampler of argument {index} belongs to a different context"
                );
                Arg::Sampler(sampler.resource.clone())
            }
            ArgValue::Queue(queue) => {
                let resource = queue
                    .get_device_queue_resource()
                    .filter(|_| queue.context.is_same_object(context));
                let resource = resource.ok_or_else(|| {
                    error!(
                        CL_INVALID_DEVICE_QUEUE,
                        "argument {index} is not a device queue of the kernel's context"
                    )
                })?;
                match self.get_first_function().is_translated() {
                    true => Arg::Value(Value::new(bytemuck::bytes_of(&queue.get_queue_name()))),
                    false => Arg::Queue(resource.clone()),
                }
            }
            ArgValue::Svm(address) => {
                self.check_svm_support()?;
                ensure!(
                    kind == ParameterKind::Buffer,
                    CL_INVALID_ARG_VALUE,
                    "parameter {index} has kind {kind:?}, expected a global or constant pointer"
                );
                Arg::Svm(address)
            }
        }))
    }

    /// An immutable memory object needs a `constant` pointer or a `read_only` image.
    #[cold]
    fn check_parameter_is_read_only(&self, index: cl_uint, kind: ParameterKind) -> Result<()> {
        let query = KernelQuery::Parameter(index as usize, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
        // Without argument info, the vendor rejects the argument at launch.
        let is_writable = match kind {
            ParameterKind::Image { access } => {
                access.is_some_and(|access| access != CL_KERNEL_ARG_ACCESS_READ_ONLY)
            }
            _ => (self
                .get_first_function()
                .get_info(query)
                .and_then(|info| info.to_value::<cl_uint>()))
            .is_ok_and(|qualifier| qualifier != CL_KERNEL_ARG_ADDRESS_CONSTANT),
        };
        ensure!(
            !is_writable,
            CL_INVALID_ARG_VALUE,
            "argument {index} has CL_MEM_IMMUTABLE_EXT, and the parameter is writable"
        );
        Ok(())
    }

    pub fn check_svm_support(&self) -> Result<()> {
        ensure!(
            self.program.context.any_device_satisfies(|limits| limits.svm_capabilities != 0),
            CL_INVALID_OPERATION,
            "CL_DEVICE_SVM_CAPABILITIES is 0 for every device in the context"
        );
        Ok(())
    }

    pub fn set_exec_info(&self, value: ExecInfoValue) -> Result<()> {
        self.bind_exec_info(&mut self.bindings.lock(), value)
    }

    pub(in crate::objects) fn bind_exec_info(
        &self,
        bindings: &mut Bindings,
        value: ExecInfoValue,
    ) -> Result<()> {
        self.check_svm_support()?;
        let has_system_svm = self.program.context.any_device_satisfies(|limits| {
            limits.svm_capabilities & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0
        });
        let mut exec_info = bindings.exec_info.as_deref().cloned().unwrap_or_default();
        match value {
            ExecInfoValue::SvmPointers(addresses) => exec_info.svm_pointers = addresses,
            ExecInfoValue::UsmPointers(addresses) => {
                self.program.context.check_usm_support()?;
                exec_info.usm_pointers = addresses;
            }
            ExecInfoValue::DevicePointers(addresses) => {
                self.program.context.check_device_address_support()?;
                exec_info.device_pointers = addresses;
            }
            ExecInfoValue::IndirectAccess(kind, is_enabled) => {
                // DPC++ sets all three flags, and would fail on the error that is specified for
                // an unsupported kind.
                let context = &self.program.context;
                context.check_usm_support()?;
                let is_enabled =
                    is_enabled && context.any_device_satisfies(|limits| limits.supports_usm(kind));
                let (names, name) = (&mut exec_info.indirect_kinds, kind.to_exec_info());
                match (names.binary_search(&name), is_enabled) {
                    (Ok(index), false) => _ = names.remove(index),
                    (Err(index), true) => names.insert(index, name),
                    _ => {}
                }
            }
            ExecInfoValue::FineGrainSystem(is_enabled) => {
                ensure!(
                    has_system_svm || !is_enabled,
                    CL_INVALID_OPERATION,
                    "no device in the context has CL_DEVICE_SVM_FINE_GRAIN_SYSTEM"
                );
                exec_info.uses_fine_grain_system = has_system_svm.then_some(is_enabled);
            }
        }
        if bindings.exec_info.as_deref() != Some(&exec_info) {
            bindings.exec_info = (exec_info != ExecInfo::default()).then(|| Arc::new(exec_info));
        }
        Ok(())
    }
}

fn check_memory_kind(index: cl_uint, kind: ParameterKind, memory: &Memory) -> Result<()> {
    let forbidden_flags = match (kind, memory.kind) {
        (
            ParameterKind::Image { access: Some(CL_KERNEL_ARG_ACCESS_READ_ONLY) },
            MemoryKind::Image { .. },
        ) => CL_MEM_WRITE_ONLY,
        (
            ParameterKind::Image { access: Some(CL_KERNEL_ARG_ACCESS_WRITE_ONLY) },
            MemoryKind::Image { .. },
        ) => CL_MEM_READ_ONLY,
        (ParameterKind::Image { .. }, MemoryKind::Image { .. })
        | (ParameterKind::Buffer, MemoryKind::Buffer { .. })
        // Without argument info, a vendor may return the same error code for an image and a pipe.
        | (ParameterKind::Pipe | ParameterKind::Image { access: None }, MemoryKind::Pipe { .. }) => 0,
        _ => bail!(
            CL_INVALID_MEM_OBJECT,
            "the memory object of argument {index} does not match the parameter kind {kind:?}"
        ),
    };
    ensure!(
        memory.flags & forbidden_flags == 0,
        CL_INVALID_ARG_VALUE,
        "image flags {:#x} conflict with the access qualifier of parameter {index}",
        memory.flags
    );
    Ok(())
}
