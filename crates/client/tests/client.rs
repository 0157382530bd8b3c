//! The client against whichever device the loader offers.

use std::sync::{LazyLock, mpsc};

use clutch_client::sys::*;
use clutch_client::{Buffer, Context, Device, Error, Program, Queue, Result, UserEvent};

const SOURCE: &str = "kernel void add(global uint *x, uint n) { x[get_global_id(0)] += n; }";

fn create_queue() -> Result<(Context, Queue)> {
    // PoCL 3.1 reports no device to a thread that queries while another is still initialising it.
    static DEVICES: LazyLock<Result<Vec<Device>>> = LazyLock::new(Device::list_all);
    let device = Device::select_preferred(&DEVICES.clone()?)?;
    let context = Context::new(&[device])?;
    let queue = Queue::new(&context, device, 0)?;
    Ok((context, queue))
}

#[test]
fn launch_waits_for_user_event_and_invokes_callback() -> Result<()> {
    let (context, queue) = create_queue()?;
    let buffer = Buffer::from_slice(&context, &[1u32, 2, 3])?;
    let kernel = Program::build_from_source(&context, SOURCE, "")?.create_kernel("add")?;
    kernel.set_args(&[&buffer, &10u32])?;
    let user_event = UserEvent::new(&context)?;
    let launch = queue.enqueue_after(&[&user_event]).launch(&kernel, 3)?;
    let (sender, statuses) = mpsc::channel();
    launch.set_callback(CL_COMPLETE, move |status| sender.send(status).unwrap())?;
    assert!(launch.get_status()? > CL_RUNNING);
    user_event.complete()?;
    assert_eq!(*queue.map::<u32>(&buffer, CL_MAP_READ, 4, 2)?, [12, 13]);
    assert_eq!(statuses.recv(), Ok(CL_COMPLETE));
    queue.finish()
}

#[test]
fn errors_contain_call_name_or_build_log() -> Result<()> {
    let (context, _) = create_queue()?;
    let size_error = Buffer::new(&context, CL_MEM_READ_WRITE, 0).unwrap_err();
    assert_eq!(size_error.to_string(), "clCreateBuffer: CL_INVALID_BUFFER_SIZE (-61)");
    let build_result = Program::build_from_source(&context, "kernel void k() { undeclared; }", "");
    assert!(matches!(build_result, Err(Error::Build { log }) if log.contains("undeclared")));
    Ok(())
}
