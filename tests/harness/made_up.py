"""Hosts that are made up from a seed, and the check of the daemon's waiting series against the kernel's books.

A host is a few pods, each a small tree of cgroups with tasks in its leaves. Quotas come and go at every level. Some
hosts also have a crowd of hundreds of cgroups. scenarios/made_up_load.c runs a host, and prints the books.

The kernel books waiting for each task, but throttling only for each cgroup and CPU. So a task's throttled time is known
to lie between two bounds. For a spinner in a pod that stays on one CPU they meet, unless two quotas hold it at once.
"""
import math
import os
import random
from dataclasses import dataclass

import pytest

TOLERANCE = 0.05
SLACK = 0.01  # seconds, for the few ticks by which any two of the kernel's books differ
ANY_CPU = -1
NO_QUOTA = -1
SPINNER, SLEEPER, FORKER = "spinner", "sleeper", "forker"  # a forker runs short processes, one after another
TOP = "."
MOST_NAMED = 5  # culprits or holders


def chosen_seeds(default):
    """Those of SEEDS=7, SEEDS=0-199 or SEEDS=7,20-29 in the environment."""
    spans = [span.split("-") for span in os.environ.get("SEEDS", default).split(",")]
    return [seed for span in spans for seed in range(int(span[0]), int(span[-1]) + 1)]


def is_within(cgroup, ancestor):
    return ancestor in (TOP, cgroup) or cgroup.startswith(ancestor + "/")


@dataclass
class Task:
    cgroup: str
    kind: str
    cpu: int
    is_late: bool = False  # it starts halfway

    def may_meet(self, other):
        return ANY_CPU in (self.cpu, other.cpu) or self.cpu == other.cpu


