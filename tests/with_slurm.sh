#!/bin/sh
# Runs a command beside a real one-node Slurm, then stops it: tests/with_slurm.sh COMMAND...
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
# Everything runs in new network, mount and process namespaces, so nothing listens on the machine's own
# addresses, /etc/slurm is not touched, and no daemon can outlive the script.
set -eu

if [ "${1:-}" != --inside ]; then
    exec unshare --net --mount --pid --mount-proc --fork --kill-child sh "$0" --inside "$@"
fi
shift

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # Without a second address, Slurm can't resolve 127.0.0.1.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
mkdir "$scratch/state" "$scratch/spool"
mount -t tmpfs none /etc/slurm # The plugin drops SLURM_CONF before it calls srun.

cat >/etc/slurm/slurm.conf <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$scratch/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmdParameters=config_overrides
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000
PartitionName=main Nodes=ALL Default=YES State=UP
EOF

wait_for() {
    for _ in $(seq 60); do
        "$@" && return
        sleep 0.5
    done
    cat "$scratch"/*.log >&2
    exit 1
}
node_is_idle() { sinfo --noheader --format=%t 2>/dev/null | grep -qx idle; }

mungekey --create --keyfile="$scratch/key"
munged --foreground --key-file="$scratch/key" --socket="$scratch/munge.sock" \
    --pid-file="$scratch/munge.pid" --seed-file="$scratch/seed" >"$scratch/munge.log" 2>&1 &
wait_for test -S "$scratch/munge.sock"
slurmctld -D >"$scratch/slurmctld.log" 2>&1 &
slurmd -D -N localhost >"$scratch/slurmd.log" 2>&1 &
wait_for node_is_idle

"$@"
