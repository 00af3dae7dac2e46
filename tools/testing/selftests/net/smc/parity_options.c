// SPDX-License-Identifier: GPL-2.0
/* Socket options, what an accepted socket inherits, and the ioctls. */

#include <net/if.h>
#include <sys/time.h>

#include "parity.h"

#define OPTION(level, name, value) { #name, level, name, value }

static const struct option {
	const char *label;
	int level, name, value;
} options[] = {
	OPTION(SOL_SOCKET, SO_BROADCAST, 1),
	OPTION(SOL_SOCKET, SO_BUSY_POLL, 1),
	OPTION(SOL_SOCKET, SO_DONTROUTE, 1),
	OPTION(SOL_SOCKET, SO_KEEPALIVE, 1),
	OPTION(SOL_SOCKET, SO_MARK, 7),
	OPTION(SOL_SOCKET, SO_MAX_PACING_RATE, 1 << 30),
	OPTION(SOL_SOCKET, SO_OOBINLINE, 1),
	OPTION(SOL_SOCKET, SO_PEEK_OFF, 3),
	OPTION(SOL_SOCKET, SO_PREFER_BUSY_POLL, 1),
	OPTION(SOL_SOCKET, SO_RCVBUF, 50000),
	OPTION(SOL_SOCKET, SO_RCVLOWAT, 300),
	OPTION(SOL_SOCKET, SO_REUSEADDR, 1),
	OPTION(SOL_SOCKET, SO_REUSEPORT, 1),
	OPTION(SOL_SOCKET, SO_SNDBUF, 50000),
	OPTION(SOL_SOCKET, SO_TIMESTAMP, 1),
	OPTION(SOL_SOCKET, SO_ZEROCOPY, 1),
	OPTION(IPPROTO_IP, IP_TOS, 0x10),
	OPTION(SOL_SOCKET, SO_PRIORITY, 3),
	OPTION(IPPROTO_IP, IP_TTL, 33),
	OPTION(IPPROTO_TCP, TCP_KEEPCNT, 3),
	OPTION(IPPROTO_TCP, TCP_KEEPIDLE, 99),
	OPTION(IPPROTO_TCP, TCP_NODELAY, 1),
	OPTION(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 4096),
	OPTION(IPPROTO_TCP, TCP_USER_TIMEOUT, 9000),
	{}
};

static int with_all_options(int fd)
{
	for (const struct option *o = options; o->label; o++)
		record(__LINE__, o->label, set_option(fd, o->level, o->name, o->value));
	set_linger(fd, 5);
	set_timeout(fd, SO_RCVTIMEO, 7000);
	set_timeout(fd, SO_SNDTIMEO, 8000);
	return fd;
}

static long seconds_of(int fd, int name)
{
	struct timeval limit;
	socklen_t size = sizeof(limit);

	return getsockopt(fd, SOL_SOCKET, name, &limit, &size) ?: limit.tv_sec;
}

static void see_all_options(int fd)
{
	struct linger linger;
	socklen_t size = sizeof(linger);

	for (const struct option *o = options; o->label; o++)
		record(__LINE__, o->label, get_option(fd, o->level, o->name));
	NEED(getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &size));
	SEE(linger.l_onoff);
	SEE(linger.l_linger);
	SEE(seconds_of(fd, SO_RCVTIMEO));
	SEE(seconds_of(fd, SO_SNDTIMEO));
}

static void options_outlast_connect(void)
{
	see_all_options(connect_ends(new_listener(), with_all_options(new_socket(CLIENT))).client);
}

static void options_on_a_connection(void)
{
	see_all_options(with_all_options(new_ends().server));
}

static void options_inherited(void)
{
	int listener = listening(with_all_options(new_socket(SERVER)), 1);

	see_all_options(connect_ends(listener, new_socket(CLIENT)).server);
}

static void options_inherited_after_listen(void)
{
	see_all_options(connect_ends(with_all_options(new_listener()), new_socket(CLIENT)).server);
}

static void options_of_other_sizes(void)
{
	int fd = new_ends().client, listener6 = new_socket6(SERVER);
	char byte = 0x10, name[16] = "";
	socklen_t size = sizeof(name);

	SEE(setsockopt(fd, IPPROTO_IP, IP_TOS, &byte, 1));
	SEE(get_option(fd, SOL_SOCKET, SO_PRIORITY));
	SEE(setsockopt(fd, IPPROTO_IP, IP_OPTIONS, NULL, 0));
	SEE(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &byte, 1));
	SEE(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &byte, 1));
	SEE(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "x", 1));
	SEE(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4));
	SEE(getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &size) ?: !strcmp(name, "reno"));
	SEE(setsockopt(fd, IPPROTO_TCP, TCP_ULP, "absent", 6));
	SEE(set_option(fd, IPPROTO_TCP, 9999, 1));
	SEE(set_option(fd, SOL_SOCKET, 9999, 1));
	SEE(set_option(fd, SOL_SOCKET, SO_TYPE, 1));

	/* It has the number of TCP_FASTOPEN. */
	NEED(listen(listener6, 1));
	SEE(set_option(listener6, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO));
}

