//! Every row of the table, by group.

mod allocation;
mod applications;
mod built_ins;
mod clpeak;
mod cuda;
mod dependencies;
mod device_enqueue;
mod kernels;
mod launches;
mod objects;
mod replay;
mod sequences;
mod spirv;
mod startup;
mod transfers;
mod waiting;

use anyhow::Result;

use crate::case::{Case, Group};
use crate::fixture::Fixture;
use crate::suite_summary::SUITE_GROUP_NAME;
use crate::workload::Workload;

pub use startup::compute_first_result;

pub fn create_groups() -> Vec<Group> {
    let group = |name, cases| Group { name, is_application_group: false, cases };
    vec![
        group("launches", launches::create_cases()),
        group("sequences", sequences::create_cases()),
        group("dependencies", dependencies::create_cases()),
        group("kernels", kernels::create_cases()),
        group("allocation", allocation::create_cases()),
        group("transfers", transfers::create_cases()),
        group("replay", replay::create_cases()),
        group("waiting", waiting::create_cases()),
        group(
            "objects",
            [objects::create_cases(), startup::create_cases()].into_iter().flatten().collect(),
        ),
        group("SPIR-V", spirv::create_cases()),
        group("built-ins", built_ins::create_vendor_cases()),
        Group {
            name: "built-ins and CUDA",
            is_application_group: true,
            cases: built_ins::create_cuda_cases(),
        },
        group("native device enqueue", device_enqueue::create_native_cases()),
        Group {
            name: "device enqueue",
            is_application_group: true,
            cases: device_enqueue::create_cuda_cases(),
        },
        Group {
            name: SUITE_GROUP_NAME,
            is_application_group: true,
            cases: applications::create_vendor_cases(),
        },
        Group {
            name: "applications and CUDA",
            is_application_group: true,
            cases: applications::create_cuda_cases(),
        },
        Group { name: "clpeak", is_application_group: true, cases: vec![clpeak::create_case()] },
    ]
}

/// A case that runs `measure` on a minimal workload, and then verifies the workload's buffer.
fn create_minimal_kernel_case(
    name: impl Into<String>,
    ratio: f64,
    measure: impl Fn(&Fixture, &mut Workload) -> Result<f64> + Copy + 'static,
) -> Case {
    Case::timed(name, ratio, move |fixture| {
        Ok(create_verified_trial(fixture, Workload::minimal(fixture)?, move |workload| {
            measure(fixture, workload)
        }))
    })
}

/// A trial that runs `measure`, which must finish its commands, and then verifies the result.
fn create_verified_trial<T>(
    fixture: &'static Fixture,
    mut workload: Workload,
    mut measure: impl FnMut(&mut Workload) -> Result<T>,
) -> impl FnMut() -> Result<T> {
    move || {
        let measurement = measure(&mut workload)?;
        workload.verify(&fixture.queue)?;
        Ok(measurement)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    /// Workers find a case by its name.
    #[test]
    fn row_names_are_unique() {
        let cases = super::create_groups().into_iter().flat_map(|group| group.cases);
        let mut names = HashSet::new();
        for row in cases.flat_map(|case| case.rows) {
            assert!(names.insert(row.name.clone()), "duplicate row name {}", row.name);
        }
    }
}
