/* USDT sites: the nops that a program has for tracers, which its notes describe. */
#pragma once

#include "probe/uprobe.h"
#include "sites.h"
#include "stacks/elf/image.h"

struct usdt_site {
	const char *name;
	struct probe_point point;	 /* without a cookie */
	bool has_argument;		 /* one that we can read */
	struct marker_argument argument; /* the first */
};

typedef void usdt_visitor(void *context, const struct usdt_site *site);

/* Visits the provider's sites that are safe to probe. */
void usdt_each(const struct image *image, const char *provider, usdt_visitor *visit, void *context);
