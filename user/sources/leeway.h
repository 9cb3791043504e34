#pragma once

/* How the governor can make a source cost less. */
enum leeway {
	LEEWAY_NONE,
	LEEWAY_SCALES,	    /* it can do any share of its work */
	LEEWAY_SCALES_LAST, /* the same, but verdicts rest on it, so it has the first claim */
	LEEWAY_ALL_OR_NOTHING,
};
