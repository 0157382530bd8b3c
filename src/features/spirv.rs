//! Selects the SPIR-V consumer and handles the SPIR-V device queries. A vendor that supports SPIR-V
//! receives every module except those that use a capability that Clutch adds.

use std::ffi::CStr;

use spirv::Capability;

use super::compiler::{DeviceQueryFn, is_nonzero};
use super::{Features, IL_PROGRAM, SPIRV_QUERIES};
use crate::cl::*;
use crate::info::Info;
use clutch_compiler::{Spirv, Target};

fn get_string_addresses(names: &[&CStr]) -> impl Iterator<Item = usize> {
    names.iter().map(|name| name.as_ptr().expose_provenance())
}

impl Features {
    /// Whether all SPIR-V goes to Clutch's translator rather than to the vendor.
    pub fn translates_il(&self) -> bool {
        self.compiler.translates_spirv && self.has_extension(IL_PROGRAM)
    }

    /// Whether the module `il` goes to Clutch's translator.
    pub fn should_translate_module(&self, il: &[u8]) -> bool {
        let uses_added_capability = |module: Spirv| {
            let (_, added_capabilities) =
                self.get_spirv_additions(self.compiler.emulates_device_enqueue);
            module.iter_capabilities().any(|capability| added_capabilities.contains(&capability))
        };
        self.translates_il() || Spirv::parse(il).is_ok_and(uses_added_capability)
    }

    /// Returns the SPIR-V extensions and capabilities of the features that Clutch adds.
    fn get_spirv_additions(&self, has_device_enqueue: bool) -> (Vec<&'static CStr>, Vec<u32>) {
        let (extensions, mut capabilities) = Target::get_implied_spirv_features(
            self.get_supplied_extensions().map(str::to_owned).collect(),
        );
        capabilities.extend(has_device_enqueue.then_some(Capability::DeviceEnqueue as u32));
        capabilities.extend(self.compiler.adds_pipes().then_some(Capability::Pipes as u32));
        (extensions, capabilities)
    }

    /// Returns the result of a SPIR-V device query if it differs from the vendor's.
    pub(super) fn get_spirv_info(
        &self,
        query: cl_device_info,
        query_device: DeviceQueryFn,
        query_vendor: DeviceQueryFn,
    ) -> Option<Info> {
        let (is_translated, has_queries) =
            (self.translates_il(), self.has_extension(SPIRV_QUERIES));
        let get_additions = || self.get_spirv_additions(self.compiler.reports_device_enqueue());
        Some(match query {
            CL_DEVICE_IL_VERSION if is_translated => Info::from_text(
                Target::VERSIONS.map(|(major, minor)| format!("SPIR-V_{major}.{minor}")).join(" "),
            ),
            CL_DEVICE_ILS_WITH_VERSION if is_translated => Info::from_name_versions(
                Target::VERSIONS.map(|(major, minor)| ("SPIR-V", make_version(major, minor, 0))),
            ),
            _ if !has_queries => return None,
            CL_DEVICE_SPIRV_EXTENDED_INSTRUCTION_SETS_KHR if is_translated => {
                Info::from_values(get_string_addresses(&Target::INSTRUCTION_SETS))
            }
            CL_DEVICE_SPIRV_EXTENSIONS_KHR if is_translated => Info::from_values(
                get_string_addresses(&self.create_target(query_device).get_spirv_extensions()),
            ),
            CL_DEVICE_SPIRV_CAPABILITIES_KHR if is_translated => {
                let has_generic_pointers =
                    is_nonzero(&query_device(CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT));
                let has_device_enqueue = is_nonzero(&query_device(CL_DEVICE_MAX_ON_DEVICE_QUEUES));
                Info::from_slice(
                    &self
                        .create_target(query_device)
                        .get_capabilities(has_generic_pointers, has_device_enqueue),
                )
            }
            CL_DEVICE_SPIRV_EXTENSIONS_KHR => Info::from_values(
                query_vendor(query)
                    .to_vec()
                    .into_iter()
                    .chain(get_string_addresses(&get_additions().0)),
            ),
            CL_DEVICE_SPIRV_CAPABILITIES_KHR => {
                let mut capabilities = query_vendor(query).to_vec::<u32>();
                let (_, added_capabilities) = get_additions();
                capabilities.retain(|capability| !added_capabilities.contains(capability));
                Info::from_slice(&[capabilities, added_capabilities].concat())
            }
            _ => return None,
        })
    }
}
