/*
 * Finds where to see a call begin. The first instructions of a function are often closed to probes,
 * so each path from there gets a site of its own, where the arguments can still be found.
 */
#pragma once

#include "arch/x86_64/body.h"

struct entry_site {
	uint32_t insn;
	struct frame_places places;
};

typedef vec(struct entry_site) entry_site_vec;

/* Also sets is_before_entry in the instructions. Returns false if some path can have no site. */
bool entry_sites_find(struct body *body, entry_site_vec *sites);
