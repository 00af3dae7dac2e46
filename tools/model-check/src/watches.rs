// SPDX-License-Identifier: GPL-2.0

//! A connection's time-outs, beside the times at which TCP would end it.

use crate::watch::{
    Keepalive,
    Millis,
    Sample,
    Watch, //
};
use kernel::model::Random;

const SECOND: Millis = 1000;
const STEP: Millis = 20;
const START: Millis = 1000 * SECOND;
/// A Linux peer ignores a probe that comes sooner after one that it has answered.
const RATE_LIMIT: Millis = 500;

pub(crate) fn outage(random: Random) {
    let draw = |bound: usize| random.below(bound) as u64;
    let user_timeout = (draw(3) != 0).then(|| (1 + draw(30)) * SECOND);
    let keepalive = (draw(2) != 0).then(|| Keepalive {
        idle: (1 + draw(10)) * SECOND,
        interval: (1 + draw(5)) * SECOND,
        count: 1 + draw(4),
    });
    let gap = (1 + draw(200)) * STEP;
    let cut = START + (1 + draw(3000)) * STEP;
    let (link_survives, sends_go_on) = (draw(2) != 0, draw(2) != 0);

    let mut sample = Sample {
        now: START,
        heard: START,
        active: START,
        acked: 0,
        has_unacked: false,
        user_timeout,
        keepalive,
    };
    let mut watch = Watch::default();
    let mut plan = watch.look(sample);
    let (mut last_acked, mut first_lost, mut answered) = (START, None, 0);
    while !plan.timed_out && sample.now < cut + 120 * SECOND {
        sample.now += STEP;
        let now = sample.now;
        let sends = (now - START).is_multiple_of(gap) && (now < cut || sends_go_on);
        if sends {
            (sample.active, sample.has_unacked) = (now, true);
            match now < cut {
                true => last_acked = now,
                false => first_lost = first_lost.or(Some(now)),
            }
        }
        if plan.next_look.is_some_and(|time| now >= time) || (sends && plan.look_on_send) {
            plan = watch.look(sample);
            if plan.probe && now < cut && now >= answered + RATE_LIMIT {
                (sample.heard, answered) = (now, now);
            }
        }
        if sample.has_unacked && (now < cut || link_survives) {
            (sample.acked, sample.has_unacked) = (sample.acked + 1, false);
        }
    }

    let ended = plan.timed_out.then_some(sample.now);
    let by_data = first_lost.zip(user_timeout).map(|(at, time)| at + time);
    let silence = keepalive.map(|keepalive| {
        let is_over = |probes: &u64| match user_timeout {
            Some(timeout) => keepalive.idle + probes * keepalive.interval >= timeout,
            None => *probes >= keepalive.count,
        };
        keepalive.idle + (1..).find(is_over).unwrap() * keepalive.interval
    });
    let by_keepalive = silence.map(|silence| last_acked + silence);
    let soonest = by_data.into_iter().chain(by_keepalive).min();
    if let Some(ended) = ended {
        assert!(ended >= cut, "a healthy connection was ended");
        assert!(soonest.is_some_and(|time| ended >= time), "TCP would go on");
    }

    let latest = match (by_data, keepalive.zip(silence)) {
        (Some(time), _) => Some(time + gap + user_timeout.unwrap() / 8 + SECOND),
        (None, Some((keepalive, silence))) if link_survives || !sends_go_on => {
            Some(cut + silence + keepalive.idle.max(keepalive.interval) + SECOND)
        }
        _ => None,
    };
    if let Some(latest) = latest {
        assert!(ended.is_some_and(|time| time <= latest), "it ended late");
    }
}
