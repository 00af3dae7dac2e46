// SPDX-License-Identifier: GPL-2.0
/* recv() and its flags, low-water marks, and splice(). */

#include <sys/mman.h>

#include "parity.h"

static long say_late(int fd)
{
	sleep_ms(300);
	return say(fd, "late");
}

static long send_and_close(int fd)
{
	long sent = stream_send(fd);

	return shutdown(fd, SHUT_WR) ?: sent;
}

static void recv_flags(void)
{
	struct ends e = new_ends();

	SEE_RECV(e.server, 8, MSG_DONTWAIT);
	SEE_RECV(e.server, 0, MSG_DONTWAIT);
	SEE_RECV(e.server, 8, MSG_ERRQUEUE);
	NEED(say(e.client, "0123456789"));
	SEE_RECV(e.server, 4, MSG_PEEK);
	SEE_RECV(e.server, 0, 0);
	SEE_RECV(e.server, 2, MSG_PEEK | MSG_TRUNC);
	SEE_RECV(e.server, 2, MSG_TRUNC);
	SEE(recv(e.server, NULL, 2, MSG_TRUNC));
	SEE(ask(e.server, SIOCINQ));
	SEE_RECV(e.server, 64, MSG_WAITALL | MSG_DONTWAIT);
}

static void waitall(void)
{
	struct ends e = new_ends();

	NEED(say(e.client, "not "));
	job_start(say_late, e.client);
	SEE_RECV(e.server, 8, MSG_WAITALL | MSG_PEEK);
	job_start(say_late, e.client);
	SEE_RECV(e.server, 12, MSG_WAITALL);

	NEED(say(e.client, "signalled"));
	catch_signal(SIGALRM, SA_RESTART);
	alarm_ms(200, 0);
	SEE_RECV(e.server, 64, MSG_WAITALL);
	NEED(say(e.client, "timed out"));
	set_timeout(e.server, SO_RCVTIMEO, 200);
	SEE_RECV(e.server, 64, MSG_WAITALL);
}

static void waitall_beyond_the_buffers(void)
{
	static unsigned char data[PLENTY];
	struct ends e = new_ends();

	job_start(send_and_close, e.client);
	SEE(recv(e.server, data, PLENTY, MSG_WAITALL));
	SEE(!memcmp(data, stream, PLENTY));
}

static void recv_interrupted_and_restarted(void)
{
	struct ends e = new_ends();

	catch_signal(SIGALRM, 0);
	alarm_ms(100, 0);
	SEE_RECV(e.server, 8, 0);
	catch_signal(SIGALRM, SA_RESTART);
	alarm_ms(100, 0);
	job_start(say_late, e.client);
	SEE_RECV(e.server, 8, 0);
	set_timeout(e.server, SO_RCVTIMEO, 200);
	SEE_RECV(e.server, 8, 0);
	alarm_ms(100, 0);
	SEE_RECV(e.server, 8, 0);
}

