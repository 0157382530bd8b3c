//! Encodes the property lists of semaphores and imported memory.

use super::vendor_context::VendorContext;
use crate::backend::Property;
use crate::cl::*;

/// Encodes `properties` with the vendor's device handles and all terminators.
pub fn encode_properties(context: &VendorContext, properties: &[Property]) -> Vec<cl_properties> {
    let mut words = Vec::new();
    for property in properties {
        match property {
            Property::Value(name, value) => words.extend([name, value]),
            Property::List(name, values) => {
                words.extend([name].into_iter().chain(values).chain([&0]))
            }
            Property::Devices(name, devices) => {
                let encode_device =
                    |&index| context.get_device_handle(index).expose_provenance() as cl_properties;
                words.extend(
                    [*name].into_iter().chain(devices.iter().map(encode_device)).chain([0]),
                );
            }
        }
    }
    words.push(0);
    words
}
