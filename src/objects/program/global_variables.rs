//! Host access to program-scope variables, which SYCL's `device_global` needs.

use std::ffi::CStr;
use std::sync::Arc;

use super::Program;
use super::module::ModuleContent;
use crate::backend::{self, VariableAccess};
use crate::cl::*;
use crate::command::{Command, CopyCommand, HostSpan, MemoryLocation};
use crate::error::Result;
use crate::objects::command_builder::CommandBuilder;
use crate::objects::memory::HostData;

impl CommandBuilder<'_> {
    /// Copies `size` bytes between `host` and the variable `name`, from its byte `offset` on.
    pub fn transfer_global_variable(
        &mut self,
        program: &Program,
        name: &CStr,
        (offset, size): (usize, usize),
        host: HostData,
        is_write: bool,
    ) -> Result<Command> {
        self.queue.context.ensure_same_context(&program.context, "program")?;
        let mut executables = program.get_executables()?.into_iter();
        let Some((_, module)) = executables.find(|&(index, _)| index == self.queue.device_index)
        else {
            bail!(CL_INVALID_PROGRAM_EXECUTABLE, "program is not built for the queue's device")
        };
        let Some(host) = host.get_span(size).filter(|span| span.len() == size) else {
            bail!(CL_INVALID_VALUE, "ptr is NULL, or size {size} overflows the address space")
        };
        let executable = match &module.content {
            ModuleContent::Translated(translated) => translated.get_executable()?,
            ModuleContent::Vendor { program, .. } => {
                let access = VariableAccess { name: name.to_owned(), offset, host, is_write };
                return self.build_vendor_transfer(program.clone(), access);
            }
        };
        let symbol =
            executable.symbols.iter().find(|symbol| symbol.name.as_bytes() == name.to_bytes());
        let Some((symbol, globals)) = symbol.zip(executable.globals.clone()) else {
            bail!(CL_INVALID_ARG_VALUE, "name {name:?} is not a global variable of program")
        };
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= symbol.size),
            CL_INVALID_VALUE,
            "offset {offset} + size {size} exceeds the {} bytes of variable {name:?}",
            symbol.size
        );
        if size == 0 {
            return Ok(Command::MARKER);
        }
        let variable = MemoryLocation::from_buffer_offset(globals, symbol.offset + offset);
        let host = self.create_host_location(host, [size; 2]);
        let (source, destination) = if is_write { (host, variable) } else { (variable, host) };
        Ok(Command::from_copy(CopyCommand { source, destination, extent: [size, 1, 1] }))
    }

    fn build_vendor_transfer(
        &self,
        program: Arc<dyn backend::Program>,
        access: VariableAccess,
    ) -> Result<Command> {
        let Some(last_index) = access.host.len().checked_sub(1) else { return Ok(Command::MARKER) };
        // Only the vendor knows the variable, so a read of the last byte validates the arguments.
        program.access_variable(&VariableAccess {
            name: access.name.clone(),
            offset: access.offset.saturating_add(last_index),
            host: HostSpan::allocate(1)?,
            is_write: false,
        })?;
        Ok(Command::HostFunction(Arc::new(move || {
            if let Err(error) = program.access_variable(&access) {
                log::error!("cannot access global variable {:?}: {error}", access.name);
            }
        })))
    }
}
