/*
 * A small process that attaches uprobes, holds their links, and removes them when the recorder's
 * end of its socket closes. A task killed while it attaches or detaches can leave breakpoints in
 * the target for good, so the recorder, which people do kill, never does either.
 */
#pragma once

#include <bpf/libbpf.h>

#include "host/features.h"
#include "probe/uprobe.h"

struct keeper {
	pid_t pid;
	int socket;
	bool has_uprobe_multi;
	int base_cookies;     /* without uprobe_multi, the map of bpf/cookie.h; else -1 */
	struct error failure; /* why it can attach nothing; empty if it can */
};

/* Forks, so call it before there are threads. */
int keeper_start(struct keeper *keeper, const struct features *features, struct error *err);

/* Call it before loading an object whose programs the keeper is to attach. */
int keeper_prepare_object(const struct keeper *keeper, struct bpf_object *object);

/* Returns a positive id for the link, or a negative errno. */
int keeper_attach(struct keeper *keeper, const struct uprobe_request *request);

/* Returns at once; the probes go a little later. Ids below 1 are ignored. */
void keeper_detach(struct keeper *keeper, int link);

/* Waits until the probes of every link that was detached are gone. That can take 0.1 s. */
void keeper_finish_detaching(struct keeper *keeper);

/* If the keeper has died, so has every link. Ask only before keeper_dismiss(). */
bool keeper_has_died(const struct keeper *keeper);

/* Has every probe removed, without waiting for it. */
void keeper_dismiss(struct keeper *keeper);

/* After keeper_dismiss(), waits until every probe is gone, or for that long. */
void keeper_await_exit(const struct keeper *keeper, int timeout_ms);

/* Dismisses the keeper, and waits until every probe is gone. */
void keeper_cleanup(struct keeper *keeper);
