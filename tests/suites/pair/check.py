# SPDX-License-Identifier: GPL-2.0
"""Compare what rdmadiag explain makes of two guests' bundles with what was done to them.

usage: check.py RDMADIAG FOLDER
"""

import json
import subprocess
import sys
from datetime import UTC, datetime

from lib import checks
from lib.ktap import equal, holds, note

TOOL, FOLDER = sys.argv[1:]
CHECKS = []


def explain(*hosts, since=None):
    command = [TOOL, "explain", "--json", *(f"{FOLDER}/{host}.tar.gz" for host in hosts)]
    if since:
        command += ["--since", f"{datetime.fromtimestamp(since, UTC):%FT%T.%fZ}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1, result
    return json.loads(result.stdout)


with open(f"{FOLDER}/truth.json") as file:
    TRUTH = json.load(file)
BOTH = explain("alpha", "bravo")
LATEST = explain("alpha", "bravo", since=TRUTH["since"])


def finding(name, explained=BOTH):
    """Return the one finding about the QP that alpha had in a case."""

    def concerns(end):
        return (end["host"], end["qpn"]) == ("alpha", TRUTH[name]["alpha"])

    (found,) = (f for f in explained["findings"] if any(map(concerns, [f, *f["ends"]])))
    return found


def paired(name, cause, first, other):
    """Check a case's cause, the host that failed or went first, and the second end's state."""
    found = finding(name)
    holds(found, cause=cause)
    equal({end["host"]: end["qpn"] for end in found["ends"]}, TRUTH[name])
    holds(found["ends"][1], state=other, paired="certain")
    holds(found["order"], certainty="certain")
    equal(found["ends"][found["order"]["first"]]["host"], first)
    return found


def blamed(name, reason, confidence, hosts, explained=BOTH):
    """Check the verdict that a case's finding shows, and return its sentence."""
    index = explained["findings"].index(finding(name, explained))
    verdicts = explained["verdicts"]
    (verdict,) = (one for one in verdicts if index in one["findings"])
    holds(verdict, reason=reason, confidence=confidence)
    culprits = (one for one in explained["culprits"] if verdicts[one["verdict"]] is verdict)
    equal([one["host"] or one["address"] for one in culprits], hosts)
    return verdict["text"]


def remarks(found, kind):
    return {remark["what"]: remark for remark in found[kind] if remark["what"] != "guess"}


def in_order(found, *phrases):
    """Check that the timeline has these, one after the other."""
    lines = iter(f"{line['host']} {line['message']}" for line in found["timeline"])
    for phrase in phrases:
        assert any(phrase in line for line in lines), (phrase, found["timeline"])


@CHECKS.append
def the_skew_is_measured():
    (clock,) = (host["clock"] for host in BOTH["hosts"] if host["clock"])
    holds(clock, reference="alpha", certainty="certain")
    low, high = clock["low_ms"] / 1e3, clock["high_ms"] / 1e3
    note(f"bravo is {TRUTH['skew']} s ahead; explain says {[low, high]}")
    assert low <= TRUTH["skew"][1] and TRUTH["skew"][0] <= high and high - low < 60


@CHECKS.append
def the_earliest_failure_comes_first():
    names = ["gone", "rkey", "mtu", "gid", "neighbour", "hop"]
    places = [BOTH["findings"].index(finding(name)) for name in names]
    equal((places[0], places), (0, sorted(places)))
    holds(BOTH["first"], certainty="certain")


@CHECKS.append
def a_peer_that_was_gone_is_not_the_later_qp_with_its_number():
    found = paired("gone", "retry_exceeded", "bravo", "gone")
    equal(list(remarks(found, "disagreements")), ["gone"])
    alpha, bravo = (f"{host} rxe0 qp {TRUTH['gone'][host]}" for host in ("alpha", "bravo"))
    in_order(found, f"{bravo} destroyed", f"{alpha} error RETRY_EXC_ERR")


@CHECKS.append
def the_refusal_comes_first_though_its_clock_is_ahead():
    found = paired("rkey", "rkey_deregistered", "bravo", "failed")
    holds(found["order"], basis="causality")
    equal(found["disagreements"], [])


@CHECKS.append
def mtus_disagree():
    found = paired("mtu", "mtu_mismatch", "bravo", "failed")
    assert "256 at bravo" in remarks(found, "disagreements")["mtu"]["text"], found


@CHECKS.append
def psns_disagree():
    found = paired("psn", "retry_exceeded", "alpha", "live")
    equal(list(remarks(found, "disagreements")), ["psn"])


@CHECKS.append
def the_peer_answers_to_another_qp():
    found = paired("qpn", "retry_exceeded", "alpha", "live")
    assert "(QP 999)" in remarks(found, "disagreements")["qpn"]["text"], found


@CHECKS.append
def a_hang_shows_in_the_live_qps():
    holds(paired("rnr", "stuck_rnr", "alpha", "live"), disagreements=[])


@CHECKS.append
def a_hop_with_a_small_mtu_is_suspected():
    found = paired("hop", "retry_exceeded", "alpha", "live")
    suggestions = remarks(found, "suggestions")
    equal((set(suggestions), found["disagreements"]), ({"requests_lost", "hop_mtu"}, []))
    holds(suggestions["hop_mtu"], host="alpha", command="rdmadiag ping --sweep-size 192.0.2.2")


@CHECKS.append
def a_dropped_class_is_suspected_and_not_the_peer_that_left_later():
    found = paired("class", "retry_exceeded", "alpha", "live")
    suggestions = remarks(found, "suggestions")
    equal((list(suggestions), found["disagreements"]), (["traffic_class"], []))
    holds(suggestions["traffic_class"], command=f"rdmadiag ping --like {found['ends'][0]['id']}")


@CHECKS.append
def the_gid_change_is_just_before_the_failure():
    found = finding("gid")
    assert "192.0.2.11 left" in remarks(found, "suggestions")["gid_change"]["text"], found
    in_order(found, "-> RTS", "removed 192.0.2.11", "added 192.0.2.11", "error")


@CHECKS.append
def the_unresolved_neighbour_is_named():
    holds(finding("neighbour"), cause="neighbour_unresolved")
    assert "192.0.2.9 did not resolve" in finding("neighbour")["explanation"]


@CHECKS.append
def the_reject_is_in_words():
    (found,) = (f for f in BOTH["findings"] if f["cause"] == "connect_rejected")
    holds(found, host="alpha", count=2)
    assert "port 7777" in found["explanation"] and "nobody listens" in found["explanation"], found


@CHECKS.append
def nvme_has_its_owner_first_error_and_target():
    found = next(f for f in BOTH["findings"] if f["ends"] and f["ends"][0]["user"] is False)
    holds(found["ends"][0], host="alpha", state="failed", owner="module nvme_rdma")
    holds(found["ends"][0]["first_error"], name="LOC_QP_OP_ERR")
    holds(found["ends"][1], host="bravo", paired="certain")
    assert "192.0.2.21 left" in remarks(found, "suggestions")["gid_change"]["text"], found


@CHECKS.append
def one_bundle_claims_nothing_of_the_other_host():
    found = finding("gone", explain("alpha"))
    holds(found["ends"][1], host=None, address="192.0.2.2", state="unknown")
    holds(found, order=None, disagreements=[])


@CHECKS.append
def the_culprit_is_the_host_that_closed_or_refused():
    blamed("gone", "qps_closed", "high", ["bravo"])
    blamed("rkey", "rkey_deregistered", "high", ["bravo"])
    blamed("gid", "gid_change", "high", ["alpha"])


@CHECKS.append
def the_culprit_is_a_killed_process():
    text = blamed("killed", "process_died", "high", ["bravo"])
    assert f"(pid {TRUTH['killed_pid']}) was killed by SIGKILL" in text, text


@CHECKS.append
def the_culprit_is_a_stopped_process_only_for_its_own_peers():
    text = blamed("stopped", "process_stopped", "high", ["bravo"])
    assert f"(pid {TRUTH['stopped_pid']}) is stopped" in text, text
    blamed("rnr", "stuck_rnr", "medium", ["bravo"])


@CHECKS.append
def the_culprit_is_one_direction():
    text = blamed("one_way", "one_way", "medium", ["alpha", "bravo"], LATEST)
    assert text.startswith("Packets from bravo to alpha were lost"), text


@CHECKS.append
def two_hosts_do_not_show_whose_setting_or_path_is_at_fault():
    text = blamed("mtu", "setting", "medium", ["alpha", "bravo"])
    assert "the path MTU is 1024, and on bravo 256" in text, text
    assert blamed("hop", "path", "low", ["alpha", "bravo"]).startswith("The evidence does not")


@CHECKS.append
def one_bundle_names_the_silent_address_and_leaves_it_open():
    blamed("gone", "host_silent", "low", ["192.0.2.2"], explain("alpha"))


@CHECKS.append
def a_bundle_given_twice_counts_once():
    equal(explain("alpha", "bravo", "alpha"), BOTH)


checks.run("pair", {check.__name__: check for check in CHECKS})
