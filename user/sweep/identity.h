/* What must be the same for a sweep to be resumed: its plan, its machine, and its inputs. */
#pragma once

#include "sweep/manifest.h"
#include "sweep/plan.h"

/* Gives an object of `plan`, `environment` and `inputs`. It pulls or builds the image. */
int identity_of(const struct plan *plan, cJSON **identity, struct error *err);
/* It masks the secrets in stored, which version 0.1.0 left there. */
int identity_check(cJSON *stored, const cJSON *now, const char *directory, struct error *err);
