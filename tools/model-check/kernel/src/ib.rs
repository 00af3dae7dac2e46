// SPDX-License-Identifier: GPL-2.0

//! The shipping verbs, but for the parts that the layer does not use.

#[path = "../../../../rust/kernel/ib"]
#[allow(dead_code, unused_unsafe)]
mod shipping {
    pub use super::{
        unused::*, //
    };
    pub use {
        buffer::*,
        completion::*,
        cq::*,
        device::*,
        event::*,
        message::*,
        message_list::*,
        message_queue::*,
        path::*,
        payload::*,
        pd::*,
        qp::*,
        rc::*,
        recv_ring::*,
        request::*,
        srq::*, //
    };

    mod buffer;
    mod completion;
    mod cq;
    mod device;
    mod driver;
    mod event;
    mod message;
    mod message_list;
    mod message_queue;
    mod path;
    mod payload;
    mod pd;
    mod qp;
    mod rc;
    mod recv_ring;
    mod request;
    mod request_id;
    mod srq;

    /// For a test that plays the device.
    impl Fragment {
        pub fn share(&self, range: core::ops::Range<u32>) -> Self {
            self.part(range).expect("a range within the fragment")
        }

        pub fn read(&self, to: &mut [u8]) {
            assert!(self.copy_out(0, to));
        }
    }
}

pub use shipping::*;

/// What the files above name from the others.
mod unused {
    use super::Device;
    use crate::{
        bindings,
        prelude::*, //
    };

    #[derive(Clone, Copy, Debug)]
    pub struct RemoteAddress {
        pub address: u64,
        pub key: u32,
    }

    pub enum Region {}

    pub enum AddressHandle {}

    pub enum Xrcd {}

    impl Xrcd {
        pub fn raw_for(&self, _: &Device) -> Result<*mut bindings::ib_xrcd> {
            match *self {}
        }
    }

    /// The model device has one port, which speaks RoCE.
    pub struct Port;

    impl Port {
        pub fn is_roce(self) -> bool {
            true
        }

        pub fn require_roce(self) -> Result {
            Ok(())
        }
    }

    impl Device {
        pub fn ports(&self) -> impl Iterator<Item = Port> {
            [Port].into_iter()
        }

        pub fn port(&self, number: u32) -> Result<Port> {
            (number == 1).then_some(Port).ok_or(EINVAL)
        }
    }
}
