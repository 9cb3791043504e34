/* The operators of an image, and their sites. It touches only the image, so any thread can do it.
 */
#pragma once

#include "runtimes/framework.h"

struct sighting {
	const struct framework *framework;
	struct operator_function function; /* with names of its own */
	struct placed_function placed;	   /* empty until it is asked for */
};

typedef vec(struct sighting) sighting_vec;

sighting_vec survey_image(struct image *image);
const struct placed_function *sighting_place(struct sighting *sighting, struct image *image,
					     bool may_use_hook_zone);
void survey_cleanup(sighting_vec *sightings);
