// SPDX-License-Identifier: GPL-2.0

//! The behaviour of NAPI in `net/core/dev.c`, with a task for each instance's softirq.
//!
//! On real CPUs the next round can start before the last has returned. Here only a busy poll's
//! can. The layer's rounds hold one lock throughout, so that the later one only waits.

use super::{
    task::{
        self,
        world, //
    },
    timer::api::*,
    Signal, //
};
use crate::prelude::*;
use api::napi_struct;
use core::cell::Cell;
use std::rc::Rc;

#[derive(Clone, Copy, Default)]
struct State {
    /// Somebody owns it: the softirq, a busy poll, or for good whoever disabled it.
    scheduled: bool,
    missed: bool,
    disabling: bool,
    disabled: bool,
    in_busy_poll: bool,
    prefers_busy_poll: bool,
    /// It is on the softirq's list.
    listed: bool,
    /// The calls that a grace period waits for.
    readers: u32,
}

pub(super) struct Instance {
    state: Signal<State>,
    /// Known from its first use on, since a stand-in is moved after it is built.
    raw: Cell<*mut napi_struct>,
    handler: api::Handler,
    weight: c_int,
    deferral: Cell<c_ulong>,
}

impl Instance {
    fn of(raw: *mut napi_struct) -> Rc<Self> {
        // SAFETY: The shipping code passes an initialised instance.
        let this = world(|w| w.napis[unsafe { (*raw).index }].clone());
        this.raw.set(raw);
        this
    }

    /// Takes one step on the state.
    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut result = None;
        self.state.update(|mut state| {
            result = Some(change(&mut state));
            state
        });
        result.expect("a change")
    }

    fn poll(&self, budget: c_int) -> c_int {
        world(|w| w.me().atomic += 1);
        // SAFETY: An instance is not freed until it has been deleted, which waits for readers.
        let work = unsafe { (self.handler)(self.raw.get(), budget) };
        world(|w| w.me().atomic -= 1);
        assert!(work <= budget, "a round exceeded its budget");
        work
    }

    fn schedule(&self) {
        self.change(|state| match (state.disabling, state.scheduled) {
            (true, _) => (),
            (false, true) => state.missed = true,
            (false, false) => (state.scheduled, state.listed) = (true, true),
        });
    }

    fn complete(&self, deferral: c_ulong) -> bool {
        let is_idle = self.change(|state| {
            assert!(state.scheduled, "an instance was completed twice");
            if !state.in_busy_poll {
                state.scheduled = core::mem::take(&mut state.missed);
                (state.listed, state.prefers_busy_poll) = (state.scheduled, false);
            }
            !state.scheduled
        });
        if is_idle && deferral != 0 {
            self.start_timer(deferral);
        }
        is_idle && deferral == 0
    }

    fn start_timer(&self, nanos: c_ulong) {
        // SAFETY: The caller is a reader.
        unsafe { hrtimer_start_range_ns(&raw mut (*self.raw.get()).timer, nanos as i64, 0, 0) };
    }

    fn serve(&self) {
        loop {
            self.state.wait(|state| state.listed || state.disabled);
            let mut state = self.state.get();
            if !core::mem::take(&mut state.listed) {
                return;
            }
            state.readers += 1;
            self.state.set_quietly(state);

            if self.poll(self.weight) == self.weight {
                self.go_on();
            }
            self.change(|state| state.readers -= 1);
        }
    }

    /// Follows a round that used its whole budget.
    fn go_on(&self) {
        let state = self.state.read();
        assert!(state.scheduled && !state.listed, "a full round completed");
        if state.disabling {
            self.complete(0);
        } else if !state.prefers_busy_poll {
            self.change(|state| state.listed = true);
        } else if self.complete(self.deferral.get()) {
            self.schedule();
        }
    }

    fn stop_busy_poll(&self, budget: c_int, prefer: bool) {
        self.change(|state| (state.missed, state.in_busy_poll) = (false, false));
        let deferral = self.deferral.get();
        if prefer && deferral != 0 {
            self.change(|state| state.scheduled = false);
            self.start_timer(deferral);
        } else if self.poll(budget) == budget {
            self.change(|state| state.listed = true);
        }
    }
}

