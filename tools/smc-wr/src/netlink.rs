// SPDX-License-Identifier: GPL-2.0

//! One netlink request and its replies, with attributes left untyped.

use crate::name::Name;
use netlink_packet_core::{
    DecodeError, DefaultNla, Emitable, NetlinkBuffer, NetlinkHeader, NlasIterator, NLMSG_DONE,
    NLMSG_ERROR, NLM_F_ACK, NLM_F_ACK_TLVS, NLM_F_DUMP, NLM_F_REQUEST,
};
use netlink_sys::{protocols::NETLINK_GENERIC, SocketAddr};
use std::io::{self, Result};

const HEADER: usize = 16;
const GENERIC_HEADER: usize = 4;
const NLMSGERR_ATTR_MSG: u16 = 1;
const GENL_ID_CTRL: u16 = 16;
const CTRL_CMD_GETFAMILY: u8 = 3;
const CTRL_ATTR_FAMILY_ID: u16 = 1;
const CTRL_ATTR_FAMILY_NAME: u16 = 2;

fn malformed(error: DecodeError) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error.to_string())
}

/// The attributes of a message or of a nest. One that is missing reads as zero or empty.
#[derive(Default)]
pub struct Attributes(pub Vec<u8>);

impl Attributes {
    pub fn with(mut self, kind: u16, value: &[u8]) -> Self {
        let attribute = DefaultNla::new(kind, value.to_vec());
        let mut bytes = vec![0; attribute.buffer_len()];
        attribute.emit(&mut bytes);
        self.0.extend(bytes);
        self
    }

    pub fn with_text(self, kind: u16, text: impl AsRef<[u8]>) -> Self {
        self.with(kind, &[text.as_ref(), b"\0"].concat())
    }

    pub fn nests(&self, kind: u16) -> impl Iterator<Item = Self> + '_ {
        NlasIterator::new(self.0.as_slice())
            .map_while(std::result::Result::ok)
            .filter(move |attribute| attribute.kind() == kind)
            .map(|attribute| Self(attribute.value().to_vec()))
    }

    pub fn nest(&self, kind: u16) -> Self {
        self.nests(kind).next().unwrap_or_default()
    }

    /// An unsigned number of any width.
    pub fn number(&self, kind: u16) -> u64 {
        match *self.nest(kind).0.as_slice() {
            [a] => a.into(),
            [a, b] => u16::from_ne_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
            ref wide => wide.try_into().map_or(0, u64::from_ne_bytes),
        }
    }

    /// The same, for one that may be absent: an older kernel's, for example.
    pub fn optional_number(&self, kind: u16) -> Option<u64> {
        self.nests(kind).next().map(|_| self.number(kind))
    }

    pub fn words(&self, kind: u16) -> Vec<u32> {
        let bytes = self.nest(kind).0;
        let words = bytes.chunks(4).flat_map(<[u8; 4]>::try_from);
        words.map(u32::from_ne_bytes).collect()
    }

    pub fn name(&self, kind: u16) -> Name {
        let bytes = self.nest(kind).0.into_iter();
        Name(bytes.take_while(|&byte| byte != 0).collect())
    }

    /// Printable text, without the blanks that SMC pads identifiers with.
    pub fn text(&self, kind: u16) -> String {
        self.name(kind).to_string().trim_end().into()
    }
}

pub struct Socket(netlink_sys::Socket);

impl Socket {
    pub fn open(protocol: isize) -> Result<Self> {
        let socket = netlink_sys::Socket::new(protocol)?;
        // Errors then come with the kernel's words, and without a copy of the request.
        socket.set_ext_ack(true)?;
        socket.set_cap_ack(true)?;
        socket.connect(&SocketAddr::new(0, 0))?;
        Ok(Self(socket))
    }

    /// Returns the payload of each reply.
    pub fn dump(&self, kind: u16, payload: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchange(kind, NLM_F_DUMP, payload)
    }

    pub fn ask(&self, kind: u16, payload: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchange(kind, NLM_F_ACK, payload)
    }

    pub fn change(&self, kind: u16, payload: &[u8]) -> Result<()> {
        self.ask(kind, payload).map(drop)
    }

    fn exchange(&self, kind: u16, flags: u16, payload: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut header = NetlinkHeader::default();
        let mut request = vec![0; header.buffer_len()];
        header.length = u32::try_from(request.len() + payload.len()).map_err(io::Error::other)?;
        header.message_type = kind;
        header.flags = NLM_F_REQUEST | flags;
        header.emit(&mut request);
        request.extend(payload);
        self.0.send(&request, 0)?;

        let mut replies = Vec::new();
        while !collect(&self.0.recv_from_full()?.0, &mut replies)? {}
        Ok(replies)
    }
}

