# SPDX-License-Identifier: GPL-2.0
#
# Judges the Rust layer's counters after traffic. Input: what "smc_ctl wr devices"
# said before, the word "now", and what it says now. The variable "scope" is one of:
#   local   both ends are on this machine, and nothing went wrong
#   peer    one end is, and nothing went wrong
#   faulty  a link was taken away, so verbs and requests may have failed

function expect(holds, complaint)
{
	if (!holds) {
		print complaint
		failed = 1
	}
}

function at_most(name, limit, limit_name)
{
	expect(now[name] <= limit, name " " now[name] " exceeds " limit_name " " limit)
}

$0 == "now" { is_now = 1 }

{
	for (i = 1; i <= NF; i++) {
		split($i, word, "=")
		if (is_now)
			now[word[1]] += word[2]
		else
			before[word[1]] += word[2]
	}
}

END {
	count = split("send_requests write_requests send_doorbells send_completions " \
		      "recv_completions polls arms interrupts", names)
	for (i = 1; i <= count; i++)
		expect(now[names[i]] > before[names[i]], names[i] " did not move")

	count = split("reg_requests recv_requests recv_doorbells", names)
	for (i = 1; i <= count; i++)
		expect(now[names[i]] > 0, names[i] " is 0")

	posted = now["send_requests"] + now["write_requests"] + now["reg_requests"]
	at_most("send_doorbells", posted, "the requests posted")
	at_most("send_completions", posted, "the requests posted")
	at_most("recv_doorbells", now["recv_requests"], "recv_requests")
	at_most("recv_completions", now["recv_requests"], "recv_requests")

	count = split("rx_unknown_type rx_bad_length rx_overwritten stray_completions" \
		      " slot_timeouts" \
		      (scope == "faulty" ? "" : " post_errors poll_errors"), names)
	for (i = 1; i <= count; i++) {
		expect(names[i] in now, names[i] " is missing")
		expect(!now[names[i]], names[i] " is " now[names[i]])
	}

	for (name in now)
		if (name ~ /^error_/ && scope != "faulty")
			expect(0, name " is " now[name])

	if (scope == "local")
		expect(now["send_requests"] == now["recv_completions"],
		       now["send_requests"] " messages sent, " now["recv_completions"] " received")
	exit failed
}
