"""The actor for the Python client. See ../../doc.go. A second argument makes it async."""

import asyncio
import contextlib
import functools
import json
import os
import secrets
import select
import signal
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import leasesvc

order = json.loads(sys.argv[1])
name, options, is_async = order["name"], order["options"], bool(sys.argv[2:])
key = Path(order["keyFile"]).read_text if "keyFile" in order else None
client = leasesvc.Client(order["urls"], retry_for=order["retryFor"], api_key=key)
commands = os.fdopen(0, "rb", buffering=0)

# What the commands that end the work return.
VALUES = {"return": str, "respond": lambda text: SimpleNamespace(status_code=int(text)), "unstorable": lambda _: {1}}


class OwnError(Exception):
    pass


def say(*words):
    print(*("-" if word is None else word for word in words), flush=True)


@functools.cache
def database():
    """Plain work has one connection with the driver's defaults, and async work a pool. Loading them is slow."""
    import psycopg
    import psycopg_pool

    if is_async:
        return psycopg_pool.AsyncConnectionPool(order["database"], min_size=1, open=False)
    return psycopg.connect(order["database"])


async def pool():
    await database().open()
    return database()


def insert(conn, term, text):
    return conn.execute("INSERT INTO effects VALUES (%s, %s)", (term.lease["name"], text))


def value_of(text):
    return {"statusCode": 503} if text == "503" else text


def step(term, deaf):
    """Writes to the witness log, and returns the next command if there is one."""
    if not deaf:
        now = time.time_ns()  # before the check, so that a freeze between the two is no overlap
        if order["check"]:
            term.check()
        with open(order["witness"], "a") as log:
            log.write(f"{options['holder']} {term.epoch} {os.getpid()} {now}\n")
    command = commands.readline().decode() if select.select([commands], [], [], 0)[0] else ""
    verb, _, text = command.strip().partition(" ")
    if verb == "return" and order["call"] != "once":
        term.set_result(checkpoint=text or None)
    elif verb == "fail":
        raise OwnError
    elif verb == "block":
        time.sleep(float(text))
    return verb, text


def work(term):
    say("started", term.epoch, term.slot, term.checkpoint)
    deaf = False
    while True:
        try:
            while not (time.sleep(0.05) if deaf else term.lost.wait(0.05)):
                verb, text = step(term, deaf)
                if verb in VALUES:
                    return VALUES[verb](text)
                deaf |= verb == "deafen"
                if verb:
                    say(obey(term, verb, text))
            return term.check()
        except KeyboardInterrupt:
            if not deaf:
                raise


def obey(term, verb, text):
    def write(conn):
        insert(conn, term, text)
        if verb == "open":
            say(verb)
            select.select([commands], [], [])  # under gevent, this lets the renewals go on
            commands.readline()
        return value_of(text)

    if verb in ("save", "publish"):
        getattr(term, verb)(text)
    elif verb == "nest":
        client.lease(text, once=True)(work)(term)
    elif verb == "finish":
        return f"finish {term.finish(database(), write)}"
    elif verb in ("transaction", "open"):
        term.transaction(database(), write)
    return "committed" if verb == "open" else verb


async def work_async(term, deaf=False):
    say("deafen") if deaf else say("started", term.epoch, term.slot, term.checkpoint)
    while True:
        await asyncio.sleep(0.05)
        verb, text = step(term, deaf)
        if verb in VALUES:
            return VALUES[verb](text)
        if verb == "deafen":
            rest = asyncio.create_task(work_async(term, deaf=True))
            while not rest.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([rest])
            return rest.result()
        if verb:
            say(await obey_async(term, verb, text))


async def obey_async(term, verb, text):
    async def write(conn):
        await insert(conn, term, text)
        if verb == "open":
            say(verb)
            await asyncio.to_thread(commands.readline)
        return value_of(text)

    if verb in ("save", "publish"):
        await getattr(term, verb + "_async")(text)
    elif verb == "nest":
        await client.lease(text, once=True)(work_async)(term)
    elif verb == "finish":
        return f"finish {await term.finish_async(await pool(), write)}"
    elif verb in ("transaction", "open"):
        await term.transaction_async(await pool(), write)
    return "committed" if verb == "open" else verb


def deliver(event, point):
    def die_if(here):
        if point == here:
            os.kill(os.getpid(), signal.SIGKILL)

    def write(conn):
        insert(conn, leasesvc.current_term(), text := secrets.token_hex())
        die_if("inside")
        return text

    def handle(term):
        text = term.finish(database(), write)
        die_if("committed")
        return text

    try:
        return outcome_of_value(client.once(name, event, handle, **options))
    except leasesvc.LeaseError as error:
        return outcome_of(error)


def call():
    if gevent := sys.modules.get("gevent"):
        gevent.signal_handler(signal.SIGTERM, gevent.kill, gevent.getcurrent(), KeyboardInterrupt)
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    match order["call"]:
        case "once":
            return outcome_of_value(client.once(*name.rsplit("/", 1), work, **options))
        case "campaign" | "every":
            getattr(client, order["call"])(name, work, **options)
        case "share":
            client.share(name, options.pop("slots"), lambda term: term.lost.wait(), **options)
        case "observe":
            for lease in client.observe(name):
                say("observed", lease["state"], lease["epoch"], lease.get("value"))
        case "deliver":
            for line in commands:
                say(deliver(*line.decode().split()))
        case _:
            with client.lease(name, **options) as term:
                work(term)
    return "ok"


async def call_async():
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    try:
        match order["call"]:
            case "once":
                return outcome_of_value(await client.once_async(*name.rsplit("/", 1), work_async, **options))
            case "campaign" | "every":
                await getattr(client, order["call"] + "_async")(name, work_async, **options)
            case "share":
                await client.share_async(name, options.pop("slots"), lambda _: asyncio.Event().wait(), **options)
            case "observe":
                async for lease in client.observe_async(name):
                    say("observed", lease["state"], lease["epoch"], lease.get("value"))
            case _:
                async with client.lease(name, **options) as term:
                    await work_async(term)
        return "ok"
    finally:
        if database.cache_info().currsize:
            await database().close()


OUTCOMES = {
    OwnError: "failed",
    leasesvc.NestedError: "failed",
    KeyboardInterrupt: "cancelled",
    asyncio.CancelledError: "cancelled",
    leasesvc.HeldError: "held",
    leasesvc.TickTakenError: "tick_taken",
    leasesvc.LostError: "lost",
    leasesvc.UnavailableError: "unavailable",
    leasesvc.UnreleasedError: "unreleased",
}


def outcome_of(error):
    if isinstance(error, leasesvc.DoneError):
        return f"done {error.checkpoint or ''}".strip()
    return OUTCOMES.get(type(error)) or ("failed" if error.code == "rolled_back" else error.code)


def outcome_of_value(value):
    return f"value {value}" if isinstance(value, str) else f"status {value.status_code}"


for _ in range(order["observers"]):
    threading.Thread(target=list, args=[client.observe(name)], daemon=True).start()
say("ready")
try:
    say("ended", asyncio.run(call_async()) if is_async else call())
except (leasesvc.LeaseError, *OUTCOMES) as error:
    say("ended", outcome_of(error))
assert threading.active_count() == 1, threading.enumerate()