/// The outcome that an answer's last message gives.
fn verdict(message: &NetlinkBuffer<&[u8]>) -> Result<()> {
    let (status, rest) = message
        .payload()
        .split_first_chunk()
        .unwrap_or((&[0; 4], &[]));
    let error = match i32::from_ne_bytes(*status) {
        0.. => return Ok(()),
        errno => io::Error::from_raw_os_error(errno.saturating_neg()),
    };
    let attributes = match message.message_type() {
        _ if message.flags() & NLM_F_ACK_TLVS == 0 => &[],
        NLMSG_ERROR => rest.get(HEADER..).unwrap_or_default(),
        _ => rest,
    };
    match Attributes(attributes.to_vec()).text(NLMSGERR_ATTR_MSG) {
        words if words.is_empty() => Err(error),
        words => Err(io::Error::new(error.kind(), words)),
    }
}

/// Adds a datagram's messages to `replies`, and returns whether it ended the answer.
fn collect(mut datagram: &[u8], replies: &mut Vec<Vec<u8>>) -> Result<bool> {
    while !datagram.is_empty() {
        let message = NetlinkBuffer::new_checked(datagram).map_err(malformed)?;
        if matches!(message.message_type(), NLMSG_DONE | NLMSG_ERROR) {
            return verdict(&message).map(|()| true);
        }
        replies.push(message.payload().to_vec());
        let next = (message.length() as usize).next_multiple_of(4);
        datagram = datagram.get(next..).unwrap_or_default();
    }
    Ok(false)
}

/// A generic netlink family, in the network namespace of the thread that found it.
pub struct Family {
    socket: Socket,
    id: u16,
}

impl Family {
    pub fn find(name: &str) -> Result<Option<Self>> {
        let mut family = Self {
            socket: Socket::open(NETLINK_GENERIC)?,
            id: GENL_ID_CTRL,
        };
        // Asking by name would load the module, and a mere look must change nothing.
        let all = family.dump(CTRL_CMD_GETFAMILY)?;
        let Some(found) = all.iter().find(|f| f.text(CTRL_ATTR_FAMILY_NAME) == name) else {
            return Ok(None);
        };
        family.id = u16::try_from(found.number(CTRL_ATTR_FAMILY_ID)).map_err(io::Error::other)?;
        Ok(Some(family))
    }

    fn payload(command: u8, attributes: &[u8]) -> Vec<u8> {
        let version = 1;
        [&[command, version, 0, 0], attributes].concat()
    }

    pub fn dump(&self, command: u8) -> Result<Vec<Attributes>> {
        let replies = self.socket.dump(self.id, &Self::payload(command, &[]))?;
        let bodies = replies.iter().filter_map(|r| r.get(GENERIC_HEADER..));
        Ok(bodies.map(|body| Attributes(body.to_vec())).collect())
    }

    pub fn change(&self, command: u8, attributes: &Attributes) -> Result<()> {
        let payload = Self::payload(command, &attributes.0);
        self.socket.change(self.id, &payload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_come_back() {
        let all = Attributes::default()
            .with_text(1, "EID  ")
            .with(2, &7u16.to_ne_bytes())
            .with(3, &u64::MAX.to_ne_bytes());
        assert_eq!(all.text(1), "EID");
        assert_eq!([2, 3, 4].map(|kind| all.number(kind)), [7, u64::MAX, 0]);
        assert_eq!([2, 4].map(|k| all.optional_number(k)), [Some(7), None]);
    }

    #[test]
    fn a_refusal_has_the_kernels_words() {
        let words = Attributes::default().with_text(NLMSGERR_ATTR_MSG, "too long");
        let payload = [&(-22i32).to_ne_bytes()[..], &[0; HEADER], &words.0].concat();
        let mut header = NetlinkHeader::default();
        header.length = (HEADER + payload.len()) as u32;
        (header.message_type, header.flags) = (NLMSG_ERROR, NLM_F_ACK_TLVS);
        let mut message = vec![0; HEADER];
        header.emit(&mut message);
        message.extend(payload);
        let error = collect(&message, &mut Vec::new()).map_err(|e| (e.kind(), e.to_string()));
        assert_eq!(error, Err((io::ErrorKind::InvalidInput, "too long".into())));
    }

    #[test]
    fn an_error_ends_a_dump_and_a_cut_message_is_refused() {
        let header = [
            &20u32.to_ne_bytes()[..],
            &NLMSG_DONE.to_ne_bytes(),
            &[0; 10],
        ]
        .concat();
        let done = [header, (-22i32).to_ne_bytes().to_vec()].concat();
        let errno = |bytes| collect(bytes, &mut Vec::new()).map_err(|e| e.raw_os_error());
        assert_eq!(errno(&done), Err(Some(22)));
        assert_eq!(errno(done.split_at(19).0), Err(None));
    }
}
