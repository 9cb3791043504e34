/* Checks of layers and boxed calls that tests of several models and versions of PyTorch share. */
#pragma once

#include "support/reports.h"

/*
 * Holds a report of tests/workloads/ml/layers.py against what that wrote: each layer's name, class
 * and parameters, and the shares that its hooks measured.
 */
void check_layers(struct fixture *fx, const cJSON *report);
/* Records the training of its small model with --ops exact, and checks each layer's FLOPs too. */
void check_training(struct fixture *fx, const char *python);
/* Holds the counts of tests/workloads/ml/boxed.py against torch.profiler's. Returns the report. */
const cJSON *check_boxed_counts(struct fixture *fx, const char *python);
