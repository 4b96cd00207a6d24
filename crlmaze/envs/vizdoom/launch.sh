#!/bin/sh
# Starts the engine in its scratch folder, or it would leave files in the user's working directory.
# Writes down its process id and instance id, which the watchdog and the janitor find it by, and
# keeps its error messages for the case that it cannot start.
cd "${0%/*}" || exit
for argument; do
    [ "$previous" = +viz_instance_id ] && echo $$ "$argument" >"$0.pid"
    previous=$argument
done
exec ./vizdoom "$@" >/dev/null 2>"$0.log"
