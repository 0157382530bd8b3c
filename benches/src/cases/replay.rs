//! Command buffers on Clutch, against enqueuing the same commands on the vendor.

use std::time::{Duration, Instant};

use anyhow::Result;
use clutch_client::sys::*;
use clutch_client::{Argument, CommandBuffer, Event, MutableCommand, MutableDispatchUpdate, Queue};

use crate::case::{Case, PARITY_RATIO};
use crate::fixture::{Fixture, measure_per_call, measure_seconds};
use crate::protocol::require_feature;
use crate::workload::{ADDEND_ARGUMENT_INDEX, Workload};

/// Replays per sample, so that intermittent costs are included.
const REPLAYS_PER_SAMPLE: u32 = 4;
/// The limit on the untimed replays, which let the rows exclude graph creation. With the round that
/// the coordinator discards, a row's warm-up stays within 50 ms.
const MAX_WARM_UP_DURATION: Duration = Duration::from_millis(40);

pub fn create_cases() -> Vec<Case> {
    let mut cases = vec![
        create_replay_case("replay 200 small kernels + read", 3.5, 200, 0),
        create_replay_case("replay 20 small kernels + read", 2.0, 20, 0),
        create_replay_case("update 10 arguments + replay 200 small kernels + read", 3.0, 200, 10),
        create_first_replays_case(),
        create_branching_case(),
        create_enqueue_time_case(),
    ];
    cases.extend([1, 20, 100, 1000].map(create_mixed_case));
    cases
}

/// Returns an empty command buffer, or `None` in a worker that uses ordinary enqueues.
fn create_command_buffer(
    fixture: &Fixture,
    queue: &Queue,
    is_mutable: bool,
) -> Result<Option<CommandBuffer>> {
    const MUTABLE_DISPATCH: &str = "cl_khr_command_buffer_mutable_dispatch";
    if !fixture.config.uses_command_buffers {
        return Ok(None);
    }
    require_feature(
        CommandBuffer::is_supported(fixture.device)?,
        "cl_khr_command_buffer 0.9.5 or later",
    )?;
    require_feature(
        !is_mutable || fixture.device.has_extension(MUTABLE_DISPATCH)?,
        MUTABLE_DISPATCH,
    )?;
    let flags = if is_mutable { CL_COMMAND_BUFFER_MUTABLE_KHR } else { 0 };
    Ok(Some(CommandBuffer::new(&[queue], flags)?))
}

fn warm_up_trial(
    fixture: &Fixture,
    mut trial: impl FnMut() -> Result<f64>,
) -> Result<impl FnMut() -> Result<f64>> {
    let start = Instant::now();
    let mut trial_duration = Duration::ZERO;
    while fixture.config.uses_command_buffers
        && !fixture.config.quick
        && start.elapsed() + trial_duration < MAX_WARM_UP_DURATION
    {
        trial_duration = Duration::from_secs_f64(measure_seconds(|| trial().map(drop))?);
    }
    Ok(trial)
}

/// Dependent launches of a tiny kernel, each with its own value for one argument.
struct Chain {
    queue: &'static Queue,
    workload: Workload,
    addends: Vec<u32>,
    /// The indices of the launches whose argument changes before each run.
    updated_indices: Vec<usize>,
    recorded: Option<(CommandBuffer, Vec<MutableCommand>)>,
}

impl Chain {
    fn new(fixture: &'static Fixture, length: usize, update_count: usize) -> Result<Self> {
        Self::from_workload(fixture, Workload::minimal(fixture)?, length, update_count)
    }

    fn from_workload(
        fixture: &'static Fixture,
        workload: Workload,
        length: usize,
        update_count: usize,
    ) -> Result<Self> {
        let mut chain = Self {
            queue: &fixture.queue,
            workload,
            addends: (0..length as u32).collect(),
            updated_indices: (0..update_count)
                .map(|update| update * length / update_count)
                .collect(),
            recorded: None,
        };
        if let Some(commands) = create_command_buffer(fixture, chain.queue, update_count > 0)? {
            let handles = chain.record(&commands)?;
            chain.recorded = Some((commands, handles));
        }
        Ok(chain)
    }

    fn record(&self, commands: &CommandBuffer) -> Result<Vec<MutableCommand>> {
        let (kernel, range) = (&self.workload.kernel, self.workload.range());
        let mut handles = Vec::new();
        for (index, addend) in self.addends.iter().enumerate() {
            kernel.set_arg(ADDEND_ARGUMENT_INDEX, addend)?;
            if self.updated_indices.contains(&index) {
                handles.push(commands.launch_mutable(kernel, range, &[])?.1);
            } else {
                commands.launch(kernel, range, &[])?;
            }
        }
        commands.finalize()?;
        Ok(handles)
    }

