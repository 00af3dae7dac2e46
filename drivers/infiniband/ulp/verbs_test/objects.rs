// SPDX-License-Identifier: GPL-2.0

//! Creating objects, and taking QPs through their states.

use crate::fixture::{
    message,
    settle,
    wait_until,
    Cqs,
    Fixture,
    DEPTH,
    LIMITS,
    MTU,
    RETRY, //
};
use kernel::{
    ib::{
        self,
        Qp, //
    },
    prelude::*,
    time::{
        Instant,
        Monotonic, //
    }, //
};

pub(crate) fn ports(t: &Fixture) -> Result {
    let device = t.device();
    check!(device.ports().map(ib::Port::number).eq([1]));
    check_fails!(device.port(0), EINVAL);
    check_fails!(device.port(2), EINVAL);

    let port = device.port(1)?;
    let state = port.query()?;
    check!(port.is_roce() && state.active && state.mtu == MTU);
    check!(port.gid(t.gid.index)? == t.gid && port.gid(u8::MAX).is_err());
    check!(t.gid.address[12..15] == [192, 0, 2] && t.gid.mac != [0; 6]);
    check!(port.gids().any(|gid| gid.version == ib::RoceVersion::V2));
    Ok(())
}

pub(crate) fn cq_limits(t: &Fixture) -> Result {
    let most = t.device().capabilities();
    check_fails!(t.cq(0, 0), EINVAL);
    check_fails!(t.cq(most.max_cq_entries + 1, 0), EINVAL);
    check_fails!(t.cq(1, most.completion_vectors), EINVAL);
    t.cq(1, most.completion_vectors - 1)?;
    Ok(())
}

pub(crate) fn qp_limits(t: &Fixture) -> Result {
    let (cqs, too_deep) = (t.cqs()?, t.device().capabilities().max_queue_depth + 1);
    let bad = [
        (0, 1, 1, 0),
        (too_deep, 1, 1, 0),
        (1, 0, 1, 0),
        (1, too_deep, 1, 0),
        (1, 1, 0, 0),
        (1, 1, 3, 0),
        (1, 1, 1, 257),
        (1, 1, 1, u32::MAX),
    ];
    for (send_depth, recv_depth, send_segments, max_inline) in bad {
        let limits = ib::QpLimits {
            send_depth,
            recv_depth,
            send_segments,
            max_inline,
        };
        check_fails!(t.qp(&cqs, limits), EINVAL);
    }
    check!((LIMITS.max_inline..=256).contains(&t.qp(&cqs, LIMITS)?.limits().max_inline));

    let ring = |head, tail| {
        t.qp(&cqs, LIMITS)?
            .init_ring(1, ib::Access::empty(), head, tail)
    };
    check_fails!(ring(0, 0), EINVAL);
    check_fails!(ring(1, 1), EINVAL);
    check_fails!(ring(u32::MAX, 0), EINVAL);
    check_fails!(ring(1 << 30, 0), ENOMEM);
    let sends = t.pair()?.from.sends;
    check_fails!(sends.message(0, (), GFP_KERNEL), EINVAL);
    check_fails!(
        sends.message_with_scratch(1, usize::MAX, (), GFP_KERNEL),
        EINVAL
    );
    Ok(())
}

pub(crate) fn transitions(t: &Fixture) -> Result {
    let (cqs, none) = (t.cqs()?, ib::Access::empty());
    check_fails!(t.qp(&cqs, LIMITS)?.fail(), EINVAL);
    check_fails!(t.qp(&cqs, LIMITS)?.init_ring(0, none, 1, 0), EINVAL);
    check_fails!(t.qp(&cqs, LIMITS)?.init_ring(2, none, 1, 0), EINVAL);

    let connect = |spoil: fn(&mut ib::Peer)| {
        let (qp, _) = t.qp(&cqs, LIMITS)?.init_ring(1, none, 1, 0)?;
        let mut peer = t.peer(qp.number());
        spoil(&mut peer);
        qp.ready_to_receive(&peer)
    };
    check_fails!(connect(|peer| peer.path.port = 2), EINVAL);
    check_fails!(connect(|peer| peer.path.service_level = 8), EINVAL);
    check_fails!(connect(|peer| peer.qp_number = 1 << 24), EINVAL);
    check_fails!(connect(|peer| peer.first_psn = 1 << 24), EINVAL);
    check_fails!(connect(|peer| peer.min_rnr_timer = 32), EINVAL);
    check!(connect(|peer| peer.path.source_gid_index = u8::MAX).is_err());

    let start = |first_psn, retry| connect(|_| ())?.ready_for_messages::<(), ()>(first_psn, retry);
    check_fails!(start(1 << 24, RETRY), EINVAL);
    check_fails!(start(0, ib::Retry { count: 8, ..RETRY }), EINVAL);
    start(0, RETRY)?.0.fail()?.fail()?;
    Ok(())
}