class Host:
    def __init__(self, seed, cpus):
        self.seed, self.cpus, self.random = seed, cpus, random.Random(seed)
        self.cgroups, self.tasks, self.limited = [], [], []
        self.period = self.random.choice([20000, 50000, 100000])
        for n in range(self.random.randint(2, 4)):
            self.add_pod(f"pod{n}")
        if seed % 4 == 3:
            self.add_crowd()
        self.steps = self.make_steps()

    def __str__(self):
        steps = [step for step in self.steps if not step.startswith(("books", "task crowd"))]
        crowd = sum(task.cgroup.startswith("crowd") for task in self.tasks)
        return "\n".join([f"The host of SEEDS={self.seed}, with a crowd of {crowd}:", *steps])

    def add_pod(self, name):
        first = len(self.cgroups)
        self.add_branch(name, self.random.choice([*self.cpus, *self.cpus, ANY_CPU]))
        if not self.limited or self.random.random() < 0.6:
            self.limited += self.cgroups[first:]

    def add_branch(self, cgroup, cpu):
        self.cgroups.append(cgroup)
        if self.random.random() < [0.8, 0.3, 0.3, 0][cgroup.count("/")]:
            for name in "ab"[:self.random.randint(1, 2)]:
                self.add_branch(f"{cgroup}/{name}", cpu)
            return
        for _ in range(self.random.choice([0, 1, 1, 1, 2, 3])):
            kind = self.random.choice([SPINNER, SPINNER, SPINNER, SLEEPER, FORKER])
            self.tasks.append(Task(cgroup, kind, cpu, is_late=kind != SPINNER and self.random.random() < 0.5))

    def add_crowd(self):
        cpu = self.random.choice([*self.cpus, ANY_CPU])
        self.cgroups.append("crowd")
        for n in range(self.random.randint(100, 300)):
            self.cgroups.append(f"crowd/{n}")
            self.tasks.append(Task(f"crowd/{n}", SLEEPER, cpu))

    def change_quota(self, quotas):
        """Version 1 refuses a quota that is larger than one above it."""
        cgroup = self.random.choice(self.limited)
        others = {other: quota for other, quota in quotas.items() if other != cgroup and quota != NO_QUOTA}
        most = min((quota for other, quota in others.items() if is_within(cgroup, other)), default=self.period // 4)
        least = max((quota for other, quota in others.items() if is_within(other, cgroup)), default=1000)
        if quotas.get(cgroup, NO_QUOTA) != NO_QUOTA and self.random.random() < 0.6:
            quotas[cgroup] = NO_QUOTA
        else:
            quotas[cgroup] = self.random.choice([least, most, self.random.randint(least, most)])
        return f"quota {cgroup} {quotas[cgroup]} {self.period}"

    def starting_steps(self):
        return [f"task {task.cgroup} {task.kind} {task.cpu} {int(task.is_late)}" for task in self.tasks]

    def ending_steps(self, limited):
        return [*(f"quota {cgroup} {NO_QUOTA} {self.period}" for cgroup in limited), "stop",
                *(f"books {cgroup}" for cgroup in [TOP, *self.cgroups])]

    def make_steps(self):
        quotas, steps = {}, self.starting_steps()
        steps += [self.change_quota(quotas) for _ in range(self.random.randint(1, 4))]
        for wave in 0, 1:
            steps += [f"books {cgroup}" for cgroup in self.limited if wave == 1]
            steps.append(f"go {wave}")
            for _ in range(2):
                steps += ["sleep 250", *(self.change_quota(quotas) for _ in range(self.random.randint(0, 2)))]
        return [*steps, *self.ending_steps(quotas)]

    def may_move_sleepers(self):
        return any(task.kind != SPINNER and task.cpu == ANY_CPU for task in self.tasks)

    def script(self):
        return "".join(f"{step}\n" for step in self.steps)


class NestedQuotas(Host):
    """Pods whose spinners use up the pod's quota, each with a container whose own quota is hardly ever in the way.

    Writing a quota takes away the runtime that each CPU had of it. When the pod's quota lets go, the first CPU takes
    all of the container's. So on another CPU that bites for a moment, and the task there does not run in between.
    """

    def __init__(self, n_pods):
        pods = [f"pod{n}" for n in range(n_pods)]
        self.period = 100000
        self.cgroups = self.limited = [pod + child for pod in pods for child in ("", "/a", "/b")]
        self.tasks = [Task(pod + child, kind, ANY_CPU) for pod in pods
                      for child, kind in (("/a", SPINNER), ("/b", SLEEPER), ("/b", SLEEPER))]
        outer = [f"quota {pod} 3000 {self.period}" for pod in pods]
        inner = [f"quota {pod}/b 1000 2000" for pod in pods]
        self.steps = [*self.starting_steps(), *outer, "go 0", *[*inner, "sleep 250"] * 8, *self.ending_steps(pods)]

    def __str__(self):
        return self.script()


@dataclass
class CgroupBooks:
    usage: float
    pressure: float
    throttled: float  # by its own quota
    throttled_local: float  # by any quota above its tasks; NaN before Linux 6.6


class Audit:
    """Holds a scrape against what made-up-load has printed. `top` is the path of the cgroup that the host is in.

    An idle CPU that `wakes_slowly`, as an emulated one does, keeps a task waiting for milliseconds.
    """

    def __init__(self, host, printed, scrape, top, wakes_slowly=False):
        self.wakes_slowly = wakes_slowly
        self.host, self.scrape, self.top, self.faults = host, scrape, top, []
        self.halfway, self.books, self.waited = {}, {}, []
        for kind, *words in map(str.split, printed.splitlines()):
            if kind == "task":
                self.waited.append(float(words[0]))
            else:
                self.books[words[0]] = CgroupBooks(*map(float, words[1:]))
                self.halfway.setdefault(words[0], self.books[words[0]])
        assert len(self.waited) == len(host.tasks), printed

        self.series = {}
        for column in "running", "steal", "waiting", "throttled", "cpu_pressure", "displaced", "held":
            for labels, value in scrape.select(f"perfstat_cgroup_{column}_seconds_total"):
                self.series.setdefault((column, labels["cgroup"]), []).append((labels, value))

    def path(self, cgroup):
        return self.top if cgroup == TOP else f"{self.top}/{cgroup}"

    def total(self, column, cgroup):
        """NaN if there is no such series."""
        series = self.series.get((column, self.path(cgroup)))
        return sum(value for _, value in series) if series else math.nan

    def parts(self, column, cgroup, label):
        """By the cgroup's name within the host, or by the whole label for anything else."""
        parts = {}
        for labels, value in self.series.get((column, self.path(cgroup)), []):
            name = labels[label].removeprefix(self.top + "/")
            parts[name] = parts.get(name, 0) + value
        return parts

    def shows_all(self, column, cgroup):
        """Once all places are taken, a part may have made way for another, and its series has gone with it."""
        return len(self.series.get((column, self.path(cgroup)), [])) <= MOST_NAMED  # one is "other"

    def expect(self, what, value, least, most, slack=SLACK):
        if not least * (1 - TOLERANCE) - slack <= value <= most * (1 + TOLERANCE) + slack:
            self.faults.append(f"{what} is {value:.3f} s, and should be from {least:.3f} to {most:.3f}")

    def holders(self, task):
        return [cgroup for cgroup in self.host.limited if is_within(task.cgroup, cgroup)]

    def least_throttled(self, task):
        if task.kind != SPINNER or task.cpu == ANY_CPU:
            return 0
        local = self.books[task.cgroup].throttled_local
        if not math.isnan(local):
            return local
        return max((self.books[holder].throttled for holder in self.holders(task)), default=0)

    def most_held(self, task, holder):
        throttled = self.books[holder].throttled - (self.halfway[holder].throttled if task.is_late else 0)
        n_threads = 3 if task.kind == FORKER else 1  # itself, its child, and the last child as it ends
        return n_threads * throttled

    def most_throttled(self, task, waited):
        return min(waited, sum(self.most_held(task, holder) for holder in self.holders(task)))

    def check_files(self, cgroup):
        books, stolen = self.books[cgroup], self.total("steal", cgroup)
        self.expect(f"running of {cgroup}", self.total("running", cgroup), books.usage - stolen, books.usage)
        # The host's steal is from /proc/stat, which rounds each CPU's down to a tick.
        self.expect(f"steal of {cgroup}", stolen, 0, self.scrape.value("perfstat_system_steal_seconds_total"),
                    slack=os.cpu_count() / os.sysconf("SC_CLK_TCK"))
        if not math.isnan(books.pressure):
            self.expect(f"pressure of {cgroup}", self.total("cpu_pressure", cgroup), books.pressure, books.pressure)

    def check_throttling(self, cgroup, tasks):
        throttled, held = self.total("throttled", cgroup), self.parts("held", cgroup, "holder")
        least = sum(self.least_throttled(task) for task, _ in tasks)
        most = sum(self.most_throttled(task, waited) for task, waited in tasks)
        self.expect(f"throttled of {cgroup}", throttled, least, most)
        shows_all = self.shows_all("held", cgroup)
        self.expect(f"held of {cgroup}", sum(held.values()), throttled if shows_all else 0, throttled)

        for holder in held.keys() - {"other"}:
            most = sum(self.most_held(task, holder) for task, _ in tasks if holder in self.holders(task))
            self.expect(f"{cgroup} held by {holder}", held[holder], 0, most)
        if shows_all:
            self.expect(f"{cgroup} held by no named quota", held.get("other", 0), 0, TOLERANCE * throttled)

    def may_wait_for_idle_cpu(self, task):
        """A spinner wakes a CPU too, when a quota releases it or when it is moved."""
        if task.kind != SPINNER:
            return True
        return self.wakes_slowly and (task.cpu == ANY_CPU or self.least_throttled(task) > 0)

    def least_behind_each_other(self, tasks):
        """While one of a leaf's spinners runs on their CPU, no quota holds the others, and they wait behind it."""
        leaves = [task.cgroup for task, _ in tasks if task.kind == SPINNER and task.cpu != ANY_CPU]
        return sum((leaves.count(leaf) - 1) * self.books[leaf].usage for leaf in set(leaves))

    def check_culprits(self, cgroup, tasks):
        displaced = self.parts("displaced", cgroup, "culprit")
        unthrottled = self.total("waiting", cgroup) - self.total("throttled", cgroup)

        shows_all = self.shows_all("displaced", cgroup)
        is_whole = shows_all and not any(self.may_wait_for_idle_cpu(task) for task, _ in tasks)
        self.expect(f"displaced of {cgroup}", sum(displaced.values()), unthrottled if is_whole else 0, unthrottled,
                    slack=SLACK + TOLERANCE * self.total("throttled", cgroup))
        if shows_all:
            self.expect(f"displaced of {cgroup}, by its own spinners at least,", sum(displaced.values()),
                        self.least_behind_each_other(tasks), math.inf, slack=len(tasks) * SLACK)

        for culprit in displaced.keys() & set(self.host.cgroups) - {cgroup}:
            rivals = [task for task in self.host.tasks if task.cgroup == culprit]
            if not any(task.may_meet(rival) for task, _ in tasks for rival in rivals):
                self.expect(f"{cgroup} behind {culprit}, which it never met,", displaced[culprit], 0, 0)

        # Whenever a neighbour on its CPU ran, a spinner that no quota holds was waiting behind it.
        spinners = [task for task, _ in tasks if task.kind == SPINNER and task.cpu != ANY_CPU]
        if not spinners or len(spinners) < len(tasks) or cgroup in [TOP, *self.host.limited]:
            return
        n = len(spinners)
        neighbours = {task.cgroup: n * self.books[task.cgroup].usage for task in self.host.tasks
                      if task.cpu == spinners[0].cpu and not is_within(task.cgroup, cgroup)}

        # Tasks start and end one by one. What others ran beyond the spinners' schedstat, they ran in their absence.
        waited = sum(waited for _, waited in tasks)
        absent = max(sum(neighbours.values()) + (n - 1) * self.books[cgroup].usage - waited, 0)
        for neighbour, ran in neighbours.items():
            if shows_all or neighbour in displaced:
                least, most = ran - absent - displaced.get("other", 0), ran + n * self.total("steal", neighbour)
                self.expect(f"{cgroup} behind {neighbour}", displaced.get(neighbour, 0), least, most, slack=n * SLACK)

    def check_system(self):
        """It has the rest of this machine too."""
        for column in "waiting", "throttled":
            value = self.scrape.value(f"perfstat_system_{column}_seconds_total")
            self.expect(f"{column} of the system", value, self.total(column, TOP), math.inf)

    def check(self):
        for cgroup in TOP, *self.host.cgroups:
            tasks = [pair for pair in zip(self.host.tasks, self.waited) if is_within(pair[0].cgroup, cgroup)]
            waited = sum(waited for _, waited in tasks)
            self.expect(f"waiting of {cgroup}", self.total("waiting", cgroup), waited, waited)
            self.check_files(cgroup)
            self.check_throttling(cgroup, tasks)
            self.check_culprits(cgroup, tasks)
        self.check_system()
        if self.faults:
            books = [f"{cgroup}: {self.books[cgroup]}" for cgroup in self.host.cgroups if cgroup.startswith("pod")]
            pytest.fail("\n".join([*self.faults[:20], str(self.host), *books]), pytrace=False)
