"""celery_app.py PORT fill COUNT    adds jobs that do nothing
celery_app.py PORT work          runs jobs until SIGTERM, then prints what it ran
"""

import json
import os
import sys
import time

from celery import Celery, signals

port, command, *amount = sys.argv[1:]
app = Celery("bench", broker=f"redis://127.0.0.1:{port}")
app.conf.update(task_ignore_result=True, worker_prefetch_multiplier=100)
tally = {"ran": 0, "first_ns": 0, "last_ns": 0}


def idle() -> None:
    tally["ran"] += 1
    tally["last_ns"] = time.time_ns()
    tally["first_ns"] = tally["first_ns"] or tally["last_ns"]


def say_ready(**_: object) -> None:
    print("ready", file=sys.__stderr__, flush=True)


task = app.task(name="idle")(idle)
if command == "fill":
    with app.producer_or_acquire() as producer:
        for _ in range(int(amount[0])):
            task.apply_async(producer=producer)
else:
    # Celery prints to standard output too.
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    signals.worker_ready.connect(say_ready)
    alone = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    app.Worker(pool="solo", loglevel="ERROR", quiet=True, **alone).start()
    print(json.dumps(tally), file=report, flush=True)
