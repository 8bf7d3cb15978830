"""Runs the manual's recipes as they stand, with the names that each leaves to its reader."""

import contextlib
import json
import math
import os
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import leasesvc
from psycopg_pool import ConnectionPool

SLOTS, READERS, TWO_LOCKS, SHARDS, EVENT, ROWS, JOB = json.loads(Path("recipes.json").read_text())
client = leasesvc.Client()


def run(recipe, **names):
    names |= {"client": client, "math": math}
    exec(recipe, names)
    return names


def together(calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: call(), calls))


class Recipes(unittest.TestCase):
    def test_five_run_at_a_time(self):
        five, in_use = threading.Barrier(5, timeout=60), set()

        def call_partner():
            five.wait()
            in_use.add(len(client.get("partner")["slots"]))
            five.wait()

        together([lambda: run(SLOTS, call_partner=call_partner)] * 10)
        self.assertEqual(in_use, {5})

    def test_readers_share_and_a_writer_is_alone(self):
        both = threading.Barrier(2, timeout=60)

        def read():
            both.wait()
            self.assertRaises(leasesvc.HeldError, client.acquire, "catalog")

        def write():
            self.assertRaises(leasesvc.HeldError, client.acquire, "catalog", slots=256)

        together([lambda: run(READERS, writes=False, use_catalog=read)] * 2)
        run(READERS, writes=True, use_catalog=write)

    def test_opposite_transfers_both_end(self):
        moved = []

        def transfers(payer, payee):
            for _ in range(10):
                run(TWO_LOCKS, payer=payer, payee=payee, transfer=lambda *pair: moved.append(pair))

        together([lambda: transfers("a", "b"), lambda: transfers("b", "a")])
        self.assertEqual(sorted(moved), [("a", "b")] * 10 + [("b", "a")] * 10)

    def test_each_shard_resumes(self):
        for before, after in (None, "1"), ("1", "2"):
            found, everyone = {}, threading.Barrier(32, timeout=60)

            def consume(slot, cursor, found=found, everyone=everyone, after=after):
                if slot not in found:
                    found[slot] = cursor
                    return after
                everyone.wait()
                sys.exit(1)

            self.assertRaises(SystemExit, run, SHARDS, consume=consume)
            self.assertEqual(found, dict.fromkeys(range(32), before))

    def test_an_event_is_handled_once(self):
        receipts = iter("abc")
        got = together([lambda: run(EVENT, event={"id": 7}, handle=lambda _: next(receipts))["receipt"]] * 3)
        self.assertEqual(got, ["a"] * 3)

    def test_an_event_leaves_one_row(self):
        with ConnectionPool(os.environ["EFFECTS_URL"], min_size=1, open=True) as pool:
            with pool.connection() as conn:
                conn.execute("CREATE TABLE payments (id serial, cents int)")
            got = together([lambda: run(ROWS, event={"id": 7, "cents": 99}, pool=pool)["payment"]] * 3)
            with pool.connection() as conn:
                self.assertEqual((got, conn.execute("TABLE payments").fetchall()), ([1] * 3, [(1, 99)]))

    def test_a_job_runs(self):
        def trigger():
            for _ in range(600):
                with contextlib.suppress(leasesvc.LeaseError):
                    return client.trigger("report")
                time.sleep(0.1)

        together([trigger, lambda: self.assertRaises(SystemExit, run, JOB, report=lambda _: sys.exit(1))])
        self.assertEqual(client.get("report")["schedule"], "*/5 * * * *")