/* The fault falls just after the end of SMC's ring. No byte may go missing or come twice. */
static void recv_into_a_bad_buffer(void)
{
	long page = getpagesize(), ring = 64 * KIB, got = ring - page, part;
	char *data = mmap(NULL, ring, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ends e = new_ends();

	job_start(send_and_close, e.client);
	ENSURE(recv(e.server, data, got, MSG_WAITALL) == got);
	settle();
	NEED(mprotect(data + page, page, PROT_NONE));
	SEE(recv(e.server, data + page, page, 0));
	part = recv(e.server, data, 2 * page, 0);
	got += part < 0 ? 0 : part;
	SEE(recv(e.server, data, page, MSG_WAITALL));
	SEE(!memcmp(data, stream + got, page));
}

static void low_water_mark(void)
{
	struct ends e = new_ends();
	int epoll = edge_watcher(e.server, EPOLLIN);

	NEED(set_option(e.server, SOL_SOCKET, SO_RCVLOWAT, 8));
	NEED(say(e.client, "not "));
	SEE_POLL(e.server);
	SEE_EDGE(epoll);
	NEED(say(e.client, "enough"));
	SEE_EDGE(epoll);
	SEE_RECV(e.server, 64, 0);

	NEED(say(e.client, "few"));
	SEE_EDGE(epoll);
	NEED(set_option(e.server, SOL_SOCKET, SO_RCVLOWAT, 2));
	SEE_EDGE(epoll);
	SEE_RECV(e.server, 2, 0);
	SEE_POLL(e.server);
	SEE_DATA(e.server);
}

static void low_water_mark_out_of_reach(void)
{
	struct ends e = new_ends();

	NEED(set_option(e.server, SOL_SOCKET, SO_RCVLOWAT, PLENTY));
	stream_fill(e.client);
	SEE_POLL(e.server);
}

static void low_water_mark_before_connecting(void)
{
	int listener = new_socket(SERVER), client = new_socket(CLIENT);
	long began = clock_ms();
	struct ends e;

	NEED(set_option(listener, SOL_SOCKET, SO_RCVLOWAT, 4 * KIB));
	NEED(set_option(client, SOL_SOCKET, SO_RCVLOWAT, 4 * KIB));
	e = connect_ends(listening(listener, 1), client);
	SEE(clock_ms() - began < 3000);
	NEED(say(e.client, "few"));
	NEED(say(e.server, "few"));
	SEE_POLL(e.client);
	SEE_POLL(e.server);
}

static void peek_offset(void)
{
	struct ends e = new_ends();

	SEE(set_option(e.server, SOL_SOCKET, SO_PEEK_OFF, 2));
	SEE_RECV(e.server, 3, MSG_PEEK | MSG_DONTWAIT);
	NEED(say(e.client, "0123456789"));
	SEE_RECV(e.server, 3, MSG_PEEK);
	SEE_RECV(e.server, 3, 0);
	SEE(get_option(e.server, SOL_SOCKET, SO_PEEK_OFF));
	SEE_RECV(e.server, 64, MSG_PEEK);
	SEE_RECV(e.server, 64, MSG_PEEK | MSG_DONTWAIT);
}

/* It fits the receive buffer, but only with the room that a short read has made. */
#define HEADER	2000
#define FRAME	(64 * KIB - HEADER / 2)

static struct ends frame_after_a_read(void)
{
	int listener = new_socket(SERVER);
	struct ends e;

	/* TCP keeps some of its buffer for overheads. */
	NEED(set_option(listener, SOL_SOCKET, SO_RCVBUF,
			carrier() == TRANSPORT_TCP ? 128 * KIB : 64 * KIB));
	e = connect_ends(listening(listener, 1), limit_buffers(new_socket(CLIENT)));
	NEED(send(e.client, stream, HEADER, 0));
	ENSURE(recv(e.server, NULL, HEADER, MSG_WAITALL | MSG_TRUNC) == HEADER);
	settle();
	return e;
}

static long send_frame_late(int fd)
{
	settle();
	return send(fd, stream, FRAME, 0);
}

static void peek_waits_for_a_frame(void)
{
	struct ends e = frame_after_a_read();
	static unsigned char data[FRAME];

	set_timeout(e.server, SO_RCVTIMEO, 1000);
	job_start(send_frame_late, e.client);
	ENSURE(SEE(recv(e.server, data, FRAME, MSG_PEEK | MSG_WAITALL)) == FRAME);
	SEE(!memcmp(data, stream, FRAME));
}

static void peeks_until_a_frame_is_whole(void)
{
	struct ends e = frame_after_a_read();
	int epoll = edge_watcher(e.server, EPOLLIN);
	static unsigned char data[FRAME];
	long got = 0;

	NEED(send(e.client, stream, FRAME, 0));
	while (got < FRAME && next_edge(epoll))
		got = NEED(recv(e.server, data, FRAME, MSG_PEEK | MSG_DONTWAIT));
	ENSURE(SEE(got) == FRAME);
	SEE(!memcmp(data, stream, FRAME));
}

static void queue_length_in_a_control_message(void)
{
	char data[4], control[64] = {};
	struct iovec part = { data, sizeof(data) };
	struct sockaddr_in from;
	struct msghdr msg = { &from, sizeof(from), &part, 1, control, sizeof(control), 0 };
	struct ends e = new_ends();
	int left;

	NEED(set_option(e.server, IPPROTO_TCP, TCP_INQ, 1));
	NEED(say(e.client, "0123456789"));
	SEE(recvmsg(e.server, &msg, 0));
	SEE(msg.msg_namelen);
	SEE(msg.msg_controllen);
	memcpy(&left, CMSG_DATA((struct cmsghdr *)control), sizeof(left));
	SEE(left);
}

static void splice_leaves_the_socket_usable(void)
{
	struct ends e = new_ends();
	int first[2], second[2];
	char text[8] = "";

	NEED(pipe(first));
	NEED(pipe(second));
	SEE(splice(unblocked(e.server), NULL, first[1], NULL, 8, 0));
	NEED(say(e.client, "headtail"));
	await(e.server, POLLIN);
	SEE(splice(e.server, NULL, first[1], NULL, 4, 0));
	SEE(ask(e.server, SIOCINQ));
	SEE_DATA(e.server);
	SEE(tee(first[0], second[1], 8, SPLICE_F_NONBLOCK));
	close(e.client);
	settle();
	SEE(splice(e.server, NULL, first[1], NULL, 4, 0));
	close(e.server);
	settle();
	SEE(read(first[0], text, sizeof(text)));
	SEE(!strcmp(text, "head"));
}

/* TCP keeps the pages that it is given until they are read, here much later. */
static void splice_on_to_tcp(void)
{
	struct ends in = new_ends();
	int listener = listening(limit_buffers(socket_with(SERVER, API_TCP, AF_INET)), 1);
	int out = socket_with(CLIENT, API_TCP, AF_INET), pipes[2];
	struct job *reader;
	long held;

	NEED(connect_to(out, local_port(listener)));
	reader = job_start(stream_drain_late, NEED(accept(listener, NULL, NULL)));
	job_start(send_and_close, in.client);
	NEED(pipe(pipes));
	while ((held = NEED(splice(in.server, NULL, pipes[1], NULL, PLENTY, 0))))
		while (held)
			held -= NEED(splice(pipes[0], NULL, out, NULL, held, 0));
	close(out);
	SEE(job_end(reader));
}

const struct parity_case recv_cases[] = {
	CASE(recv_flags),
	CASE(waitall),
	CASE(waitall_beyond_the_buffers),
	CASE(recv_interrupted_and_restarted),
	CASE(recv_into_a_bad_buffer),
	CASE(low_water_mark),
	CASE(low_water_mark_out_of_reach),
	CASE(low_water_mark_before_connecting),
	CASE(peek_offset),
	CASE(peek_waits_for_a_frame),
	CASE(peeks_until_a_frame_is_whole),
	CASE(queue_length_in_a_control_message),
	CASE(splice_leaves_the_socket_usable),
	CASE(splice_on_to_tcp),
	{}
};
