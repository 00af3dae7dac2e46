/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_DIAG_H
#define SMC_SELFTEST_DIAG_H

#include <stdint.h>

enum transport {
	TRANSPORT_NONE,		/* not connected, or its link group is gone */
	TRANSPORT_SMCR,
	TRANSPORT_SMCD,
	TRANSPORT_TCP,
};

struct diag_socket {
	unsigned long long inode;
	unsigned int local_port;
	unsigned int peer_port;
	unsigned int state;
	enum transport transport;
	uint32_t reason;	/* why it fell back to TCP */
	uint32_t peer_reason;
	char device[64];
	unsigned int link_id;
	unsigned int rmb_size, peer_rmb_size;
};

typedef void diag_socket_fn(const struct diag_socket *sock, void *arg);

/* Visits this namespace's SMC sockets. It can miss some while others close. */
void diag_for_each(diag_socket_fn *visit, void *arg);
/* Finds each of @fds in this namespace, or exits. */
void diag_find(const int *fds, struct diag_socket *found, unsigned int count);
const char *transport_name(enum transport transport);
/* What must carry a connection that does not fall back, given $SMC_DEVICE. */
enum transport wired_transport(void);

#endif
