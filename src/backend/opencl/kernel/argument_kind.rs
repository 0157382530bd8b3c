//! Classifies a kernel parameter from the vendor's argument info and, where that is ambiguous,
//! from the error codes of `clSetKernelArg`.

use crate::backend::opencl::quirks::Vendor;
use crate::cl::*;
use crate::command::ParameterKind;

const SCALAR_TYPES: [&str; 11] =
    ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"];
/// Intel's GPU runtime generates these type names for a binary that has none.
const GENERATED_POINTER_PREFIX: &str = "__opaque_ptr";
const GENERATED_VALUE_PREFIX: &str = "__opaque";

/// The results of `clGetKernelArgInfo` for one parameter.
pub struct ArgumentInfo {
    pub address_qualifier: cl_kernel_arg_address_qualifier,
    pub access_qualifier: cl_kernel_arg_access_qualifier,
    pub type_qualifier: cl_bitfield,
    /// As written in the source, so possibly a typedef. Rusticl has none for SPIR-V.
    pub type_name: Option<String>,
}

/// A trial call of `clSetKernelArg`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Probe {
    /// `arg_value` points to a null handle.
    NullHandle,
    /// `arg_value` is null and `arg_size` is not that of a handle.
    LocalSize,
    /// `arg_value` is null and `arg_size` is that of a handle. Rusticl dereferences this for an
    /// image and Intel's CPU runtime for a queue; both reject `NullHandle` for those, so this is
    /// sent only after `NullHandle` has succeeded.
    NullPointer,
}

pub struct Classifier<F> {
    pub vendor: Vendor,
    pub has_pipes: bool,
    /// Returns the vendor's error code for a probe of the parameter.
    pub run_probe: F,
}

impl<F: Fn(Probe) -> cl_int> Classifier<F> {
    pub fn classify_parameter(&self, info: Option<&ArgumentInfo>) -> ParameterKind {
        // An empty name means that the qualifiers are defaults too.
        let Some(info) = info.filter(|info| info.type_name.as_deref() != Some("")) else {
            return self.probe_undeclared_parameter();
        };
        let type_name = info.type_name.as_deref().unwrap_or_default();
        let is_pointer =
            type_name.ends_with('*') || type_name.starts_with(GENERATED_POINTER_PREFIX);
        let access =
            Some(info.access_qualifier).filter(|&qualifier| qualifier != CL_KERNEL_ARG_ACCESS_NONE);
        match (info.address_qualifier, type_name) {
            _ if info.type_qualifier & cl_bitfield::from(CL_KERNEL_ARG_TYPE_PIPE) != 0 => {
                ParameterKind::Pipe
            }
            (_, "sampler_t") => ParameterKind::Sampler,
            (_, "queue_t") => ParameterKind::Queue,
            (CL_KERNEL_ARG_ADDRESS_LOCAL, _) => ParameterKind::Local,
            _ if !is_pointer && access.is_some() => ParameterKind::Image { access },
            (CL_KERNEL_ARG_ADDRESS_GLOBAL, _) if !is_pointer && type_name.starts_with("image") => {
                ParameterKind::Image { access }
            }
            (CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT, _) => {
                ParameterKind::Buffer
            }
            _ if is_value_type(type_name) => ParameterKind::Value,
            _ => self.probe_private_parameter(),
        }
    }

    /// Distinguishes a value from a sampler or a queue whose type name is a typedef or missing.
    fn probe_private_parameter(&self) -> ParameterKind {
        match (self.run_probe)(Probe::NullHandle) {
            CL_INVALID_SAMPLER => ParameterKind::Sampler,
            CL_INVALID_DEVICE_QUEUE => ParameterKind::Queue,
            // PoCL 3.1 accepts a null sampler, and a null `arg_value` for it but for no value.
            // Oclgrind would dereference that.
            CL_SUCCESS if self.vendor == Vendor::Pocl && self.accepts_probe(Probe::NullPointer) => {
                ParameterKind::Sampler
            }
            _ => ParameterKind::Value,
        }
    }

    fn probe_undeclared_parameter(&self) -> ParameterKind {
        match (self.run_probe)(Probe::NullHandle) {
            CL_INVALID_MEM_OBJECT => ParameterKind::Image { access: None },
            CL_INVALID_SAMPLER => ParameterKind::Sampler,
            CL_INVALID_DEVICE_QUEUE => ParameterKind::Queue,
            CL_SUCCESS if self.accepts_probe(Probe::NullPointer) => ParameterKind::Buffer,
            CL_SUCCESS => ParameterKind::Value,
            _ if self.accepts_probe(Probe::LocalSize) => ParameterKind::Local,
            // Any bytes are a valid value, so only a handle can be rejected with this code.
            CL_INVALID_ARG_VALUE if self.has_pipes => ParameterKind::Pipe,
            _ => ParameterKind::Value,
        }
    }

    fn accepts_probe(&self, probe: Probe) -> bool {
        (self.run_probe)(probe) == CL_SUCCESS
    }
}

