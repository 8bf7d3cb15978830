"""The actor for the Python client. See ../../doc.go. A second argument makes it async."""

import asyncio
import json
import os
import select
import signal
import sys
import threading
import time
from pathlib import Path

import leasesvc

order = json.loads(sys.argv[1])
name, options = order["name"], order["options"]
key = Path(order["keyFile"]).read_text if "keyFile" in order else None
client = leasesvc.Client(order["urls"], retry_for=order["retryFor"], api_key=key)
commands = os.fdopen(0, "rb", buffering=0)


class OwnError(Exception):
    pass


def say(*words):
    print(*("-" if word is None else word for word in words), flush=True)


def step(term, check):
    """Writes to the witness log, and returns the next command if there is one."""
    now = time.time_ns()  # before the check, so that a freeze between the two is no overlap
    if check:
        term.check()
    with open(order["witness"], "a") as log:
        log.write(f"{options['holder']} {term.epoch} {os.getpid()} {now}\n")
    command = commands.readline().decode() if select.select([commands], [], [], 0)[0] else ""
    verb, _, text = command.strip().partition(" ")
    if verb == "return":
        term.set_result(checkpoint=text or None)
    elif verb == "fail":
        raise OwnError
    elif verb == "block":
        time.sleep(float(text))
    return verb, text


def work(term):
    say("started", term.epoch, term.slot, term.checkpoint)
    while not term.lost.wait(0.05):
        verb, text = step(term, order["check"])
        if verb == "return":
            return
        if verb in ("save", "publish"):
            getattr(term, verb)(text)
        if verb:
            say(verb)


async def work_async(term):
    say("started", term.epoch, term.slot, term.checkpoint)
    while True:
        await asyncio.sleep(0.05)
        verb, text = step(term, order["check"])
        if verb == "return":
            return
        if verb in ("save", "publish"):
            await getattr(term, verb + "_async")(text)
        if verb:
            say(verb)


def call():
    if gevent := sys.modules.get("gevent"):
        gevent.signal_handler(signal.SIGTERM, gevent.kill, gevent.getcurrent(), KeyboardInterrupt)
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if order["call"] == "campaign":
        client.campaign(name, work, **options)
    elif order["call"] == "observe":
        for lease in client.observe(name):
            say("observed", lease["state"], lease["epoch"], lease.get("value"))
    else:
        with client.lease(name, **options) as term:
            work(term)


async def call_async():
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    if order["call"] == "campaign":
        await client.campaign_async(name, work_async, **options)
    elif order["call"] == "observe":
        async for lease in client.observe_async(name):
            say("observed", lease["state"], lease["epoch"], lease.get("value"))
    else:
        async with client.lease(name, **options) as term:
            await work_async(term)


OUTCOMES = {
    OwnError: "failed",
    KeyboardInterrupt: "cancelled",
    asyncio.CancelledError: "cancelled",
    leasesvc.HeldError: "held",
    leasesvc.TickTakenError: "tick_taken",
    leasesvc.LostError: "lost",
    leasesvc.UnavailableError: "unavailable",
    leasesvc.UnreleasedError: "unreleased",
}

for _ in range(order["observers"]):
    threading.Thread(target=list, args=[client.observe(name)], daemon=True).start()
say("ready")
try:
    asyncio.run(call_async()) if sys.argv[2:] else call()
    say("ended ok")
except leasesvc.DoneError as done:
    say("ended done", done.checkpoint)
except tuple(OUTCOMES) as error:
    say("ended", OUTCOMES[type(error)])
assert threading.active_count() == 1, threading.enumerate()
