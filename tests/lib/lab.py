# SPDX-License-Identifier: GPL-2.0
"""Commands, modules and devices, in the lab or on a test kernel of one's own."""

import contextlib
import functools
import json
import os
import shlex
import subprocess

from lib.ktap import PATIENCE, LeftOut, defer, wait_for

TESTS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# What is not installed is taken from here.
BUILD = os.environ.get("RDMADIAG_BUILD", os.path.join(TESTS, "..", "build"))
os.environ["PATH"] += f":{BUILD}"

SIW_ADDRESS = "198.51.100.1"


def attempt(command, **options):
    """Run a command line, without a shell, whatever comes of it."""
    argv = shlex.split(command) if isinstance(command, str) else command
    if "timeout" in options:
        options["timeout"] *= PATIENCE
    return subprocess.run(argv, capture_output=True, text=True, check=False, **options)


def run(command, status=0, **options):
    """Run a command line, check its exit status and return its output."""
    result = attempt(command, **options)
    assert result.returncode == status, f"{result}"
    return result.stdout


def start(command, **options):
    """Start a command with pipes, and kill it when the case ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(shlex.split(command), text=True, **(pipes | options))
    defer(process.wait)
    defer(process.kill)
    return process


def rdmadiag(arguments, status=0):
    """Run the tool and return its JSON."""
    return json.loads(run(f"rdmadiag {arguments} --json", status))


def bare_report(path):
    """Collect a bundle without the fabric's tools, which wait long for a subnet manager."""
    run(f"unshare --mount sh -c 'mount -t tmpfs none /usr/sbin && rdmadiag report -o {path}'")
    defer(os.remove, path)


def read(path):
    with open(path) as file:
        return file.read()


def write(path, text):
    with open(path, "w") as file:
        file.write(text)


def fields(line):
    """Return the key=value pairs of a line, with numbers as numbers."""
    pairs = (word.split("=", 1) for word in shlex.split(line) if "=" in word)
    return {key: int(value) if value.isdigit() else value for key, value in pairs}


@functools.cache
def _built_in_modules():
    with contextlib.suppress(FileNotFoundError):
        paths = read(f"/lib/modules/{os.uname().release}/modules.builtin").split()
        return {os.path.basename(path).removesuffix(".ko").replace("-", "_") for path in paths}
    return set()


def built_in(module):
    return module in _built_in_modules()


def load(module, parameters=""):
    if parameters and built_in(module):
        raise LeftOut(f"{module} is built in, and cannot be loaded with {parameters}")
    if attempt(f"modprobe {module} {parameters}").returncode != 0:
        run(f"insmod {BUILD}/{module}.ko {parameters}")


def need_module(module):
    if built_in(module):
        raise LeftOut(f"{module} is built in, and cannot be unloaded")


def is_loaded(module):
    return os.path.exists(f"/sys/module/{module}")


def unload(module):
    need_module(module)
    if is_loaded(module):
        run(f"rmmod {module}")


@contextlib.contextmanager
def loaded(module, parameters=""):
    load(module, parameters)
    try:
        yield
    finally:
        if not built_in(module):
            unload(module)


@contextlib.contextmanager
def reloaded(module, parameters):
    """Load a module with other parameters for a while."""
    unload(module)
    try:
        with loaded(module, parameters):
            yield
    finally:
        load(module)


def network_up():
    run(f"{TESTS}/fixtures/lab-net.sh")


def network_down():
    run(f"{TESTS}/fixtures/lab-net.sh down")


@contextlib.contextmanager
def network():
    """rxe0 and rxe1, left as they were found."""
    existed = os.path.exists("/sys/class/infiniband/rxe0")
    network_up()
    try:
        yield
    finally:
        (network_up if existed else network_down)()


@contextlib.contextmanager
def no_network():
    """No rxe0 and rxe1 for a while."""
    with network():
        network_down()
        yield


def link_cutter(link):
    """Return a way to lose all that a link sends, until the case ends.

    Call this before the traffic starts: adding a qdisc refuses sends, which is fatal on rxe.
    """
    run(f"tc qdisc add dev {link} root netem loss 0%")
    defer(run, f"tc qdisc delete dev {link} root")
    return lambda: run(f"tc qdisc change dev {link} root netem loss 100%")


def cutter():
    """Likewise for the path from rxe0 to rxe1, where neither end then misses the other's ARP."""
    ends = [("ip", "veth0", "192.0.2.1"), ("ip -netns peer", "veth1", "192.0.2.2")]
    for (ip, link, _), (far_ip, far_link, address) in zip(ends, reversed(ends), strict=True):
        mac = json.loads(run(f"{far_ip} -j link show {far_link}"))[0]["address"]
        run(f"{ip} neighbour replace {address} lladdr {mac} dev {link}")
        defer(run, f"{ip} neighbour delete {address} dev {link}")
    return link_cutter("veth0")


def renew_network():
    """Replace both devices when the case ends: a link that goes down takes QP1 with it."""
    defer(network_up)
    defer(network_down)


@contextlib.contextmanager
def siw():
    """siw0, at SIW_ADDRESS."""
    with loaded("siw"):
        run("ip link add siwnet type dummy")
        try:
            run(f"ip address add {SIW_ADDRESS}/24 dev siwnet")
            run("ip link set siwnet up")
            run("rdma link add siw0 type siw netdev siwnet")
            yield
            run("rdma link delete siw0")
        finally:
            run("ip link delete siwnet")


def testdev(command):
    """Give ib_testdev a command (see fixtures/testdev/control.c) and return its result."""
    control = os.open("/sys/kernel/debug/ib_testdev/control", os.O_RDWR)
    try:
        os.write(control, command.encode())
        return int(os.read(control, 64) or 0)
    finally:
        os.close(control)


def fault(arguments):
    """Run a case of rdma-fault to its end, and return what it saw."""
    seen = json.loads(run(f"rdma-fault {arguments}"))
    assert seen["settled"], seen
    return seen


def hold(arguments):
    """Start a case of rdma-fault. Return the process, which keeps its QPs, and what it saw."""
    process = start(f"rdma-fault --hold {arguments}")
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return process, json.loads(line)


def release(process):
    """Let a held rdma-fault end, and return what it saw by then."""
    output, errors = process.communicate("")
    assert process.returncode == 0, errors
    return json.loads(output)


def rping(port):
    """Connect from rxe0 to a server on rxe1, exchange one ping and disconnect."""
    server = start(f"ip netns exec peer rping -s -a 192.0.2.2 -p {port} -C 1")
    wait_for(lambda: "LISTEN" in run("ip netns exec peer rdma resource show cm_id"))
    run(f"rping -c -a 192.0.2.2 -p {port} -C 1", timeout=30)
    server.wait(30)
