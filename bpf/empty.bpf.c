/* Hooks the recorder's test functions, to time a probe. It keeps a cookie, and sends nothing. */
#include "cookie.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile bool has_uprobe_multi = false;
const volatile __u32 recorder_pid = 0;

__u64 last_cookie;

SEC("uprobe")
int on_hit(void *context)
{
	if (has_uprobe_multi)
		last_cookie = bpf_get_attach_cookie(context);
	else
		trace_event_cookie(context, recorder_pid, &last_cookie);
	return 0;
}
