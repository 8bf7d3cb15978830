import asyncio
import contextlib
import sys
import threading
import time

from leasesvc import LeaseError
from support import Scene, problem, reply

NEVER = "0 0 29 2 *"


class Loops(Scene):
    def during(self, call, steps):
        """Runs the steps on a thread while the call is a task, which is then cancelled."""

        async def main():
            task = asyncio.create_task(call)
            try:
                await asyncio.to_thread(steps)
            finally:
                task.cancel()
                await asyncio.wait([task])
            self.assertTrue(task.cancelled())

        asyncio.run(main())

    def until(self, condition):
        self.spin_until(lambda: condition() or time.sleep(0.02))

    def asked(self, route):
        return [fields for sent, fields, _ in self.sent if sent == route]

    def trigger(self):
        """Triggers the job just after its first attend, and has it ask again at once."""

        def send(route):
            if route == "attend" and len(self.asked("attend")) == 1:
                self.client.trigger(self.name)
                return problem(503, "unavailable")

        self.replace_answer = send

    def test_work_that_outlasts_the_drain_is_stopped_and_has_failed(self):
        began = threading.Event()

        async def work(_):
            began.set()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(60)

        self.trigger()
        call = self.client.every_async(self.name, work, schedule=NEVER, drain=0.1, catch_up=0)
        self.during(call, lambda: began.wait(60))
        self.assertEqual((self.ended()["note"], self.ended()["triggered"]), ("the work was interrupted", True))
        self.assertEqual(self.client.get(self.name)["catch_up_ms"], 5000)

    def test_a_jobs_release_outlasts_two_minutes(self):
        def work(_):
            self.answers["renew"] = [problem(503, "unavailable")] * 100
            self.answers["release"], self.delays["release"] = [problem(503, "unavailable")] * 3, 45
            self.answers["attend"] = [problem(403, "forbidden")]

        self.trigger()
        with self.assertRaises(LeaseError) as raised:
            self.client.every(self.name, work, schedule=NEVER, on_error=lambda _: None)
        self.assertEqual((raised.exception.code, self.ended()["outcome"]), ("forbidden", "released"))

    def answering_500(self, _):
        """A job's work. The refusal of the next attend ends the job."""
        self.answers["attend"] = [problem(403, "forbidden")]
        return {"statusCode": 500}

    def assert_failed_with_500(self):
        self.assertEqual(
            (self.ended()["outcome"], self.ended().get("note")), ("failed", "the work returned the status 500")
        )

    def test_a_run_that_returns_a_500_has_failed(self):
        self.trigger()
        with self.assertRaises(LeaseError):
            self.client.every(self.name, self.answering_500, schedule=NEVER, on_error=lambda _: None)
        self.assert_failed_with_500()

    def test_an_async_run_that_returns_a_500_has_failed(self):
        async def work(term):
            return self.answering_500(term)

        self.trigger()
        with self.assertLogs("leasesvc"), self.assertRaises(LeaseError):
            asyncio.run(self.client.every_async(self.name, work, schedule=NEVER, on_error=lambda _: None))
        self.assert_failed_with_500()

    def test_a_replica_stands_by_for_the_next_attempt(self):
        tick = "2026-01-02T03:00:00Z"
        rival, ran = self.client.acquire(self.name, tick=tick, attempts=2), []
        due = {"lease": {}, "ask_again_in_ms": 10_000, "due": {"tick": tick, "ttl_ms": 60_000}}
        self.answers["attend"] = [reply(due), problem(403, "forbidden")]

        def fail_the_rival(route):
            if route == "acquire" and len(self.asked("acquire")) == 2:
                self.client.release(self.name, rival.secret, exit_code=1)

        self.replace_answer = fail_the_rival
        with self.assertRaises(LeaseError):
            self.client.every(self.name, lambda term: ran.append(term.lease["attempt"]), schedule=NEVER, attempts=2)
        self.assertEqual(ran, [2])

    def test_a_slot_whose_work_fails_is_taken_again_and_stepping_down_is_no_failure(self):
        epochs = []

        async def work(term):
            epochs.append(term.epoch)
            await asyncio.sleep(60 / (term.epoch - 1))

        with self.assertLogs("leasesvc") as logs:
            self.during(self.client.share_async(self.name, 1, work), lambda: self.until(lambda: len(epochs) == 2))
        self.assertIn("ZeroDivisionError", logs.output[0])
        self.assertEqual(
            [term["outcome"] for term in self.client.history(self.name + ":slot-0")], ["released", "failed"]
        )

    def test_a_slot_is_not_begun_while_its_earlier_work_still_runs(self):
        slot, epochs = self.name + ":slot-0", []

        def work(term):
            epochs.append(term.epoch)
            self.client.revoke(slot, epoch=term.epoch, force=True)
            self.until(lambda: len(epochs) > 1 or any(t["outcome"] == "unstarted" for t in self.client.history(slot)))
            sys.exit(1)

        self.assertRaises(SystemExit, self.client.share, self.name, 1, work, ttl=6, on_error=lambda _: None)
        self.assertEqual(epochs, [1])

    def test_a_refusal_ends_a_member(self):
        self.answers["acquire"] = [problem(403, "forbidden")]
        self.assertRaises(LeaseError, self.client.share, self.name, 1, self.fail)
        self.assertRaisesRegex(LeaseError, "onse", self.client.share, self.name, 1, self.fail, onse=True)

    def test_bad_input_is_refused_before_anything_is_sent(self):
        for field, value in ("schedule", None), ("slots", 2), ("ttl", "soon"), ("drain", -1), ("atempts", 2):
            options = {"schedule": NEVER, field: value}
            self.assertRaisesRegex(LeaseError, f"^{field}", self.client.every, self.name, self.fail, **options)
        self.assertRaisesRegex(LeaseError, "^slots", self.client.share, self.name, 257, self.fail)
        self.assertRaisesRegex(TypeError, "_async", self.client.share, self.name, 1, asyncio.sleep)
        self.assertRaisesRegex(TypeError, "_async", self.client.every, self.name, asyncio.sleep, schedule=NEVER)
        self.assertEqual(self.sent, [])

    def test_the_error_that_ends_a_task_is_logged_though_nobody_awaits_it(self):
        async def lead(_):
            raise KeyError("the cause")

        async def main(call, cause):
            with self.assertLogs("leasesvc", "ERROR") as logs:
                await asyncio.wait([task := asyncio.create_task(call)])
            self.assertIn(cause, logs.output[0])
            self.assertIn(cause, str(task.exception()))

        asyncio.run(main(self.client.campaign_async(self.name, lead), "the cause"))
        asyncio.run(main(self.client.every_async(self.name, lead, schedule="never"), "schedule"))
        asyncio.run(main(self.client.share_async(self.name, 0, lead), "slots"))
