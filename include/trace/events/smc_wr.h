/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM smc_wr

#if !defined(_TRACE_SMC_WR_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_SMC_WR_H

#include <linux/tracepoint.h>

TRACE_EVENT(smc_wr_post,
	    TP_PROTO(u32 qpn, u32 requests, bool send),
	    TP_ARGS(qpn, requests, send),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u32, requests)
			     __field(bool, send)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->requests = requests;
			   __entry->send = send;),
	    TP_printk("qpn=%u requests=%u send=%d",
		      __entry->qpn, __entry->requests, __entry->send)
);

TRACE_EVENT(smc_wr_completion,
	    TP_PROTO(u32 qpn, bool send, u32 status, u32 len),
	    TP_ARGS(qpn, send, status, len),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u32, status)
			     __field(u32, len)
			     __field(bool, send)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->status = status;
			   __entry->len = len;
			   __entry->send = send;),
	    TP_printk("qpn=%u send=%d status=%u len=%u",
		      __entry->qpn, __entry->send, __entry->status, __entry->len)
);

TRACE_EVENT(smc_wr_slot_wait,
	    TP_PROTO(u32 qpn, u64 usecs, int result),
	    TP_ARGS(qpn, usecs, result),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(int, result)
			     __field(u64, usecs)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->result = result;
			   __entry->usecs = usecs;),
	    TP_printk("qpn=%u usecs=%llu result=%d",
		      __entry->qpn, __entry->usecs, __entry->result)
);

TRACE_EVENT(smc_wr_poll,
	    TP_PROTO(u32 qpn, u32 completions),
	    TP_ARGS(qpn, completions),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u32, completions)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->completions = completions;),
	    TP_printk("qpn=%u completions=%u", __entry->qpn, __entry->completions)
);

TRACE_EVENT(smc_wr_link_error,
	    TP_PROTO(u32 qpn, const char *cause),
	    TP_ARGS(qpn, cause),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __string(cause, cause)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __assign_str(cause);),
	    TP_printk("qpn=%u cause=%s", __entry->qpn, __get_str(cause))
);

#endif /* _TRACE_SMC_WR_H */

#include <trace/define_trace.h>
