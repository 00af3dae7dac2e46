// SPDX-License-Identifier: GPL-2.0

//! Rust RDMA ping-pong sample.
//!
//! On each RoCE device, two queue pairs exchange messages through the device's own address: over
//! RC, over RC with a shared receive queue, and over UD. The log has a line for each of the three.

#![forbid(unsafe_code)]

use kernel::{
    ib::{
        self,
        Qp, //
    },
    io::poll::read_poll_timeout,
    prelude::*,
    sync::Arc,
    time::Delta, //
};

module! {
    type: PingPong,
    name: "rust_ib_pingpong",
    description: "Rust RDMA ping-pong sample",
    license: "GPL",
}

const ROUNDS: usize = 32;
/// Fits the smallest MTU.
const LONGEST: usize = 256;
const DEPTH: u32 = 4;
const QUEUE_KEY: u32 = 0x1234;

const LIMITS: ib::QpLimits = ib::QpLimits {
    send_depth: DEPTH,
    recv_depth: DEPTH,
    send_segments: 1,
    max_inline: 0,
};

const RETRY: ib::Retry = ib::Retry {
    timeout: 18,
    count: 7,
    rnr_count: 7,
};

struct LogEvents;

impl ib::EventHandler for LogEvents {
    fn event(&self, event: ib::Event) {
        pr_info!("event: {}\n", event);
    }
}

impl ib::CompletionHandler for LogEvents {
    // The sample polls, and never arms a CQ.
    fn notify(&self) {}
}

/// The sending half of a queue pair. It keeps the queue pair alive.
enum Sender {
    Connected(ib::MessageQueue<(), ()>),
    Datagram(ib::MessageQueue<(), (), ib::Ud>, ib::Destination),
}

/// What two queue pairs receive on.
enum Rings {
    Own([ib::RecvRing; 2]),
    Shared(ib::RecvRing<ib::OnSrq>),
}

/// Two queue pairs.
struct Players {
    senders: [Sender; 2],
    rings: Rings,
}

/// What every game on one device uses.
struct Table {
    pd: Arc<ib::Pd>,
    send_cq: Arc<ib::Cq>,
    recv_cq: Arc<ib::Cq>,
    events: Arc<LogEvents>,
    path: ib::Path,
    mtu: ib::Mtu,
}

impl Table {
    fn new(device: &ib::Device) -> Result<Self> {
        let port = device
            .ports()
            .find(|port| port.is_roce())
            .ok_or(EOPNOTSUPP)?;
        let state = port.query()?;
        if !state.active {
            return Err(ENETDOWN);
        }
        let gid = port.gids().find(ib::Gid::is_ipv4).ok_or(EADDRNOTAVAIL)?;
        let events = Arc::new(LogEvents, GFP_KERNEL)?;

        Ok(Self {
            pd: ib::Pd::new(device)?,
            send_cq: ib::Cq::new(device, 2 * DEPTH, 0, events.clone())?,
            recv_cq: ib::Cq::new(device, 2 * DEPTH, 0, events.clone())?,
            events,
            path: gid.path_to(gid.address, gid.mac),
            mtu: state.mtu,
        })
    }

    fn connect<R>(&self, qp: Qp<ib::Rc, ib::state::Init, R>, qp_number: u32) -> Result<Sender> {
        let qp = qp.ready_to_receive(&ib::Peer {
            path: self.path,
            mtu: self.mtu,
            qp_number,
            first_psn: 0,
            min_rnr_timer: 12,
        })?;
        Ok(Sender::Connected(qp.ready_for_messages(0, RETRY)?.1))
    }

    fn connect_both<R>(&self, [a, b]: [Qp<ib::Rc, ib::state::Init, R>; 2]) -> Result<[Sender; 2]> {
        let (to_a, to_b) = (a.number(), b.number());
        Ok([self.connect(a, to_b)?, self.connect(b, to_a)?])
    }

    fn rc(&self) -> Result<Players> {
        let create = || {
            Qp::new(
                &self.pd,
                &self.send_cq,
                &self.recv_cq,
                LIMITS,
                self.events.clone(),
            )?
            .init_ring(self.path.port, ib::Access::empty(), LONGEST as u32, 0)
        };
        let ((a, a_ring), (b, b_ring)) = (create()?, create()?);
        Ok(Players {
            senders: self.connect_both([a, b])?,
            rings: Rings::Own([a_ring, b_ring]),
        })
    }

    fn srq(&self) -> Result<Players> {
        let (srq, ring) = ib::Srq::new(&self.pd, DEPTH, LONGEST as u32, self.events.clone())?;
        let create = || {
            let events = self.events.clone();
            Qp::with_srq(&self.pd, &self.send_cq, &self.recv_cq, &srq, LIMITS, events)?
                .init(self.path.port, ib::Access::empty())
        };
        Ok(Players {
            senders: self.connect_both([create()?, create()?])?,
            rings: Rings::Shared(ring),
        })
    }

    fn ud(&self) -> Result<Players> {
        let address = ib::AddressHandle::new(&self.pd, &self.path)?;
        let create = || -> Result<_> {
            let (port, events) = (self.path.port, self.events.clone());
            let qp = Qp::datagram(&self.pd, &self.send_cq, &self.recv_cq, port, LIMITS, events)?;
            let (qp, ring) = qp.init_ring(QUEUE_KEY, LONGEST as u32)?;
            let (qp, sends) = qp.ready_to_receive()?.ready_for_messages()?;
            let here = ib::Destination {
                address: address.clone(),
                qp_number: qp.number(),
                queue_key: QUEUE_KEY,
            };
            Ok((here, sends, ring))
        };
        let ((to_a, a, a_ring), (to_b, b, b_ring)) = (create()?, create()?);
        Ok(Players {
            senders: [Sender::Datagram(a, to_b), Sender::Datagram(b, to_a)],
            rings: Rings::Own([a_ring, b_ring]),
        })
    }

