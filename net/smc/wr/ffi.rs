// SPDX-License-Identifier: GPL-2.0

//! The functions of `smc_wr_rs.h`: the only unsafe code of the layer.
//!
//! A pointer to a layer, a device, a group or a link is *live* from its constructor until its
//! destructor is called. A draft is *taken* from [`smc_wr_rs_take_slot`] until it is sent or
//! returned, on the link that it came from.

use crate::{
    admission::Lacks,
    counters::Counters,
    device::Device,
    dispatch::{
        Group,
        Route,
        Routes, //
    },
    engine::Config,
    host::{
        Draft,
        Host,
        LinkStatus, //
    },
    link::Link,
    sender::Ticket,
    sizes::{
        Depth,
        Sizes, //
    },
    slot::{
        Kind,
        Slot, //
    },
    steering,
    trace::Event, //
};
use kernel::{
    bindings::{
        self,
        smc_wr_draft,
        smc_wr_rs_device,
        smc_wr_rs_group,
        smc_wr_rs_layer,
        smc_wr_rs_link, //
    },
    container_of,
    debugfs,
    error::from_result,
    fmt::{
        self,
        Write as _, //
    },
    ib,
    prelude::*,
    str::Formatter,
    sync::Arc,
    tracepoint::declare_trace,
    types::ForeignOwnable, //
};

static ROUTES: Routes<Handler> = Routes::new();

static_assert!(Counters::LEN <= bindings::SMC_WR_RS_MAX_COUNTERS as usize);
static_assert!(steering::MAX_ENTRIES == bindings::SMC_WR_RS_MAX_STEERING as usize);

declare_trace! {
    unsafe fn smc_wr_post(qpn: u32, requests: u32, send: bool);
    unsafe fn smc_wr_completion(qpn: u32, send: bool, status: u32, len: u32);
    unsafe fn smc_wr_slot_wait(qpn: u32, usecs: u64, result: c_int);
    unsafe fn smc_wr_poll(qpn: u32, completions: u32);
    unsafe fn smc_wr_link_error(qpn: u32, cause: *const c_char);
}

/// Returns as much of `text` as fits, and a NUL.
fn to_c_string<const N: usize>(text: fmt::Arguments<'_>) -> [c_char; N] {
    let mut buffer = [0; N];
    if let Some((_, room)) = buffer.split_last_mut() {
        let _ = Formatter::new(room).write_fmt(text);
    }
    buffer
}

fn copy_into<T>(array: &mut [T], values: impl Iterator<Item = T>) {
    for (place, value) in array.iter_mut().zip(values) {
        *place = value;
    }
}

/// # Invariants
///
/// It points to a static handler, which reads no more of a message than the least length of its
/// route or the length that it is given, and neither writes nor keeps the message.
#[derive(Clone, Copy)]
struct Handler(*const bindings::smc_wr_rx_handler);

// SAFETY: The handler is static, and can be called on any CPU.
unsafe impl Send for Handler {}

// SAFETY: The handler is never changed.
unsafe impl Sync for Handler {}

/// # Invariants
///
/// Only C gives a write segments, and only a slot that came through [`send`] has its writes read.
#[repr(transparent)]
struct CDraft(smc_wr_draft);

// SAFETY: Its pointers are to itself, to its slot's buffer, and to a function for any CPU.
unsafe impl Send for CDraft {}

impl Draft for CDraft {
    type Receipt = bindings::smc_wr_receipt;

    fn new() -> Self {
        Self(pin_init::zeroed())
    }

    #[inline]
    fn clear(&mut self) {
        self.0.receipt = pin_init::zeroed();
        for write in &mut self.0.writes {
            write.wr.num_sge = 0;
        }
    }

    #[inline]
    fn receipt(&self) -> Self::Receipt {
        self.0.receipt
    }

    #[inline]
    fn write(&self, index: usize) -> Option<ib::Write> {
        let (write, segments) = (self.0.writes.get(index)?, self.0.sges.get(index)?);
        // SAFETY: By the invariants, the caller of `send` has vouched for a write with segments.
        // The handler is called after the writes have completed or the QP has been destroyed.
        unsafe { ib::Write::from_raw(write, segments) }.ok()
    }

    /// The token of a CDC message.
    #[inline]
    fn flow(message: &[u8]) -> u32 {
        let token = message.get(4..8).and_then(|token| token.try_into().ok());
        token.map_or(0, u32::from_be_bytes)
    }
}

