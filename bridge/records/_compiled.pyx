# cython: language_level=3, cdivision=True, auto_pickle=False
"""Wire bytes to Avro bytes, with no Python object for an ordinary value.

This fuses the twin's steps for Begin, Commit and common rows. A value with no fast conversion goes to its
column's codec. Any other frame, and anything malformed, is declined before it has had an effect and goes to
the twin, which raises every error.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc cimport errno
from libc.stdint cimport (
    INT16_MAX, INT16_MIN, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, UINT32_MAX,
    int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.stdlib cimport free, malloc, realloc, strtod, strtof
from libc.string cimport memcmp, memcpy

import codecs

from bridge import __version__
from bridge.records.avro.encoder import AvroEncoder
from bridge.records.avro.envelope import CONNECTOR
from bridge.errors import TextValuesNeeded
from bridge.events import Begin, Datum
from bridge.records.twin import PythonTranscoder

include "_buffers.pxi"
include "_numbers.pxi"
include "_strings.pxi"
include "_times.pxi"
include "_rows.pxi"

cdef enum Outcome:
    DECLINED, HANDLED, COMMITTED

cdef enum Operation:
    CREATE, UPDATE, DELETE, READ

cdef const char* OP_LETTERS = b"cudr"

# The stretches of an envelope that all records of a transaction have in common, in order.
cdef enum Stretch:
    TIME_AND_MARKER, SEQUENCE_START, FINE_TIMES, TRANSACTION_XID, XMIN_TO_TRANSACTION_ID, PROCESSING_TIMES
    STRETCHES

cdef enum:
    NO_LSN = -1


cdef inline int64_t read_lsn(Reader* frame) noexcept:
    cdef int64_t lsn = <int64_t>read_u64(frame)
    frame.failed |= lsn < 0
    return lsn


cdef inline int64_t read_commit_time(Reader* frame) noexcept:
    cdef int64_t time = <int64_t>read_u64(frame)
    cdef int64_t epoch = POSTGRES_EPOCH_DAY * DAY_US
    if not -(INT64_MAX // 1000) - epoch <= time <= INT64_MAX // 1000 - epoch:
        frame.failed = True
        return 0
    return time + epoch


cdef inline int put_optional_long(Writer* out, int64_t number, bint present=True) except -1:
    put_branch(out, present)
    return put_long(out, number) if present else 0


cdef inline int put_quoted_lsn(Writer* out, int64_t lsn, int digits) except -1:
    if lsn == NO_LSN:
        return put_raw(out, b"null", 4)
    put_byte(out, c'"')
    put_digits(out, lsn, digits)
    return put_byte(out, c'"')


@cython.final
cdef class Tally:
    """Appends to a PartitionBatch, and keeps its counts in C until the end of the call."""

    cdef object batch
    cdef list keys, values
    cdef Py_ssize_t operations[4]
    cdef Py_ssize_t largest

    def __cinit__(self, batch):
        self.batch, self.keys, self.values = batch, batch.keys, batch.values

    cdef inline int append(self, bytes key, bytes value) except -1:
        cdef Py_ssize_t size = (0 if key is None else len(key)) + (0 if value is None else len(value))
        self.keys.append(key)
        self.values.append(value)
        self.largest = max(self.largest, size)
        return 0

    cdef int settle(self) except -1:
        cdef int operation
        self.batch.largest = max(self.batch.largest, self.largest)
        for operation in range(4):
            if self.operations[operation]:
                self.batch.count(chr(OP_LETTERS[operation]), self.operations[operation])
        return 0


@cython.final
cdef class Binding:
    # None where the relation's rows are dropped.
    cdef Plan plan
    cdef bint watched


cdef struct Transaction:
    int64_t commit_lsn
    int64_t commit_time
    int64_t xid


@cython.final
cdef class CompiledTranscoder:
    """A `Transcoder`. Each call copies the tracker's state into C, and writes it back before Python needs it."""

    cdef object twin, writer, tracker, buffer
    cdef bint pglogical
    cdef dict bindings

    # The copy. `at` is the open transaction, or else the snapshot.
    cdef Transaction at, last
    cdef int64_t end_lsn, total_order
    cdef bint in_transaction, in_snapshot, origin_may_follow, muted, began, committed
    cdef object origin
    cdef list xids
    cdef dict topic_orders

    # By topic, then by partition.
    cdef dict tallies
    cdef Row old, new
    cdef Writer scratch
    # Stretch n is common.data[bounds[n]:bounds[n + 1]]. An empty `common` must be written again.
    cdef Writer common
    cdef Py_ssize_t bounds[<int>STRETCHES + 1]

    def __cinit__(self, writer, plugin, encoding):
        self.twin = PythonTranscoder(writer, plugin, encoding)
        self.writer, self.tracker, self.buffer = writer, writer.transactions, writer.buffer
        self.pglogical = plugin == "pglogical"
        self.bindings, self.tallies = {}, {}

    def __dealloc__(self):
        release(&self.scratch)
        release(&self.common)

    def bind(self, relation_id, route):
        cdef Binding binding = Binding()
        self.unbind(relation_id)
        self.twin.bind(relation_id, route)
        if route is not None:
            binding.plan, binding.watched = compiled_plan(route), route.watched
        if route is None or binding.plan is not None:
            self.bindings[relation_id] = binding

    def unbind(self, relation_id):
        self.twin.unbind(relation_id)
        self.bindings.pop(relation_id, None)

    def feed(self, frames, Py_ssize_t start, int64_t now_us, bint stop_at_commit=False):
        cdef Py_ssize_t index = start, end = len(frames)
        try:
            while index < end:
                index = self.feed_fused(frames, index, now_us, stop_at_commit)
                if index == end or (stop_at_commit and self.committed):
                    return index
                if not self.twin.feed([frames[index]], 0, now_us):
                    return index
                index += 1
                # The twin handles no frame outside a transaction but a Begin, so this one was a Commit.
                if stop_at_commit and self.tracker.transaction is None:
                    return index
                if self.writer.rejected:
                    return index
            return end
        finally:
            self.settle()

    def write_copy_rows(self, route, rows, str marker, int64_t now_us):
        cdef Plan plan = compiled_plan(route)
        cdef Py_ssize_t index = 0, end = len(rows)
        try:
            while index < end:
                if plan is not None:
                    index = self.copy_fused(plan, rows, index, marker, now_us)
                self.twin.write_copy_rows(route, rows[index : index + 1], marker, now_us)
                index += 1
        finally:
            self.settle()

    def copy_keys(self, route, rows):
        cdef Plan plan = compiled_plan(route)
        cdef list keys = []
        cdef Py_buffer view
        cdef Reader reader
        for row in rows:
            PyObject_GetBuffer(row, &view, PyBUF_SIMPLE)
            try:
                reader = reader_of(view.buf, view.len)
                if plan is not None and plan.read_copy_row(&reader, &self.new):
                    keys.append(plan.key_of(&self.scratch, &self.new))
                    continue
            except (ValueError, TextValuesNeeded):
                pass
            finally:
                PyBuffer_Release(&view)
            keys += self.twin.copy_keys(route, [row])
        return keys

    cdef Py_ssize_t feed_fused(self, frames, Py_ssize_t start, int64_t now_us, bint stop_at_commit) except -1:
        """Returns the index of the first frame that it declined or did not reach."""
        cdef Py_ssize_t index
        cdef Py_buffer view
        cdef Reader reader
        cdef int outcome
        self.load()
        try:
            for index in range(start, len(frames)):
                PyObject_GetBuffer(frames[index], &view, PyBUF_SIMPLE)
                try:
                    reader = reader_of(view.buf, view.len)
                    outcome = self.try_frame(&reader, self.pglogical, now_us)
                except (ValueError, TextValuesNeeded):
                    outcome = DECLINED
                finally:
                    PyBuffer_Release(&view)
                if outcome == DECLINED:
                    return index
                if outcome == COMMITTED and stop_at_commit:
                    return index + 1
            return len(frames)
        finally:
            self.store()

    cdef Py_ssize_t copy_fused(self, Plan plan, rows, Py_ssize_t start, str marker, int64_t now_us) except -1:
        """Returns the index of the first row that it declined, or the end."""
        cdef Py_ssize_t index
        cdef Py_buffer view
        cdef Reader reader
        self.load()
        if not (self.in_transaction or self.in_snapshot) or self.at.commit_lsn < 0:
            return start
        cdef int64_t lsn = NO_LSN if marker == "incremental" else self.at.commit_lsn
        self.write_common(marker, now_us)
        try:
            for index in range(start, len(rows)):
                PyObject_GetBuffer(rows[index], &view, PyBUF_SIMPLE)
                try:
                    reader = reader_of(view.buf, view.len)
                    if not plan.read_copy_row(&reader, &self.new):
                        return index
                    self.write(plan, READ, NULL, False, &self.new, lsn)
                except (ValueError, TextValuesNeeded):
                    return index
                finally:
                    PyBuffer_Release(&view)
            return len(rows)
        finally:
            self.store()

    cdef int load(self) except -1:
        tracker = self.tracker
        self.in_transaction, self.in_snapshot = tracker.transaction is not None, tracker.snapshot is not None
        if self.in_transaction or self.in_snapshot:
            at = tracker.transaction or tracker.snapshot
            self.at = Transaction(at.commit_lsn, at.commit_time, at.xid)
        self.end_lsn, self.xids = tracker.end_lsn, tracker.xids
        self.total_order, self.topic_orders = tracker.total_order, tracker.topic_orders
        self.origin_may_follow, self.origin, self.muted = tracker.origin_may_follow, tracker.origin, tracker.muted
        self.began = self.committed = False
        self.common.size = 0
        return 0

    cdef int store(self) except -1:
        tracker = self.tracker
        if self.committed:
            tracker.last_transaction = Begin(self.last.commit_lsn, self.last.commit_time, self.last.xid)
            tracker.transaction, tracker.end_lsn = None, self.end_lsn
        if self.began and self.in_transaction:
            tracker.transaction = Begin(self.at.commit_lsn, self.at.commit_time, self.at.xid)
        tracker.total_order, tracker.topic_orders = self.total_order, self.topic_orders
        tracker.origin_may_follow, tracker.origin, tracker.muted = self.origin_may_follow, self.origin, self.muted
        return 0

    cdef int settle(self) except -1:
        cdef Tally tally
        for by_partition in self.tallies.values():
            for tally in by_partition.values():
                tally.settle()
        self.tallies.clear()
        if self.scratch.capacity > KEPT_CAPACITY:
            release(&self.scratch)
        return 0

    cdef int try_frame(self, Reader* frame, bint pglogical, int64_t now_us) except -1:
        expect(frame, c'w')
        cdef int64_t lsn = read_lsn(frame)
        take(frame, 16)
        cdef uint8_t kind = read_u8(frame)
        if pglogical or kind == c'C':
            expect(frame, 0)
        if frame.failed:
            return DECLINED
        if kind == c'B':
            return self.try_begin(frame)
        if kind == c'C':
            return self.try_commit(frame)
        if kind in b"IUD" and self.in_transaction and self.try_change(frame, kind, pglogical, lsn, now_us):
            self.origin_may_follow = False
            return HANDLED
        return DECLINED

    cdef int try_begin(self, Reader* frame) except -1:
        cdef int64_t commit_lsn = read_lsn(frame)
        cdef int64_t commit_time = read_commit_time(frame)
        cdef int64_t xid = read_u32(frame)
        if not finished(frame) or self.in_transaction or self.in_snapshot:
            return DECLINED
        self.at = Transaction(commit_lsn, commit_time, xid)
        self.total_order = 0
        self.topic_orders = {}
        self.began = self.in_transaction = self.origin_may_follow = True
        self.common.size = 0
        return HANDLED

    cdef int try_commit(self, Reader* frame) except -1:
        cdef int64_t commit_lsn = read_lsn(frame)
        cdef int64_t end_lsn = read_lsn(frame)
        read_commit_time(frame)
        if not finished(frame) or not self.in_transaction or commit_lsn != self.at.commit_lsn:
            return DECLINED
        self.last = self.at
        self.committed = True
        self.xids.append(self.at.xid)
        self.end_lsn = end_lsn
        self.in_transaction = self.origin_may_follow = self.muted = False
        self.origin = None
        return COMMITTED

    cdef bint try_change(self, Reader* frame, uint8_t kind, bint pglogical, int64_t lsn, int64_t now_us) except -1:
        cdef Binding binding = self.bindings.get(read_u32(frame))
        cdef Row* old = NULL
        cdef Row* new = NULL
        cdef bint key_only = kind != c'I' and accept(frame, c'K')
        cdef int index
        if binding is None:
            return False
        if key_only or (kind != c'I' and accept(frame, c'O')):
            old = &self.old
            if not read_tuple(frame, old, pglogical) or old.has_unchanged:
                return False
        if kind != c'D':
            new = &self.new
            if not accept(frame, c'N') or not read_tuple(frame, new, pglogical):
                return False
        if not finished(frame) or not (old or new):
            return False
        if binding.plan is None:
            return True

        cdef Plan plan = binding.plan
        if (old and old.width != plan.width) or (new and new.width != plan.width):
            return False
        if self.muted:
            return True
        if new != NULL and new.has_unchanged and binding.watched:
            return False
        if old and new:
            for index in range(plan.width if new.has_unchanged else 0):
                if new.cells[index].kind == c'u' and has_data(&old.cells[index]):
                    new.cells[index] = old.cells[index]
            if plan.identity_changed(old, new, key_only):
                return False
            if key_only:
                old = NULL
        if self.common.size == 0:
            self.write_common("false", now_us)
        self.write(plan, CREATE if kind == c'I' else UPDATE if kind == c'U' else DELETE, old, key_only, new, lsn)
        return True

    cdef int write_common(self, str marker, int64_t now_us) except -1:
        """Encodes what envelope.py derives from the position and the time alone."""
        cdef Writer* out = &self.common
        cdef int xid_digits = count_digits(self.at.xid)
        cdef int lsn_digits = count_digits(self.at.commit_lsn)
        out.size = 0
        put_long(out, floor_divide(self.at.commit_time, 1000))
        put_branch(out, 0)
        put_string(out, marker)

        self.bounds[<int>SEQUENCE_START] = out.size
        put_byte(out, c'[')
        put_quoted_lsn(out, self.end_lsn or NO_LSN, count_digits(self.end_lsn))
        put_byte(out, c',')

        self.bounds[<int>FINE_TIMES] = out.size
        put_optional_long(out, self.at.commit_time)
        put_optional_long(out, self.at.commit_time * 1000)

        self.bounds[<int>TRANSACTION_XID] = out.size
        put_optional_long(out, self.at.xid, self.at.xid != 0 and marker == "false")

        self.bounds[<int>XMIN_TO_TRANSACTION_ID] = out.size
        put_branch(out, 0)
        if self.origin is None:
            put_branch(out, 0)
            put_branch(out, 0)
        else:
            put_branch(out, 1)
            put_string(out, self.origin.name)
            put_optional_long(out, self.origin.lsn)
        put_long(out, self.at.commit_lsn)
        put_branch(out, 1)
        put_long(out, xid_digits + 1 + lsn_digits)
        put_digits(out, self.at.xid, xid_digits)
        put_byte(out, c':')
        put_digits(out, self.at.commit_lsn, lsn_digits)

        self.bounds[<int>PROCESSING_TIMES] = out.size
        put_optional_long(out, floor_divide(now_us, 1000))
        put_optional_long(out, now_us)
        put_optional_long(out, now_us * 1000)
        self.bounds[<int>STRETCHES] = out.size
        return 0

    cdef inline int put_stretch(self, int stretch) except -1:
        cdef Py_ssize_t start = self.bounds[stretch]
        return put_raw(&self.scratch, self.common.data + start, self.bounds[stretch + 1] - start)

    cdef int put_source(self, Plan plan, int64_t lsn) except -1:
        """The source block, and the transaction block up to its counters."""
        cdef Writer* out = &self.scratch
        cdef int digits = count_digits(lsn)
        cdef Py_ssize_t start_size = self.bounds[<int>FINE_TIMES] - self.bounds[<int>SEQUENCE_START]
        put_encoded(out, plan.version_to_name)
        self.put_stretch(TIME_AND_MARKER)
        put_encoded(out, plan.database)
        put_branch(out, 1)
        put_long(out, start_size + (4 if lsn == NO_LSN else digits + 2) + 1)
        self.put_stretch(SEQUENCE_START)
        put_quoted_lsn(out, lsn, digits)
        put_byte(out, c']')
        self.put_stretch(FINE_TIMES)
        put_encoded(out, plan.schema_and_table)
        self.put_stretch(TRANSACTION_XID)
        put_optional_long(out, lsn, lsn != NO_LSN)
        return self.put_stretch(XMIN_TO_TRANSACTION_ID)

    cdef int write(
        self, Plan plan, Operation operation, const Row* before, bint key_only, const Row* after, int64_t lsn
    ) except -1:
        cdef Writer* out = &self.scratch
        cdef bytes key = plan.key_of(out, after if after else before)
        cdef int64_t order = self.topic_orders.get(plan.topic, 0)
        out.size = 0
        put_encoded(out, plan.value_header)
        cdef dict before_overflow = plan.put_image(out, before, key_only)
        cdef dict overflow = plan.put_image(out, after, False)
        self.put_source(plan, lsn)
        put_long(out, self.total_order + 1)
        put_long(out, order + 1)
        put_sized(out, OP_LETTERS + <int>operation, 1)
        self.put_stretch(PROCESSING_TIMES)
        plan.put_unchanged(out, after)
        put_overflow(out, overflow)
        put_overflow(out, before_overflow)
        if out.size + (0 if key is None else len(key)) > plan.largest_record:
            raise ValueError("a dead letter")

        # The row is sound; from here on the state changes.
        cdef Tally tally = self.tally(plan, 0 if key is None else (murmur2(key) & INT32_MAX) % plan.partitions)
        tally.append(key, contents(out))
        if operation == DELETE and key is not None:
            tally.append(key, None)
        tally.operations[<int>operation] += 1
        self.total_order += 1
        self.topic_orders[plan.topic] = order + 1
        return 0

    cdef inline Tally tally(self, Plan plan, object partition):
        cdef dict by_partition = self.tallies.get(plan.topic)
        if by_partition is None:
            by_partition = self.tallies[plan.topic] = {}
        cdef Tally tally = by_partition.get(partition)
        if tally is None:
            tally = by_partition[partition] = Tally(self.buffer.batch(plan.table, plan.topic, partition))
        return tally
