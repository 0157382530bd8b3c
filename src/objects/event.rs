//! Events: the application's handle to a `Completion`.

use std::sync::Arc;

use smallvec::SmallVec;

use super::context::Context;
use super::object::{Object, ObjectType, create_optional_handle_info};
use super::queue::Queue;
use crate::backend::Throttle;
use crate::cl::*;
use crate::command::Address;
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};
use crate::opengl::GlFence;
use crate::process;
use crate::scheduler::Completion;

pub type Event = Object<EventState>;

pub struct EventState {
    pub(super) completion: Arc<Completion>,
    origin: EventOrigin,
}

enum EventOrigin {
    User(Arc<Context>),
    GlSync(Arc<GlFence>, Arc<Context>),
    Command(Arc<Queue>, cl_command_type),
}

impl ObjectType for EventState {
    const NAME: &str = "event";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_EVENT;
}

impl EventState {
    pub(super) fn get_context(&self) -> &Context {
        match &self.origin {
            EventOrigin::User(context) | EventOrigin::GlSync(_, context) => context,
            EventOrigin::Command(queue, _) => &queue.context,
        }
    }

    pub fn get_gl_fence(&self) -> Option<&Arc<GlFence>> {
        if let EventOrigin::GlSync(fence, _) = &self.origin { Some(fence) } else { None }
    }

    fn get_queue_and_type(&self) -> (Option<&Arc<Queue>>, cl_command_type) {
        match &self.origin {
            EventOrigin::User(_) => (None, CL_COMMAND_USER),
            EventOrigin::GlSync(..) => (None, CL_COMMAND_GL_FENCE_SYNC_OBJECT_KHR),
            EventOrigin::Command(queue, command_type) => (Some(queue), *command_type),
        }
    }
}

impl Event {
    pub fn new_user_event(context: &Context) -> Arc<Self> {
        Self::from_state(EventState {
            completion: context.scheduler.create_user_event(),
            origin: EventOrigin::User(context.to_arc()),
        })
    }

    pub fn from_gl_sync(context: &Context, sync: Address) -> Result<Arc<Self>> {
        let fence = Arc::new(GlFence::new(&context.get_gl_sharing()?.group, sync)?);
        let event = Self::from_state(EventState {
            completion: context.scheduler.create_user_event(),
            origin: EventOrigin::GlSync(fence, context.to_arc()),
        });
        if !event.poll_gl_fence() {
            let event = event.as_weak().clone();
            let poll = move || event.upgrade().is_none_or(|event| event.poll_gl_fence());
            process::spawn_thread("clutch-gl-sync", move || {
                let _ =
                    GlFence::poll_with_backoff(|| Ok(process::run_background_step(|| true, &poll)));
            })?;
        }
        Ok(event)
    }

    /// Returns whether the event has completed.
    fn poll_gl_fence(&self) -> bool {
        let status = match self.get_gl_fence().map(|fence| fence.poll()) {
            Some(Ok(false)) => return false,
            Some(Err(error)) => error.code,
            _ => CL_COMPLETE,
        };
        self.get_context().scheduler.set_user_event(&self.completion, status);
        true
    }

    pub fn from_command(
        queue: &Queue,
        command_type: cl_command_type,
        completion: Arc<Completion>,
    ) -> Arc<Self> {
        Self::from_state(EventState {
            completion,
            origin: EventOrigin::Command(queue.to_arc(), command_type),
        })
    }

    pub fn set_status(&self, status: cl_int) -> Result<()> {
        ensure!(
            matches!(self.origin, EventOrigin::User(_)),
            CL_INVALID_EVENT,
            "event is not a user event"
        );
        ensure!(
            status <= CL_COMPLETE,
            CL_INVALID_VALUE,
            "execution_status {status} is neither CL_COMPLETE nor negative"
        );
        let was_unset = self.get_context().scheduler.set_user_event(&self.completion, status);
        ensure!(was_unset, CL_INVALID_OPERATION, "the status of the user event is already set");
        self.get_context().wait_for_deferred_releases();
        Ok(())
    }

    /// Registers `callback` for `status`. The event stays alive until `callback` returns.
    pub fn add_status_callback(
        &self,
        status: cl_int,
        callback: impl FnOnce(&Self, cl_int) + Send + 'static,
    ) -> Result<()> {
        ensure!(
            matches!(status, CL_SUBMITTED | CL_RUNNING | CL_COMPLETE),
            CL_INVALID_VALUE,
            "invalid command_exec_callback_type {status}"
        );
        let event = self.to_arc();
        self.get_context()
            .scheduler
            .add_status_callback(&self.completion, status, move |status| callback(&event, status));
        Ok(())
    }

    pub fn wait_for_events(events: &[&Self]) -> Result<()> {
        let context = events[0].get_context();
        events
            .iter()
            .try_for_each(|event| context.ensure_same_context(event.get_context(), "event"))?;
        let completions: SmallVec<_, 4> =
            events.iter().map(|event| event.completion.clone()).collect();
        let queue = events[0].get_queue_and_type().0;
        let throttle = queue.map_or(Throttle::Balanced, |queue| queue.hints.throttle);
        let wait_result = context.scheduler.wait_for_completions(&completions, throttle);
        let failed_index =
            completions.iter().position(|completion| completion.status() < CL_COMPLETE);
        if let Some(index) = failed_index {
            bail!(
                CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
                "event_list[{index}] failed with status {}",
                completions[index].status()
            );
        }
        wait_result
    }

    pub fn get_info(&self, param_name: cl_event_info) -> Result<Info> {
        Ok(match param_name {
            CL_EVENT_COMMAND_EXECUTION_STATUS => {
                Info::from_value(self.get_context().scheduler.get_status(&self.completion))
            }
            CL_EVENT_COMMAND_QUEUE => create_optional_handle_info(self.get_queue_and_type().0),
            CL_EVENT_COMMAND_TYPE => Info::from_value(self.get_queue_and_type().1),
            CL_EVENT_CONTEXT => self.get_context().get_handle_info(),
            CL_EVENT_REFERENCE_COUNT => self.get_reference_count_info(),
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }

    pub fn get_profiling_info(&self, param_name: cl_profiling_info) -> Result<Info> {
        if !(CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE).contains(&param_name) {
            return Err(create_unknown_query_error(param_name));
        }
        self.get_context().scheduler.get_status(&self.completion);
        self.completion.get_timestamp(param_name).map(Info::from_value)
    }
}

impl Drop for EventState {
    fn drop(&mut self) {
        self.completion.mark_unobserved();
        if let EventOrigin::User(context) | EventOrigin::GlSync(_, context) = &self.origin
            && !self.completion.is_complete()
        {
            // No handle remains to set the status, so dependent commands would block indefinitely.
            context.scheduler.set_user_event(&self.completion, CL_INVALID_EVENT);
        }
    }
}