    fn enqueue(&mut self) -> Result<()> {
        for &index in &self.updated_indices {
            self.addends[index] += 1;
        }
        let Some((commands, handles)) = &self.recorded else {
            return self.addends.iter().try_for_each(|addend| {
                self.workload.kernel.set_arg(ADDEND_ARGUMENT_INDEX, addend)?;
                Ok(self.queue.launch(&self.workload.kernel, self.workload.range())?)
            });
        };
        if !handles.is_empty() {
            let argument =
                |&index: &usize| [(ADDEND_ARGUMENT_INDEX, &self.addends[index] as &dyn Argument)];
            let arguments: Vec<_> = self.updated_indices.iter().map(argument).collect();
            let updates = handles.iter().zip(&arguments);
            let updates = updates.map(|(&command, arguments)| MutableDispatchUpdate {
                command,
                arguments,
                range: None,
            });
            commands.update(&updates.collect::<Vec<_>>())?;
        }
        Ok(commands.enqueue()?)
    }

    /// Updates the expected contents for the last `enqueue`.
    fn expect_run(&mut self) {
        self.addends.iter().for_each(|&addend| self.workload.expect_launch(addend));
    }
}

/// Times the chain, then `enqueue_extra`, then a 4-byte read of the result.
fn create_replay_trial(
    fixture: &'static Fixture,
    mut chain: Chain,
    enqueue_extra: fn(&mut Chain) -> Result<()>,
) -> Result<impl FnMut() -> Result<f64>> {
    warm_up_trial(fixture, move || {
        let seconds = measure_per_call(REPLAYS_PER_SAMPLE, || {
            chain.enqueue()?;
            chain.expect_run();
            enqueue_extra(&mut chain)?;
            chain.workload.verify_first_word(chain.queue)
        })?;
        chain.workload.verify(chain.queue)?;
        Ok(seconds)
    })
}

fn create_replay_case(name: &str, ratio: f64, length: usize, update_count: usize) -> Case {
    Case::timed(name, ratio, move |fixture| {
        create_replay_trial(fixture, Chain::new(fixture, length, update_count)?, |_| Ok(()))
    })
}

/// Each trial records a kernel that the driver has not seen, so no graph of it is cached.
fn create_first_replays_case() -> Case {
    const REPLAY_COUNT: u32 = 40;
    Case::timed("first 40 replays of 200 small kernels + read", 3.5, |fixture| {
        Ok(move || {
            let mut workload = Workload::with_unique_kernel(fixture, 0.0)?;
            // Some drivers compile a kernel at its first launch.
            workload.launch(fixture.queue.enqueue())?;
            workload.verify(&fixture.queue)?;
            let mut chain = Chain::from_workload(fixture, workload, 200, 0)?;
            let seconds = measure_per_call(REPLAY_COUNT, || {
                chain.enqueue()?;
                chain.expect_run();
                chain.workload.verify_first_word(chain.queue)
            })?;
            chain.workload.verify(chain.queue)?;
            Ok(seconds)
        })
    })
}

fn create_mixed_case(length: usize) -> Case {
    Case::timed(
        format!("replay of {length} + ordinary launch + read"),
        PARITY_RATIO,
        move |fixture| {
            let launch = |chain: &mut Chain| chain.workload.launch(chain.queue.enqueue());
            create_replay_trial(fixture, Chain::new(fixture, length, 0)?, launch)
        },
    )
}

fn create_enqueue_time_case() -> Case {
    Case::timed("caller's time to enqueue 200 recorded commands", 100.0, |fixture| {
        let mut chain = Chain::new(fixture, 200, 0)?;
        warm_up_trial(fixture, move || {
            let seconds = measure_seconds(|| chain.enqueue())?;
            chain.expect_run();
            chain.workload.verify(chain.queue)?;
            Ok(seconds)
        })
    })
}

fn create_branching_case() -> Case {
    const BRANCH_COUNT: usize = 8;
    const BRANCH_LENGTH: usize = 8;
    Case::timed("replay 8 branches of 8 kernels of 100 µs", 6.0, |fixture| {
        let queue = fixture.create_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)?;
        let workloads = (0..BRANCH_COUNT).map(|_| Workload::with_duration(fixture, 100e-6));
        let mut workloads = workloads.collect::<Result<Vec<_>>>()?;
        workloads
            .iter()
            .try_for_each(|workload| workload.kernel.set_arg(ADDEND_ARGUMENT_INDEX, &0u32))?;
        let recorded = create_command_buffer(fixture, &queue, false)?;
        if let Some(commands) = &recorded {
            for workload in &workloads {
                let mut last = None;
                for _ in 0..BRANCH_LENGTH {
                    last = Some(commands.launch(
                        &workload.kernel,
                        workload.range(),
                        last.as_slice(),
                    )?);
                }
            }
            commands.finalize()?;
        }
        let enqueue_branch = |queue: &Queue, workload: &Workload| {
            let mut last: Option<Event> = None;
            for _ in 0..BRANCH_LENGTH {
                last = Some(
                    queue
                        .enqueue_after(last.as_ref().as_slice())
                        .launch(&workload.kernel, workload.range())?,
                );
            }
            Ok(())
        };
        warm_up_trial(fixture, move || {
            let seconds = measure_seconds(|| {
                match &recorded {
                    Some(commands) => commands.enqueue(),
                    None => {
                        workloads.iter().try_for_each(|workload| enqueue_branch(&queue, workload))
                    }
                }?;
                Ok(queue.finish()?)
            })?;
            for workload in &mut workloads {
                (0..BRANCH_LENGTH).for_each(|_| workload.expect_launch(0));
                workload.verify(&queue)?;
            }
            Ok(seconds)
        })
    })
}
