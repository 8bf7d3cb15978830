import asyncio
import itertools
import os
import signal
import sys
import threading
import time
import warnings
from unittest import mock

import leasesvc
from leasesvc import LeaseError, LostError
from leasesvc._call import Call
from leasesvc._http import Connections
from leasesvc._task import Stop
from leasesvc._timing import Pace, renewal_pace
from leasesvc._wire import renewal
from support import Scene, problem


class Plain(Scene):
    def test_a_term_is_over_after_its_block(self):
        hold = self.lease()
        with hold as term:
            self.assertNotIn(self.sent[0][1]["secret"], f"{term!r} {term.lease}")
        self.assertEqual((self.ended()["exit_code"], term.remaining()), (0, 0))
        self.assertRaises(LostError, term.check)
        self.assertRaises(RuntimeError, hold.__enter__)

    def test_a_thread_that_outlives_the_block_is_told_to_stop(self):
        with self.lease() as term:
            helper = threading.Thread(target=term.lost.wait, daemon=True)
            helper.start()
        helper.join(30)
        self.assertEqual((helper.is_alive(), term.lost.is_set()), (False, True))

    def test_renewals_end_with_the_block_though_a_signal_prevents_the_release(self):
        hold = self.lease()
        hold.__enter__()
        with mock.patch("leasesvc._hold.Task", side_effect=KeyboardInterrupt):
            self.assertRaises(KeyboardInterrupt, hold.__exit__, None, None, None)
        self.spin_until(lambda: threading.active_count() == 1)

    def interrupt_everywhere(self, use):
        """Interrupts each of the client's functions in turn as it begins, which is where Python looks for signals."""
        for calls in itertools.count():
            self.name, countdown = f"{self.id()}/{calls}", itertools.count(calls, -1)

            def trace(frame, _event, _argument, countdown=countdown):
                ours = frame.f_globals["__name__"].startswith("leasesvc")
                # No code can guard the very start of __exit__.
                if ours and frame.f_code.co_name != "__exit__" and next(countdown) == 0:
                    raise KeyboardInterrupt(frame.f_code.co_name)

            try:
                sys.settrace(trace)
                use()
                return self.assertGreater(calls, 5)
            except KeyboardInterrupt as interrupt:
                where = str(interrupt)
            finally:
                sys.settrace(None)
            self.spin_until(lambda: threading.active_count() == 1)
            self.assertEqual(self.client.list(prefix=self.name, state="held")["leases"], [], where)

    def test_an_interrupt_on_the_way_into_or_out_of_a_block_leaves_no_term(self):
        def use():
            with self.lease():
                pass

        self.interrupt_everywhere(use)

    def test_an_interrupt_of_a_plain_acquire_leaves_no_term(self):
        self.interrupt_everywhere(lambda: self.client.acquire(self.name))

    def test_a_delayed_try_undoes_no_later_save_or_publish(self):
        with self.lease() as term:
            for text in "12":
                term.save(text)
                term.publish(text)
            self.assertEqual(self.after_replay(), {("2", "2")})

    def test_a_save_that_a_publish_overtakes_is_sent_again(self):
        with self.lease() as term:
            real_send = Connections.send

            def send(connections, *request):
                Connections.send = real_send
                term.publish("v")
                return real_send(connections, *request)

            Connections.send = send
            term.save("c")
            self.assertEqual(self.after_replay(), {("c", "v")})

    def test_a_third_renewal_still_has_time_to_land(self):
        self.assertEqual(renewal_pace(30), (7.5, 3))

    def test_time_counts_from_the_send(self):
        self.delays["acquire"] = 500
        with self.lease(ttl="1h") as term:
            self.assertTrue(2860 < term.remaining() <= 3420 - 500, term.remaining())

    def test_a_late_grant_is_renewed_before_the_work(self):
        self.delays["acquire"] = 700
        with self.lease(ttl="1h") as term:
            self.assertGreater(term.remaining(), 3300)

    def test_replies_that_are_always_too_late_start_no_work(self):
        self.delays = {"acquire": 1300, "renew": 1300}
        with self.assertRaisesRegex(leasesvc.UnavailableError, "take too long"), self.lease(ttl="1h"):
            self.fail("it ran")
        self.assertEqual(self.ended()["outcome"], "unstarted")

    def test_a_check_reads_the_clock_and_knows_of_a_loss_at_two_thirds_of_the_ttl(self):
        self.answers["renew"] = [problem(503, "unavailable")] * 100
        with self.assertRaises(LostError), self.lease(ttl="1h") as term:
            self.skew += 2340
            self.assertFalse(term.lost.is_set())
            self.skew += 60
            self.assertTrue(term.lost.is_set())
            self.assertRaises(LostError, term.check)
        self.assertEqual(self.ended()["note"], "the lease was lost")

    def test_work_that_never_looked_is_told_of_its_loss(self):
        with self.assertRaises(LostError), self.lease(ttl="1h"):
            self.skew += 2400

    def test_busy_work_is_renewed(self):
        with self.lease(ttl="1h") as term:
            self.skew += 600
            self.spin_until(lambda: term.remaining() > 3300)

    def test_a_forced_revoke_leaves_no_time(self):
        with self.assertRaises(LostError), self.lease() as term:
            self.client.revoke(self.name, epoch=term.epoch, force=True)
            self.assertRaises(LostError, term.publish, "x")
            self.assertEqual(term.remaining(), 0)

    def test_an_errors_text_stays_in_the_process(self):
        with self.assertRaises(KeyError), self.lease():
            raise KeyError("password")
        self.assertEqual(self.ended()["outcome"], "failed")
        self.assertNotIn("password", str(self.sent))

    def test_only_a_clean_exit_is_a_success(self):
        for code, outcome in (0, "released"), (2, "failed"):
            with self.assertRaises(SystemExit), self.lease():
                sys.exit(code)
            self.assertEqual(self.ended()["outcome"], outcome)

    def test_an_exit_from_a_signal_handler_is_no_success(self):
        def stays(number, frame):
            del number, frame
            sys.exit(0)

        def removes_itself(*_):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            sys.exit()

        self.addCleanup(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        for handler in stays, removes_itself:
            signal.signal(signal.SIGTERM, handler)
            with self.assertRaises(SystemExit), self.lease(once=True):
                signal.raise_signal(signal.SIGTERM)
            self.assertEqual(self.ended()["outcome"], "failed")

    def test_a_signal_that_another_thread_takes_still_ends_a_wait(self):
        """A thread that starts another can take the process's signal. Python then does not wake the main thread."""
        main, handled, in_time = threading.get_ident(), threading.Event(), []

        def handler(*_):
            handled.set()
            raise KeyboardInterrupt

        def take_signal(_):
            self.spin_until(lambda: sys._current_frames()[main].f_code is threading.Condition.wait.__code__)
            signal.raise_signal(signal.SIGTERM)
            in_time.append(handled.wait(20))
            if not handled.is_set():
                signal.pthread_kill(main, signal.SIGTERM)

        self.addCleanup(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, handler))
        self.assertRaises(KeyboardInterrupt, self.client.share, self.name, 1, take_signal)
        handled.clear()
        with self.assertRaises(KeyboardInterrupt), self.lease() as term:
            (taker := threading.Timer(0.1, take_signal, [term])).start()
            term.lost.wait()
        taker.join()
        self.assertEqual(in_time, [True, True])

    def test_a_number_is_saved_as_text_and_another_type_is_refused_as_such(self):
        with self.lease() as term:
            term.save(41)
            self.assertEqual(term.checkpoint, "41")
            self.assertRaisesRegex(LeaseError, "checkpoint must be text, not dict", term.save, {})
            term.set_result(checkpoint=42)
        self.assertEqual(self.client.get(self.name)["checkpoint"], "42")

    def test_an_answer_that_is_older_than_the_latest_adds_no_time(self):
        with self.lease(ttl="1h") as term:
            real_send = Connections.send

            def send(*request):
                Connections.send = real_send
                response = real_send(*request)
                self.skew += 500
                term.publish("newer")
                return response

            Connections.send = send
            term.save("older")
            self.assertGreater(term.remaining(), 3300)

    def test_an_answer_that_is_older_than_the_latest_puts_off_no_try(self):
        """The second try is answered, and then the first. The third is never answered, so a fourth follows."""
        grant, real_send, tries, heard = self.client.acquire(self.name), Connections.send, itertools.count(), []
        third_sent, second_heard = threading.Event(), threading.Event()

        def send(connections, stop, request, *rest):
            number = next(tries) if request.route.path.endswith("/renew") else None
            if number == 2:
                third_sent.set()
                stop.sleep(60)
            elif number in (0, 1):
                (second_heard, third_sent)[number].wait(60)
                time.sleep(0 if number else 1.5)
            return real_send(connections, stop, request, *rest)

        def early(_):
            heard.append(time.monotonic())
            second_heard.set()

        call = Call(
            self.client._transport, renewal(self.name, grant.secret, {}), pace=Pace(3, 0.5), on_early_answer=early
        )
        with mock.patch.object(Connections, "send", send):
            last = call.run(Stop())
        self.assertEqual(len(heard), 1)
        self.assertLess(last.sent.steady - heard[0], 4.4)

    def test_work_that_has_succeeded_stays_so_after_an_error(self):
        with self.assertRaises(KeyError), self.lease(once=True) as term:
            term.set_result(succeeded=True, checkpoint="42")
            raise KeyError
        with self.assertRaises(leasesvc.DoneError) as done:
            self.client.acquire(self.name, once=True)
        self.assertEqual(done.exception.checkpoint, "42")

    def test_bad_text_does_not_cost_the_work_its_success(self):
        heard = []
        with self.lease(on_error=heard.append) as term:
            term.save("good")
            for text in "x" * 4097, "\0", "\ud800", None:
                self.assertRaises(LeaseError, term.save, text)
            term.set_result(note="x" * 200_000)
        self.assertEqual(heard[-1].field, "note")
        with self.assertRaisesRegex(LeaseError, "checkpoint"), self.lease() as term:
            term.set_result(checkpoint="\0")
        self.assertEqual((self.client.get(self.name)["checkpoint"], self.ended()["exit_code"]), ("good", 0))

    def test_an_attempt_that_was_used_up_unrun_is_no_quiet_skip(self):
        self.answers["renew"] = [problem(410, "lost")]

        def take_the_tick(_error):
            self.answers["acquire"] = [problem(409, "tick_taken")]

        with self.assertRaises(LostError), self.lease(tick="2026-01-01T00:00:00Z", on_error=take_the_tick):
            self.fail("it ran")

    def test_an_attempt_that_could_not_be_handed_back_is_no_quiet_skip(self):
        self.delays["renew"], self.answers["release"] = 1300, [problem(503, "unavailable")]
        hold = self.lease(tick="2026-01-01T00:00:00Z", ttl="1h", wait="1d")
        self.assertRaises(leasesvc.UnavailableError, hold.__enter__)

    def test_a_leader_that_exits_during_a_loss_does_not_stand_again(self):
        def lead(term):
            self.assertEqual(term.epoch, 1)
            self.skew += 2400
            sys.exit(0)

        self.assertRaises(SystemExit, self.client.campaign, self.name, lead, ttl="1h")

    def test_stepping_down_does_not_finish_work_that_is_to_be_done_once(self):
        self.assertRaises(SystemExit, self.client.campaign, self.name, lambda _: sys.exit(0), once=True)
        self.assertEqual(self.ended()["outcome"], "failed")

    def test_a_campaign_outlasts_a_full_queue_a_failovers_grace_and_a_raising_on_error(self):
        self.answers["acquire"] = [problem(429, "queue_full"), problem(503, "recovering"), problem(503, "overloaded")]
        with self.assertLogs("leasesvc"):
            self.assertEqual(self.client.campaign(self.name, lambda term: term.epoch, on_error=lambda _: 1 / 0), 1)
        self.answers["acquire"] = [problem(403, "forbidden")]
        self.assertRaises(LeaseError, self.client.campaign, self.name, self.fail)

    def test_a_child_takes_its_own_leases_and_leaves_its_parents_alone(self):
        child_is_right = False
        with warnings.catch_warnings(), self.lease(ttl="1h") as term:
            warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork beside a thread
            if child := os.fork():
                self.assertEqual(os.waitpid(child, 0)[1], 0)
                self.skew += 600
                self.spin_until(lambda: term.remaining() > 3300)
            else:
                with self.client.lease(self.name + "-child") as own:
                    child_is_right = term.lost.is_set() and own.lease["holder"].endswith(f":{os.getpid()}")
        if not child:
            os._exit(0 if child_is_right else 1)


