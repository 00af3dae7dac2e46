// SPDX-License-Identifier: GPL-2.0

//! Tests of `kernel::ib` that need a device.
//!
//! Each device gets a directory in debugfs, with a file for each test. Reading one runs the test
//! over the device's own address, and gives `ok` or the error that ended it. A check that fails
//! gives `EBADE`, and logs its place. The reader knows which result a device should give, and
//! injects the faults that some tests expect.

#![forbid(unsafe_code)]

/// Ends the test unless `$condition` holds. Unlike a KUnit assertion, it drops what the test has.
macro_rules! check {
    ($condition:expr) => {
        if !$condition {
            pr_err!("{}:{}: not {}\n", file!(), line!(), stringify!($condition));
            return Err(EBADE);
        }
    };
}

/// Ends the test unless `$result` is the error `$error`.
macro_rules! check_fails {
    ($result:expr, $error:expr) => {
        check!($result.err().map(Error::from) == Some($error))
    };
}

mod datagram;
mod fixture;
mod objects;
mod queues;
mod recorder;
mod region;
mod shared;

use fixture::{
    End,
    Fixture,
    Pool, //
};
use kernel::{
    debugfs,
    fmt,
    ib,
    new_mutex,
    prelude::*,
    str::CString,
    sync::{
        aref::ARef,
        Arc,
        Mutex, //
    }, //
};
use recorder::Recorder;

module! {
    type: VerbsTest,
    name: "ib_verbs_test",
    description: "Tests for the Rust RDMA verbs",
    license: "GPL",
}

type Test = fn(&Fixture) -> Result;

const TESTS: &[(&CStr, Test)] = &[
    (c"ports", objects::ports),
    (c"cq_limits", objects::cq_limits),
    (c"qp_limits", objects::qp_limits),
    (c"transitions", objects::transitions),
    (c"vectors", objects::vectors),
    (c"moderation", objects::moderation),
    (c"xrc", objects::xrc),
    (c"foreign_objects", objects::foreign_objects),
    (c"set_up", objects::set_up),
    (c"messages", queues::messages),
    (c"full_queues", queues::full_queues),
    (c"long_message", queues::long_message),
    (c"tail", queues::tail),
    (c"strays", queues::strays),
    (c"flush", queues::flush),
    (c"close", queues::close),
    (c"dropped_queues", queues::dropped_queues),
    (c"foreign_messages", queues::foreign_messages),
    (c"refused_send", queues::refused_send),
    (c"refused_receive", queues::refused_receive),
    (c"srq_limits", shared::limits),
    (c"srq_sharing", shared::sharing),
    (c"srq_limit_event", shared::limit_event),
    (c"srq_drain", shared::drain),
    (c"srq_dropped", shared::dropped),
    (c"srq_refused", shared::refused),
    (c"datagrams", datagram::exchange),
    (c"datagram_rejects", datagram::rejects),
    (c"datagram_refused", datagram::refused),
    (c"region_write", region::write),
    (c"region_chain", region::chain),
    (c"region_rejects", region::rejects),
    (c"region_bounds", region::bounds),
    (c"region_revoked", region::revoked),
];

type Devices = Mutex<KVec<ARef<ib::Device>>>;

struct Context {
    root: debugfs::Dir,
    devices: Arc<Devices>,
}

/// What the files of one device share.
#[pin_data]
struct Bench {
    _subscription: ib::DeviceEvents,
    /// Has the events of the device, and of the `watched` objects.
    events: Arc<Recorder>,
    #[pin]
    watched: Mutex<Option<([End<ib::OnSrq>; 2], Pool)>>,
    devices: Arc<Devices>,
    device: ARef<ib::Device>,
}

impl Bench {
    fn fixture(&self, events: Arc<Recorder>) -> Result<Fixture> {
        let devices = self.devices.lock();
        let other = devices.iter().find(|other| !self.is(other)).cloned();
        drop(devices);
        Fixture::new(&self.device, other, events)
    }

    fn is(&self, device: &ib::Device) -> bool {
        core::ptr::eq(device, &*self.device)
    }

    fn run(&self, test: Test) -> Result {
        test(&self.fixture(Recorder::new()?)?)
    }

    /// Makes objects that stay until the device goes, for faults to strike.
    fn watch(&self) -> Result {
        let fixture = self.fixture(self.events.clone())?;
        let (srq, mut receives) = fixture.srq(2)?;
        receives.post()?;
        *self.watched.lock() = Some((fixture.pair_on(&srq)?, receives));
        Ok(())
    }
}

fn show(result: Result, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match result {
        Ok(()) => writeln!(f, "ok"),
        Err(error) => writeln!(f, "{error:?}"),
    }
}

struct Case(Arc<Bench>, Test);

impl debugfs::Writer for Case {
    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(self.0.run(self.1), f)
    }
}

struct Files {
    bench: Arc<Bench>,
    cases: KVec<Case>,
}

impl Files {
    fn watch(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(self.bench.watch(), f)
    }

    fn events(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&*self.bench.events, f)
    }
}

struct Tested(Pin<KBox<debugfs::Scope<Files>>>);

static SLOT: ib::ClientSlot = ib::ClientSlot::new();

impl ib::Client for Tested {
    type Context = Context;
    const NAME: &'static CStr = c"ib_verbs_test";
    const SLOT: &'static ib::ClientSlot = &SLOT;

    fn add(context: &Context, device: &ib::Device) -> Result<Self> {
        let events = Recorder::new()?;
        let bench = try_pin_init!(Bench {
            _subscription: ib::DeviceEvents::new(device, events.clone())?,
            events,
            watched <- new_mutex!(None),
            devices: context.devices.clone(),
            device: device.into(),
        });
        let bench = Arc::pin_init(bench, GFP_KERNEL)?;
        let mut cases = KVec::new();
        for &(_, test) in TESTS {
            cases.push(Case(bench.clone(), test), GFP_KERNEL)?;
        }

        let name = CString::try_from_fmt(fmt!("{}", device.name()))?;
        let scope = context
            .root
            .scope(Files { bench, cases }, &name, |files, dir| {
                for ((name, _), case) in TESTS.iter().zip(&files.cases) {
                    dir.read_only_file(name, case);
                }
                dir.read_callback_file(c"watch", files, &Files::watch);
                dir.read_callback_file(c"events", files, &Files::events);
            });
        let tested = Self(KBox::pin_init(scope, GFP_KERNEL)?);
        context.devices.lock().push(device.into(), GFP_KERNEL)?;
        Ok(tested)
    }
}

impl Drop for Tested {
    fn drop(&mut self) {
        let bench = &self.0.bench;
        bench.devices.lock().retain(|device| !bench.is(device));
    }
}

struct VerbsTest {
    _client: ib::ClientRegistration<Tested>,
}

impl kernel::Module for VerbsTest {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let context = Context {
            root: debugfs::Dir::new(c"ib_verbs_test"),
            devices: Arc::pin_init(new_mutex!(KVec::new()), GFP_KERNEL)?,
        };
        Ok(Self {
            _client: ib::ClientRegistration::new(context)?,
        })
    }
}
