// SPDX-License-Identifier: GPL-2.0

use crate::{
    conn::News,
    host::{
        Host,
        LinkStatus,
        Settings,
        Socket, //
    },
    link::stall::{
        Sample,
        Stall, //
    },
    monitor::Event, //
};
use kernel::{
    ib::Status,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    time::{
        Delta,
        Instant, //
    }, //
};

/// The watchdog's, in a second.
const TICKS: u64 = 4;

/// A link that is owed a completion throughout, and its group.
struct Scene {
    status: LinkStatus,
    settings: Settings,
    usual_delay: Delta,
    is_soft_roce: bool,
    /// The spare is heard at the ticks from the first of these, and before the second.
    spare: (u64, u64),
    /// This many probes come to nothing.
    lost: u32,
    tick: Atomic<u64>,
    probes: Atomic<u32>,
}

impl Scene {
    fn with_spare_from(spare_from: u64) -> Self {
        Self {
            status: LinkStatus::Sendable,
            settings: Settings {
                deferral: None,
                failover_timeout: Some(Delta::from_millis(750)),
                stall_timeout: Some(Delta::from_secs(900)),
            },
            usual_delay: Delta::ZERO,
            is_soft_roce: false,
            spare: (spare_from, u64::MAX),
            lost: 0,
            tick: Atomic::new(0),
            probes: Atomic::new(0),
        }
    }

    /// Returns the tick at which the link is given up, given the completions until each.
    fn end(&self, sent: fn(u64) -> u64, received: fn(u64) -> u64) -> Option<u64> {
        let start = Instant::now();
        let sample = |tick| Sample {
            now: start + Delta::from_millis((tick * 1_000 / TICKS) as i64),
            sent: sent(tick),
            received: received(tick),
            usual_delay: self.usual_delay,
        };
        let mut stall = Stall::new(sample(0));
        (0..2_000 * TICKS).find(|&tick| {
            self.tick.store(tick, Relaxed);
            stall.overdue(self, sample(tick)).is_some()
        })
    }
}

/// The scene has no connection.
#[derive(Clone)]
enum NoSocket {}

impl Socket for NoSocket {
    type Notice = ();

    fn arrived(&self, _: News, _: u32) {}

    fn progressed(&self) {}

    fn reset(&self) {}

    fn charge(&self, _: u32, _: bool) -> bool {
        match *self {}
    }

    fn uncharge(&self, _: u32) {}
}

impl Host for Scene {
    type Socket = NoSocket;
    type Receipt = ();
    type Handler = ();

    fn status(&self) -> LinkStatus {
        self.status
    }

    fn probe_spares(&self) {
        self.probes.add(1, Relaxed);
    }

    fn has_heard_spare(&self, _: Delta) -> bool {
        let (from, until) = self.spare;
        self.probes.load(Relaxed) > self.lost && (from..until).contains(&self.tick.load(Relaxed))
    }

    fn is_soft_roce(&self) -> bool {
        self.is_soft_roce
    }

    fn settings(&self) -> Settings {
        self.settings
    }

    fn is_draining(&self) -> bool {
        false
    }

    fn heard(&self) {}

    fn link_down(&self) {}

    fn sent(&self, (): (), _: Status) {}

    fn received(&self, (): (), _: &[u8]) {}

    fn trace(_: u32, _: Event<'_>) {}
}

fn nothing(_: u64) -> u64 {
    0
}

#[kunit_tests(smc_wr_stalls)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_progresses_stays() {
        let scene = Scene::with_spare_from(0);
        assert_eq!(scene.end(|tick| tick, nothing), None);
        assert_eq!(scene.probes.load(Relaxed), 0);
        assert_eq!(scene.end(|tick| tick / 3, nothing), None);

        let alone = Scene::with_spare_from(u64::MAX);
        assert_eq!(alone.end(|tick| tick / (900 * TICKS), nothing), None);
    }

    #[test]
    fn a_silent_link_is_left_for_a_spare_that_answers() {
        let scene = Scene::with_spare_from(0);
        assert_eq!(scene.end(nothing, nothing), Some(3));
    }

    #[test]
    fn soft_roce_is_given_three_seconds() {
        let mut scene = Scene::with_spare_from(0);
        scene.is_soft_roce = true;
        assert_eq!(scene.end(nothing, nothing), Some(3 * TICKS));
    }

    #[test]
    fn a_spare_that_falls_silent_too_is_none() {
        let mut scene = Scene::with_spare_from(0);
        scene.spare.1 = 3;
        assert_eq!(scene.end(nothing, nothing), Some(900 * TICKS));
        // Two, and then after 0.5 s, 1 s, 2 s and so on. Each keeps one of the spare's slots.
        assert_eq!(scene.probes.load(Relaxed), 13);
    }

    #[test]
    fn a_probe_that_comes_to_nothing_is_repeated() {
        let mut scene = Scene::with_spare_from(0);
        scene.lost = 1;
        assert_eq!(scene.end(nothing, nothing), Some(10));
    }

    #[test]
    fn only_the_stall_timeout_ends_a_link_that_is_alone_or_receives() {
        let alone = Scene::with_spare_from(u64::MAX);
        assert_eq!(alone.end(nothing, nothing), Some(900 * TICKS));
        let scene = Scene::with_spare_from(0);
        assert_eq!(scene.end(nothing, |tick| tick), Some(900 * TICKS));
    }

    #[test]
    fn links_have_time_to_come_back_from_a_common_outage() {
        let scene = Scene::with_spare_from(14);
        assert_eq!(scene.end(|tick| tick.saturating_sub(19), nothing), None);
        assert_eq!(scene.end(nothing, nothing), Some(20));
    }

    #[test]
    fn a_slow_wire_is_given_the_time_of_two_writes() {
        let mut scene = Scene::with_spare_from(0);
        scene.usual_delay = Delta::from_secs(5);
        assert_eq!(scene.end(nothing, nothing), Some(10 * TICKS + 3));
    }

    #[test]
    fn only_a_group_that_ends_overrules_the_settings() {
        let mut scene = Scene::with_spare_from(0);
        (
            scene.settings.failover_timeout,
            scene.settings.stall_timeout,
        ) = (None, None);
        assert_eq!(scene.end(nothing, nothing), None);
        scene.status = LinkStatus::Terminating;
        assert_eq!(scene.end(nothing, nothing), Some(3 * TICKS));
        assert_eq!(scene.end(|tick| tick, nothing), None);
    }
}