class Decorator(Scene):
    def test_each_call_has_a_term(self):
        @self.lease()
        def plain(add):
            return leasesvc.current_term().epoch + add

        @self.lease()
        async def coroutine():
            await asyncio.sleep(0)
            return leasesvc.current_term().epoch

        self.assertEqual([plain(10), plain(add=20), asyncio.run(coroutine())], [11, 22, 3])
        self.assertRaises(LookupError, leasesvc.current_term)

    def test_a_name_that_looks_like_a_template_is_refused(self):
        self.assertRaisesRegex(LeaseError, "not filled in", self.client.lease("acct/{id}"), lambda id: None)

    def test_work_that_would_run_after_the_release_is_refused(self):
        self.assertRaises(TypeError, self.lease(), lambda: (yield))
        self.assertRaises(TypeError, self.lease()(lambda: asyncio.sleep(0)))


class Async(Scene):
    def test_a_loss_cancels_the_body_and_not_the_task(self):
        async def main():
            with self.assertRaises(LostError):
                async with self.lease(ttl="1h"):
                    self.skew += 2400
                    await asyncio.sleep(60)
                    self.fail("it went on")
            await asyncio.sleep(0.01)

        asyncio.run(main())

    def test_repeated_cancelling_does_not_leave_the_release_behind(self):
        self.answers["release"] = [problem(503, "unavailable")] * 2

        async def work():
            async with self.lease():
                entered.set()
                await asyncio.sleep(60)

        async def main():
            working = asyncio.create_task(work())
            await entered.wait()
            while working.cancel():  # as a cancel scope of anyio does
                await asyncio.wait([working], timeout=0.001)
            self.assertEqual(self.answers["release"], [])

        entered = asyncio.Event()
        asyncio.run(main())
        self.assertEqual(self.ended()["outcome"], "failed")

    def test_a_loss_of_the_outer_lease_passes_through_the_inner(self):
        async def main():
            async with self.lease(ttl="1h"), self.client.lease(self.name + "-inner", ttl="24h"):
                self.skew += 2400
                await asyncio.sleep(60)

        with self.assertRaises(LostError) as lost:
            asyncio.run(main())
        self.assertEqual(lost.exception.lease_name, self.name)

    def test_a_term_that_is_lost_while_the_loop_is_blocked_starts_no_work(self):
        hold = self.lease(ttl="1h")

        async def work():
            async with hold:
                self.fail("it ran")

        async def main():
            working = asyncio.create_task(work())
            await asyncio.sleep(0)
            self.spin_until(lambda: hasattr(hold, "_keeping"))
            self.skew += 2400
            await working

        self.assertRaises(LostError, asyncio.run, main())
        self.assertEqual(self.ended()["outcome"], "unstarted")