/// # Invariants
///
/// The `struct smc_link` is valid until its [`Link`] has been dropped, which ends all calls here.
struct Owner(*mut bindings::smc_link);

// SAFETY: The glue's callbacks can be called on any CPU.
unsafe impl Send for Owner {}

// SAFETY: `sent` and `received` are called under the polling lock, and the others can run at once.
unsafe impl Sync for Owner {}

impl Host for Owner {
    type Draft = CDraft;
    type Handler = Handler;

    #[inline]
    fn status(&self) -> LinkStatus {
        // SAFETY: The link is valid.
        match unsafe { bindings::smc_wr_glue_status(self.0) } {
            bindings::smc_wr_link_status_SMC_WR_LINK_SENDABLE => LinkStatus::Sendable,
            bindings::smc_wr_link_status_SMC_WR_LINK_TERMINATING => LinkStatus::Terminating,
            _ => LinkStatus::Gone,
        }
    }

    fn link_down(&self) {
        // SAFETY: The link is valid.
        unsafe { bindings::smc_wr_glue_link_down(self.0) };
    }

    #[inline]
    fn sent(&self, mut receipt: bindings::smc_wr_receipt, status: ib::Status) {
        // SAFETY: The link is valid. Only C writes a receipt, and it comes here once, for a message
        // that was posted.
        unsafe { bindings::smc_wr_glue_sent(self.0, &mut receipt, status.as_raw()) };
    }

    #[inline]
    fn received(&self, handler: Handler, message: &[u8]) {
        let (data, len) = (message.as_ptr(), message.len() as u32);
        // SAFETY: The link and the handler are valid, and the handler's route let this length pass.
        unsafe { bindings::smc_wr_glue_received(self.0, handler.0, data, len) };
    }

    #[inline(always)]
    fn trace(qpn: u32, event: Event<'_>) {
        // SAFETY: The tracepoints take numbers, and one string that ends in a NUL.
        unsafe {
            match event {
                Event::PostedSends(requests) => smc_wr_post(qpn, requests, true),
                Event::PostedReceives(requests) => smc_wr_post(qpn, requests, false),
                Event::Sent(status) => smc_wr_completion(qpn, true, status.as_raw(), 0),
                Event::Received { status, len } => {
                    smc_wr_completion(qpn, false, status.as_raw(), len)
                }
                Event::SlotWait { micros, result } => {
                    smc_wr_slot_wait(qpn, micros, result.map_or_else(Error::to_errno, |()| 0))
                }
                Event::Poll { completions } => smc_wr_poll(qpn, completions.into()),
                Event::LinkError(cause) => {
                    smc_wr_link_error(qpn, to_c_string::<80>(cause).as_ptr())
                }
            }
        }
    }
}

type LayerBox = KBox<debugfs::Dir>;
type DeviceBox = KBox<Device<Owner>>;
type LinkBox = Pin<KBox<Link<Owner>>>;

/// Hands an object to C, or an `ERR_PTR()`.
fn into_c<T: ForeignOwnable, C>(make: impl FnOnce() -> Result<T>) -> *mut C {
    make().map_or_else(Error::to_ptr, |object| object.into_foreign().cast())
}

/// # Safety
///
/// `link` must be live for `'a`.
#[inline]
unsafe fn borrow<'a>(link: *mut smc_wr_rs_link) -> &'a Link<Owner> {
    // SAFETY: A live link came from `LinkBox::into_foreign`.
    unsafe { LinkBox::borrow(link.cast()) }.get_ref()
}

/// # Safety
///
/// `draft` must be taken, and C must not use it again.
#[inline]
unsafe fn slot_of(draft: *mut smc_wr_draft) -> KBox<Slot<CDraft>> {
    // SAFETY: A taken draft is in a slot that came from `KBox::into_raw`.
    unsafe { KBox::from_raw(container_of!(draft.cast::<CDraft>(), Slot<CDraft>, draft)) }
}

/// # Safety
///
/// `draft` must be taken from `link`, and C must not use it again. Each of its writes that has
/// segments must be fit for [`ib::Write::from_raw`] until the message's handler has been called,
/// or until [`smc_wr_rs_link_stop`] returns.
#[inline(always)]
unsafe fn send(link: &Link<Owner>, draft: *mut smc_wr_draft, len: u32) -> Result<Ticket> {
    // SAFETY: The caller gives up the draft.
    link.engine().send(unsafe { slot_of(draft) }, len as usize)
}

