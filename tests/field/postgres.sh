#!/bin/sh
# Starts PostgreSQL on a Unix socket, loads it with pgbench, and stops it. It refuses to run as root.
set -e
[ "$(id -u)" != 0 ] || exec setpriv --reuid nobody --regid nogroup --clear-groups sh -s <"$0"
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
PGDATA=$(mktemp -d)
export PGDATA PGHOST="$PGDATA" PGDATABASE=postgres
cd "$PGDATA"
initdb --no-sync >/dev/null 2>&1
pg_ctl -s -l log -o "-k $PGDATA -h '' -F" start
pgbench -i -q 2>/dev/null
pgbench -c 2 -t 1000 >/dev/null 2>&1
psql -Atc 'select count(*) from pgbench_history'
pg_ctl -s stop
rm -r "$PGDATA"
