/* Starts a helper process that talks to its parent. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

/*
 * As fork(), but returns a negative errno if it fails. Otherwise, each process gets its own end of
 * a socket of this type, such as SOCK_STREAM, which is closed on exec.
 */
pid_t spawn_with_socket(int type, int *socket, struct error *err);
