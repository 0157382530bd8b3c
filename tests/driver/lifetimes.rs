//! An object is destroyed when its last reference or command is gone, and not before.

use std::sync::mpsc;

use crate::harness::*;

#[test]
fn kernel_does_not_retain_argument() {
    run_plain_and_discrete(|fixture| {
        let data = fixture.create_counters()?;
        let (kernel, destroyed) =
            (fixture.create_advance_kernel(&data, 1)?, subscribe_to_destruction(&data)?);
        fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        fixture.queue.finish()?;
        drop(data);
        wait_until("the buffer is freed", || destroyed.try_recv().is_ok());

        let replacement = fixture.create_counters()?;
        kernel.set_arg(0, &replacement)?;
        fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        fixture.assert_advanced(&replacement, [1]);
        Ok(())
    });
}

#[test]
fn launch_retains_released_objects() {
    run_plain_and_discrete(|fixture| {
        let (source, destination) =
            (fixture.create_buffer(&compute_advanced_counters([8]))?, fixture.create_counters()?);
        let (queue, user_event, destroyed) = (
            fixture.create_in_order_queue()?,
            fixture.create_user_event()?,
            subscribe_to_destruction(&source)?,
        );
        let program = Program::build_from_source(&fixture.context, KERNEL_SOURCE, "")?;
        let kernel = program.create_kernel("copy_delayed")?;
        kernel.set_args(&[&destination, &source, &0u32])?;
        let launch = queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?;
        drop((source, kernel, program));
        // This buffer would reuse the allocation if it had been freed.
        let _new_buffer = fixture.create_buffer(&compute_advanced_counters([9]))?;
        assert_blocked(&launch);
        assert!(destroyed.try_recv().is_err());
        user_event.complete()?;
        drop(queue);
        launch.wait()?;
        fixture.assert_advanced(&destination, [8]);
        wait_until("the buffer is freed", || destroyed.try_recv().is_ok());
        Ok(())
    });
}

#[test]
fn destructor_callbacks_run_in_reverse_order_and_parents_last() {
    run_plain(|fixture| {
        let (context, (sender, receiver)) = (Context::new(&[fixture.device])?, mpsc::channel());
        let create_callback = |name: &'static str| {
            let sender = sender.clone();
            move || sender.send(name).unwrap()
        };
        let parent = Buffer::new(&context, 0, 64)?;
        let sub_buffer = parent.create_sub_buffer(0, 0, 16)?;
        context.set_destructor_callback(create_callback("context, older"))?;
        context.set_destructor_callback(create_callback("context, newer"))?;
        parent.set_destructor_callback(create_callback("buffer, older"))?;
        parent.set_destructor_callback(create_callback("buffer, newer"))?;
        sub_buffer.set_destructor_callback(create_callback("sub-buffer"))?;
        drop((sender, context, parent));
        sleep_for_state_change();
        assert_eq!(receiver.try_recv(), Err(mpsc::TryRecvError::Empty));
        drop(sub_buffer);
        let expected =
            ["sub-buffer", "buffer, newer", "buffer, older", "context, newer", "context, older"];
        assert_eq!(receiver.iter().collect::<Vec<_>>(), expected);
        Ok(())
    });
}

#[test]
fn host_memory_is_not_accessed_after_destructor_callback() {
    run_plain_and_discrete(|fixture| {
        let mut host = vec![0u32; COUNTER_COUNT];
        let (context, address) = (fixture.context.raw(), as_mut_void_ptr(&mut host[..]));
        let data = cl_new!(Memory: clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64, address))?;
        let data = Buffer(data);
        let destroyed = subscribe_to_destruction(&data)?;
        fixture
            .queue
            .launch(&fixture.create_delayed_advance_kernel(&data, 1, 50)?, COUNTER_COUNT)?;
        fixture.queue.flush()?;
        drop(data);
        wait_until("the buffer is freed", || destroyed.try_recv().is_ok());
        host.fill(42);
        fixture.queue.finish()?;
        assert_eq!(std::hint::black_box(host), [42; COUNTER_COUNT]);
        Ok(())
    });
}

#[test]
fn reference_counts_follow_retain_and_release() {
    fn assert_reference_count_changes(object: &(impl Info + Clone), name: cl_uint) -> TestResult {
        assert_eq!(object.get_info::<cl_uint>(name)?, 1, "query {name:#x}");
        let retained = object.clone();
        assert_eq!(object.get_info::<cl_uint>(name)?, 2, "query {name:#x}");
        drop(retained);
        assert_eq!(object.get_info::<cl_uint>(name)?, 1, "query {name:#x}");
        Ok(())
    }
    run_plain(|fixture| {
        let program = Program::from_source(&fixture.context, KERNEL_SOURCE)?;
        assert_reference_count_changes(
            &Context::new(&[fixture.device])?,
            CL_CONTEXT_REFERENCE_COUNT,
        )?;
        assert_reference_count_changes(
            &fixture.create_in_order_queue()?,
            CL_QUEUE_REFERENCE_COUNT,
        )?;
        assert_reference_count_changes(&fixture.create_counters()?.0, CL_MEM_REFERENCE_COUNT)?;
        assert_reference_count_changes(&program, CL_PROGRAM_REFERENCE_COUNT)?;
        assert_reference_count_changes(
            &fixture.create_kernel("advance", &[])?,
            CL_KERNEL_REFERENCE_COUNT,
        )?;
        assert_reference_count_changes(&*fixture.create_user_event()?, CL_EVENT_REFERENCE_COUNT)
    });
}
