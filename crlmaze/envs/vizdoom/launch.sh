#!/bin/sh
# Starts the engine in its scratch folder, where its litter does no harm, and notes its process
# id and instance id so that the watchdog and the janitor can find it.
cd "${0%/*}" || exit
for argument; do
    [ "$previous" = +viz_instance_id ] && echo $$ "$argument" >"$0.pid"
    previous=$argument
done
exec ./vizdoom "$@" >/dev/null 2>&1
