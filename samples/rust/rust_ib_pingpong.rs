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
    Connected(ib::SendQueue<ib::Rc>),
    Datagram(ib::DatagramQueue, ib::Destination),
}

/// Two queue pairs, and the one or two queues that they receive on.
struct Players {
    senders: [Sender; 2],
    receives: (ib::RecvQueue, Option<ib::RecvQueue>),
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
        Ok(Sender::Connected(qp.ready_to_send(0, RETRY)?.1))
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
            .init(self.path.port, ib::Access::empty())
        };
        let ((a, a_receives), (b, b_receives)) = (create()?, create()?);
        Ok(Players {
            senders: self.connect_both([a, b])?,
            receives: (a_receives, Some(b_receives)),
        })
    }

    fn srq(&self) -> Result<Players> {
        let (srq, receives) = ib::Srq::new(&self.pd, DEPTH, self.events.clone())?;
        let create = || {
            let events = self.events.clone();
            Qp::with_srq(&self.pd, &self.send_cq, &self.recv_cq, &srq, LIMITS, events)?
                .init(self.path.port, ib::Access::empty())
        };
        Ok(Players {
            senders: self.connect_both([create()?, create()?])?,
            receives: (receives, None),
        })
    }

    fn ud(&self) -> Result<Players> {
        let address = ib::AddressHandle::new(&self.pd, &self.path)?;
        let create = || -> Result<_> {
            let (port, events) = (self.path.port, self.events.clone());
            let qp = Qp::datagram(&self.pd, &self.send_cq, &self.recv_cq, port, LIMITS, events)?;
            let (qp, receives) = qp.init(QUEUE_KEY)?;
            let (qp, sends) = qp.ready_to_receive()?.ready_to_send()?;
            let here = ib::Destination {
                address: address.clone(),
                qp_number: qp.number(),
                queue_key: QUEUE_KEY,
            };
            Ok((here, sends, receives))
        };
        let ((to_a, a, a_receives), (to_b, b, b_receives)) = (create()?, create()?);
        Ok(Players {
            senders: [Sender::Datagram(a, to_b), Sender::Datagram(b, to_a)],
            receives: (a_receives, Some(b_receives)),
        })
    }

    /// The second player answers each ping with its bytes inverted.
    fn play(&self, players: Players) -> Result {
        let [mut first, mut second] = players.senders;
        let (mut receives, mut second_receives) = players.receives;
        let mut message = [0; LONGEST];

        for round in 1..=ROUNDS {
            let message = &mut message[..round * LONGEST / ROUNDS];
            let ping = (round..).map(|n| (n * 7) as u8).take(message.len());
            message
                .iter_mut()
                .zip(ping.clone())
                .for_each(|(to, byte)| *to = byte);

            let queue = second_receives.as_mut().unwrap_or(&mut receives);
            self.carry(&mut first, queue, message)?;
            message.iter_mut().for_each(|byte| *byte = !*byte);
            self.carry(&mut second, &mut receives, message)?;

            if !ping.eq(message.iter().map(|byte| !byte)) {
                return Err(EBADMSG);
            }
        }
        Ok(())
    }

    /// Sends `message`, and replaces it with what arrives.
    fn carry(&self, from: &mut Sender, to: &mut ib::RecvQueue, message: &mut [u8]) -> Result {
        let (device, len) = (self.pd.device(), message.len());
        to.stage(ib::RecvBuffer::new(
            device,
            ib::RecvBuffer::DATAGRAM_HEADER + LONGEST,
        )?)?;
        to.post()?;

        let mut buffer = ib::SendBuffer::new(device, len)?;
        buffer.copy_from_slice(message);
        self.send(from, buffer)?;

        let ib::Completion::Recv(completion) = next(&self.recv_cq)? else {
            return Err(EPROTO);
        };
        let (buffer, status) = to.complete(completion)?;
        require_success(status)?;
        let arrived = match from {
            Sender::Connected(_) => buffer.message(),
            Sender::Datagram(..) => buffer.datagram(),
        };
        if arrived.len() != len {
            return Err(EMSGSIZE);
        }
        message.copy_from_slice(arrived);
        Ok(())
    }

    fn send(&self, from: &mut Sender, buffer: ib::SendBuffer) -> Result {
        let len = buffer.len();
        let sent = || match next(&self.send_cq)? {
            ib::Completion::Send(completion) => Ok(completion),
            ib::Completion::Recv(_) => Err(EPROTO),
        };
        require_success(match from {
            Sender::Connected(queue) => {
                queue.stage_send(buffer, len)?;
                queue.post()?;
                let status = queue.complete(sent()?)?;
                drop(queue.reclaim());
                status
            }
            Sender::Datagram(queue, to) => {
                let to = to.clone();
                queue.stage(ib::Datagram { buffer, len, to })?;
                queue.post()?;
                queue.complete(sent()?)?.1
            }
        })
    }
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

fn require_success(status: ib::Status) -> Result {
    if !status.is_success() {
        pr_info!("a request failed: {}\n", status);
        return Err(EIO);
    }
    Ok(())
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
