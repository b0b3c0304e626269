"""A real Slurm of one node on loopback, with everything of its own in one folder. It needs root."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MinJobAge=43200
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=64000
PartitionName=all Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
PreemptType=preempt/partition_prio
PreemptMode={preempt_mode}
"""


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return listening.getsockname()[1]


def until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


@contextmanager
def cluster(folder, preempt_mode="CANCEL"):
    """Yields the environment variables that lead Slurm's commands to it."""
    host, ports = socket.gethostname().partition(".")[0], [_free_port(), _free_port()]
    (folder / "slurm.conf").write_text(
        CONFIG.format(host=host, ports=ports, folder=folder, cpus=os.cpu_count(), preempt_mode=preempt_mode)
    )
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    # The plugin takes SLURM_CONF away from its srun, which would then look for a controller in the DNS.
    # The workflow puts it back. If that fails, so does this srun.
    (folder / "bin").mkdir()
    (folder / "bin/srun").write_text(f'#!/bin/sh\n[ -n "$SLURM_CONF" ] && exec {shutil.which("srun")} "$@"\n')
    (folder / "bin/srun").chmod(0o755)
    variables = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{folder}/bin:{os.environ['PATH']}"}
    files = [
        f"--{option}={folder}/munge.{name}"
        for option, name in (
            ("socket", "socket"),
            ("key-file", "key"),
            ("pid-file", "pid"),
            ("seed-file", "seed"),
        )
    ]

    def ask(*command):
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stdout

    with ExitStack() as running:
        for command in (["munged", "--foreground", "--force", *files], ["slurmctld", "-D"], ["slurmd", "-D"]):
            log = running.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = running.enter_context(
                subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
            )
            running.callback(daemon.terminate)
            until((folder / "munge.socket").exists, 10)
        running.callback(ask, "scancel", "--partition=all")
        until(lambda: "idle" in ask("sinfo"), 60)
        yield variables, ask
