# SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause)
---
name: smc_wr
# The newer schemas have no room for the underscore in the name.
protocol: genetlink-legacy
doc: |
  The devices, links and peers of SMC-R's work-request layer in Rust.

  A link belongs to the network namespace of the socket that made its group.
  The initial namespace sees everything. Any other sees only its own links,
  and of a device only their sum. Each namespace has its own memory of peers.

attribute-sets:
  -
    name: counter
    attributes:
      -
        name: name
        doc: Readers must accept names that they do not know.
        type: string
      -
        name: value
        type: u64
      -
        name: pad
        type: pad
  -
    name: dev
    attributes:
      -
        name: name
        doc: The name of the RDMA device.
        type: string
        checks:
          max-len: 63
      -
        name: counter
        doc: One for each counter, over the links that are and that were.
        type: nest
        nested-attributes: counter
        multi-attr: true
      -
        name: vectors
        doc: How many completion vectors the device has.
        type: u32
      -
        name: steering
        doc: |
          The vectors that new links are spread over. The number of entries
          is a power of two up to 256.
        type: binary
        sub-type: u32
      -
        name: shared-recv-buffers
        doc: The size of the ring of receives that new links share, or 0.
        type: u32
  -
    name: link
    attributes:
      -
        name: dev-name
        doc: The name of the link's RDMA device.
        type: string
      -
        name: counter
        doc: One for each counter.
        type: nest
        nested-attributes: counter
        multi-attr: true
      -
        name: qpn
        doc: The number of the link's queue pair.
        type: u32
      -
        name: port
        doc: The port of the device, from 1.
        type: u32
      -
        name: group-id
        doc: The ID of the link group.
        type: u32
      -
        name: link-id
        doc: The ID of the link within its group.
        type: u32
      -
        name: connections
        doc: How many connections use the link.
        type: u32
      -
        name: slots
        doc: How many send slots the link has.
        type: u32
      -
        name: slots-in-use
        doc: How many of those are taken.
        type: u32
      -
        name: recv-buffers
        doc: How many receives the link has, or 0 if it shares the device's.
        type: u32
      -
        name: cq-size
        doc: How many completions the link has room for.
        type: u32
      -
        name: vector
        doc: The completion vector that the link interrupts on.
        type: u32
      -
        name: recv-buffers-max
        doc: How many receives of its own the link has room for.
        type: u32
      -
        name: send-window
        doc: How many bytes of bulk writes the device gets at a time.
        type: u32
      -
        name: cpu
        doc: The CPU that polled the link last.
        type: u32
      -
        name: active-flows
        doc: How many connections have sent in the last second or two.
        type: u32
      -
        name: moderation
        doc: How many completions the device gathers for an interrupt.
        type: u32
      -
        name: flooding
        doc: 1 while the link floods the device's shared ring, or else 0.
        type: u32
  -
    name: peer
    attributes:
      -
        name: address
        doc: |
          The peer's IPv6 address, or its IPv4 address mapped into one. Absent
          for all the clients of a port.
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: port
        doc: The server's port. Absent for all connections with the peer.
        type: u16
      -
        name: server
        doc: The port is one of this namespace's.
        type: flag
      -
        name: reason
        doc: The fallback reason that the entry gives to connections.
        type: u32
      -
        name: on-tcp
        doc: This end would now keep a new connection on TCP.
        type: flag
      -
        name: pause-ms
        doc: For a failure, how long it is until SMC is tried again.
        type: u32
      -
        name: failures
        doc: For a failure, how many tries in a row have failed.
        type: u32
      -
        name: opened
        doc: |
          For short connections, how many connections have lately opened. The
          count decays, and one that carried much counts up to eight times.
        type: u32
      -
        name: closed-short
        doc: For short connections, how many have lately closed. It decays too.
        type: u32

operations:
  list:
    -
      name: dev-get
      doc: List the devices that the layer has set up.
      attribute-set: dev
      dump:
        reply:
          attributes:
            - name
            - counter
            - vectors
            - steering
            - shared-recv-buffers
    -
      name: dev-set
      doc: |
        Set a device's steering table. Fails with EINVAL for a bad number of
        entries, ERANGE for a vector that the device lacks, and ENODEV for an
        unknown device.
      attribute-set: dev
      flags: [admin-perm]
      do:
        request:
          attributes:
            - name
            - steering
    -
      name: link-get
      doc: List the links.
      attribute-set: link
      dump:
        reply:
          attributes:
            - dev-name
            - counter
            - qpn
            - port
            - group-id
            - link-id
            - connections
            - slots
            - slots-in-use
            - recv-buffers
            - cq-size
            - vector
            - recv-buffers-max
            - send-window
            - cpu
            - active-flows
            - moderation
            - flooding
    -
      name: peer-get
      doc: List the failed peers, and the services with short connections.
      attribute-set: peer
      dump:
        reply:
          attributes:
            - address
            - port
            - server
            - reason
            - on-tcp
            - pause-ms
            - failures
            - opened
            - closed-short
    -
      name: peer-del
      doc: Forget what is known of an address, or without one, everything.
      attribute-set: peer
      flags: [uns-admin-perm]
      do:
        request:
          attributes:
            - address
