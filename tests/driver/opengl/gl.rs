//! The application's side: an OpenGL context without a window, and the sharing entry points.

use std::ffi::c_void;
use std::ops::Deref;

use clutch_client::{Enqueue, check_status, create};
pub use glow::HasContext;
use glow::{PixelPackData, PixelUnpackData};
use khronos_egl as egl;

use crate::harness::*;

const PLATFORM_SURFACELESS_MESA: egl::Enum = 0x31DD;

/// Makes OpenGL calls. As with `cl!`, each test runs in its own process.
macro_rules! gl {
    ($($body:tt)+) => {{
        // SAFETY: a context is current, and each slice has the size that its call accesses.
        unsafe { $($body)+ }
    }};
}

/// Calls an extension function of the only platform; as unsafe as `cl!`.
macro_rules! call_gl_extension {
    ($name:ident($($argument:expr),*)) => { pastey::paste! {{
        let platform = Platform::list_all().unwrap()[0];
        let address = platform.get_extension_function(stringify!($name)).unwrap();
        // SAFETY: the address is null or the named function's, and see `harness/raw.rs`.
        unsafe { std::mem::transmute::<*mut c_void, opencl_sys::cl_icd::[<$name _t>]>(address).unwrap()($($argument),*) }
    }}};
}

/// An EGL context that is current on the thread that created it.
pub struct GlContext {
    functions: glow::Context,
    pub egl: egl::DynamicInstance<egl::EGL1_5>,
    pub display: egl::Display,
    pub context: egl::Context,
}

impl Deref for GlContext {
    type Target = glow::Context;

    fn deref(&self) -> &glow::Context {
        &self.functions
    }
}

impl GlContext {
    /// A core profile context. Skips the test if Mesa's EGL is not installed.
    pub fn new() -> Self {
        Self::with_attributes(egl::OPENGL_API, &[])
    }

    pub fn with_attributes(api: egl::Enum, attributes: &[egl::Int]) -> Self {
        // SAFETY: the library is the system's EGL.
        let egl = unsafe { egl::DynamicInstance::<egl::EGL1_5>::load_required() }
            .unwrap_or_else(|_| skip_test("libEGL.so.1 is not installed"));
        // SAFETY: this platform has no native display.
        let display = unsafe {
            egl.get_platform_display(PLATFORM_SURFACELESS_MESA, null_mut(), &[egl::ATTRIB_NONE])
        };
        let display = display.and_then(|display| egl.initialize(display).map(|_| display));
        let display = display.unwrap_or_else(|_| skip_test("EGL has no surfaceless platform"));
        egl.bind_api(api).unwrap();
        let version = [egl::CONTEXT_MAJOR_VERSION, 3, egl::CONTEXT_MINOR_VERSION, 2];
        // SAFETY: null is `EGL_NO_CONFIG_KHR`.
        let config = unsafe { egl::Config::from_ptr(null_mut()) };
        let attributes = [&version, attributes, &[egl::NONE]].concat();
        let context = egl.create_context(display, config, None, &attributes).unwrap();
        egl.make_current(display, None, None, Some(context)).unwrap();
        let find = |name: &str| egl.get_proc_address(name).map_or(null(), |function| function as _);
        let functions = gl!(glow::Context::from_loader_function(find));
        Self { functions, egl, display, context }
    }

    /// Without a terminator.
    pub fn get_properties(&self) -> [isize; 4] {
        let (context, display) = (self.context.as_ptr(), self.display.as_ptr());
        [CL_GL_CONTEXT_KHR, context as isize, CL_EGL_DISPLAY_KHR, display as isize]
    }

    pub fn create_gl_buffer(&self, contents: &[u32]) -> glow::Buffer {
        gl! {
            let buffer = self.create_buffer().unwrap();
            self.bind_buffer(glow::ARRAY_BUFFER, Some(buffer));
            let bytes = bytemuck::cast_slice(contents);
            self.buffer_data_u8_slice(glow::ARRAY_BUFFER, bytes, glow::DYNAMIC_DRAW);
            buffer
        }
    }

    pub fn read_gl_buffer(&self, buffer: glow::Buffer, count: usize) -> Vec<u32> {
        gl! {
            self.bind_buffer(glow::ARRAY_BUFFER, Some(buffer));
            let size = 4 * count as i32;
            let mapping = self.map_buffer_range(glow::ARRAY_BUFFER, 0, size, glow::MAP_READ_BIT);
            let contents = std::slice::from_raw_parts(mapping.cast(), count).to_vec();
            self.unmap_buffer(glow::ARRAY_BUFFER);
            contents
        }
    }

