//! Direct calls of C entry points that the client does not wrap.
//!
//! They are as unsafe as in C. A test passes either valid arguments or ones that the specification
//! requires a driver to reject, and runs in its own process in case the driver accepts them.

/// Calls an entry point that returns a code.
macro_rules! cl {
    ($($call:tt)+) => {{
        // SAFETY: see the module's documentation.
        unsafe { clutch_client::call!($($call)+) }
    }};
}

/// Calls an entry point whose last parameter is `errcode_ret`, which is omitted. `Type: call` wraps
/// the handle.
macro_rules! cl_new {
    ($type:ident: $($call:tt)+) => {{
        // SAFETY: see the module's documentation. A new handle comes with one reference.
        unsafe { clutch_client::create!($($call)+).map(|raw| $type::from_raw(raw)) }
    }};
    ($($call:tt)+) => {{
        // SAFETY: see the module's documentation.
        unsafe { clutch_client::create!($($call)+) }
    }};
}

/// Calls a `clEnqueue*` function with the queue, wait list and event of an `Enqueue`.
macro_rules! cl_enqueue {
    ($enqueue:expr => $name:ident($($argument:expr),* $(,)?)) => {{
        let enqueue = $enqueue;
        // SAFETY: see the module's documentation.
        unsafe {
            enqueue.enqueue_raw(|queue, wait_count, wait_list, event| {
                clutch_client::call!($name(queue, $($argument,)* wait_count, wait_list, event))
            })
        }
    }};
}

/// Like `cl_enqueue!` for the two map functions; also returns the mapped address.
macro_rules! cl_map {
    ($enqueue:expr => $name:ident($($argument:expr),* $(,)?)) => {{
        let (enqueue, mut mapped) = ($enqueue, std::ptr::null_mut());
        // SAFETY: see the module's documentation.
        let outcome = unsafe {
            enqueue.enqueue_raw(|queue, wait_count, wait_list, event| {
                clutch_client::create!($name(queue, $($argument,)* wait_count, wait_list, event))
                    .map(|address| mapped = address)
            })
        };
        outcome.map(|outcome| (outcome, mapped))
    }};
}
