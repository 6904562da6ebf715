#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The metrics of real failures, MADs and peers, and Prometheus reading them."""

import json
import os
import re
import subprocess
import tempfile
import time

from lib import ktap, lab, prom, snap
from lib.ktap import case, defer, equal, holds, wait_for
from lib.umad import Umad

RULES = f"{lab.TESTS}/../tools/prometheus/rdmadiag.rules.yml"
MODULES = ("ib_qpsnap", "ib_madstat", "ib_pingd", "sdpprf")
EXPORTER, NODE_EXPORTER, PROMETHEUS = 19750, 19751, 19752
# In the lab's subnet, but nobody's.
ABSENT = "192.0.2.9"
GONE = "{device=rxe0,cause=retry_exceeded}"


def folder():
    made = tempfile.TemporaryDirectory()
    defer(made.cleanup)
    return made.name


def metrics(options=""):
    return prom.series(lab.run(f"rdmadiag metrics {options}"))


def scraped():
    return prom.series(prom.get(EXPORTER))


@case
def every_module_shows_its_true_counts():
    before = time.time()
    lab.fault("--count 3 peer-gone")
    lab.run("rdmadiag snap take --all")
    lab.write("/proc/driver/ib_madstat", "reset")
    with Umad() as umad:
        umad.time_out(0x0A, 2, retries=1)
    with lab.reloaded("ib_pingd", ""):
        seen = metrics("--peer 192.0.2.2 --count 4 --timeout 30")
    assert before <= seen[f"qp_last_failure_timestamp_seconds{GONE}"] <= time.time(), seen
    equal([name for name in seen if "qp_failures" in name], [f"qp_failures_kept{GONE}"])
    expected = {
        f"qp_failures_kept{GONE}": 3,
        "mad_umad_writes_total{device=rxe0,port=1,class=vendor_0x0a}": 2,
        "mad_sent_total{device=rxe0,port=1,class=vendor_0x0a}": 4,
        "mad_timeouts_total{device=rxe0,port=1,class=vendor_0x0a}": 2,
        "mad_timeouts_total{device=rxe0,port=1,class=cm}": 0,
        "mad_received_total{device=rxe1,port=1,class=ping}": 4,
        "pingd_requests_total{device=rxe1,port=1}": 4,
        "pingd_serving{device=rxe1,port=1}": 1,
        "peer_up{peer=192.0.2.2}": 1,
        "peer_loss_ratio{peer=192.0.2.2}": 0,
    }
    holds(seen, **expected, **{f"module_loaded{{module={name}}}": 1 for name in MODULES})
    times = [seen[f"peer_rtt_seconds{{peer=192.0.2.2,stat={s}}}"] for s in ("min", "median", "max")]
    assert 0 < times[0] <= times[1] <= times[2] < 30, times

    logged = lab.fields(lab.read("/proc/net/sdpprf_stats"))["logged"]
    families = {family["name"]: family for family in lab.rdmadiag("metrics")}
    assert 0 < logged <= families["rdmadiag_ring_events_total"]["samples"][0]["value"]


@case
def peers_that_do_not_reply_are_told_apart():
    peers = f"{folder()}/peers"
    lab.write(peers, f"# The lab\n192.0.2.2\n{ABSENT}\n203.0.113.1\n")
    lab.unload("ib_pingd")
    defer(lab.load, "ib_pingd")
    expected = {
        "module_loaded{module=ib_pingd}": 0,
        "module_read_error{module=ib_pingd}": 0,
        "peer_outcome{peer=192.0.2.2,outcome=no_pingd}": 1,
        "peer_up{peer=192.0.2.2}": 1,
        "peer_loss_ratio{peer=192.0.2.2}": ktap.ABSENT,
        f"peer_outcome{{peer={ABSENT},outcome=no_neighbour}}": 1,
        f"peer_up{{peer={ABSENT}}}": 0,
        "peer_up{peer=203.0.113.1}": 0,
    }
    holds(metrics(f"--peers-file {peers} --count 1 --timeout 5"), **expected)
    cut = lab.cutter()
    cut()
    expected = {"peer_up{peer=192.0.2.2}": 0, "peer_loss_ratio{peer=192.0.2.2}": 1}
    holds(metrics("--peer 192.0.2.2 --timeout 0.2"), **expected)