/// Does what `napi_busy_loop()` does for a socket, for so many rounds.
pub fn busy_poll(id: u32, rounds: u32, budget: u16, prefer: bool) {
    let napi = world(|w| w.napis[id as usize].clone());
    let mut owns = false;
    napi.change(|state| state.readers += 1);
    for _ in 0..rounds {
        owns = owns
            || napi.change(|state| {
                let is_free = !(state.scheduled || state.disabling || napi.raw.get().is_null());
                state.prefers_busy_poll |= prefer && !is_free;
                state.scheduled |= is_free;
                state.in_busy_poll |= is_free;
                is_free
            });
        if owns {
            napi.poll(budget.into());
        }
    }
    if owns {
        napi.stop_busy_poll(budget.into(), prefer);
    }
    napi.change(|state| state.readers -= 1);
}

pub fn is_busy_polled(id: u32) -> bool {
    world(|w| w.napis[id as usize].state.get().in_busy_poll)
}

/// Unlike an interrupt, the core's timer is lost on an instance that is owned.
extern "C" fn expire(timer: *mut hrtimer) -> hrtimer_restart {
    Instance::of(timer.cast()).change(|state| {
        if !state.disabling && !state.scheduled {
            (state.scheduled, state.listed, state.prefers_busy_poll) = (true, true, false);
        }
    });
    hrtimer_restart::HRTIMER_NORESTART
}

pub mod api {
    #![expect(non_camel_case_types)]

    use super::*;

    pub type Handler = unsafe extern "C" fn(*mut napi_struct, c_int) -> c_int;
    pub type net_device = u8;

    pub const NAPI_POLL_WEIGHT: u32 = 64;

    #[repr(C)]
    pub struct napi_struct {
        pub timer: hrtimer,
        pub(super) index: usize,
    }

    pub unsafe fn alloc_netdev_dummy(_: c_int) -> *mut net_device {
        task::might_sleep();
        core::ptr::dangling_mut()
    }

    pub unsafe fn free_netdev(_: *mut net_device) {
        task::might_sleep();
    }

    pub unsafe fn netif_napi_add_weight(
        _: *mut net_device,
        raw: *mut napi_struct,
        handler: Option<Handler>,
        weight: c_int,
    ) {
        let napi = Rc::new(Instance {
            state: Signal::new("the softirq", State::default()),
            raw: Cell::default(),
            handler: handler.expect("a handler"),
            weight,
            deferral: Cell::new(0),
        });
        // SAFETY: The caller passes room for one.
        unsafe {
            (*raw).index = world(|w| w.napis.len());
            hrtimer_setup(&raw mut (*raw).timer, Some(expire), 0, 0);
        }
        world(|w| w.napis.push(napi.clone()));
        task::spawn(move || napi.serve());
    }

    pub unsafe fn napi_enable(_: *mut napi_struct) {}

    pub unsafe fn napi_get_id(raw: *mut napi_struct) -> u32 {
        // SAFETY: The caller passes an initialised instance.
        unsafe { (*raw).index as u32 }
    }

    pub unsafe fn napi_schedule(raw: *mut napi_struct) {
        Instance::of(raw).schedule();
    }

    /// Only the owner changes this, so reading it is no step.
    pub unsafe fn napi_in_busy_poll(raw: *mut napi_struct) -> bool {
        Instance::of(raw).state.get().in_busy_poll
    }

    pub unsafe fn napi_set_deferral(raw: *mut napi_struct, nanos: c_ulong) {
        Instance::of(raw).deferral.set(nanos);
    }

    pub unsafe fn napi_complete_done(raw: *mut napi_struct, work: c_int) -> bool {
        let napi = Instance::of(raw);
        napi.complete(if work == 0 { 0 } else { napi.deferral.get() })
    }

    pub unsafe fn napi_disable(raw: *mut napi_struct) {
        let napi = Instance::of(raw);
        napi.change(|state| {
            assert!(!state.disabled, "disabling twice never returns");
            state.disabling = true;
        });
        napi.state.wait(|state| !state.scheduled);
        napi.change(|state| (state.scheduled, state.disabled) = (true, true));
        // SAFETY: The timer is initialised.
        unsafe { hrtimer_cancel(&raw mut (*raw).timer) };
        napi.change(|state| state.disabling = false);
    }

    pub unsafe fn netif_napi_del(raw: *mut napi_struct) {
        Instance::of(raw).state.wait(|state| state.readers == 0);
    }
}