/// # Safety
///
/// Must be called in process context.
#[export]
unsafe extern "C" fn smc_wr_rs_init() -> *mut smc_wr_rs_layer {
    into_c(|| Ok(LayerBox::new(debugfs::Dir::new(c"smc_wr"), GFP_KERNEL)?))
}

/// # Safety
///
/// `layer` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_exit(layer: *mut smc_wr_rs_layer) {
    // SAFETY: A live layer came from `LayerBox::into_foreign`, and this is its destructor.
    drop(unsafe { LayerBox::from_foreign(layer.cast()) });
}

/// # Safety
///
/// `handler` must meet the invariants of [`Handler`], for messages of at least `min_len` bytes.
#[export]
unsafe extern "C" fn smc_wr_rs_register(
    message_type: u8,
    handler: *const bindings::smc_wr_rx_handler,
    min_len: u16,
    max_len: u16,
    serialize: bool,
) -> c_int {
    let route = Route {
        // INVARIANT: The caller guarantees them.
        handler: Handler(handler),
        lengths: min_len.into()..=max_len.into(),
        serialize,
    };
    from_result(|| ROUTES.add(message_type, route).map(|()| 0))
}

/// # Safety
///
/// Must be called from a client's `add` callback for `device`.
#[export]
unsafe extern "C" fn smc_wr_rs_admit(device: *mut bindings::ib_device) -> bool {
    // SAFETY: The device is registered during the callback.
    let device = unsafe { ib::Device::from_raw(device) };
    let Some(lacks) = Lacks::of(&device.capabilities()) else {
        return true;
    };
    pr_notice!("ib device {} declined: lacks {}\n", device.name(), lacks);
    false
}

/// # Safety
///
/// `layer` must be live, and the client's `remove` callback for `device` must not have returned.
#[export]
unsafe extern "C" fn smc_wr_rs_device_new(
    layer: *mut smc_wr_rs_layer,
    device: *mut bindings::ib_device,
) -> *mut smc_wr_rs_device {
    // SAFETY: The caller guarantees that the layer is live and that the device is registered.
    let (root, device) = unsafe { (LayerBox::borrow(layer.cast()), ib::Device::from_raw(device)) };
    into_c(|| Ok(DeviceBox::new(Device::new(root, device)?, GFP_KERNEL)?))
}

/// # Safety
///
/// `device` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_device_free(device: *mut smc_wr_rs_device) {
    // SAFETY: A live device came from `DeviceBox::into_foreign`, and this is its destructor.
    drop(unsafe { DeviceBox::from_foreign(device.cast()) });
}

/// # Safety
///
/// Must be called in process context.
#[export]
unsafe extern "C" fn smc_wr_rs_group_new() -> *mut smc_wr_rs_group {
    into_c(|| Arc::pin_init(Group::new(), GFP_KERNEL))
}

/// # Safety
///
/// `group` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_group_free(group: *mut smc_wr_rs_group) {
    // SAFETY: A live group came from `Arc::into_foreign`, and this is its destructor.
    drop(unsafe { Arc::<Group>::from_foreign(group.cast()) });
}

/// # Safety
///
/// `device` and `group` must be live, `config` readable and `info` writable. `owner` must stay
/// valid until [`smc_wr_rs_link_free`] returns.
#[export]
unsafe extern "C" fn smc_wr_rs_link_new(
    device: *mut smc_wr_rs_device,
    group: *mut smc_wr_rs_group,
    owner: *mut bindings::smc_link,
    config: *const bindings::smc_wr_link_config,
    info: *mut bindings::smc_wr_link_info,
) -> *mut smc_wr_rs_link {
    // SAFETY: The caller guarantees that all three are valid.
    let (device, group, config) = unsafe {
        let group = Arc::<Group>::borrow(group.cast());
        (DeviceBox::borrow(device.cast()), group.into(), *config)
    };
    let config = Config {
        port: config.port,
        sizes: Sizes {
            slots: Depth::of_slots(config.send_slots, config.fixed_slots),
            receives: Depth::of_receives(config.recv_buffers, config.fixed_buffers),
        },
        long_messages: config.v2,
        shared_receives: (!config.fixed_buffers).then_some(config.shared_buffers),
    };

    into_c(|| {
        // INVARIANT: The caller guarantees that `owner` outlives the link.
        let link = Link::new(Owner(owner), &ROUTES, device, group, config)?;
        let made = bindings::smc_wr_link_info {
            pd: link.pd.as_raw(),
            qp_num: link.engine().qp_number(),
            max_inline: link.max_inline,
        };
        // SAFETY: The caller guarantees that `info` is writable.
        unsafe { info.write(made) };
        Ok(link)
    })
}

