# shellcheck shell=bash
# Where the scripts keep what they download. Sourced.
export OPSCOPE_CACHE=${OPSCOPE_CACHE:-/var/cache/opscope}