/// Whether `type_name` cannot be a typedef of a handle type. Such a parameter needs no probe,
/// whose failure some vendors report to the application's context callback.
fn is_value_type(type_name: &str) -> bool {
    let element_type = type_name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_vector_suffix =
        ["", "2", "3", "4", "8", "16"].contains(&&type_name[element_type.len()..]);
    SCALAR_TYPES.contains(&element_type) && is_vector_suffix
        || ["struct ", "union ", "enum ", "unsigned ", GENERATED_VALUE_PREFIX]
            .iter()
            .any(|prefix| type_name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use ParameterKind::*;

    const GLOBAL: cl_uint = CL_KERNEL_ARG_ADDRESS_GLOBAL;
    const PRIVATE: cl_uint = CL_KERNEL_ARG_ADDRESS_PRIVATE;
    const NO_ACCESS: cl_uint = CL_KERNEL_ARG_ACCESS_NONE;
    const READ_ONLY: cl_uint = CL_KERNEL_ARG_ACCESS_READ_ONLY;
    const READ_WRITE: cl_uint = CL_KERNEL_ARG_ACCESS_READ_WRITE;

    /// Panics on a probe that `responses` does not list, which simulates a crash in the vendor.
    fn classify_with_mock(
        qualifiers: Option<(cl_uint, cl_uint, Option<&str>)>,
        responses: &[(Probe, cl_int)],
    ) -> ParameterKind {
        let run_probe = |probe| {
            let response = responses.iter().find(|response| response.0 == probe);
            response.unwrap_or_else(|| panic!("unexpected probe {probe:?}")).1
        };
        let info = qualifiers.map(|(address_qualifier, access_qualifier, name)| ArgumentInfo {
            address_qualifier,
            access_qualifier,
            type_qualifier: 0,
            type_name: name.map(str::to_owned),
        });
        let classifier = Classifier { vendor: Vendor::Other, has_pipes: true, run_probe };
        classifier.classify_parameter(info.as_ref())
    }

    #[test]
    fn generated_type_names_of_intel_gpu_binaries_are_classified_without_probes() {
        for (address, access, name, expected) in [
            (GLOBAL, READ_WRITE, "__opaque_ptr;8", Buffer),
            (CL_KERNEL_ARG_ADDRESS_CONSTANT, READ_ONLY, "__opaque_ptr;8", Buffer),
            (CL_KERNEL_ARG_ADDRESS_LOCAL, READ_WRITE, "__opaque_ptr;0", Local),
            (PRIVATE, NO_ACCESS, "__opaque;8", Value),
            (PRIVATE, NO_ACCESS, "__opaque_var;24", Value),
            (GLOBAL, READ_ONLY, "image2d_t", Image { access: Some(READ_ONLY) }),
            (GLOBAL, NO_ACCESS, "image2d_t", Image { access: None }),
            (GLOBAL, NO_ACCESS, "image_header*", Buffer),
            (GLOBAL, READ_WRITE, "sampler_t", Sampler),
        ] {
            let actual = classify_with_mock(Some((address, access, Some(name))), &[]);
            assert_eq!(actual, expected, "{name}");
        }
    }

    #[test]
    fn qualifiers_classify_memory_objects_without_a_type_name() {
        let image = classify_with_mock(Some((GLOBAL, READ_ONLY, None)), &[]);
        assert_eq!(image, Image { access: Some(READ_ONLY) });
        assert_eq!(classify_with_mock(Some((GLOBAL, NO_ACCESS, None)), &[]), Buffer);
    }

    #[test]
    fn private_typedef_is_probed_only_with_a_null_handle() {
        for (code, expected) in [
            (CL_INVALID_SAMPLER, Sampler),
            (CL_INVALID_DEVICE_QUEUE, Queue),
            (CL_INVALID_ARG_SIZE, Value),
            (CL_SUCCESS, Value),
        ] {
            for name in [Some("alias"), Some("int1"), None] {
                let info = Some((PRIVATE, NO_ACCESS, name));
                assert_eq!(classify_with_mock(info, &[(Probe::NullHandle, code)]), expected);
            }
        }
    }

    #[test]
    fn null_pointer_probe_follows_only_an_accepted_null_handle() {
        use Probe::*;
        let cases: [(&[_], _); 8] = [
            (&[(NullHandle, CL_INVALID_MEM_OBJECT)], Image { access: None }),
            (&[(NullHandle, CL_INVALID_SAMPLER)], Sampler),
            (&[(NullHandle, CL_INVALID_DEVICE_QUEUE)], Queue),
            (&[(NullHandle, CL_SUCCESS), (NullPointer, CL_SUCCESS)], Buffer),
            (&[(NullHandle, CL_SUCCESS), (NullPointer, CL_INVALID_ARG_VALUE)], Value),
            (&[(NullHandle, CL_INVALID_ARG_VALUE), (LocalSize, CL_SUCCESS)], Local),
            (&[(NullHandle, CL_INVALID_ARG_VALUE), (LocalSize, CL_INVALID_ARG_SIZE)], Pipe),
            (&[(NullHandle, CL_INVALID_ARG_SIZE), (LocalSize, CL_INVALID_ARG_SIZE)], Value),
        ];
        for (responses, expected) in cases {
            for info in [None, Some((GLOBAL, NO_ACCESS, Some("")))] {
                assert_eq!(classify_with_mock(info, responses), expected, "{responses:?}");
            }
        }
    }
}
