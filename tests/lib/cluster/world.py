# SPDX-License-Identifier: GPL-2.0
"""Jobs on a cluster, a fault, and what follows. Times are true seconds from the fault."""

import heapq
import itertools
import math
import random
from dataclasses import dataclass, field

NEVER = math.inf
DAY = 86400
HOST_FAULTS = ("died", "stopped", "gone", "rebooted", "port_down", "port", "one_way")
FAULTS = (*HOST_FAULTS, "rail", "cut_off", "setting", "two")


@dataclass
class Plan:
    """What a cluster is like. `of` leaves to the seed whatever is not given."""

    hosts: int
    fault: str
    # rxe, or a ConnectX on RoCE or InfiniBand.
    nic: str
    rails: int
    topology: str
    # How long the job had run.
    age: float
    # Whether a rank exits on an error, and how soon the launcher then kills the others.
    aborts: bool
    launcher: float
    # Whether every connection starts at PSN 0, as those of NCCL and UCX do.
    zero_psns: bool
    # Whether other jobs used the same QP numbers before and after.
    reuse: bool
    # "whole", "recent" if the set-up has been overwritten, or "none".
    ring: str
    # The shares of the hosts whose clock is wrong, that send no bundle, and that lose records.
    skewed: float
    missing: float
    lossy: float
    # Whether another host had a failure of its own, hours before.
    stray: bool
    # Whether the modules keep a history of processes and links, and cgroups name the jobs.
    history: bool
    slurm: bool

    @classmethod
    def of(cls, seed, **given):
        pick = random.Random(f"plan {seed}").choice
        drawn = {
            "hosts": pick((10, 16, 32, 64)),
            "fault": pick(FAULTS),
            "nic": pick(("rxe", "roce", "infiniband")),
            "rails": pick((1, 1, 2, 4)),
            "topology": pick(("ring", "tree", "random", "all")),
            "age": pick((90, 3600, 3 * DAY)),
            "aborts": pick((True, True, False)),
            "launcher": pick((0.5, 5, 30, NEVER)),
            "zero_psns": pick((True, False)),
            "reuse": pick((True, False)),
            "ring": pick(("whole", "whole", "recent", "none")),
            "skewed": pick((0, 0, 0.1, 1)),
            "missing": pick((0, 0, 0.05, 0.2)),
            "lossy": pick((0, 0, 0.2)),
            "stray": pick((True, False, False)),
            "history": pick((True, True, False)),
            "slurm": pick((True, False)),
        }
        plan = cls(**drawn | given)
        if plan.fault == "rail":
            plan.rails = max(plan.rails, 2)
        if plan.fault == "setting" and plan.nic == "infiniband":
            plan.nic = "roce"
        return plan


@dataclass(eq=False)
class Host:
    index: int
    skew: float
    booted: float
    collected: float
    job: int = 0
    ends: list = field(default_factory=list)
    # Its ports' events, as times, rails and names.
    events: list = field(default_factory=list)
    has_bundle: bool = True
    loses_records: bool = False
    gid_type: str = "ROCE_UDP_ENCAP"
    # When its rank ended, and by which signal or with which code.
    ended: float = NEVER
    how: tuple = ()
    stopped: float = NEVER

    @property
    def name(self):
        return f"node{self.index:04}"


@dataclass(eq=False)
class End:
    host: Host
    rail: int
    qpn: int
    psn: int
    created: float
    pid: int
    peer: "End" = None
    # When it first sent a packet that got no answer, and whether that arrived.
    unanswered: float = NEVER
    arrived: bool = False
    # Since when its peer has had no receive posted.
    waiting: float = NEVER
    failed: float = NEVER
    status: str = "RETRY_EXC_ERR"
    closed: float = NEVER


@dataclass
class Fault:
    kind: str
    hosts: list
    rail: int = None