/// Each vector notifies once for each arming.
pub(crate) fn vectors(t: &Fixture) -> Result {
    for vector in 0..t.device().capabilities().completion_vectors {
        let (send, recv) = (t.cq(DEPTH, vector)?, t.cq(DEPTH, vector)?);
        let mut pair = t.pair_into(Cqs { send, recv }, 2, 0)?;
        pair.receives.post()?;
        check!(!pair.to.cqs.recv.arm()?);
        for len in [1, 2] {
            pair.from.send(len)?;
            wait_until(|| t.events.notifications() > vector)?;
            pair.to.cqs.expect(&mut pair.receives, len)?;
        }
        settle();
        check!(t.events.notifications() == vector + 1);
    }
    Ok(())
}

pub(crate) fn moderation(t: &Fixture) -> Result {
    t.cq(1, 0)?.set_moderation(0, 0)?;
    let most = t.device().capabilities().moderation.ok_or(EBADE)?;
    let mut pair = t.pair()?;
    let cq = pair.to.cqs.recv.clone();
    if let Some(period) = most.period_us.checked_add(1) {
        check_fails!(cq.set_moderation(1, period), EINVAL);
    }

    // One completion is too few, so the notification waits for the time.
    cq.set_moderation(most.count, most.period_us)?;
    pair.receives.post()?;
    cq.arm()?;
    let start = Instant::<Monotonic>::now();
    pair.from.send(1)?;
    wait_until(|| t.events.notifications() == 1)?;
    check!(start.elapsed().as_micros_ceil() >= i64::from(most.period_us));
    Ok(())
}

pub(crate) fn xrc(t: &Fixture) -> Result {
    let (cq, events) = (t.cq(DEPTH, 0)?, || t.events.clone());
    let initiator = Qp::xrc_initiator(&t.pd, &cq, events());
    let domain = ib::Xrcd::new(t.device());
    check!(initiator.as_ref().err() == domain.as_ref().err());
    let (initiator, domain) = (initiator?.init(1)?, domain?);

    let srq = |depth| ib::XrcSrq::new(&t.pd, &domain, &cq, depth, events());
    check_fails!(srq(0), EINVAL);
    let (first, second) = (srq(DEPTH)?, srq(DEPTH)?);
    check!(first.number().ok_or(EBADE)? != second.number().ok_or(EBADE)?);
    check!(first.query()?.depth >= DEPTH);

    let foreign = t.foreign()?;
    let foreign_cq = foreign.cq(1, 0)?;
    check_fails!(
        ib::XrcSrq::new(&t.pd, &domain, &foreign_cq, 1, events()),
        EXDEV
    );
    check_fails!(Qp::xrc_target(&foreign.pd, &domain, events()), EXDEV);

    let target = Qp::xrc_target(&t.pd, &domain, events())?.init(1)?;
    // What was made from these keeps them.
    drop((domain, cq));
    let target = target.ready_to_receive(&t.peer(initiator.number()))?;
    let initiator = initiator.ready_to_receive(&t.peer(target.number()))?;
    initiator.ready_to_send(0, RETRY)?.fail()?;
    target.fail()?;
    Ok(())
}

pub(crate) fn foreign_objects(t: &Fixture) -> Result {
    let foreign = t.foreign()?;
    for (send, recv) in [(t, &foreign), (&foreign, t)] {
        let (send, recv) = (send.cq(1, 0)?, recv.cq(1, 0)?);
        check_fails!(t.qp(&Cqs { send, recv }, LIMITS), EXDEV);
    }
    check_fails!(t.qp_on(&t.cqs()?, &foreign.srq(1)?.0), EXDEV);
    Ok(())
}

/// Makes one of everything, for the reader to make each step fail in turn.
pub(crate) fn set_up(t: &Fixture) -> Result {
    let (cqs, events) = (t.cqs()?, || t.events.clone());
    let (qp, mut receives) = t
        .qp(&cqs, LIMITS)?
        .init_ring(1, ib::Access::empty(), 1, 0)?;
    receives.post()?;
    let peer = t.peer(qp.number());
    let (_, sends) = qp.ready_to_receive(&peer)?.ready_for_messages(0, RETRY)?;
    let _message = message::<ib::Rc>(&sends, 1)?;

    let (srq, mut receives) = t.srq(DEPTH)?;
    receives.post()?;
    let _on_srq = t.qp_on(&cqs, &srq)?;
    let _ud = crate::datagram::Socket::new(t)?;
    let _region = ib::Region::new(&t.pd, 1)?;
    let _subscription = ib::DeviceEvents::new(t.device(), events())?;

    if t.device().capabilities().xrc {
        let domain = ib::Xrcd::new(t.device())?;
        let _srq = ib::XrcSrq::new(&t.pd, &domain, &cqs.recv, 1, events())?;
        let _target = Qp::xrc_target(&t.pd, &domain, events())?;
    }
    Ok(())
}