@case
def the_counter_of_failures_outlasts_eviction_and_reloads():
    def reaches(total):
        wait_for(lambda: scraped().get(f"qp_failures_total{GONE}") == total)
        return scraped()

    server = lab.start("rdmadiag metrics --listen")
    assert f"http://127.0.0.1:{EXPORTER}/metrics" in server.stderr.readline()
    with lab.reloaded("ib_qpsnap", "records=2 burst_gap_ms=0"):
        for total in range(1, 5):
            lab.fault("peer-gone")
            seen = reaches(total)
        lost = "snapshots_lost_total{device=rxe0,reason=overwritten}"
        holds(seen, **{f"qp_failures_kept{GONE}": 2, lost: 2})
    lab.fault("peer-gone")
    holds(reaches(5), **{f"qp_failures_kept{GONE}": 1})


@case
def a_user_is_told_what_needs_root():
    result = lab.attempt("rdmadiag metrics", user=65534)
    assert result.returncode == 2 and "sudo" in result.stderr, result
    errors = {f"module_read_error{{module={name}}}": name != "ib_pingd" for name in MODULES}
    holds(prom.series(result.stdout), **errors)


@case
def prometheus_alerts_over_http_and_through_node_exporter():
    home, quiet = folder(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    os.chmod(home, 0o755)
    jobs = {"http": EXPORTER, "textfile": NODE_EXPORTER}
    settings = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "rule_files": [RULES],
        "scrape_configs": [
            {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
            for job, port in jobs.items()
        ],
    }
    lab.write(f"{home}/settings", json.dumps(settings))
    lab.start(
        f"prometheus --config.file={home}/settings --storage.tsdb.path={home}/data"
        f" --web.listen-address=127.0.0.1:{PROMETHEUS}",
        **quiet,
    )
    lab.start(
        "prometheus-node-exporter --collector.disable-defaults --collector.textfile"
        f" --collector.textfile.directory={home} --web.disable-exporter-metrics"
        f" --web.listen-address=127.0.0.1:{NODE_EXPORTER}",
        user=65534,
        **quiet,
    )
    options = "--interval 2 --peer 192.0.2.2 --count 1 --timeout 30"
    lab.start(f"rdmadiag metrics --listen {options}")
    lab.start(f"rdmadiag metrics --output {home}/rdmadiag.prom {options}")

    # A name that would end its label, if it could.
    name = 'a"}\\b'
    lab.fault("peer-gone")
    lab.run(["rdma", "dev", "set", "rxe1", "name", name])
    defer(lab.run, ["rdma", "dev", "set", name, "name", "rxe1"])

    def from_both_jobs(fetch, **labels):
        def found():
            time.sleep(0.5)
            return {one["job"] for one in fetch() if labels.items() <= one.items()} == set(jobs)

        wait_for(found, 120)

    def alerts():
        listed = prom.api(PROMETHEUS, "alerts").get("alerts", [])
        return [alert["labels"] for alert in listed if alert["state"] == "firing"]

    def answering():
        result = prom.api(PROMETHEUS, "query?query=rdmadiag_pingd_serving")["result"]
        return [sample["metric"] for sample in result]

    from_both_jobs(alerts, alertname="RdmaQueuePairFailed", device="rxe0", cause="retry_exceeded")
    from_both_jobs(answering, device=name)
    equal(len(alerts()), 2)

    text = prom.get(EXPORTER)
    lab.run("promtool check metrics", input=text)
    used = set(re.findall(r"rdmadiag_\w+", lab.read(RULES)))
    assert "rdmadiag_peer_up" in used, used
    # Nothing here brings these about. The tests in ../history expect each by its name.
    unseen = [f"last_{what}_timestamp_seconds" for what in ("exit", "loss", "refusal")]
    equal(
        used - set(re.findall(r"rdmadiag_\w+", text)),
        {f"rdmadiag_{name}" for name in (*unseen, "qps_stuck")},
    )


ktap.main(lab.network(), *map(lab.loaded, MODULES), before_each=snap.clear)
