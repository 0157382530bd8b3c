//! Everything that the vendor reports about a build, so that its program can be released.

use std::ffi::CString;

use serde::{Deserialize, Serialize};

use crate::backend::{KernelQuery, Program};
use crate::cl::*;
use crate::command::{Arg, BackendKernel, ParameterKind};
use crate::error::{Error, Result};
use crate::info::{Info, create_unknown_query_error};

const WORK_GROUP_QUERIES: [cl_kernel_work_group_info; 3] = [
    CL_KERNEL_WORK_GROUP_SIZE,
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
    CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
];

/// The result of a call of the vendor.
#[derive(Serialize, Deserialize)]
pub struct Outcome(Result<Vec<u8>, (cl_int, String)>);

impl Outcome {
    fn from_info(result: Result<Info>) -> Self {
        Self(result.map(|info| info.0.to_vec()).map_err(|error| (error.code, error.reason.into())))
    }

    fn from_status(result: Result<()>) -> Self {
        Self::from_info(result.map(|()| Info::default()))
    }

    pub fn to_result(&self) -> Result<Info> {
        match &self.0 {
            Ok(bytes) => Ok(Info::from_slice(bytes)),
            Err((code, reason)) => Err(Error { code: *code, reason: reason.as_str().into() }),
        }
    }
}

/// The outcomes of some queries, by name.
#[derive(Serialize, Deserialize)]
pub struct QueryTable(Vec<(cl_uint, Outcome)>);

impl QueryTable {
    /// Fails if a query runs out of memory, which need not recur.
    fn capture(
        names: impl IntoIterator<Item = cl_uint>,
        query: impl Fn(cl_uint) -> Result<Info>,
    ) -> Result<Self> {
        let capture_query = |name| match query(name) {
            Err(error) if error.is_out_of_memory() || error.code == CL_OUT_OF_HOST_MEMORY => {
                Err(error)
            }
            result => Ok((name, Outcome::from_info(result))),
        };
        names.into_iter().map(capture_query).collect::<Result<_>>().map(Self)
    }

    pub fn get_info(&self, name: cl_uint) -> Result<Info> {
        let entry = self.0.iter().find(|entry| entry.0 == name);
        entry.ok_or_else(|| create_unknown_query_error(name))?.1.to_result()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ParameterKind")]
enum ParameterKindLayout {
    Value,
    Buffer,
    Local,
    Image { access: Option<cl_kernel_arg_access_qualifier> },
    Pipe,
    Sampler,
    Queue,
}

#[derive(Serialize, Deserialize)]
pub struct ParameterRecord {
    #[serde(with = "ParameterKindLayout")]
    pub kind: ParameterKind,
    pub info: QueryTable,
    /// For a `local` parameter, the vendor's response to a size of 0.
    pub zero_size_status: Option<Outcome>,
}

#[derive(Serialize, Deserialize)]
pub struct KernelRecord {
    pub name: String,
    pub parameters: Vec<ParameterRecord>,
    pub info: QueryTable,
    pub work_group_info: QueryTable,
}

impl KernelRecord {
    pub fn get_parameter(&self, index: usize) -> Result<&ParameterRecord> {
        self.parameters.get(index).ok_or_else(|| {
            error!(CL_INVALID_ARG_INDEX, "kernel {} has no parameter {index}", self.name)
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct BuildRecord {
    pub status: Outcome,
    pub log: String,
    /// PTX. Empty if the build failed.
    pub binary: Vec<u8>,
    pub kernels: Vec<KernelRecord>,
}

impl BuildRecord {
    /// `status` is the result of building `program`, or of linking it as an executable.
    pub fn capture(program: &dyn Program, status: Result<()>) -> Result<Self> {
        let log = program.get_build_info(CL_PROGRAM_BUILD_LOG).unwrap_or_default().to_text();
        let (mut binary, mut kernels) = (Vec::new(), Vec::new());
        if status.is_ok() {
            binary = program.get_binary()?;
            let names = program.get_info(CL_PROGRAM_KERNEL_NAMES)?.to_text();
            for name in names.split(';').filter(|name| !name.is_empty()) {
                let kernel = program.create_kernel(&CString::new(name).unwrap_or_default())?;
                kernels.push(capture_kernel(program, &kernel)?);
            }
        }
        Ok(Self { status: Outcome::from_status(status), log, binary, kernels })
    }

    /// Whether the same build always has this result. An error in the source does, and the driver
    /// provokes such errors to learn which built-ins a program needs.
    pub fn is_reproducible(&self) -> bool {
        match self.status.0 {
            Ok(_) => true,
            Err((code, _)) => code == CL_BUILD_PROGRAM_FAILURE && self.log.contains(": error: "),
        }
    }
}

fn capture_kernel(program: &dyn Program, kernel: &BackendKernel) -> Result<KernelRecord> {
    let query = |query| program.get_kernel_info(kernel, query);
    let parameters = kernel.parameters.iter().enumerate().map(|(index, parameter)| {
        let names = CL_KERNEL_ARG_ADDRESS_QUALIFIER..=CL_KERNEL_ARG_NAME;
        let check_zero_size =
            || Outcome::from_status(program.check_arg(kernel, index, &Arg::Local(0)));
        Ok(ParameterRecord {
            kind: parameter.kind,
            info: QueryTable::capture(names, |name| query(KernelQuery::Parameter(index, name)))?,
            zero_size_status: (parameter.kind == ParameterKind::Local).then(check_zero_size),
        })
    });
    Ok(KernelRecord {
        name: kernel.name.clone(),
        parameters: parameters.collect::<Result<_>>()?,
        info: QueryTable::capture([CL_KERNEL_ATTRIBUTES], |name| query(KernelQuery::Kernel(name)))?,
        work_group_info: QueryTable::capture(WORK_GROUP_QUERIES, |name| {
            query(KernelQuery::WorkGroup(name))
        })?,
    })
}
