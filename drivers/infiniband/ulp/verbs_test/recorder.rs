// SPDX-License-Identifier: GPL-2.0

//! A handler that counts what it is told.

use kernel::{
    fmt,
    ib::{
        self,
        Event, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

/// The events that are counted, with the port that each must come with.
const KNOWN: [(Event, Option<u32>); 10] = [
    (Event::CQ_ERROR, None),
    (Event::QP_FATAL, None),
    (Event::QP_ACCESS_ERROR, None),
    (Event::LAST_RECEIVE, None),
    (Event::SRQ_LIMIT, None),
    (Event::SRQ_ERROR, None),
    (Event::DEVICE_FATAL, None),
    (Event::PORT_ACTIVE, Some(1)),
    (Event::PORT_ERROR, Some(1)),
    (Event::GID_CHANGE, Some(1)),
];

/// It prints as a line for each kind of event that has come.
pub(crate) struct Recorder {
    events: [Atomic<u32>; KNOWN.len()],
    notifications: Atomic<u32>,
}

impl Recorder {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let recorder = Self {
            events: KNOWN.map(|_| Atomic::new(0)),
            notifications: Atomic::new(0),
        };
        Ok(Arc::new(recorder, GFP_KERNEL)?)
    }

    pub(crate) fn count(&self, event: Event) -> u32 {
        let mut counts = KNOWN.iter().zip(&self.events);
        counts
            .find(|(known, _)| known.0 == event)
            .map_or(0, |(_, count)| count.load(Relaxed))
    }

    pub(crate) fn notifications(&self) -> u32 {
        self.notifications.load(Relaxed)
    }
}

impl ib::DeviceEventHandler for Recorder {
    fn event(&self, event: Event, port: Option<u32>) {
        for (known, count) in KNOWN.iter().zip(&self.events) {
            count.add(u32::from(*known == (event, port)), Relaxed);
        }
    }
}

impl ib::EventHandler for Recorder {
    fn event(&self, event: Event) {
        ib::DeviceEventHandler::event(self, event, None);
    }
}

impl ib::CompletionHandler for Recorder {
    fn notify(&self) {
        self.notifications.add(1, Relaxed);
    }
}

impl fmt::Display for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (event, _) in KNOWN.iter().filter(|(event, _)| self.count(*event) != 0) {
            fmt::Display::fmt(event, f)?;
            writeln!(f)?;
        }
        Ok(())
    }
}