class World:
    def __init__(self, seed, **given):
        self.plan = plan = Plan.of(seed, **given)
        self.random = random.Random(seed)
        # What the timeout and the retry count of the records allow.
        self.timeout, self.retries = (18, 2) if plan.nic == "rxe" else (18, 7)
        self.budget = 4.096e-6 * 2**self.timeout * (self.retries + 1)
        self.hosts = [self.new_host(index) for index in range(plan.hosts)]
        self.queue, self.order, self.faults = [], itertools.count(), []

        kinds = [plan.fault]
        jobs = [self.hosts]
        if plan.fault == "two":
            kinds = self.random.choices(HOST_FAULTS, k=2)
            jobs = [self.hosts[: plan.hosts // 2], self.hosts[plan.hosts // 2 :]]
        for number, (kind, job) in enumerate(zip(kinds, jobs, strict=True)):
            self.run_job(number, job, kind)
        if plan.stray:
            self.add_stray()

    def chance(self, share):
        return self.random.random() < share

    def new_host(self, index):
        uniform, plan = self.random.uniform, self.plan
        # A few clocks are off by up to two hours. If all are, it is by seconds.
        most = 5 if plan.skewed == 1 else 7200 ** self.random.random()
        return Host(
            index,
            skew=uniform(-most, most) if self.chance(plan.skewed) else uniform(-0.002, 0.002),
            booted=-plan.age - uniform(2, 30) * DAY,
            collected=900 + uniform(0, 20),
            has_bundle=not self.chance(plan.missing),
            loses_records=self.chance(plan.lossy),
        )

    def pairs(self, job, victim):
        count, topology = len(job), self.plan.topology
        pairs = {(i, (i + 1) % count) for i in range(count)}
        if topology == "tree":
            pairs |= {(i, (i - 1) // 2) for i in range(1, count)}
        elif topology == "all" and count <= 32:
            pairs = set(itertools.combinations(range(count), 2))
        elif topology != "ring":
            pairs |= {(i, self.random.randrange(count)) for i in range(count) for _ in range(3)}
            # Of a large job's connections only a sample is made, with all those of the victim.
            if topology == "all":
                pairs |= {(i, job.index(victim)) for i in range(count)}
        return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})

    def connect(self, job, pairs, start, pid):
        """Connect each pair on each rail. Every job counts its QPs from the same number."""
        numbers, ends = {}, []
        for pair, rail in itertools.product(pairs, range(self.plan.rails)):
            time, both = start + self.random.uniform(0, 2), []
            for index in pair:
                qpn = numbers[index, rail] = numbers.get((index, rail), 16) + 1
                psn = 0 if self.plan.zero_psns else self.random.randrange(2**24 - 2)
                both.append(End(job[index], rail, qpn, psn, time + self.random.random() / 100, pid))
                job[index].ends.append(both[-1])
            both[0].peer, both[1].peer = both[1], both[0]
            ends += both
        return ends

    def run_job(self, number, job, kind):
        plan, victim = self.plan, self.random.choice(job)
        pairs = self.pairs(job, victim)
        start = -2.1 if kind == "setting" else -plan.age
        for host in job:
            host.job = 4000 + number
        if plan.reuse:
            for end in self.connect(job, pairs, start - 300, 1000):
                end.closed = start - 30
        self.job, self.killing = job, False
        self.ends = {host: [] for host in job}
        for end in self.connect(job, pairs, start, 2000):
            self.ends[end.host].append(end)

        if kind != "none":
            self.at(number * self.random.uniform(0, 3), self.strike, kind, victim)
        while self.queue and self.queue[0][0] < 600:
            time, _, action, arguments = heapq.heappop(self.queue)
            action(time, *arguments)
        self.queue.clear()

        if kind == "rebooted":
            victim.booted = self.random.uniform(60, 400)
        if plan.reuse and kind not in ("stopped", "none"):
            # What is left of the job is cancelled, and the next one starts.
            for host in job:
                self.end_rank(610 + self.random.random(), host, ("signal", 15))
            self.queue.clear()
            self.connect(job, pairs, 700, 3000)

    def at(self, time, action, *arguments):
        heapq.heappush(self.queue, (time, next(self.order), action, arguments))

    def strike(self, time, kind, victim):
        rail = self.random.randrange(self.plan.rails)
        fault = Fault(kind, [victim])
        self.faults.append(fault)
        on_port = [end for end in self.ends[victim] if end.rail == rail]
        if kind == "died":
            self.end_rank(time, victim, ("signal", self.random.choice((9, 11))))
        elif kind == "stopped":
            victim.stopped = time
            for end in self.ends[victim]:
                end.peer.waiting = time + self.random.uniform(0, 5) if self.chance(0.8) else NEVER
        elif kind == "cancelled":
            self.killing = True
            for host in self.job:
                self.at(time + self.random.uniform(0, 0.3), self.end_rank, host, ("signal", 15))
        elif kind in ("gone", "rebooted"):
            victim.has_bundle &= kind == "rebooted"
            victim.ended = time
            for end in self.ends[victim]:
                end.closed = time
                self.silence(time, end.peer)
        elif kind == "one_way":
            inbound = self.chance(0.5)
            for end in on_port:
                self.silence(time, end, arrives=inbound)
                self.silence(time, end.peer, arrives=not inbound)
        elif kind == "setting":
            victim.gid_type = "ROCE"
            self.cut(time, self.ends[victim], in_flight=0)
        elif kind == "rail":
            fault.hosts, fault.rail = [], rail
            every = itertools.chain(*self.ends.values())
            self.cut(
                time, (e for e in every if e.rail == rail and e.host.index < e.peer.host.index)
            )
        elif kind == "cut_off":
            size = self.random.randint(2, max(2, min(32, len(self.job) // 4)))
            first = min(self.job.index(victim), len(self.job) - size)
            fault.hosts = self.job[first : first + size]
            inside = itertools.chain(*(self.ends[host] for host in fault.hosts))
            self.cut(time, (end for end in inside if end.peer.host not in fault.hosts))
        else:
            if kind == "port_down":
                victim.events.append((time, rail, "PORT_ERR"))
            self.cut(time, on_port)

    def cut(self, time, ends, in_flight=0.1):
        for end in ends:
            for sender in (end, end.peer):
                self.silence(time, sender, arrives=self.chance(in_flight))

    def silence(self, time, end, arrives=False):
        """From now on an end gets no answer. It may have nothing to send."""
        if end.unanswered == NEVER and self.chance(0.8):
            end.unanswered, end.arrived = time + self.random.uniform(0, 0.5), arrives
            self.at(end.unanswered + self.budget, self.fail, end)

    def fail(self, time, end):
        if end.closed > time:
            end.failed = time
            self.silence(time, end.peer)
            if self.plan.aborts:
                self.at(time + self.random.uniform(0.05, 2), self.end_rank, end.host, ("code", 1))

    def end_rank(self, time, host, how):
        if host.ended != NEVER:
            return
        host.ended, host.how = time, how
        for end in self.ends[host]:
            end.closed = time
            self.silence(time, end.peer)
        if not self.killing:
            self.killing, signal = True, self.random.choice((9, 15))
            for other in self.job:
                delay = self.plan.launcher + self.random.uniform(0, 0.3)
                self.at(time + delay, self.end_rank, other, ("signal", signal))

    def add_stray(self):
        pair, time = self.random.sample(self.hosts, 2), -self.random.uniform(4, 20) * 3600
        ends = [End(host, 0, 9000, 0, time - 5, 500, closed=time + 1) for host in pair]
        ends[0].peer, ends[1].peer = ends[1], ends[0]
        ends[0].failed, ends[0].status = time, "LOC_PROT_ERR"
        for end in ends:
            end.host.ends.append(end)
        self.faults.append(Fault("stray", pair[:1]))

    def address(self, host, rail):
        if self.plan.nic == "infiniband":
            return f"LID {1 + host.index * self.plan.rails + rail}"
        return f"10.{rail}.{host.index // 250}.{host.index % 250 + 1}"

    def device(self, rail):
        return f"rxe{rail}" if self.plan.nic == "rxe" else f"mlx5_{rail}"


def plain(**given):
    """Return a world with no flaw in its evidence, but for what is given."""
    plan = {"hosts": 24, "nic": "rxe", "rails": 1, "topology": "all", "age": 3600, "ring": "whole"}
    plan |= {"aborts": True, "launcher": 30, "zero_psns": True, "reuse": True, "stray": False}
    plan |= {"skewed": 0, "missing": 0, "lossy": 0, "history": True, "slurm": True}
    return World(1, **plan | given)