/// # Safety
///
/// `link` must be live, and `peer` readable.
#[export]
unsafe extern "C" fn smc_wr_rs_link_connect(
    link: *mut smc_wr_rs_link,
    peer: *const bindings::smc_wr_peer,
) -> c_int {
    // SAFETY: The caller guarantees that both are valid.
    let (engine, peer) = unsafe { (borrow(link).engine(), *peer) };
    let path = ib::Path {
        port: peer.port,
        source_gid_index: peer.sgid_index,
        dest_gid: peer.gid,
        dest_mac: peer.mac,
        hop_limit: peer.hop_limit,
    };
    from_result(|| {
        engine.connect(path, peer.mtu.try_into()?, peer.qp_num, peer.psn)?;
        Ok(0)
    })
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_link_start(link: *mut smc_wr_rs_link, psn: u32) -> c_int {
    // SAFETY: The caller guarantees that the link is live.
    from_result(|| unsafe { borrow(link) }.engine().start(psn).map(|()| 0))
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_link_stop(link: *mut smc_wr_rs_link) {
    // SAFETY: The caller guarantees that the link is live.
    unsafe { borrow(link) }.stop();
}

/// # Safety
///
/// `link` must be live, and no other call on it may be running.
#[export]
unsafe extern "C" fn smc_wr_rs_link_free(link: *mut smc_wr_rs_link) {
    // SAFETY: A live link came from `LinkBox::into_foreign`, and this is its destructor.
    drop(unsafe { LinkBox::from_foreign(link.cast()) });
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_link_hold(link: *mut smc_wr_rs_link) -> bool {
    // SAFETY: The caller guarantees that the link is live.
    unsafe { borrow(link) }.holds.try_get()
}

/// # Safety
///
/// The caller must have a hold, and `link` must stay live without it until this returns.
#[export]
unsafe extern "C" fn smc_wr_rs_link_put(link: *mut smc_wr_rs_link) {
    // SAFETY: The caller guarantees that the link is live.
    unsafe { borrow(link) }.holds.put();
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_take_slot(
    link: *mut smc_wr_rs_link,
    kind: bindings::smc_wr_slot_kind,
    atomic: bool,
) -> *mut smc_wr_draft {
    let kind = match kind {
        bindings::smc_wr_slot_kind_SMC_WR_SLOT_CONTROL => Kind::Control,
        bindings::smc_wr_slot_kind_SMC_WR_SLOT_LONG => Kind::Long,
        _ => Kind::Shared,
    };
    // SAFETY: The caller guarantees that the link is live.
    match unsafe { borrow(link) }.engine().take_slot(kind, atomic) {
        Ok(mut slot) => {
            slot.draft.0.message = slot.message().as_mut_ptr().cast();
            // SAFETY: A pointer from a box is valid.
            unsafe { &raw mut (*KBox::into_raw(slot)).draft.0 }
        }
        Err(error) => error.to_ptr(),
    }
}

/// # Safety
///
/// `link` must be live. `draft` must be taken from it, and C must not use it again.
#[export]
unsafe extern "C" fn smc_wr_rs_return_slot(link: *mut smc_wr_rs_link, draft: *mut smc_wr_draft) {
    // SAFETY: The caller guarantees that the link is live, and gives up the draft.
    unsafe { borrow(link).engine().return_slot(slot_of(draft)) };
}

/// # Safety
///
/// `link` must be live, and the requirements of [`send`] hold.
#[export]
unsafe extern "C" fn smc_wr_rs_send(
    link: *mut smc_wr_rs_link,
    draft: *mut smc_wr_draft,
    len: u32,
) -> c_int {
    // SAFETY: The caller guarantees what both functions require.
    from_result(|| unsafe { send(borrow(link), draft, len) }.map(|_| 0))
}

/// # Safety
///
/// `link` must be live, and the requirements of [`send`] hold.
#[export]
unsafe extern "C" fn smc_wr_rs_send_wait(
    link: *mut smc_wr_rs_link,
    draft: *mut smc_wr_draft,
    len: u32,
    timeout: c_ulong,
) -> c_int {
    // SAFETY: The caller guarantees that the link is live.
    let link = unsafe { borrow(link) };
    from_result(|| {
        // SAFETY: The caller guarantees what `send` requires.
        let ticket = unsafe { send(link, draft, len) }?;
        link.engine().wait_until_sent(ticket, timeout)?;
        Ok(0)
    })
}

/// # Safety
///
/// `link` must be live. Until this returns, `mr` must be a mapped fast-registration region in the
/// link's PD. The peer must be allowed to write its memory for as long as the region exists.
#[export]
unsafe extern "C" fn smc_wr_rs_register_mr(
    link: *mut smc_wr_rs_link,
    mr: *mut bindings::ib_mr,
) -> c_int {
    let access = ib::Right::LocalWrite | ib::Right::RemoteWrite;
    // SAFETY: The caller guarantees that both are valid, and `register` does not return until the
    // request has completed or the QP has been destroyed.
    let (link, registration) = unsafe { (borrow(link), ib::Registration::from_raw(mr, access)) };
    from_result(|| link.engine().register(registration).map(|()| 0))
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_settle(link: *mut smc_wr_rs_link, failed: bool) {
    // SAFETY: The caller guarantees that the link is live.
    unsafe { borrow(link) }.engine().settle(failed);
}

/// # Safety
///
/// `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_wake_senders(link: *mut smc_wr_rs_link) {
    // SAFETY: The caller guarantees that the link is live.
    unsafe { borrow(link) }.engine().wake_senders();
}

/// # Safety
///
/// `device` must be live, and `state` initialised and writable.
#[export]
unsafe extern "C" fn smc_wr_rs_device_state(
    device: *mut smc_wr_rs_device,
    state: *mut bindings::smc_wr_device_state,
) {
    // SAFETY: The caller guarantees that both are valid.
    let (device, state) = unsafe { (DeviceBox::borrow(device.cast()), &mut *state) };
    let totals = device.ledger.lock().totals();
    copy_into(&mut state.counters, totals.values());

    let steering = device.steering.lock();
    state.steering_len = steering.table().len() as u32;
    copy_into(&mut state.steering, steering.table().iter().copied());
}

/// Describes the link with the lowest QP number from `qp_num` on, if there is one.
///
/// # Safety
///
/// `device` must be live, and `state` initialised and writable.
#[export]
unsafe extern "C" fn smc_wr_rs_link_state(
    device: *mut smc_wr_rs_device,
    qp_num: u32,
    state: *mut bindings::smc_wr_link_state,
) -> bool {
    // SAFETY: The caller guarantees that both are valid.
    let (device, state) = unsafe { (DeviceBox::borrow(device.cast()), &mut *state) };
    let ledger = device.ledger.lock();
    let Some(engine) = ledger.link_from(qp_num) else {
        return false;
    };

    let (gauges, mut counters) = (engine.gauges(), Counters::new());
    engine.add_counters_to(&mut counters);
    copy_into(&mut state.counters, counters.values());
    state.qp_num = engine.qp_number();
    state.slots = gauges.send_slots;
    state.slots_in_use = gauges.send_slots_in_use;
    state.recv_buffers = gauges.recv_buffers;
    state.cq_size = gauges.cq_entries;
    state.vector = gauges.vector;
    // SAFETY: The owner is valid, since dropping a `Link` takes it out of the locked ledger.
    unsafe { bindings::smc_wr_glue_describe(engine.host().0, state) };
    true
}

/// Names a counter of a state, unless it is not to be shown with this `value`.
///
/// # Safety
///
/// `name` must have room for `SMC_WR_RS_NAME_SIZE` bytes.
#[export]
unsafe extern "C" fn smc_wr_rs_counter_name(index: u32, value: u64, name: *mut c_char) -> bool {
    const SIZE: usize = bindings::SMC_WR_RS_NAME_SIZE as usize;

    let Some(found) = Counters::name(index as usize, value) else {
        return false;
    };
    let text = to_c_string(fmt!("{}", found));
    // SAFETY: The caller guarantees the room.
    unsafe { name.cast::<[c_char; SIZE]>().write(text) };
    true
}

/// # Safety
///
/// `device` must be live, and `table` an aligned array of `len` entries that does not change.
#[export]
unsafe extern "C" fn smc_wr_rs_steer(
    device: *mut smc_wr_rs_device,
    table: *const u32,
    len: u32,
) -> c_int {
    // SAFETY: The caller guarantees that both are valid.
    let (device, table) = unsafe {
        let table = core::slice::from_raw_parts(table, len as usize);
        (DeviceBox::borrow(device.cast()), table)
    };
    from_result(|| device.steering.lock().set(table).map(|()| 0))
}
