//! Checks transfers, kernels, events and command buffers on one device in a few seconds.

use anyhow::{Result, ensure};
use clutch_client::sys::*;
use clutch_client::{Buffer, CommandBuffer, Context, Device, Kernel, Program, Queue, UserEvent};
use serde::{Deserialize, Serialize};

const SOURCE: &str =
    "kernel void twice_plus_one(global uint *x) { size_t i = get_global_id(0); x[i] += x[i] + 1; }";
const WORK_ITEM_COUNT: usize = 1024;
/// Large enough to be staged on a discrete GPU.
const TRANSFER_WORD_COUNT: u32 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub error: Option<String>,
}

type CheckFn = fn(&Context, &Queue) -> Result<()>;

pub fn run_checks(device: Device) -> Result<Vec<Check>> {
    let context = Context::new(&[device])?;
    let mut checks: Vec<(_, CheckFn)> =
        vec![("transfer", check_transfer), ("kernel", check_kernel), ("events", check_events)];
    if CommandBuffer::is_supported(device)? {
        checks.push(("command buffer", check_command_buffer));
    }
    let run_check = |(name, body): (&str, CheckFn)| {
        let result = body(&context, &Queue::new(&context, device, 0)?);
        Ok(Check { name: name.into(), error: result.err().map(|error| format!("{error:#}")) })
    };
    checks.into_iter().map(run_check).collect()
}

fn check_transfer(context: &Context, queue: &Queue) -> Result<()> {
    let words = Vec::from_iter(0..TRANSFER_WORD_COUNT);
    let buffer = Buffer::new(context, CL_MEM_READ_WRITE, size_of_val(&words[..]))?;
    queue.write(&buffer, &words)?;
    ensure!(
        queue.read_vec::<u32>(&buffer, words.len())? == words,
        "the data read differs from the {TRANSFER_WORD_COUNT} words written"
    );
    Ok(())
}

/// Calls `launch_twice` with the kernel, and checks the buffer's contents.
fn verify_launches(
    context: &Context,
    queue: &Queue,
    launch_twice: impl FnOnce(&Kernel) -> clutch_client::Result<()>,
) -> Result<()> {
    let input = Vec::from_iter(0..WORK_ITEM_COUNT as u32);
    let buffer = Buffer::from_slice(context, &input)?;
    let kernel =
        Program::build_from_source(context, SOURCE, "")?.create_kernel("twice_plus_one")?;
    kernel.set_args(&[&buffer])?;
    launch_twice(&kernel)?;
    let expected = Vec::from_iter(input.iter().map(|x| 4 * x + 3));
    ensure!(
        queue.read_vec::<u32>(&buffer, WORK_ITEM_COUNT)? == expected,
        "the buffer does not contain 4 * x + 3 after two launches"
    );
    Ok(())
}

fn check_kernel(context: &Context, queue: &Queue) -> Result<()> {
    verify_launches(context, queue, |kernel| {
        (0..2).try_for_each(|_| queue.launch(kernel, WORK_ITEM_COUNT))
    })
}

fn check_events(context: &Context, queue: &Queue) -> Result<()> {
    verify_launches(context, queue, |kernel| {
        let second_queue = Queue::new(context, context.devices()?[0], 0)?;
        let user_event = UserEvent::new(context)?;
        let first = second_queue.enqueue_after(&[&user_event]).launch(kernel, WORK_ITEM_COUNT)?;
        queue.enqueue_after(&[&first]).launch(kernel, WORK_ITEM_COUNT)?;
        user_event.complete()
    })
}

fn check_command_buffer(context: &Context, queue: &Queue) -> Result<()> {
    verify_launches(context, queue, |kernel| {
        let commands = CommandBuffer::new(&[queue], 0)?;
        commands.launch(kernel, WORK_ITEM_COUNT, &[])?;
        commands.finalize()?;
        (0..2).try_for_each(|_| commands.enqueue().and_then(|()| queue.finish()))
    })
}
