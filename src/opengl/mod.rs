//! Access to an application's OpenGL objects. No OpenGL library is loaded before an application
//! passes an OpenGL context.
//!
//! Clutch creates a context of its own in the application's share group, and uses it on a thread
//! of its own. So the application's state and current context never change, and an object can be
//! accessed whenever a command runs.
//!
//! Each file imports only those that are declared before it.

mod binding;

mod egl;

mod glx;

mod functions;

mod share_group;

mod fence;

mod formats;

mod description;

mod pixels;

mod object;

pub use binding::{GlHandles, WindowSystem};
pub use description::{GlName, GlStorage};
pub use fence::GlFence;
pub use object::GlObject;
pub use share_group::ShareGroup;
