// SPDX-License-Identifier: GPL-2.0

//! Connections.
//!
//! Opening and writing need process context. The others can be called with bottom halves off and
//! under the socket's spinlock too, but never with interrupts off.

use super::{
    socket::{
        Notice,
        SocketRef, //
    },
    GroupBox,
    Owner, //
};
use crate::{
    conn::{
        buffer::weight_of,
        cdc::Flags,
        cursor::{
            Cursor,
            Rmb, //
        },
    },
    link::connection::{
        self,
        Intent,
        Limits, //
    }, //
};
use core::{
    mem::ManuallyDrop,
    ptr::NonNull,
    slice, //
};
use kernel::{
    bindings::{
        self,
        smc_wr_intent,
        smc_wr_rs_conn,
        smc_wr_rs_link,
        smc_wr_target, //
    },
    error::from_result,
    ib::{
        Fragment,
        RemoteAddress, //
    },
    iov::IovIterSource,
    prelude::*,
    sync::Arc,
    time::Delta,
    types::ForeignOwnable, //
};

type Connection = connection::Connection<Owner>;

/// # Safety
///
/// `conn` must be live for as long as the result is used.
unsafe fn borrow(conn: *mut smc_wr_rs_conn) -> ManuallyDrop<Arc<Connection>> {
    // SAFETY: A live connection came from `Arc::into_foreign`, and C's reference is not dropped.
    ManuallyDrop::new(unsafe { Arc::from_foreign(conn.cast()) })
}

fn to_address(target: smc_wr_target) -> Option<RemoteAddress> {
    target.is_known.then_some(RemoteAddress {
        address: target.addr,
        key: target.rkey,
    })
}

fn to_intent(raw: &smc_wr_intent) -> Intent {
    let (buffered, unsent) = (raw.most_buffered, raw.most_unsent);
    Intent {
        limits: Limits { buffered, unsent },
        task: raw.task,
        period: (raw.wait_usecs != 0).then(|| Delta::from_micros(raw.wait_usecs.into())),
        is_corked: raw.is_corked,
        is_urgent: raw.is_urgent,
    }
}

/// # Safety
///
/// `group` must be live, and the caller must hold a reference to `smc`.
#[export]
unsafe extern "C" fn smc_wr_rs_conn_open(
    group: *mut bindings::smc_wr_rs_group,
    smc: *mut bindings::smc_sock,
    token: u32,
    rmb_size: u32,
) -> *mut smc_wr_rs_conn {
    // SAFETY: The caller guarantees that both are valid.
    let (group, socket) = unsafe { (GroupBox::borrow(group.cast()), SocketRef::new(smc, token)) };
    super::into_c(|| Connection::open(socket, &group.connections, token, Rmb::new(rmb_size)?))
}

/// # Safety
///
/// `conn` must be live, and `link` live or NULL.
#[export]
unsafe extern "C" fn smc_wr_rs_conn_start(
    conn: *mut smc_wr_rs_conn,
    link: *mut smc_wr_rs_link,
    target: smc_wr_target,
    peer_token: u32,
    peer_rmb_size: u32,
) {
    // SAFETY: The caller guarantees that both are live.
    let (conn, link) = unsafe { (borrow(conn), (!link.is_null()).then(|| super::borrow(link))) };
    let rmb = Rmb::new(peer_rmb_size);
    let target = to_address(target).filter(|_| rmb.is_ok());
    conn.attach(link, |transport| {
        transport.start(peer_token, rmb.unwrap_or(Rmb::SMALLEST), target)
    });
}

/// # Safety
///
/// `conn` and `link` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_conn_move(
    conn: *mut smc_wr_rs_conn,
    link: *mut smc_wr_rs_link,
    target: smc_wr_target,
    ending: u8,
) {
    // SAFETY: The caller guarantees that both are live.
    let (conn, link) = unsafe { (borrow(conn), super::borrow(link)) };
    conn.attach(Some(link), |transport| {
        transport.fail_over(to_address(target));
        transport.tell(Flags(ending.into()));
    });
}

/// Takes no lock: the socket's last reference can go with a notice, under the connection's.
///
/// # Safety
///
/// `conn` must be live.
#[export]
unsafe extern "C" fn smc_wr_rs_conn_free(conn: *mut smc_wr_rs_conn) {
    // SAFETY: The caller guarantees that it is live, and this is its destructor.
    drop(ManuallyDrop::into_inner(unsafe { borrow(conn) }));
}

/// Returns how many bytes it took from `from`, which is 0 if the send buffer is full.
///
/// # Safety
///
/// `conn` must be live, `intent` readable, and `from` a source that is the caller's alone.
#[export]
unsafe extern "C" fn smc_wr_rs_conn_copy(
    conn: *mut smc_wr_rs_conn,
    intent: *const smc_wr_intent,
    from: *mut bindings::iov_iter,
) -> c_int {
    // SAFETY: The caller guarantees that all three are valid.
    let (conn, intent, from) = unsafe { (borrow(conn), &*intent, IovIterSource::from_raw(from)) };
    let len = from.len();
    from_result(|| {
        Ok(conn.copy(len, to_intent(intent), |chunk, most| chunk.fill(from, most))? as c_int)
    })
}