static struct tcp_info info_of(int fd)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	NEED(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size));
	return info;
}

static void keepalive_probes(void)
{
	struct ends e = new_ends();
	unsigned int segments;

	NEED(set_option(e.server, IPPROTO_TCP, TCP_KEEPIDLE, 1));
	NEED(set_option(e.server, SOL_SOCKET, SO_KEEPALIVE, 1));
	settle();
	segments = info_of(e.server).tcpi_segs_out;
	sleep_ms(1500);
	SEE(info_of(e.server).tcpi_segs_out > segments);
	SEE(info_of(e.server).tcpi_state);
	SEE(info_of(e.listener).tcpi_state);
}

static void states_and_queue_in_tcp_info(void)
{
	struct ends e = new_ends();

	new_client(e.listener);
	new_client(e.listener);
	NEED(shutdown(e.client, SHUT_WR));
	settle();
	SEE(info_of(e.listener).tcpi_unacked);
	SEE(info_of(e.listener).tcpi_sacked);
	SEE(info_of(e.client).tcpi_state);
	SEE(info_of(e.server).tcpi_state);

	e = new_ends();
	NEED(say(e.client, "unread"));
	settle();
	close(e.server);
	settle();
	SEE(info_of(e.client).tcpi_state);
}

/* By differences, since a connection that was declined has carried that too. */
static void data_in_tcp_info(void)
{
	struct ends e = new_ends();
	struct tcp_info sender, receiver;

	sleep_ms(1000);
	sender = info_of(e.client);
	receiver = info_of(e.server);
	SEE(sender.tcpi_last_data_sent > 900);
	NEED(send(e.client, stream, 8 * KIB, 0));
	NEED(shutdown(e.client, SHUT_WR));
	sleep_ms(300);
	SEE(info_of(e.client).tcpi_bytes_sent - sender.tcpi_bytes_sent);
	SEE(info_of(e.client).tcpi_bytes_acked - sender.tcpi_bytes_acked);
	SEE(info_of(e.client).tcpi_data_segs_out > sender.tcpi_data_segs_out);
	SEE(info_of(e.client).tcpi_last_data_sent < 900);
	SEE(info_of(e.client).tcpi_unacked);
	SEE(info_of(e.server).tcpi_bytes_received - receiver.tcpi_bytes_received);
	SEE(info_of(e.server).tcpi_data_segs_in > receiver.tcpi_data_segs_in);
	SEE(info_of(e.server).tcpi_last_data_recv < 900);
	SEE(info_of(e.server).tcpi_last_data_sent > 900);

	while (send(e.server, stream, 64 * KIB, MSG_DONTWAIT) > 0)
		;
	sleep_ms(300);
	SEE((int)info_of(e.server).tcpi_notsent_bytes == ask(e.server, SIOCOUTQNSD));
}

static void bound_to_a_device(void)
{
	int first = new_socket(SERVER), second = new_socket(SERVER);

	SEE(setsockopt(first, SOL_SOCKET, SO_BINDTODEVICE, "absent", 6));
	SEE(setsockopt(first, SOL_SOCKET, SO_BINDTODEVICE, "lo", 2));
	SEE(setsockopt(second, SOL_SOCKET, SO_BINDTODEVICE, "s0", 2));
	NEED(bind_to(first, 0));
	SEE(bind_to(second, local_port(first)));
	SEE(get_option(first, SOL_SOCKET, SO_BINDTOIFINDEX));
}

static void queue_lengths(void)
{
	struct ends e = new_ends();

	NEED(say(e.client, "delivered"));
	settle();
	NEED(send(e.client, "held", 4, MSG_MORE));
	SEE(ask(e.client, SIOCOUTQ));
	SEE(ask(e.client, SIOCOUTQNSD));
	SEE(ask(e.server, SIOCINQ));
	close(e.client);
	settle();
	SEE(ask(e.server, SIOCINQ));
	SEE(ioctl(e.server, SIOCINQ, NULL));
	NEED(shutdown(e.server, SHUT_RDWR));
	SEE(ask(e.server, SIOCINQ));
}

static void ioctls_about_devices(void)
{
	struct ifreq request = { .ifr_name = "lo" };
	int fd = new_socket(CLIENT);
	struct timeval stamp;

	SEE(ioctl(fd, SIOCGIFADDR, &request));
	SEE(ioctl(fd, SIOCGIFNETMASK, &request));
	SEE(ioctl(fd, SIOCGIFINDEX, &request));
	SEE(ioctl(fd, SIOCGSTAMP, &stamp));
	SEE(isatty(fd) ?: -1);
}

const struct parity_case option_cases[] = {
	CASE(options_outlast_connect),
	CASE(options_on_a_connection),
	CASE(options_inherited),
	CASE(options_inherited_after_listen),
	CASE(options_of_other_sizes),
	CASE(keepalive_probes),
	CASE(states_and_queue_in_tcp_info),
	CASE(data_in_tcp_info),
	CASE(bound_to_a_device),
	CASE(queue_lengths),
	CASE(ioctls_about_devices),
	{}
};
