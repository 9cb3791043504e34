/* What must hold of Debian's Docker and containerd in a guest, under either cgroup driver. */
#pragma once

#include "support/reports.h"

/* Writes the daemon's settings for "cgroupfs" or "systemd". Call it before the daemon starts. */
void docker_configure(struct fixture *fx, const char *driver);
/* Checks that the daemon has that driver, and makes the image that the checks below run. */
void docker_prepare(struct fixture *fx, const char *driver);

void check_docker_sweeps(struct fixture *fx);
/* `parent` is a cgroup other than the sweep's, as the driver would name it. */
void check_unmeasured_container(struct fixture *fx, const char *parent);
void check_runner_image(struct fixture *fx);
void check_docker_recording(struct fixture *fx);
/* `options` are for `ctr run`. */
void check_containerd_recording(struct fixture *fx, const char *options);
