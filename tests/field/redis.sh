#!/bin/sh
# Starts redis on a Unix socket, loads it, and stops it.
set -e
redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.01; done
redis-benchmark -s redis.sock -t set,get -r 1000 -n 60000 >/dev/null
echo "result $(redis-cli -s redis.sock dbsize)"
redis-cli -s redis.sock shutdown
wait
