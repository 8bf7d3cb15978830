import asyncio
import builtins
import hashlib
import sys
import unittest
import uuid
from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

import leasesvc
from leasesvc import DoneError, LeaseError
from support import Scene, problem


class Once(Scene):
    def once(self, work, id=1, **options):
        return self.client.once(self.name, id, work, **options)

    def once_async(self, work, id=1, **options):
        return asyncio.run(self.client.once_async(self.name, id, work, **options))

    def test_every_caller_gets_the_value_as_it_was_read_back(self):
        odd = "\x7f\x85\ud800\ufffd\0é"
        cases = ({1: (2, None)}, {"1": [2, None]}), (None, None), ("", ""), (odd, odd), ("😀" * 4095, "😀" * 4095)
        for id, (value, want) in enumerate(cases):
            got = self.once(lambda _, value=value: value, id), self.once(self.fail, id), self.once_async(self.fail, id)
            self.assertEqual(got, (want,) * 3)
        self.assertEqual(self.sent[1][1]["result"], '{"1":[2,null]}')

    def test_results_of_other_clients_are_read(self):
        for id, text in enumerate(["", "not JSON"]):
            grant = self.client.acquire(f"{self.name}/{id}", once=True)
            self.client.release(grant["name"], grant.secret, result=text)
        self.assertIsNone(self.once(self.fail, 0))
        with self.assertRaises(DoneError) as done:
            self.once(self.fail, 1)
        self.assertEqual(done.exception.result, "not JSON")

    def test_bad_input_is_refused_before_anything_is_sent(self):
        for id in None, "", " ", True, [], [1], {"id": 1}, b"1", 1.5:
            self.assertRaisesRegex(LeaseError, "^id must", self.once, self.fail, id)
        self.assertRaisesRegex(LeaseError, "^scope must", self.client.once, None, 1, self.fail)
        self.assertRaisesRegex(LeaseError, "str or bytes.*not dict", self.once, self.fail, fingerprint={})
        self.assertRaisesRegex(LeaseError, "fingerprint is None", self.once, self.fail, fingerprint=None)
        self.assertRaisesRegex(TypeError, "not str", self.once, "a receipt")
        self.assertRaisesRegex(TypeError, "_async", self.once, asyncio.sleep)
        for call in self.once, self.once_async:
            self.assertRaisesRegex(TypeError, "generator", call, lambda _: (yield))
        self.assertEqual(self.sent, [])

    def test_an_id_and_a_fingerprint_mean_the_same_in_each_form(self):
        for id in 0, uuid.uuid4():
            self.once(lambda _: "x", id, fingerprint="é")
            self.assertEqual(self.once(self.fail, str(id), fingerprint="é".encode()), "x")
        self.assertEqual(self.sent[0][1]["fingerprint"], hashlib.sha256("é".encode()).hexdigest())

    def test_a_value_that_cannot_be_stored_leaves_the_name_done(self):
        cases = ([uuid.uuid4()], "UUID"), (float("nan"), "float"), ("é" * 8192, "16386 bytes")
        for id, (value, cause) in enumerate(cases):
            self.assertRaisesRegex(LeaseError, f"is done.*{cause}", self.once, lambda _, value=value: value, id)
            self.assertRaises(DoneError, self.once, self.fail, id)

    def test_each_kind_of_server_error_is_a_failure(self):
        responses = [SimpleNamespace(status_code=500), SimpleNamespace(status=503), {"statusCode": 502}]
        with mock.patch.dict(sys.modules, flask=mock.Mock()):
            for response in [*responses, {"statusCode": "500"}, ("down", 500), ({}, "500 DOWN", {})]:
                self.assertIs(self.once(lambda _, response=response: response), response)
            for id, value in enumerate([{"statusCode": 499}, {"status": 500}, ["a", 500], (1, 500), ("a", 600)]):
                first = self.once(lambda _, value=value: value, id + 1)
                self.assertEqual(self.once(self.fail, id + 1), first)

    def test_a_row_is_no_response(self):
        self.assertEqual([self.once(lambda _: ("alice", 500)), self.once(self.fail)], [["alice", 500]] * 2)

    def test_a_decorated_handler_fails_by_its_status_under_once_or_a_tick(self):
        async def down_async():
            return {"statusCode": 500}

        for n, guard in enumerate([{"once": True}, {"tick": "2026-01-02T03:00:00Z", "attempts": 2}, {}]):
            hold = self.client.lease(name := f"{self.name}/{n}", **guard)
            self.assertEqual(hold(lambda: {"statusCode": 500})(), asyncio.run(hold(down_async)()))
            outcomes = [term["outcome"] for term in self.client.history(name)]
            self.assertEqual(outcomes, ["failed" if guard else "released"] * 2)

    def test_work_that_has_not_run_is_not_done(self):
        async def forgets_to_await(_):
            return asyncio.sleep(0)

        for make in lambda: asyncio.sleep(0), lambda: (x for x in "a"), lambda: map(print, "a"), Future:
            self.assertRaises(TypeError, self.once, lambda _, make=make: make())
        self.assertRaises(TypeError, self.once_async, forgets_to_await)
        self.assertRaises(TypeError, self.once_async, lambda _: (x for x in "a"))
        self.assertRaises(SystemExit, self.once, lambda _: sys.exit(0))
        self.assertEqual([self.once_async(lambda _: "plain"), self.once(self.fail)], ["plain"] * 2)

    def test_a_loss_or_a_failed_release_is_logged_and_not_raised(self):
        def outlast(_):
            self.skew += 2400
            return "late"

        with self.assertLogs("leasesvc") as logs:
            self.assertEqual([self.once(outlast, ttl="1h"), self.once(self.fail)], ["late"] * 2)
            self.answers["release"] = [problem(403, "forbidden")]
            self.assertEqual(self.once(lambda _: "x", 2), "x")
        self.assertRegex("\n".join(logs.output), "not renewed.*\n.*not released")

    def test_a_bare_release_does_not_make_the_name_done(self):
        grant = self.client.acquire(self.name, once=True)
        self.assertRaisesRegex(LeaseError, "exit_code", self.client.release, self.name, grant.secret)
        self.assertNotIn("done", self.client.get(self.name))

    def test_no_refusal_inside_the_work_passes_for_the_outer_leases(self):
        self.once(lambda _: None, "inner", fingerprint="a")
        self.client.acquire(self.name + "/busy", once=True)
        self.answers["pause"] = [problem(409, "tick_taken")] * 3
        refusals = [
            lambda _: self.once(self.fail, "busy"),
            lambda _: self.once(self.fail, "inner", fingerprint="b"),
            lambda _: self.client.acquire(self.name + "/inner", once=True),
            lambda _: self.client.pause(self.name),
        ]
        for refused in refusals:
            for outer in self.once, self.once_async, lambda work: self.lease()(work)(None):
                with self.assertRaises(leasesvc.NestedError) as raised:
                    outer(refused)
                self.assertIn(raised.exception.__cause__.code, ("held", "conflict", "done", "tick_taken"))
        self.assertEqual(self.once(lambda _: "at last"), "at last")

    def test_nor_does_an_error_that_says_whether_the_work_ran(self):
        for error in leasesvc.UnavailableError(), leasesvc.UnreleasedError():
            with self.assertRaises(leasesvc.NestedError) as raised, self.lease():
                raise error
            self.assertEqual((raised.exception.code, raised.exception.__cause__), ("work_failed", error))

    @unittest.skipIf(sys.version_info < (3, 11), "there are no exception groups")
    def test_nor_does_a_refusal_in_a_group(self):
        with self.assertRaises(leasesvc.NestedError), self.lease():
            raise builtins.ExceptionGroup("tasks", [KeyError(), leasesvc.HeldError()])
