/* What must be the same for a sweep to be resumed: its plan, its machine, and its inputs. */
#pragma once

#include "sweep/manifest.h"
#include "sweep/plan.h"

/* Gives an object of `plan`, `environment` and `inputs`. It pulls or builds the image. */
int identity_of(const struct plan *plan, cJSON **identity, struct error *err);
int identity_check(const cJSON *stored, const cJSON *now, const char *directory, struct error *err);
