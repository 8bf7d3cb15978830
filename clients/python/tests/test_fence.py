import asyncio
import os

import leasesvc
import psycopg
from leasesvc import LeaseError, LostError
from leasesvc.testing import FakeTerm
from psycopg.rows import dict_row, scalar_row
from psycopg_pool import ConnectionPool
from support import Scene

DATABASE = os.environ["EFFECTS_URL"]


class Fenced(Scene):
    def connect(self, **settings):
        conn = psycopg.connect(DATABASE, **settings)
        self.addCleanup(conn.close)
        return conn

    def term(self, epoch=1, **lease):
        return FakeTerm(self.name, epoch=epoch, **lease)

    def insert(self, text):
        return lambda conn: conn.execute("INSERT INTO effects VALUES (%s, %s)", (self.name, text)) and text

    def insert_async(self, text):
        async def work(conn):
            await conn.execute("INSERT INTO effects VALUES (%s, %s)", (self.name, text))
            return text

        return work

    def query(self, sql):
        return self.connect(autocommit=True, row_factory=scalar_row).execute(sql, [self.name]).fetchall()

    def assert_wrote(self, *texts):
        self.assertEqual(self.query("SELECT text FROM effects WHERE name = %s ORDER BY text"), list(texts))

    def test_any_connection_works_and_is_left_as_it_was(self):
        settings = [{}, {"autocommit": True}, {"row_factory": dict_row}, {"row_factory": scalar_row}]
        settings += [{"cursor_factory": psycopg.ClientCursor}, {"cursor_factory": psycopg.RawCursor}]
        for epoch, setting in enumerate(settings, 2**40):
            conn = self.connect(**setting)
            conn.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
            before = conn.autocommit, conn.row_factory, conn.isolation_level, conn.info.transaction_status
            term = self.term(epoch, once=True, retain_ms=5000)
            self.assertIs(term.transaction(conn, lambda given: given), conn)
            self.assertEqual(term.finish(conn, lambda _, epoch=epoch: (epoch,)), [2**40])
            self.assertRaises(LostError, self.term(1).transaction, conn, self.fail)
            after = conn.autocommit, conn.row_factory, conn.isolation_level, conn.info.transaction_status
            self.assertEqual(after, before)

    def test_the_row_of_a_lease_with_retain_expires(self):
        self.term(retain_ms=5000).transaction(self.connect(), self.insert("a"))
        self.assertEqual(self.query("SELECT expires_at > now() FROM leasesvc.fence_epochs WHERE name = %s"), [True])

    def test_a_transaction_that_did_not_commit_is_no_success(self):
        def swallow(conn):
            with self.assertRaises(psycopg.Error):
                conn.execute("SELECT 1/0")

        def roll_back(_):
            raise psycopg.Rollback

        conn, term = self.connect(), self.term(once=True)
        for call in term.transaction, term.finish:
            for spoil in swallow, roll_back, lambda conn: conn.execute("ROLLBACK"):
                with self.assertRaises(LeaseError) as raised:
                    call(conn, lambda conn, spoil=spoil: self.insert("a")(conn) and spoil(conn) and None)
                self.assertEqual(raised.exception.code, "rolled_back")
            self.assertRaises(KeyError, call, conn, lambda conn: {}[self.insert("a")(conn)])
            self.assertRaises(TypeError, call, conn, lambda conn: self.insert_async("a")(conn))
        self.assertRaisesRegex(LeaseError, "rolled back.*set", term.finish, conn, lambda conn: {self.insert("a")(conn)})
        term.finish(conn, self.insert("b"))
        self.assert_wrote("b")

    def test_misuse_is_refused_with_its_cause(self):
        conn, term = self.connect(), self.term()
        self.assertRaisesRegex(LeaseError, "psycopg 3, not str", term.transaction, DATABASE, self.fail)
        self.assertRaisesRegex(LeaseError, "_async", asyncio.run, term.transaction_async(conn, self.fail))
        self.assertRaisesRegex(LeaseError, "once or a tick", term.finish, conn, self.fail)
        conn.execute("SELECT 1")
        self.assertRaisesRegex(LeaseError, "already in a transaction", term.transaction, conn, self.fail)
        self.assertEqual(conn.info.transaction_status.name, "INTRANS")
        self.assertRaisesRegex(LeaseError, "fence-sql", term.transaction, self.connect(dbname="postgres"), self.fail)

    def test_a_connection_is_not_shared_between_its_transactions_statements(self):
        conn, refusals = self.connect(), []
        begin = conn.transaction

        def intrude():
            conn.transaction = begin
            with self.assertRaises(LeaseError) as raised:
                self.term().transaction(conn, self.insert("intruder"))
            refusals.append(raised.exception.field)
            return begin()

        conn.transaction = intrude
        self.term().transaction(conn, self.insert("a"))
        self.assertEqual(refusals, ["db"])

    def test_an_evicted_holder_is_lost_and_a_broken_session_is_not(self):
        def evicted(_):
            self.term(2).transaction(self.connect(), self.insert("b"))

        async def main():
            async with await psycopg.AsyncConnection.connect(DATABASE) as conn:
                await self.term(2).transaction_async(conn, evicted_async)

        async def evicted_async(conn):
            await asyncio.to_thread(self.term(3).transaction, self.connect(), self.insert("c"))
            await self.insert_async("never")(conn)

        with ConnectionPool(DATABASE, min_size=1, open=True) as pool, self.assertLogs("psycopg.pool"):
            suicide = "SELECT pg_terminate_backend(pg_backend_pid())"
            self.assertRaises(psycopg.OperationalError, self.term().transaction, pool, lambda c: c.execute(suicide))
            term = self.term()
            self.assertRaises(LostError, term.transaction, pool, lambda conn: evicted(self.insert("never")(conn)))
            self.assertTrue(term.lost.is_set())
        self.assertRaises(LostError, asyncio.run, main())
        self.assert_wrote("b", "c")

    def test_a_triggered_run_finishes_each_time_and_a_tick_once(self):
        conn, tick = self.connect(), {"tick": "2026-01-02T03:00:00Z"}
        for epoch, lease in enumerate([tick, {"triggered": True}, {"triggered": True}, tick], 1):
            self.term(epoch, **lease).finish(conn, self.insert(str(epoch)))
        self.assert_wrote("1", "2", "3")

    def test_a_finish_knows_its_fingerprint_after_the_service_has_forgotten(self):
        conn, scope, self.name = self.connect(), self.name, self.name + "/1"
        self.client.once(scope, 1, lambda term: term.finish(conn, self.insert("a")), fingerprint="a", confirm_within=5)
        with self.assertRaises(LeaseError) as raised:
            self.term(2, once=True, fingerprint="other").finish(conn, self.fail)
        self.assertEqual(raised.exception.code, "conflict")

    def late(self, conn):
        self.skew += 2400
        return self.insert("a")(conn)

    def test_work_that_returns_after_a_commit_is_neither_lost_nor_done(self):
        with self.assertRaises(leasesvc.UnreleasedError) as raised, self.lease(ttl="1h", once=True) as term:
            term.transaction(self.connect(), self.late)
        self.assertEqual((raised.exception.reason, self.ended()["outcome"]), ("committed", "failed"))

    def test_work_that_is_stopped_after_a_commit_is_lost(self):
        with self.assertRaises(LostError), self.lease(ttl="1h", once=True) as term:
            term.transaction(self.connect(), self.late)
            term.check()

    def test_a_block_succeeds_after_its_finish_only_if_it_returns(self):
        conn = self.connect()
        with self.assertRaises(KeyError), self.lease(once=True) as term:
            raise KeyError(term.finish(conn, self.insert("a")))
        with self.assertLogs("leasesvc"), self.lease(ttl="1h", once=True) as term:
            term.finish(conn, self.fail)
            self.skew += 2400
            self.assertTrue(term.lost.is_set())
        with self.assertRaises(leasesvc.DoneError) as done:
            self.client.acquire(self.name, once=True)
        self.assertEqual(done.exception.result, '"a"')

    def test_a_loss_cancels_async_work_but_never_its_commit(self):
        self.connect(autocommit=True).execute(
            """CREATE TABLE slow (n int);
            CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON slow
                INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()"""
        )

        async def slow_commit(conn):
            await conn.execute("INSERT INTO slow VALUES (1)")
            await self.insert_async("a")(conn)
            self.skew += 2400

        async def slow_work(conn):
            await self.insert_async("never")(conn)
            self.skew += 2400
            await asyncio.sleep(60)

        async def main(work, then=0):
            async with await psycopg.AsyncConnection.connect(DATABASE) as conn, self.lease(ttl="1h") as term:
                await term.transaction_async(conn, work)
                if then:
                    await asyncio.sleep(then)
                    self.fail("it went on")

        self.assertRaises(leasesvc.UnreleasedError, asyncio.run, main(slow_commit))
        self.assertRaises(LostError, asyncio.run, main(slow_commit, then=30))
        self.assertRaises(LostError, asyncio.run, main(slow_work))
        self.assert_wrote("a", "a")
