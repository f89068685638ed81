"""Time named workloads beside the fastest peer, and print ratio, gap and peak memory.

    python -m benchmarks fits tables          # groups, or the names of single workloads
    python -m benchmarks digits --search --python cyanure=../cyanure/bin/python

ogive runs at its defaults. A peer gets the solver, thread count and loosest tolerance with which
it soonest reaches a gap of 1e-6. Finding those is slow, so the winners are kept in peers.json
until --search finds them anew. Without that, any --peers are searched against the kept winner.
"""

import argparse
import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from benchmarks.contenders import PEERS
from benchmarks.worker import best_time, timed
from benchmarks.workloads import WORKLOADS, one_hot

HERE = Path(__file__).parent
PLANS = HERE / "peers.json"
# In a search, a peer that takes this many times as long as ogive is given up on.
PATIENCE = 100
HEADER = "| workload | size | ogive | gap | MB | fastest peer | time | gap | MB | ratio | aim |\n"
HEADER += "| --- " * 11 + "|"


@cache
def worker(library, python):
    command = [python, "-m", "benchmarks.worker", library]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=HERE.parent, text=True, **pipes)


def run_worker(folder, library, python, job):
    (folder / "job.json").write_text(json.dumps(job))
    process = worker(library, python)
    if process.poll() is None:
        print(folder, file=process.stdin, flush=True)
        if answer := process.stdout.readline():
            return json.loads(answer)
    print(f"{library} is not installed for {python}, so it is left out.", file=sys.stderr)
    return []


def save(folder, X, y):
    """Write the data for the workers, and return the time that a peer needs to encode it."""
    encoding = 0.0
    if hasattr(X, "columns"):
        frame = X
        frame.to_pickle(folder / "X.pickle")
        first, X = timed(lambda: one_hot(frame))
        encoding = best_time(lambda: one_hot(frame), first)
    sparse.save_npz(folder / "X.npz", X, compressed=False) if sparse.issparse(X) else np.save(
        folder / "X.npy", X
    )
    np.save(folder / "y.npy", y)
    return encoding


def race(name, plan, peers, pythons, folder):
    """Return ogive's result on a workload, and the fastest peer's if any gets there."""
    workload = WORKLOADS[name]
    X, y = workload.load()
    encoding, shape = save(folder, X, y), X.shape
    job = {"kind": workload.kind, "lam": workload.lam, "least": None, "best": 600, "plan": None}
    exempt = workload.kind.startswith("proba") or workload.kind.endswith("cv")
    job["least"] = [] if exempt else run_worker(folder, "ogive", sys.executable, job)
    (ours,) = run_worker(folder, "ogive", sys.executable, job)
    job["best"], theirs = 600 if plan else max(PATIENCE * ours["seconds"], 2), []
    entrants = [(plan["library"], plan)] if plan else []
    for peer, job["plan"] in entrants + [(peer, None) for peer in peers or PEERS * (not plan)]:
        peer, _, job["only"] = peer.partition(":")
        theirs += run_worker(folder, peer, pythons.get(peer, sys.executable), job)
        job["best"] = min([job["best"], *(result["seconds"] for result in theirs)])
    peer = min(theirs, key=lambda result: result["seconds"], default=None)
    if peer:
        peer["seconds"] += encoding
    return {
        "name": name,
        "group": workload.group,
        "target": workload.target,
        "shape": shape,
        "ogive": ours,
        "peer": peer,
    }


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def ratio(row):
    return row["peer"]["seconds"] / row["ogive"]["seconds"]


def describe(row):
    def cells(result):
        return (
            f"{duration(result['seconds'])} | {max(result['gap'], 0):.0e} | {result['memory']:.0f}"
        )

    start = f"| {row['name']} | {row['shape'][0]:,} × {row['shape'][1]:,} | {cells(row['ogive'])}"
    middle = "none reached the gap in time | | | |"
    if peer := row["peer"]:
        middle = f"{peer['library']} {peer['solver']} | {cells(peer)} | **{ratio(row):.1f}**"
    return f"{start} | {middle} | {row['target']:g} |"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    choices = [*dict.fromkeys(workload.group for workload in WORKLOADS.values()), *WORKLOADS]
    parser.add_argument("names", nargs="+", choices=choices, metavar="NAME", help=" ".join(choices))
    parser.add_argument("--search", action="store_true", help="find each fastest peer anew")
    parser.add_argument(
        "--python", action="append", default=[], metavar="PEER=PATH", help="a peer's own Python"
    )
    parser.add_argument("--peers", nargs="+", default=[], help="to search: PEER or PEER:SOLVER")
    parser.add_argument("--json", type=Path, help="append each result to this file")
    arguments = parser.parse_args()
    pythons = dict(each.split("=", 1) for each in arguments.python)
    plans, rows = json.loads(PLANS.read_text()) if PLANS.exists() else {}, []
    print(HEADER)
    for name in [n for n, w in WORKLOADS.items() if {n, w.group} & set(arguments.names)]:
        with TemporaryDirectory() as folder:
            rows.append(
                row := race(
                    name,
                    None if arguments.search else plans.get(name),
                    arguments.peers,
                    pythons,
                    Path(folder),
                )
            )
        print(describe(row), flush=True)
        if row["peer"]:
            plans[name] = {key: row["peer"][key] for key in ("library", "solver", "threads", "tol")}
            lines = (
                f"{json.dumps(key)}: {json.dumps(plan)}" for key, plan in sorted(plans.items())
            )
            PLANS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        if arguments.json:
            with arguments.json.open("a") as file:
                print(json.dumps(row), file=file)
    if ratios := [ratio(row) for row in rows if row["peer"]]:
        mean = geometric_mean(ratios)
        print(f"\nGeometric mean of {len(ratios)}: {mean:.1f}; least: {min(ratios):.1f}")


if __name__ == "__main__":
    main()
