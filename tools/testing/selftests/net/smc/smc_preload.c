// SPDX-License-Identifier: GPL-2.0
/* An LD_PRELOAD library that gives a program AF_SMC sockets when it asks for TCP. */

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From the kernel's net/smc/smc.h: they are in no UAPI header. */
#define SMCPROTO_SMC	0
#define SMCPROTO_SMC6	1

int socket(int domain, int type, int protocol)
{
	if ((domain == AF_INET || domain == AF_INET6) &&
	    (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
	    (protocol == IPPROTO_IP || protocol == IPPROTO_TCP)) {
		protocol = domain == AF_INET ? SMCPROTO_SMC : SMCPROTO_SMC6;
		domain = AF_SMC;
	}
	return syscall(SYS_socket, domain, type, protocol);
}
