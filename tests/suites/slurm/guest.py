#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The hooks as they are installed, under a controller and two nodes that share this kernel."""

import contextlib
import glob
import os
import re
import shutil
import subprocess
import sys
import time

from lib import ktap, lab, snap
from lib.ktap import case, defer, equal, holds, wait_for

PACKAGES, INSTALLED = sys.argv.pop(1), sys.argv.pop(1)
HOOKS = "/usr/local/libexec/rdmadiag"
FOLDER = "/var/spool/rdmadiag"
SETTINGS = "/etc/default/rdmadiag"
TOP = os.path.dirname(os.environ["PYTHONPATH"])
NODES = ("n1", "n2")
CONFIGURATION = """
ClusterName=lab
SlurmctldHost=lab(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
MpiDefault=none
ProctrackType=proctrack/cgroup
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm/%n
SlurmdPidFile=/run/slurm/%n.pid
SlurmdLogFile=/run/slurm/%n.log
SlurmctldLogFile=/run/slurm/controller.log
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
NodeName=n1 NodeHostname=lab NodeAddr=127.0.0.1 Port=17001
NodeName=n2 NodeHostname=lab NodeAddr=127.0.0.1 Port=17002
PartitionName=all Nodes=ALL Default=YES
"""


def from_manual(pattern):
    lines = re.findall(
        rf"^ +({pattern})$", lab.read(f"{TOP}/Documentation/slurm.rst"), re.MULTILINE
    )
    assert lines, pattern
    return "\n".join(lines) + "\n"