    /// The second player answers each ping with its bytes inverted.
    fn play(&self, mut players: Players) -> Result {
        let mut message = [0; LONGEST];

        for round in 1..=ROUNDS {
            let message = &mut message[..round * LONGEST / ROUNDS];
            let ping = (round..).map(|n| (n * 7) as u8).take(message.len());
            message
                .iter_mut()
                .zip(ping.clone())
                .for_each(|(to, byte)| *to = byte);

            self.carry(&mut players, 0, message)?;
            message.iter_mut().for_each(|byte| *byte = !*byte);
            self.carry(&mut players, 1, message)?;

            if !ping.eq(message.iter().map(|byte| !byte)) {
                return Err(EBADMSG);
            }
        }
        Ok(())
    }

    /// Has player `from` send `bytes`, and replaces them with what the other receives.
    fn carry(&self, players: &mut Players, from: usize, bytes: &mut [u8]) -> Result {
        let sender = &mut players.senders[from];
        match &mut players.rings {
            Rings::Own(rings) => {
                let ring = &mut rings[1 - from];
                ring.post()?;
                ring.complete(self.send(sender, bytes)?)?;
                let arrival = ring.take().ok_or(EPROTO)?.map_err(failed)?;
                match sender {
                    Sender::Connected(_) => replace(bytes, arrival.head),
                    Sender::Datagram(..) => replace(bytes, arrival.datagram()),
                }
            }
            Rings::Shared(ring) => {
                ring.post()?;
                let (buffer, status) = ring.complete(self.send(sender, bytes)?)?;
                require_success(status)?;
                replace(bytes, buffer.message())?;
                Ok(ring.give_back(buffer)?)
            }
        }
    }

    /// Returns the completion of the receive that took the message.
    fn send(&self, sender: &mut Sender, bytes: &[u8]) -> Result<ib::RecvCompletion> {
        match sender {
            Sender::Connected(queue) => {
                let sealed = compose(queue, bytes)?.seal(bytes.len(), ());
                self.post_and_wait(queue, sealed)?;
            }
            Sender::Datagram(queue, to) => {
                let sealed = queue.seal_datagram(compose(queue, bytes)?, bytes.len(), to, ())?;
                self.post_and_wait(queue, sealed)?;
            }
        }
        match next(&self.recv_cq)? {
            ib::Completion::Recv(completion) => Ok(completion),
            ib::Completion::Send(_) => Err(EPROTO),
        }
    }

    fn post_and_wait<T>(
        &self,
        queue: &mut ib::MessageQueue<(), (), T>,
        sealed: ib::Outgoing<(), (), T>,
    ) -> Result {
        let mut waiting = ib::MessageList::new();
        waiting.push(sealed);
        queue.post(&mut waiting, 0)?;

        let ib::Completion::Send(completion) = next(&self.send_cq)? else {
            return Err(EPROTO);
        };
        require_success(queue.complete(completion)?)?;
        // A fast path would finish the message, and use it again.
        queue.reclaim().map(drop).ok_or(EPROTO)
    }
}

fn compose<T>(queue: &ib::MessageQueue<(), (), T>, bytes: &[u8]) -> Result<ib::Message<(), (), T>> {
    let mut message = queue.message(bytes.len(), (), GFP_KERNEL)?;
    replace(message.bytes(), bytes)?;
    Ok(message)
}

fn replace(bytes: &mut [u8], new: &[u8]) -> Result {
    if new.len() != bytes.len() {
        return Err(EMSGSIZE);
    }
    bytes.copy_from_slice(new);
    Ok(())
}

fn next(cq: &ib::Cq) -> Result<ib::Completion> {
    let mut batch = ib::CompletionBatch::<1>::new();
    let poll = || Ok(cq.poll(&mut batch)?.next());
    read_poll_timeout(
        poll,
        Option::is_some,
        Delta::from_micros(100),
        Delta::from_secs(5),
    )?
    .ok_or(ETIMEDOUT)
}

fn failed(status: ib::Status) -> Error {
    pr_info!("a request failed: {}\n", status);
    EIO
}

fn require_success(status: ib::Status) -> Result {
    match status.is_success() {
        true => Ok(()),
        false => Err(failed(status)),
    }
}

struct Visitor(ib::DeviceName);

static SLOT: ib::ClientSlot = ib::ClientSlot::new();

impl ib::Client for Visitor {
    type Context = ();
    const NAME: &'static CStr = c"rust_ib_pingpong";
    const SLOT: &'static ib::ClientSlot = &SLOT;

    fn add((): &(), device: &ib::Device) -> Result<Self> {
        let name = device.name();
        let table =
            Table::new(device).inspect_err(|e| pr_info!("{}: declined: {:?}\n", name, e))?;
        let play = |game: &str, players: Result<Players>| match players
            .and_then(|players| table.play(players))
        {
            Ok(()) => pr_info!("{}: {}: {} rounds\n", name, game, ROUNDS),
            Err(error) => pr_info!("{}: {}: {:?}\n", name, game, error),
        };
        play("RC", table.rc());
        play("SRQ", table.srq());
        play("UD", table.ud());
        Ok(Self(name))
    }
}

impl Drop for Visitor {
    fn drop(&mut self) {
        pr_info!("{}: left\n", self.0);
    }
}

struct PingPong {
    _client: ib::ClientRegistration<Visitor>,
}

impl kernel::Module for PingPong {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _client: ib::ClientRegistration::new(())?,
        })
    }
}
