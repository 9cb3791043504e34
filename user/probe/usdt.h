/* USDT sites: the nops that a program has for tracers, which its notes describe. */
#pragma once

#include "probe/uprobe.h"
#include "sites.h"
#include "stacks/elf/image.h"

struct usdt_site {
	char name[32];			 /* cut short if need be */
	struct probe_point point;	 /* without a cookie */
	bool has_argument;		 /* one that we can read */
	struct marker_argument argument; /* the first */
};

typedef vec(struct usdt_site) usdt_site_vec;

/* The provider's sites that are safe to probe. */
usdt_site_vec usdt_find(const struct image *image, const char *provider);
