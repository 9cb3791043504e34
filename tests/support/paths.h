/* Questions that tests ask of a report's critical path. */
#pragma once

#include "support/reports.h"

/* The parts of that kind. */
double path_time_in(const cJSON *report, const char *kind);
/* The parts of any kind whose line is in that function, or in one that is nested in it. */
double path_time_at(const cJSON *report, const char *function);

void assert_path_adds_up(const cJSON *report);

/* As shares of what the last command printed as elapsed=, that is within 5 points of planted=. */
void assert_planted(const struct fixture *fx, const cJSON *report, double path_ns);
