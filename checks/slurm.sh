#!/usr/bin/env bash
# Runs the smoke grid through a private one-node Slurm on loopback, cancels a training job and
# checks that its retry resumes. Then runs a job through each of the other two cluster profiles.
# Needs root, `make setup`, and Debian's slurm-wlm and munge.
set -euo pipefail

PATH="$(cd "$(dirname "$0")/.." && pwd)/.venv/bin:$PATH"
root=$(mktemp -d)
daemons=()
finish() {
    scancel --user root || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$root"
}
trap finish EXIT
chmod 755 "$root"
cd "$root"

mungekey --create --keyfile munge.key
munged --foreground --force --key-file "$root/munge.key" --socket "$root/munge.socket" \
    --pid-file "$root/munge.pid" --seed-file "$root/munge.seed" 2>munge.log &
daemons+=($!)

export SLURM_CONF=$root/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=16817
SlurmdPort=16818
AuthInfo=socket=$root/munge.socket
SlurmUser=root
StateSaveLocation=$root/state
SlurmdSpoolDir=$root/spool
SlurmctldPidFile=$root/slurmctld.pid
SlurmdPidFile=$root/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MinJobAge=600
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000 Gres=gpu:1
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF
# The executor clears SLURM_* variables, and this Slurm's settings are not in /etc.
mkdir bin
for program in sacct sacctmgr sbatch scancel scontrol sinfo squeue srun; do
    printf '#!/bin/sh\nSLURM_CONF=%q exec %q "$@"\n' "$SLURM_CONF" "$(command -v $program)" >bin/$program
    chmod +x bin/$program
done
PATH=$root/bin:$PATH
# A stand-in, so that the GPU profile's request can be scheduled.
echo "Name=gpu File=/dev/null" >gres.conf
sleep 1
slurmctld -D >slurmctld.log 2>&1 &
daemons+=($!)
slurmd -D -N localhost >slurmd.log 2>&1 &
daemons+=($!)

wait_for() {
    for _ in $(seq 600); do
        eval "$1" && return
        sleep 0.5
    done
    echo "timed out waiting for: $1" >&2
    tail ./*.log "$root"/*.log >&2
    exit 1
}
wait_for "sinfo --noheader 2>/dev/null | grep -q idle"

crlmaze init copy
cd copy
smoke=(--configfile config/smoke.yaml --config checkpoint_seconds=1
    'override={updates: 80}')
# This Slurm keeps no accounts, so jobs are followed with squeue.
polling=(--slurm-status-command squeue --slurm-init-seconds-before-status-checks 3 --slurm-no-account)
run=results/smoke/runs/texture/unsup/seed0

snakemake --profile workflow/profiles/slurm "${polling[@]}" "${smoke[@]}" >snakemake.log 2>&1 &
workflow=$!
daemons+=($workflow)
wait_for "[ -e $run/checkpoint.pt ]"
scancel "$(squeue --noheader --format '%i %k' | awk '/train.*unsup/ {print $1}')"
wait $workflow || { tail -40 snakemake.log; exit 1; }
squeue --states all --format '%i %T %m %l %k'
grep "Resuming after update" results/smoke/logs/train/texture/unsup/seed0.log
test -s results/smoke/tables/table2.md

# The same run, uninterrupted, through the other profiles.
snakemake results/generic/runs/texture/unsup/seed0/matrix.csv --profile workflow/profiles/generic \
    --cluster-generic-submit-cmd 'sbatch --parsable -c {threads} --mem {resources.mem_mb} -t {resources.runtime}' \
    "${smoke[@]}" results_dir=results/generic >generic.log 2>&1 || { tail -40 generic.log; exit 1; }
for file in log.csv episodes.csv matrix.csv; do
    cmp $run/$file results/generic/runs/texture/unsup/seed0/$file
done
snakemake results/gpu/runs/texture/naive/seed0/matrix.csv --profile workflow/profiles/slurm-gpu \
    "${polling[@]}" "${smoke[@]}" results_dir=results/gpu >gpu.log 2>&1 || { tail -40 gpu.log; exit 1; }
squeue --states all --Format tres-per-job:20,numcpus:4,comment:60 | grep 'gpu.*train'

echo "The cancelled job resumed, and its results equal an uninterrupted run's."