/// Like [`smc_wr_rs_conn_copy`], but takes references to the pages of `loan` instead.
///
/// # Safety
///
/// `conn` must be live, and `intent`, `loan` and its runs readable. Each run must be as
/// [`Fragment::from_raw`] requires. The caller gives up a reference to the loan's notice, if that
/// is not NULL.
#[export]
unsafe extern "C" fn smc_wr_rs_conn_lend(
    conn: *mut smc_wr_rs_conn,
    intent: *const smc_wr_intent,
    loan: *const bindings::smc_wr_loan,
) -> c_int {
    // SAFETY: The caller guarantees that all three are valid.
    let (conn, intent, loan) = unsafe { (borrow(conn), &*intent, &*loan) };
    // SAFETY: The caller guarantees the runs.
    let runs = unsafe { slice::from_raw_parts(loan.runs, loan.count as usize) };
    let weight = runs.iter().map(|run| weight_of(run.bv_len)).sum();
    let fragments = runs.iter().map_while(|run| {
        let page = NonNull::new(run.bv_page)?;
        // SAFETY: The caller guarantees what this requires.
        Some(unsafe { Fragment::from_raw(page, run.bv_offset, run.bv_len) })
    });
    // SAFETY: The caller gives up its reference.
    let notice = NonNull::new(loan.notice).map(|notice| unsafe { Notice::new(notice) });
    from_result(|| Ok(conn.lend(loan.left, to_intent(intent), weight, fragments, notice)? as c_int))
}

/// # Safety
///
/// `conn` must be live, and `out` writable.
#[export]
unsafe extern "C" fn smc_wr_rs_conn_state(
    conn: *mut smc_wr_rs_conn,
    out: *mut bindings::smc_wr_conn_state,
) {
    // SAFETY: The caller guarantees that it is live.
    let state = unsafe { borrow(conn) }.look(|transport| {
        let [read, done, announced] = transport.sender.positions();
        bindings::smc_wr_conn_state {
            read,
            done,
            announced,
            written: transport.sender.buffer.end(),
            last_sent: transport.sender.last_sent() as u16,
            last_received: transport.last_received(),
        }
    });
    // SAFETY: The caller guarantees that it is writable.
    unsafe { out.write(state) };
}

/// # Safety
///
/// `conn` must be live, and `intent` readable.
#[export]
unsafe extern "C" fn smc_wr_rs_conn_uncork(
    conn: *mut smc_wr_rs_conn,
    intent: *const smc_wr_intent,
) -> bool {
    // SAFETY: The caller guarantees that both are valid.
    let (conn, intent) = unsafe { (borrow(conn), &*intent) };
    conn.uncork(to_intent(intent))
}

/// Exports functions that need no more than a live connection.
macro_rules! calls {
    ($(
        fn $name:ident($conn:ident $(, $arg:ident: $type:ty)*) $(-> $result:ty)? = $body:expr;
    )*) => {$(
        /// # Safety
        ///
        /// The connection must be live.
        #[export]
        unsafe extern "C" fn $name($conn: *mut smc_wr_rs_conn $(, $arg: $type)*) $(-> $result)? {
            // SAFETY: The caller guarantees that it is live.
            let $conn = unsafe { borrow($conn) };
            $body
        }
    )*};
}

calls! {
    fn smc_wr_rs_conn_close(conn) = conn.close();
    fn smc_wr_rs_conn_revoke(conn) = conn.revoke();
    fn smc_wr_rs_conn_push(conn) = conn.push();
    fn smc_wr_rs_conn_tell(conn, ending: u8) = conn.tell(Flags(ending.into()));
    fn smc_wr_rs_conn_pause(conn, task: u32) = conn.pause(task);
    fn smc_wr_rs_conn_finish(conn) -> bool = conn.finish();
    fn smc_wr_rs_conn_is_quiet(conn) -> bool = conn.is_quiet();
    fn smc_wr_rs_conn_outstanding(conn) -> u32 = conn.outstanding() as u32;
    fn smc_wr_rs_conn_unsent(conn) -> u32 = conn.look(|it| it.sender.unsent()) as u32;

    fn smc_wr_rs_conn_is_writable(conn, buffered: u32, unsent: u32) -> bool =
        conn.is_writable(Limits { buffered, unsent });

    fn smc_wr_rs_conn_consume(conn, wrap: u16, count: u32, needs_more: bool, task: u32) =
        conn.consume(Cursor { wrap, count }, needs_more, task);
}