    /// Creates and binds a texture without images or mipmap filtering.
    pub fn create_bound_texture(&self, target: u32) -> glow::Texture {
        gl! {
            let texture = self.create_texture().unwrap();
            self.bind_texture(target, Some(texture));
            self.tex_parameter_i32(target, glow::TEXTURE_MIN_FILTER, glow::NEAREST as i32);
            texture
        }
    }

    /// Defines a level of the bound 2D texture, from RGBA bytes.
    pub fn define_level(&self, level: i32, format: u32, [width, height]: [i32; 2], pixels: &[u8]) {
        let pixels = PixelUnpackData::Slice((!pixels.is_empty()).then_some(pixels));
        let (target, kind) = (glow::TEXTURE_2D, glow::UNSIGNED_BYTE);
        gl!(self.tex_image_2d(
            target,
            level,
            format as i32,
            width,
            height,
            0,
            glow::RGBA,
            kind,
            pixels
        ));
    }

    pub fn create_gl_renderbuffer(&self, sample_count: i32, size: [i32; 2]) -> glow::Renderbuffer {
        gl! {
            let (target, renderbuffer) = (glow::RENDERBUFFER, self.create_renderbuffer().unwrap());
            self.bind_renderbuffer(target, Some(renderbuffer));
            self.renderbuffer_storage_multisample(target, sample_count, glow::RGBA8, size[0], size[1]);
            renderbuffer
        }
    }

    /// Binds a new framebuffer, to which the caller attaches an image.
    pub fn bind_new_framebuffer(&self) {
        gl!(self.bind_framebuffer(glow::FRAMEBUFFER, self.create_framebuffer().ok()));
    }

    pub fn attach_texture(&self, texture: glow::Texture, level: i32) {
        self.bind_new_framebuffer();
        let (slot, target) = (glow::COLOR_ATTACHMENT0, glow::TEXTURE_2D);
        gl!(self.framebuffer_texture_2d(glow::FRAMEBUFFER, slot, target, Some(texture), level));
    }

    pub fn read_framebuffer(&self, [width, height]: [i32; 2]) -> Vec<u8> {
        let mut bytes = vec![0; (4 * width * height) as usize];
        let pixels = PixelPackData::Slice(Some(&mut bytes));
        gl!(self.read_pixels(0, 0, width, height, glow::RGBA, glow::UNSIGNED_BYTE, pixels));
        assert_eq!(gl!(self.get_error()), glow::NO_ERROR);
        bytes
    }
}

/// `properties` has no terminator.
pub fn create_context(properties: &[isize]) -> Result<Context> {
    let (properties, device) = ([properties, &[0]].concat(), list_devices(true)?[0].raw());
    cl_new!(Context: clCreateContext(properties.as_ptr(), 1, &device, None, null_mut()))
}

pub fn create_shared_fixture(properties: &[isize]) -> Result<Fixture> {
    Fixture::with_context(create_context(properties)?)
}

/// Runs `body` on a fixture that shares with `gl`, and checks that it leaks nothing.
pub fn run_with_gl(
    gl: &GlContext,
    body: impl FnOnce(&GlContext, &Fixture) -> TestResult,
) -> TestResult {
    let fixture = create_shared_fixture(&gl.get_properties())?;
    body(gl, &fixture)?;
    fixture.release_and_check_leaks()
}

fn wrap_memory(raw: cl_mem) -> Memory {
    // SAFETY: a new handle comes with one reference.
    unsafe { Memory::from_raw(raw) }
}

pub fn share_buffer(fixture: &Fixture, flags: cl_mem_flags, name: u32) -> Result<Buffer> {
    let context = fixture.context.raw();
    let call = |code| Ok(call_gl_extension!(clCreateFromGLBuffer(context, flags, name, code)));
    create("clCreateFromGLBuffer", call).map(wrap_memory).map(Buffer)
}

pub fn share_texture(fixture: &Fixture, target: u32, level: i32, name: u32) -> Result<Image> {
    let (context, flags) = (fixture.context.raw(), CL_MEM_READ_WRITE);
    let call = |code| {
        Ok(call_gl_extension!(clCreateFromGLTexture(context, flags, target, level, name, code)))
    };
    create("clCreateFromGLTexture", call).map(wrap_memory).map(Image)
}

pub fn share_renderbuffer(fixture: &Fixture, name: u32) -> Result<Image> {
    let (context, flags) = (fixture.context.raw(), CL_MEM_READ_WRITE);
    let call =
        |code| Ok(call_gl_extension!(clCreateFromGLRenderbuffer(context, flags, name, code)));
    create("clCreateFromGLRenderbuffer", call).map(wrap_memory).map(Image)
}

