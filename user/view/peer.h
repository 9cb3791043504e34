/* Who is at the other end of a TCP connection on this host. */
#pragma once

#include <stdbool.h>

/* Whether the socket's peer is an IPv4 socket that our own user has made and still holds. */
bool peer_is_own_user(int socket);
