# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # it shares variables with the other libraries
# For the tests that run smc_stall. They source lib_cases.sh first.

STALLER=$here/test_modules/smc_staller.ko
SEED=$SMC_SEED
# Fewer would mean that net/smc now calls functions that the staller does not know.
least_steps=30

# In seconds. The first two are shorter than any time-out. The rest lie between and
# beyond those of CLC (1, 6, 12), LLC (2, 4, 5), a send slot (10) and a close (10, 30).
BRIEF=0.01,0.6
HANDSHAKE_TIMES=$BRIEF,1.5,2.5,3.5,4.5,5.5,7,7,9,13
CLOSE_TIMES=$BRIEF,2.5,7,9,11,28,45

# pick WORD...: sets $picked to one of them.
pick()
{
	roll $#
	shift "$rolled"
	picked=$1
}

# stalls_begin CASE: the case draws the same with and without those before it.
stalls_begin()
{
	SMC_SEED=$((0x$(echo "$1 $SEED" | md5sum | cut -c-7)))
	log_expected="$LOG_FAULTY|$PEER_WENT_FIRST|dropped (parallel|unexpected) LLC msg"
	log_expected="$log_expected|smc_staller: (loading out-of-tree|module verification)"
	if [ ! -d /sys/module/smc_staller ]; then
		[ -d /sys/kernel/debug/kprobes ] || mount -t debugfs none /sys/kernel/debug
		insmod "$STALLER"
	fi
}

# at_each_message ENDS: for this case, the steps are the sends and receives of CLC, and
# none is left out. Each end on this host sends or receives all three messages.
at_each_message()
{
	set_for_case /sys/module/smc_staller/parameters/clc_only 1
	SMC_SCALE=1
	least_steps=$((3 * $1))
}

case_unload()
{
	[ ! -d /sys/module/smc_staller ] || rmmod smc_staller
}

# run_stall ROLE ADDR "CONTACTS" "SHAPES" STALLS [OPTION...]: with one contact and one shape.
run_stall()
{
	# shellcheck disable=SC2086 # they are words
	pick $3
	contact=$picked
	# shellcheck disable=SC2086
	pick $4
	roll 2
	drawn="$1 $2 --contact $contact --shape $picked --stalls $5"
	drawn="$drawn --nonblocking ${nonblocking:-$rolled}"
	shift 5
	echo "SMC_SEED=$SEED: ${drawn#* * }"
	# shellcheck disable=SC2086
	smc_stall $drawn "$@" --seed "$SEED" --every "$SMC_SCALE" --least "$least_steps" \
		${SMC_STEP:+--step "$SMC_STEP"} ${SMC_STALLS:+--stalls "$SMC_STALLS"} \
		${SMC_VERBOSE:+--verbose}
}

# run_stall_cases "ALL NAMES" [CHOSEN NAMES...]
run_stall_cases()
{
	[ -e "$STALLER" ] || skip_all "needs $STALLER"
	command -v tc >/dev/null || skip_all "needs tc"
	run_cases "$@"
}
