# Snakemake applies this profile by itself, over any --profile.

# One failed run leaves the others going.
keep-going: true
show-failed-logs: true

# Each run's records say whether it is whole and current (see crlmaze/grid/receipts.py), and its locks
# end with their process. So nothing needs unlocking or cleaning up after a crash.
rerun-triggers: mtime
ignore-incomplete: true
nolock: true

# Follows the jobs' priorities, and needs no solver.
scheduler: greedy
