#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Each allocation and registration of each module's start-up fails in turn."""

import collections
import errno
import itertools
import re

from lib import ktap, lab, modules
from lib.ktap import case, cases, equal

REFUSER = "rdmadiag_refuse"
PARAMETERS = f"/sys/module/{REFUSER}/parameters"
RETURN_NULL = [
    "rust_helper_krealloc_node_align",
    "rust_helper_kvrealloc_node_align",
    "rust_helper_vrealloc_node_align",
    "vmalloc_node_noprof",
    "alloc_workqueue_noprof",
    "__alloc_skb",
    "proc_create_data",
]
RETURN_ERROR = [
    "atomic_notifier_chain_register",
    "register_kprobe",
    "register_kretprobe",
    "register_module_notifier",
    "register_netdevice_notifier",
    "register_tracepoint_module_notifier",
    "tracepoint_probe_register",
    "ib_register_client",
    "ib_register_mad_agent",
    "__ib_alloc_pd",
    "__ib_alloc_cq_any",
    "ib_create_qp_kernel",
    "ib_modify_qp",
    "ib_create_send_mad",
    "rdma_create_ah",
]
RESULTS = dict.fromkeys(RETURN_NULL, 0) | dict.fromkeys(RETURN_ERROR, -errno.ENOMEM)
# At -Os, Allocator::alloc is not inlined into a module. Its error is a null pointer too.
RUST_ALLOC = re.compile("_R.*9Allocator5alloc[^0-9]")
# With every part switched on.
MODULES = {
    "ib_pingd": ("sysstat=1",),
    "sdpprf": ("entries=64 posts=1 mads=1",),
    "ib_qpsnap": ("completions=1",),
    "ib_madstat": ("",),
}
# Errors have names only with CONFIG_SYMBOLIC_ERRNAME.
NO_MEMORY = re.compile(rf"ENOMEM|Error\({errno.ENOMEM}\)")
ktap.CASE_SECONDS *= 3


def imports(module):
    path = lab.run(f"modinfo -n {module}").strip()
    return set(lab.run(f"nm --undefined-only --just-symbols {path}").split())


def resources():
    return lab.run("rdma resource show")


@cases(MODULES)
def refusals(module, parameters):
    lab.unload(module)
    fallible = {name for name in imports(module) if re.search("alloc|creat|register", name)}
    harmless = re.compile("^_R|unregister|dealloc|^is_|^vmalloc_base|^__k?asan")
    equal({name for name in fallible if not harmless.search(name)} - set(RESULTS), set())

    results = RESULTS | dict.fromkeys(filter(RUST_ALLOC.match, fallible), 0)
    lists = f"functions={','.join(results)} results={','.join(map(str, results.values()))}"
    outcomes = collections.Counter()
    with lab.loaded(REFUSER, f"target={module} {lists}"):
        before, log = (sorted(modules.probes()), resources()), ktap.KernelLog()
        for nth in itertools.count(1):
            lab.write(f"{PARAMETERS}/nth", str(nth))
            log.read()
            result = lab.attempt(f"modprobe {module} {parameters}")
            said = log.read()
            lab.unload(module)
            modules.check_gone(module)
            if int(lab.read(f"{PARAMETERS}/nth")):
                equal(result.returncode, 0)
                break
            function = list(results)[int(lab.read(f"{PARAMETERS}/refused"))]
            if result.returncode:
                assert "Cannot allocate memory" in result.stderr, (nth, function, result)
            else:
                assert NO_MEMORY.search(said), (nth, function, "it started, and said only", said)
            outcomes["warned" if result.returncode == 0 else "failed"] += 1
            equal(sorted(modules.probes()), before[0])
        equal(resources(), before[1])
    ktap.note(f"{nth - 1} calls refused: {dict(outcomes)}")
    assert outcomes["failed"] and outcomes["warned"], outcomes


@case
def they_still_work():
    modules.load_and_check()


# One device with a back end and one with MADs: more would only repeat the same calls.
ktap.main(lab.no_network(), lab.siw(), lab.loaded("ib_testdev"))
