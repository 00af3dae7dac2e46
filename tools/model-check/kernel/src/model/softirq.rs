// SPDX-License-Identifier: GPL-2.0

//! The behaviour of `lib/irq_poll.c`, with a task for each poller.
//!
//! On real CPUs the next round can start before the last has returned. The layer's rounds hold
//! one lock throughout, so that the later one only waits.

use super::{
    task::{
        self,
        world, //
    },
    Nic,
    Signal, //
};
use core::cell::RefCell;

#[derive(Clone, Copy)]
struct Flags {
    /// The poller that is on the softirq's list.
    listed: Option<*mut api::irq_poll>,
    disabling: bool,
    disabled: bool,
    running: bool,
}

thread_local! {
    /// The pollers that were just disabled, whose handlers may not have returned yet.
    static LEAVING: RefCell<Vec<(usize, Signal<Flags>)>> = const { RefCell::new(Vec::new()) };
}

/// Waits for a running interrupt handler, and for the pollers that this task has disabled.
pub fn synchronize_rcu() {
    task::might_sleep();
    drop(Nic::get().interrupting.lock());
    let me = world(|w| w.current);
    let mine: Vec<_> = LEAVING.with_borrow_mut(|all| all.extract_if(.., |l| l.0 == me).collect());
    for (_, flags) in mine {
        flags.wait(|flags| !flags.running);
    }
}

fn serve(flags: Signal<Flags>, weight: i32, handler: api::Handler) {
    loop {
        flags.wait(|flags| flags.listed.is_some() || flags.disabled);
        let Some(iop) = flags.get().listed else {
            return;
        };
        flags.set_quietly(Flags {
            running: true,
            ..flags.get()
        });

        world(|w| w.me().atomic += 1);
        // SAFETY: A poller is not freed until it has been disabled and this call has returned.
        let work = unsafe { handler(iop, weight) };
        world(|w| w.me().atomic -= 1);

        flags.update(|mut flags| {
            if work >= weight {
                assert!(flags.listed.is_some(), "a full round left the list");
                flags.listed.take_if(|_| flags.disabling);
            }
            Flags {
                running: false,
                ..flags
            }
        });
    }
}

pub mod api {
    use super::*;

    pub type Handler = unsafe extern "C" fn(*mut irq_poll, i32) -> i32;

    #[expect(non_camel_case_types)]
    pub struct irq_poll(Signal<Flags>);

    fn flags_of(iop: *mut irq_poll) -> Signal<Flags> {
        // SAFETY: The shipping code passes an initialised poller.
        unsafe { (*iop).0.clone() }
    }

    pub unsafe fn irq_poll_init(iop: *mut irq_poll, weight: i32, handler: Option<Handler>) {
        let idle = Flags {
            listed: None,
            disabling: false,
            disabled: false,
            running: false,
        };
        let flags = Signal::new("the softirq", idle);
        // SAFETY: The caller passes room for one.
        unsafe { iop.write(irq_poll(flags.clone())) };
        task::spawn(move || serve(flags, weight, handler.expect("a handler")));
    }

    pub unsafe fn irq_poll_sched(iop: *mut irq_poll) {
        flags_of(iop).update(|flags| match flags.disabling {
            true => flags,
            false => Flags {
                listed: Some(iop),
                ..flags
            },
        });
    }

    pub unsafe fn irq_poll_complete(iop: *mut irq_poll) {
        flags_of(iop).update(|flags| {
            assert!(flags.listed.is_some(), "a poller left the list twice");
            Flags {
                listed: None,
                ..flags
            }
        });
    }

    pub unsafe fn irq_poll_disable(iop: *mut irq_poll) {
        let flags = flags_of(iop);
        flags.update(|flags| {
            assert!(!flags.disabling, "disabling a poller twice never returns");
            Flags {
                disabling: true,
                ..flags
            }
        });
        flags.wait(|flags| flags.listed.is_none());
        flags.update(|flags| Flags {
            disabled: true,
            ..flags
        });
        LEAVING.with_borrow_mut(|all| all.push((world(|w| w.current), flags)));
    }
}
