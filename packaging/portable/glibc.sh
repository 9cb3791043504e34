# shellcheck shell=bash
# Which glibc the portable build is linked against, and which it needs. Sourced.

# link_flags DIRECTORY: gcc's flags for the glibc that `libraries` has put there, if it has.
link_flags() {
	[ ! -d "$1/glibc" ] || echo "--sysroot=$1/glibc -B$1/glibc/usr/lib64 -L$1/glibc/usr/lib64"
}

# needed_glibc PROGRAM: the latest version among its symbols, as in 2.28.
needed_glibc() {
	objdump -p "$1" | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1
}
