# SPDX-License-Identifier: GPL-2.0
"""The bundles that a world's hosts would send, each by its own clock."""

import gzip
import io
import json
import tarfile

from lib.cluster.world import NEVER

# The true time of the fault.
FAULT_NS = 1_798_189_634 * 10**9
STATUSES = {"RETRY_EXC_ERR": 12, "LOC_PROT_ERR": 4}
RXE = 'driver="rdma_rxe" backend=rxe polls_watched=false iwarp=false'
MLX5 = (
    'driver="mlx5_ib" backend=mlx5 polls_watched=false iwarp=false '
    'capabilities="error_cqes" quirks=""'
)


class Bundle:
    def __init__(self, world, host):
        self.world, self.host, self.is_rxe = world, host, world.plan.nic == "rxe"
        self.backend = RXE if self.is_rxe else MLX5
        self.ends = [end for end in host.ends if end.created > host.booted]

    def monotonic(self, time):
        return round((time - self.host.booted) * 1e9)

    def wall(self, time):
        return FAULT_NS + round((time + self.host.skew) * 1e9)

    def cgroup(self, pid):
        job = f"system.slice/slurmstepd.scope/job_{self.host.job + pid}/step_0/user/task_0"
        return f'cgroup="/{job if self.world.plan.slurm else ""}"'

    def path(self, end):
        own, peer = (self.world.address(one.host, one.rail) for one in (end, end.peer))
        if peer.startswith("LID"):
            return f"dlid={peer[4:]} service_level=0"
        return (
            f'service_level=0 source="{own}" destination="{peer}" gid_index=1 '
            f'gid_type={self.host.gid_type} netdev="eth{end.rail}" source_gone=false '
            "traffic_class=0 flow_label=0 hop_limit=64"
        )

    def record(self, number, end, time, trigger):
        """Only rxe shows how far the PSNs have got, and the retries."""
        world, peer, failed = self.world, end.peer, end.failed <= time
        waits = end.unanswered < time
        sent = end.psn + (self.is_rxe and waits)
        expected = peer.psn + (self.is_rxe and peer.arrived and peer.unanswered < time)
        kind = "manual" if trigger == "manual" else "failure"
        lines = [
            (
                f'snapshot id={number} device="{world.device(end.rail)}" port=1 qpn={end.qpn} '
                f"dest_qpn={peer.qpn} type=RC state={'ERR' if failed else 'RTS'} user=true "
                f'pid={end.pid} comm="train" class={kind} trigger={trigger} '
                f"time_ns={self.monotonic(time)} wall_ns={self.wall(time)} "
                f"handle={world.random.getrandbits(32)} {self.backend}"
            ),
            f"owner created_ns={self.monotonic(end.created)} tid={end.pid} {self.cgroup(end.pid)}",
            (
                f"attributes queried={str(self.is_rxe).lower()} mtu=1024 sq_psn={sent} "
                f"rq_psn={expected} timeout={world.timeout} retry_cnt={world.retries} rnr_retry=7 "
                "min_rnr_timer=12 max_rd_atomic=1 max_dest_rd_atomic=1 access_flags=14 pkey_index=0"
            ),
            f"path {self.path(end)}",
            *(
                f"{cq} id={end.qpn} size=255 failed=false qpns=[{end.qpn}] more_qpns=false"
                for cq in ("send_cq", "recv_cq")
            ),
        ]
        if self.is_rxe and end.waiting < time:
            stall = round((time - end.waiting) * 1e9)
            lines.append(f"stall for_ns={stall} resends=0 rnr_naks=999 latest_rnr=true")
            waits = True
        if self.is_rxe:
            lines.append(f"sq unacked_psn={end.psn} outstanding={int(waits and not failed)}")
        if kind == "failure":
            lines += self.failure(end, time, failed)
        return "\n  ".join(lines) + "\nend\n\n"

    def failure(self, end, time, failed):
        request = "opcode=RDMA_WRITE length=512 remote_addr=0x7f2c40000000"
        error = f"first_error status={STATUSES[end.status]} name={end.status} {request}"
        if not self.is_rxe:
            # The CQs are swept a few times a second.
            earliest, latest = self.monotonic(time - 0.25), self.monotonic(time)
            yield f"{error} hidden=false vendor_error=129 side=requester"
            yield f"outcome flushed=0 lost_completions=0 earliest_ns={earliest} latest_ns={latest}"
            return
        if end.unanswered < time:
            stall = round((time - end.unanswered) * 1e9)
            yield f"stall for_ns={stall} resends=2 rnr_naks=0 latest_rnr=false"
        if failed:
            yield "failure site=requester fatal=true"
            yield f"{error} wr_id=1 psn={end.psn} hidden=false"

    def snapshots(self):
        taken = []
        for end in self.ends:
            if end.failed != NEVER and self.is_rxe:
                taken.append((end.failed, "driver", end))
            elif end.failed != NEVER:
                taken.append((end.failed + self.world.random.uniform(0, 0.04), "completion", end))
            elif self.is_rxe and end.unanswered + 1.1 < end.closed != NEVER:
                taken.append((end.closed, "abandoned", end))
        taken.sort(key=lambda one: one[0])
        lost = (len(taken) + 1) // 2 if self.host.loses_records else 0
        status = (
            f"status format=1 level=1 capacity=1024 last_id={len(taken)} changes={len(taken)} "
            "missed_probes=0 lost_with_devices=0\n"
            f'  devices[] device="{self.world.device(0)}" present=true {self.backend} '
            f"records={len(taken) - lost} lost_overwritten={lost} lost_in_burst=0 "
            "lost_unrecorded=0 unchecked=0 lost_routine=0 lost_manual=0\n\n"
        )
        kept = enumerate(taken[lost:], lost + 1)
        return status + "".join(self.record(n, end, time, how) for n, (time, how, end) in kept)

    def live(self):
        now = self.host.collected
        records = (self.record(0, end, now, "manual") for end in self.ends if end.closed > now)
        return "".join(records) + "peeked omitted=0\n"

    def rank(self):
        """The notes of the job's process: how it ended, or else how it is now."""
        host, world = self.host, self.world
        for rail in range(world.plan.rails):
            ends = [end for end in self.ends if (end.pid, end.rail) == (2000, rail)]
            if not ends:
                continue
            process = (
                f'device="{world.device(rail)}" pid=2000 comm="train" {self.cgroup(2000)} '
                f"start_ns={self.monotonic(min(end.created for end in ends) - 3)}"
            )
            if not host.how:
                state = "running" if host.stopped == NEVER else "stopped"
                yield f"owner {process} qps={len(ends)} connected={len(ends)} state={state}"
                continue
            yield f"exit {process} connected={len(ends)}"
            yield f"  ended time_ns={self.monotonic(host.ended)} {host.how[0]}={host.how[1]}"
            for end in ends[:256]:
                peer = world.address(end.peer.host, rail)
                to = f"dlid={peer[4:]}" if peer.startswith("LID") else f'destination="{peer}"'
                yield f"  qps[] qpn={end.qpn} dest_qpn={end.peer.qpn} {to}"

    def history(self):
        now = self.host.collected
        yield (
            f"history format=1 time_ns={self.monotonic(now)} wall_ns={self.wall(now)} "
            "verbs_watched=true lost_refusals=0 lost_exits=0 lost_rises=0 lost_mad_timeouts=0 "
            "lost_links=0"
        )
        yield from self.rank()
        for time, rail, name in self.host.events:
            device = self.world.device(rail)
            yield f'link device="{device}" port=1 event={name} time_ns={self.monotonic(time)}'
        yield "end\n"

    def events(self):
        yield self.host.booted + 20, f"{self.world.device(0)} port 1 event PORT_ACTIVE"
        for time, rail, name in self.host.events:
            yield time, f"{self.world.device(rail)} port 1 event {name}"
        for end in self.ends:
            qp = f"{self.world.device(end.rail)} qp {end.qpn}"
            yield end.created, f"{qp} created, RC user"
            for delay, state in ((0.001, "INIT"), (0.02, "RTR"), (0.021, "RTS")):
                yield end.created + delay, f"{qp} state -> {state}"
            error = f"{qp} error {end.status} ({STATUSES[end.status]})"
            yield end.failed, error if self.is_rxe else f"{error}, found in its CQ"
            yield end.closed, f"{qp} destroyed"

    def ring(self):
        since = -1 if self.world.plan.ring == "recent" else -NEVER
        events = sorted(event for event in self.events() if event[0] != NEVER)
        kept = [event for event in events if event[0] > since]
        lines = (
            f"{index:<6}: [{time - self.host.booted:12.6f}] {text:<50} - [2000 -1:-1] "
            "skb: 00000000e8f1fcc9 qp_modified:60\n"
            for index, (time, text) in enumerate(kept)
        )
        return {
            "proc/net/sdpprf": "".join(lines) or "No performance logs\n",
            "proc/net/sdpprf_stats": f"lost={len(events) - len(kept)} origin_ns=1\n",
        }

    def devices(self):
        for rail in range(self.world.plan.rails):
            address, port = self.world.address(self.host, rail), {"ports/1/state": "4: ACTIVE"}
            if address.startswith("LID"):
                port |= {"ports/1/lid": hex(int(address[4:])), "ports/1/lid_mask_count": "0"}
            else:
                port["ports/1/gids/1"] = f"::ffff:{address}"
            yield self.world.device(rail), port

    def files(self, name):
        files = {
            "proc/driver/ib_qpsnap": self.snapshots(),
            "rdmadiag/live_qps": self.live(),
            "rdmadiag/devices.json": json.dumps(dict(self.devices())),
        }
        if self.world.plan.history:
            files["proc/driver/ib_qpsnap_history"] = "\n".join(self.history())
        if self.world.plan.ring != "none":
            files |= self.ring()
        manifest = {
            "format": "rdmadiag-bundle",
            "version": 1,
            "tool": "0.1.0",
            "host": name,
            "kernel": "7.3.8+deb13-amd64",
            "boot_id": f"{self.world.random.getrandbits(128):032x}",
            "time": "",
            "wall_ns": self.wall(self.host.collected),
            "monotonic_ns": self.monotonic(self.host.collected),
            "keys_masked": True,
            "timeout_s": 30,
            "items": [{"source": path, "status": "ok", "path": path} for path in files],
        }
        return {"manifest.json": json.dumps(manifest)} | files


def write(world, folder, compress=False, name=lambda host: host.name):
    """Write the bundle of each host that sends one, and return their paths."""
    paths = []
    for host in filter(lambda host: host.has_bundle, world.hosts):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
            for path, text in Bundle(world, host).files(name(host)).items():
                member = tarfile.TarInfo(f"{host.name}/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        paths.append(f"{folder}/{host.name}.tar{'.gz' if compress else ''}")
        with open(paths[-1], "wb") as file:
            file.write(gzip.compress(packed.getvalue(), 6) if compress else packed.getvalue())
    return paths
