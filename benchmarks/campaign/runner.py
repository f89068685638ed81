"""Runs problems in worker processes, so that one that hangs or crashes can be ended and named."""

import multiprocessing
import time
import warnings
from collections import deque
from dataclasses import dataclass, replace
from multiprocessing.connection import wait

from threadpoolctl import threadpool_limits

from benchmarks.campaign import build, fit, judge
from benchmarks.campaign.judge import VERDICTS
from benchmarks.campaign.peers import outpaced

JUDGE_LIMIT = 600  # Seconds for any step but ogive's fit. The judge stops itself long before.


@dataclass(frozen=True)
class Result:
    id: str
    description: str = ""
    verdict: str = "error"
    reason: str = "the problem was not built"
    seconds: float = 0.0  # Of ogive's fit.
    judge_seconds: float = 0.0

    def __str__(self):
        return f"{self.verdict:5} {self.id}  {self.reason}  [{self.description}]"


def run(name, peers=False, announce=lambda result: None):
    """Build, fit and judge one problem.

    Before each long step, `announce` gets the result that stands if the step never ends.
    """
    problem = build(name)
    result = Result(name, str(problem))
    announce(replace(result, verdict="stuck", reason="the fit did not end"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The verdict rests on `converged_`.
        try:
            answers, seconds = fit(problem)
        except Exception as error:
            message = " ".join(str(error).split())[:200]
            return replace(result, reason=f"{type(error).__name__}: {message}")
        result, start = replace(result, seconds=seconds), time.perf_counter()
        announce(replace(result, reason="the judge did not end"))
        rulings = [(judge(problem, answer), answer.lam) for answer in answers]
        worst, lam = max(
            rulings, key=lambda pair: (VERDICTS.index(pair[0].verdict), pair[0].reason)
        )
        verdict, reason = worst.verdict, worst.reason
        if verdict != "ok" and len(answers) > 1:
            reason += f": at λ={lam:g}"
        if peers and verdict == "ok" and (slow := outpaced(problem, seconds, worst.least)):
            verdict, reason = "stuck", slow
    return replace(
        result, verdict=verdict, reason=reason, judge_seconds=time.perf_counter() - start
    )


def serve(connection, peers):
    """A worker's life: for each ID that arrives, send (finished, result) until it is finished."""
    with threadpool_limits(1):
        for name in iter(connection.recv, None):
            result = run(name, peers, lambda result: connection.send((False, result)))
            connection.send((True, result))


class Worker:
    def __init__(self, peers):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, peers))
        self.process.start()
        theirs.close()

    def begin(self, name):
        self.connection.send(name)
        self.result, self.deadline = Result(name), time.monotonic() + JUDGE_LIMIT

    def poll(self, limit):
        """The result once it is known, and otherwise None. A worker that failed is ended."""
        try:
            while self.connection.poll():
                finished, self.result = self.connection.recv()
                if finished:
                    return self.result
                fitting = self.result.verdict == "stuck"
                self.deadline = time.monotonic() + (limit if fitting else JUDGE_LIMIT)
        except (EOFError, ConnectionError):
            self.end()
            return replace(self.result, verdict="error", reason=f"crash: {self.result.reason}")
        if time.monotonic() < self.deadline:
            return None
        self.end()
        seconds = self.result.seconds or limit
        return replace(self.result, reason=f"time limit: {self.result.reason}", seconds=seconds)

    def end(self):
        self.process.kill()
        self.process.join()


def run_all(names, jobs, limit, peers=False):
    """Yield each problem's result as it comes. A fit may take `limit` seconds."""
    waiting, busy, idle = deque(names), [], []
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                busy.append(idle.pop() if idle else Worker(peers))
                busy[-1].begin(waiting.popleft())
            wait([worker.connection for worker in busy], timeout=0.5)
            for worker in list(busy):
                if result := worker.poll(limit):
                    busy.remove(worker)
                    if worker.process.is_alive():
                        idle.append(worker)
                    yield result
    finally:
        for worker in busy + idle:
            worker.end()
