// SPDX-License-Identifier: GPL-2.0

//! Checks the shipping work-request layer on the host.
//!
//! Documentation/networking/smc-wr/model-checking.rst describes the checks.

#![feature(arbitrary_self_types)]
// As in the stand-in for the kernel crate.
#![allow(clippy::needless_question_mark)]

#[path = "../../../net/smc/wr"]
#[allow(dead_code)]
mod shipping {
    pub(crate) mod conn;
    pub(crate) mod deque;
    pub(crate) mod gather;
    pub(crate) mod host;
    pub(crate) mod link;
    pub(crate) mod monitor;
    pub(crate) mod peer;
    pub(crate) mod poll;
    pub(crate) mod rx;
    pub(crate) mod sizes;
    pub(crate) mod tx;
    pub(crate) mod watch;
}

mod connections;
mod delays;
mod flow;
mod fuzz;
mod parts;
mod pattern;
mod peers;
mod queues;
mod races;
mod record;
mod remote;
mod rig;
mod rmbs;
mod streams;
mod timing;
mod traffic;
mod watches;
mod witness;

use kernel::model::{
    self,
    Random, //
};
use shipping::*;
use std::{
    env,
    panic,
    process,
    sync::{
        atomic::{
            AtomicU64,
            Ordering::Relaxed, //
        },
        LazyLock, //
    }, //
};

enum Method {
    /// With this many preemptions, and one more for each tenfold effort.
    Loom(usize, fn()),
    /// With this many seeds for each unit of effort.
    Seeded(u64, fn(Random)),
}

use Method::*;

const CHECKS: &[(&str, Method)] = &[
    ("race-arming", Loom(3, races::arming)),
    ("race-arming-bnxt", Loom(2, races::arming_bnxt)),
    ("race-deferral", Loom(2, races::deferral)),
    ("race-busy-poll", Loom(1, races::busy_poll)),
    ("race-lazy-completion", Loom(2, races::lazy_completion)),
    ("race-long-messages", Loom(3, races::long_messages)),
    ("race-returned-slots", Loom(3, races::returned_slots)),
    ("race-completed-slots", Loom(2, races::completed_slots)),
    ("race-control-slot", Loom(2, races::control_slot)),
    ("race-leaving-waiter", Loom(3, races::leaving_waiter)),
    ("race-terminating", Loom(3, races::terminating)),
    ("race-slot-timeout", Loom(3, races::slot_timeout)),
    ("race-watchers", Loom(2, races::watchers)),
    ("race-close", Loom(2, races::close)),
    ("race-settling", Loom(2, races::settling)),
    ("race-failed-post", Loom(1, races::failed_post)),
    ("race-group", Loom(2, races::group)),
    ("race-shared-close", Loom(2, races::shared_close)),
    ("race-turn", Loom(2, connections::turn)),
    ("race-starved-turn", Loom(2, connections::starved_turn)),
    ("race-watch", Loom(2, connections::watch)),
    ("race-credit", Loom(2, connections::credit)),
    ("race-hold", Loom(2, connections::hold)),
    ("race-hold-timer", Loom(2, connections::hold_timer)),
    ("race-last-message", Loom(1, connections::last_message)),
    ("race-revoke", Loom(2, connections::revoke)),
    ("race-loan", Loom(2, connections::loan)),
    ("race-close-held", Loom(1, connections::close_held)),
    ("race-move", Loom(2, connections::moving)),
    ("race-attach", Loom(1, connections::attach)),
    ("race-two-links", Loom(2, connections::two_links)),
    ("traffic-healthy", Seeded(100, traffic::healthy)),
    ("traffic-faults", Seeded(200, traffic::faults)),
    ("traffic-failover", Seeded(50, traffic::failover)),
    ("traffic-full-queue", Seeded(50, traffic::full_queue)),
    ("timing-lone-echo", Seeded(5, timing::lone_echo)),
    ("timing-slow-wire", Seeded(10, timing::slow_wire)),
    ("timing-outage", Seeded(20, timing::outage)),
    ("timing-gap", Seeded(20, timing::gap)),
    ("timing-blocked-peer", Seeded(5, timing::blocked_peer)),
    ("delay-lone-write", Seeded(5, delays::lone_write)),
    ("delay-any-load", Seeded(20, delays::any_load)),
    ("delay-busy-poll", Seeded(5, delays::busy_poll)),
    ("delay-bursts", Seeded(5, delays::bursts)),
    (
        "delay-preempted-stream",
        Seeded(5, delays::preempted_stream),
    ),
    ("delay-paced-stream", Seeded(5, delays::paced_stream)),
    (
        "delay-irregular-bursts",
        Seeded(5, delays::irregular_bursts),
    ),
    ("delay-stalled-readers", Seeded(5, delays::stalled_readers)),
    ("stream-healthy", Seeded(1_000, streams::healthy)),
    ("stream-failover", Seeded(10_000, streams::failover)),
    ("stream-wraps", Seeded(2, streams::wraps)),
    ("stream-hostile", Seeded(300, streams::hostile)),
    ("fuzz-dispatch", Seeded(50, fuzz::dispatch)),
    ("fuzz-messages", Seeded(100, queues::messages)),
    ("fuzz-ring", Seeded(100, queues::ring)),
    (
        "fuzz-kept-completions",
        Seeded(10, queues::kept_completions),
    ),
    ("fuzz-close", Seeded(20, queues::close_too_early)),
    ("fuzz-shared-ring", Seeded(30, queues::shared_ring)),
    ("part-pool", Seeded(300, parts::pool)),
    ("part-lanes", Seeded(100, parts::lanes)),
    ("part-table", Seeded(10, parts::table)),
    ("part-counters", Seeded(100, parts::counters)),
    ("part-sizes", Seeded(5000, parts::sizes)),
    ("peer-table", Seeded(10, peers::table)),
    ("peer-outage", Seeded(30, peers::outage)),
    ("peer-bad-server", Seeded(30, peers::bad_server)),
    ("peer-short", Seeded(30, peers::short)),
    ("peer-many-clients", Seeded(10, peers::many_clients)),
    ("peer-pool", Seeded(30, peers::pool)),
    ("peer-any-order", Seeded(10, peers::any_order)),
    ("rmb-idle-crowd", Seeded(20, rmbs::idle_crowd)),
    ("rmb-learning", Seeded(20, rmbs::learning)),
    ("rmb-any-order", Seeded(10, rmbs::any_order)),
    ("watch-outage", Seeded(2000, watches::outage)),
];

