//! A GLX context, on an X server of the test's own.

use std::ffi::{CStr, CString};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use x11_dl::glx::{GLX_RGBA, Glx};
use x11_dl::xlib::Xlib;

use super::*;

/// Returns the server, which stops when dropped, and its display name.
fn start_x_server() -> (impl Sized, CString) {
    let mut command = Command::new("Xvfb");
    // With `-terminate`, it also stops if this process crashes.
    command.args(["-displayfd", "1", "-nolisten", "tcp", "-terminate"]).stdout(Stdio::piped());
    let mut server = command.spawn().unwrap_or_else(|_| skip_test("Xvfb is not installed"));
    let mut number = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut number).unwrap();
    let server = scopeguard::guard(server, |mut server| {
        // SAFETY: takes no pointer. Unlike `SIGKILL`, this lets the server remove its socket.
        unsafe { libc::kill(server.id() as _, libc::SIGTERM) };
        server.wait().unwrap();
    });
    (server, CString::new(format!(":{}", number.trim())).unwrap())
}

#[test]
fn glx_context_shares_until_its_display_is_closed() {
    let test = isolate_test(|| {
        let (_server, display_name) = start_x_server();
        let (Ok(xlib), Ok(glx)) = (Xlib::open(), Glx::open()) else {
            skip_test("libGL.so.1 is not installed")
        };
        // SAFETY: each handle is checked or comes from a checked one, and the list is terminated.
        let (display, context, gl) = unsafe {
            let display = (xlib.XOpenDisplay)(display_name.as_ptr());
            assert!(!display.is_null());
            let visual = (glx.glXChooseVisual)(display, 0, [GLX_RGBA, 0].as_mut_ptr());
            assert!(!visual.is_null());
            let context = (glx.glXCreateContext)(display, visual, null_mut(), 1);
            assert_ne!((glx.glXMakeCurrent)(display, 0, context), 0);
            let find = |name: &CStr| {
                (glx.glXGetProcAddress)(name.as_ptr().cast())
                    .map_or(null(), |function| function as _)
            };
            (display, context, glow::Context::from_loader_function_cstr(find))
        };
        let get_properties =
            |context| [CL_GL_CONTEXT_KHR, context, CL_GLX_DISPLAY_KHR, display as isize];
        assert_rejected! {
            CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR: create_context(&get_properties(context as isize + 8));
        }
        let fixture = create_shared_fixture(&get_properties(context as isize))?;
        let mut contents = compute_advanced_counters([1]);
        let buffer = gl! {
            let buffer = gl.create_buffer().unwrap();
            gl.bind_buffer(glow::ARRAY_BUFFER, Some(buffer));
            let bytes = bytemuck::cast_slice(&contents);
            gl.buffer_data_u8_slice(glow::ARRAY_BUFFER, bytes, glow::DYNAMIC_DRAW);
            buffer
        };
        let counters = share_buffer(&fixture, 0, buffer.0.get())?;
        advance_shared(&fixture, &counters, 2)?;
        gl!(gl.get_buffer_sub_data(glow::ARRAY_BUFFER, 0, bytemuck::cast_slice_mut(&mut contents)));
        assert_eq!(contents, compute_advanced_counters([1, 2]));

        // SAFETY: the display is not used afterwards.
        unsafe {
            assert_eq!((glx.glXGetCurrentContext)(), context);
            (glx.glXMakeCurrent)(display, 0, null_mut());
            (glx.glXDestroyContext)(display, context);
            (xlib.XCloseDisplay)(display);
        }
        assert_rejected! {
            CL_INVALID_GL_OBJECT: fixture.queue.enqueue_after(&[]).acquire_gl(&counters);
        }
        drop(counters);
        fixture.release_and_check_leaks()
    });
    test.run(&request_sharing(Setup::plain()));
}