pub fn create_sync_event(fixture: &Fixture, sync: *mut c_void) -> Result<Event> {
    let context = fixture.context.raw();
    let call =
        |code| Ok(call_gl_extension!(clCreateEventFromGLsyncKHR(context, sync.cast(), code)));
    // SAFETY: a new handle comes with one reference.
    create("clCreateEventFromGLsyncKHR", call).map(|raw| unsafe { Event::from_raw(raw) })
}

pub fn query_image<T: Default>(image: &Memory, name: cl_image_info) -> Result<T> {
    let mut value = T::default();
    let pointer = as_mut_void_ptr(&mut value);
    cl!(clGetImageInfo(image.raw(), name, size_of::<T>(), pointer, null_mut())).map(|()| value)
}

pub fn query_object(memory: &Memory) -> Result<[u32; 2]> {
    let (mut kind, mut name) = (0, 0);
    let code = call_gl_extension!(clGetGLObjectInfo(memory.raw(), &mut kind, &mut name));
    check_status("clGetGLObjectInfo", code).map(|()| [kind, name])
}

pub fn query_texture(memory: &Memory, name: cl_uint) -> Result<u32> {
    let mut value = 0u32;
    let pointer = as_mut_void_ptr(&mut value);
    let code = call_gl_extension!(clGetGLTextureInfo(memory.raw(), name, 4, pointer, null_mut()));
    check_status("clGetGLTextureInfo", code).map(|()| value)
}

/// `properties` has no terminator.
pub fn query_device(properties: &[isize], name: cl_uint) -> Result<cl_device_id> {
    // The loader selects the driver by this property.
    let platform = [CL_CONTEXT_PLATFORM, Platform::list_all()?[0].raw() as isize];
    let (properties, mut device) = ([&platform, properties, &[0]].concat(), null_mut());
    let (size, value) = (size_of::<cl_device_id>(), as_mut_void_ptr(&mut device));
    let code = call_gl_extension!(clGetGLContextInfoKHR(
        properties.as_ptr(),
        name,
        size,
        value,
        null_mut()
    ));
    check_status("clGetGLContextInfoKHR", code).map(|()| device)
}

pub trait GlCommands {
    fn acquire_gl(self, memory: &Memory) -> Result<Event>;
    fn release_gl(self, memory: &Memory) -> Result<Event>;
}

macro_rules! define_command {
    ($method:ident, $name:ident) => {
        fn $method(self, memory: &Memory) -> Result<Event> {
            let call = |queue, count, wait_list, event| {
                let handle = &memory.raw();
                let code = call_gl_extension!($name(queue, 1, handle, count, wait_list, event));
                check_status(stringify!($name), code)
            };
            // SAFETY: `call` forwards the queue, wait list and event.
            unsafe { self.enqueue_raw(call) }
        }
    };
}

impl GlCommands for Enqueue<'_, Event> {
    define_command!(acquire_gl, clEnqueueAcquireGLObjects);
    define_command!(release_gl, clEnqueueReleaseGLObjects);
}

/// Acquires `counters`, advances them by `key` and releases them, without waiting.
pub fn advance_shared(fixture: &Fixture, counters: &Buffer, key: u32) -> Result<Event> {
    fixture.queue.enqueue_after(&[]).acquire_gl(counters)?;
    fixture.queue.launch(&fixture.create_advance_kernel(counters, key)?, COUNTER_COUNT)?;
    fixture.queue.enqueue_after(&[]).release_gl(counters)
}

/// Acquires a 2D `image`, replaces its pixels, releases it, and returns the previous pixels.
pub fn exchange_pixels(fixture: &Fixture, image: &Image, pixels: &[u8]) -> Result<Vec<u8>> {
    let get_size = |name| query_image::<usize>(image, name);
    let (origin, region) = ([0; 3], [get_size(CL_IMAGE_WIDTH)?, get_size(CL_IMAGE_HEIGHT)?, 1]);
    let mut previous = vec![0u8; pixels.len()];
    fixture.queue.enqueue_after(&[]).acquire_gl(image)?;
    // SAFETY: both slices have the size of the region.
    unsafe {
        fixture.queue.enqueue().read_image(image, origin, region, &mut previous)?;
        fixture.queue.enqueue().write_image(image, origin, region, pixels)?;
    }
    fixture.queue.enqueue_after(&[]).release_gl(image).map(|_| previous)
}