/// The runs that have begun.
static RUNS: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    /// Unlike `exit()`, it does not drop the other tasks.
    safe fn _exit(status: i32) -> !;
}

fn run(method: &Method, seed: u64, effort: u64) {
    let seeded = matches!(method, Seeded(..));
    // Unwinding would drop locks and queues in mid-use, and bury the first failure under others.
    panic::set_hook(Box::new(move |failure| {
        let run = RUNS.load(Relaxed);
        print!("{}", model::logged().concat());
        match seeded {
            true => println!("FAILED with seed {}: {failure}", seed.wrapping_add(run - 1)),
            false => println!("FAILED in order {run}: {failure}"),
        }
        _exit(1);
    }));

    match *method {
        Loom(least, check) => {
            // Once, and not in every order.
            LazyLock::force(&rig::USUAL_ROUTES);
            let preemptions = least + effort.ilog10() as usize;
            model::run_with_loom(preemptions, move || {
                RUNS.fetch_add(1, Relaxed);
                check();
            });
            assert!(RUNS.load(Relaxed) > 1, "there was no race to explore");
            println!("{RUNS:?} orders with up to {preemptions} preemptions");
        }
        Seeded(seeds, check) => {
            for _ in 0..seeds * effort {
                model::run_seeded(seed.wrapping_add(RUNS.fetch_add(1, Relaxed)), check);
            }
            println!("{RUNS:?} seeds from {seed}");
        }
    }
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    if arguments == ["list"] {
        return CHECKS.iter().for_each(|(name, _)| println!("{name}"));
    }
    if let [name, seed, effort] = &arguments[..] {
        let check = CHECKS.iter().find(|(known, _)| known == name);
        if let (Some((_, method)), Ok(seed), Ok(effort @ 1..)) =
            (check, seed.parse(), effort.parse())
        {
            return run(method, seed, effort);
        }
    }
    eprintln!("usage: model-check list | model-check CHECK SEED EFFORT");
    process::exit(2);
}