def epilog_runs():
    for path in glob.glob("/proc/[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if lab.read(path) == "slurm-epilog\n":
                return True
    return False


def states():
    # Under emulation sinfo costs too much to be asked all the while.
    while epilog_runs():
        time.sleep(1)
    time.sleep(1)
    return lab.attempt("sinfo --noheader --Node --format %T").stdout.split()


def wait_until_idle():
    try:
        wait_for(lambda: states() == ["idle"] * len(NODES), 240)
    except AssertionError:
        ktap.note(lab.run(["tail", *glob.glob("/run/slurm/*.log")]))
        raise


@contextlib.contextmanager
def slurm():
    for folder in ("bin", "sbin", "lib/x86_64-linux-gnu"):
        for path in glob.glob(f"{PACKAGES}/usr/{folder}/*"):
            with contextlib.suppress(FileExistsError):
                os.symlink(path, path.removeprefix(PACKAGES))
    for name in ("slurmctld", "slurmd", "slurmstepd"):
        os.symlink(f"{name}-wlm", f"/usr/sbin/{name}")
    shutil.copytree(INSTALLED + HOOKS, HOOKS)
    for folder in (
        "/etc/slurm",
        "/etc/munge",
        "/run/slurm",
        "/run/munge",
        "/sys/fs/cgroup/system.slice",
    ):
        os.makedirs(folder, exist_ok=True)
    hooks = from_manual("(?:Pro|Epi)log=.*").replace("/usr/libexec/rdmadiag", HOOKS)
    lab.write("/etc/slurm/slurm.conf", CONFIGURATION + hooks)
    lab.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\n")
    lab.run("mungekey --create")
    lab.run("munged --force --syslog --seed-file /run/munge/seed")
    for command in ("slurmctld", *(f"slurmd -N {node}" for node in NODES)):
        subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
    wait_until_idle()
    yield


def run_job(nodes, script):
    """Run a task on each node, wait for the epilogs, and return the job's ID."""
    output = lab.run(
        ["srun", f"--nodes={nodes}", "sh", "-c", f"echo $SLURM_JOB_ID; {script} >/dev/null"]
    )
    wait_until_idle()
    return output.split()[0]


def configure(**settings):
    lab.write(SETTINGS, "".join(f"{name}={value}\n" for name, value in settings.items()))
    defer(lab.write, SETTINGS, "")


def hook(name, job, status=0):
    """Call a hook as slurmd does, and return the seconds that it took."""
    start = time.monotonic()
    names = {"SLURM_JOB_ID": str(job), "SLURMD_NODENAME": "n1", "SLURM_JOB_NODELIST": "n[1-2]"}
    equal(lab.run(f"{HOOKS}/slurm-{name}", status, env=names), "")
    return time.monotonic() - start


def left(folder):
    paths = glob.glob("**", root_dir=folder, recursive=True, include_hidden=True)
    return sorted(path for path in paths if os.path.isfile(f"{folder}/{path}"))


def stand_in(path, script):
    lab.write("/tmp/stand-in", f"#!/bin/sh\n{script}\n")
    os.chmod("/tmp/stand-in", 0o755)
    lab.run(f"mount --bind /tmp/stand-in {path}")
    defer(lab.run, f"umount --lazy {path}")


@case
def a_job_with_findings_leaves_a_bundle_of_each_node_and_the_next_job_none():
    assert not os.path.exists("/proc/driver/ib_qpsnap")
    configure(JOB_TIMEOUT=200)
    fault = shutil.which("rdma-fault")
    job = run_job(2, f'[ "$SLURM_PROCID" = 1 ] || {fault} bad-lkey')
    equal(len(snap.records(f"--job {job}")), 1)
    equal(left(FOLDER), [f"{job}/{node}.tar.gz" for node in NODES])
    equal(os.stat(f"{FOLDER}/{job}/n1.tar.gz").st_mode & 0o777, 0o600)
    explanation = lab.rdmadiag(f"explain {FOLDER}/{job}", 1)
    holds(explanation["culprits"][0], host="lab", reason="lkey_unknown")

    run_job(1, "true")
    equal(os.listdir(FOLDER), [job])


@case
def a_node_without_findings_joins_in_and_removes_only_its_own_oldest_bundles():
    configure(JOB_FOLDER="/tmp/jobs", JOB_MAX_MIB=1, JOB_WAIT=0)
    for age, name in enumerate(("9/n1", "10/n1", "10/n2", "11/n1")):
        path = f"/tmp/jobs/{name}.tar.gz"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        lab.write(path, "x" * 600_000)
        os.utime(path, (1000 - age, 1000 - age))
    os.mkdir("/tmp/jobs/900")
    stand_in("/usr/local/bin/rdmadiag", '[ "$1" = explain ] || echo bundle')
    hook("epilog", 900)
    equal(left("/tmp/jobs"), ["10/n2.tar.gz", "9/n1.tar.gz", "900/n1.tar.gz"])
    equal(sorted(os.listdir("/tmp/jobs")), ["10", "9", "900"])


@case
def the_epilog_succeeds_in_time_whatever_goes_wrong():
    stand_in("/usr/local/bin/rdmadiag", '[ "$1" = explain ] && exit 1; . /tmp/report')
    for folder, seconds, report in (
        ("/proc/none", 90, "echo bundle"),
        ("/tmp/large", 90, "exec head -c 2M /dev/zero"),
        ("/tmp/stuck", 4, "trap '' TERM; sleep 600"),
    ):
        configure(JOB_FOLDER=folder, JOB_MAX_MIB=1, JOB_TIMEOUT=seconds, JOB_WAIT="'(")
        lab.write("/tmp/report", report)
        assert hook("epilog", 901) < seconds + 26
        equal(left(f"{folder}/901"), [])
    equal(left("/tmp/large"), [])


@case
def the_prolog_fails_only_if_asked_to():
    lab.unload("sdpprf")
    stand_in("/usr/bin/kmod", "exit 1")
    hook("prolog", 902)
    configure(JOB_STRICT='"yes"')
    hook("prolog", 902, status=1)


@case
def the_manuals_line_of_pdsh():
    # Only ssh is replaced: node01 is this host, and node02 is down.
    os.remove("/usr/bin/ssh")
    lab.write("/usr/bin/ssh", '#!/bin/sh\n[ "$1" = root@node01 ] || exit 255\nexec $2\n')
    os.chmod("/usr/bin/ssh", 0o755)
    os.mkdir("/tmp/case")
    lab.run(["sh", "-c", from_manual("pdsh .*").replace("[01-16]", "[01-02]")], cwd="/tmp/case")
    explanation = lab.rdmadiag("explain /tmp/case", 2)
    equal([host["files"] for host in explanation["hosts"]], [["/tmp/case/node01.tar.gz"]])
    equal(explanation["refused"], ["/tmp/case/node02.tar.gz: it is empty"])


ktap.main(slurm())
