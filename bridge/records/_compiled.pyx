# cython: language_level=3, cdivision=True, auto_pickle=False
"""Wire bytes to Avro or JSON, with no Python object for an ordinary value.

This fuses the twin's steps for Begin, Commit and common rows, by filling in each output's templates. A value
with no fast conversion goes to its column's codec. Any other frame, and anything malformed, is declined before
it has had an effect and goes to the twin, which raises every error.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free
from libc cimport errno
from libc.stdint cimport (
    INT16_MAX, INT16_MIN, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, UINT32_MAX,
    int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.stdlib cimport atoi, free, malloc, realloc, strtod, strtof
from libc.string cimport memcmp, memcpy, memmove, memset, strlen

import codecs

from bridge.errors import TextValuesNeeded
from bridge.events import Begin, Datum
from bridge.records.templates.plans import key_template, plan_of
from bridge.records.twin import PythonTranscoder

# `bridge.records.types.codec.Fast`, as constants that C can switch on.
cdef enum Conversion:
    NONE, BOOL, INT2, INT4, INT8, OID, FLOAT4, FLOAT8, TEXT, TEXT_IF_TEXT, JSONB, UUID, BYTEA, DECIMAL
    NUMERIC_TEXT, DATE, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS, TIMESTAMPTZ_MICROS
    TIMESTAMPTZ_ISO, DATE_ISO, TIME_ISO, TIMESTAMP_ISO, TIME_NANOS, TIMESTAMP_NANOS, NUMERIC_DOUBLE, DECIMAL_TEXT
    BASE64, BASE64_URL_SAFE, HEX, INT8_TEXT, DECIMAL_NUMBER

include "_buffers.pxi"
include "_formats.pxi"
include "_numbers.pxi"
include "_strings.pxi"
include "_times.pxi"
include "_rows.pxi"
include "_templates.pxi"
include "_outputs.pxi"

cdef enum Outcome:
    DECLINED, HANDLED, COMMITTED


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


cdef bytes copy_formats_of(object route):
    return b"".join([b"b" if binary else b"t" for binary in route.copy_formats])


@cython.final
cdef class CompiledTranscoder:
    """A `Transcoder`. Each call copies the tracker's state into C, and writes it back before Python needs it."""

    cdef object twin, writer, tracker, buffer
    cdef bint pglogical, utf8
    cdef dict bindings
    # The last that was looked up.
    cdef Binding recent
    cdef uint32_t recent_id
    cdef Filler filler
    # A snapshot brings one route again and again, so its templates are kept.
    cdef object copy_route
    cdef Binding copy_binding
    cdef Template copy_key

    # The copy, with that in `filler`, whose `at` is the open transaction or else the snapshot.
    cdef Transaction last
    cdef int64_t total_order
    cdef bint in_transaction, in_snapshot, origin_may_follow, muted, began, committed
    cdef list xids
    cdef dict topic_orders

    # By name, and by topic.
    cdef dict counters, tallies
    # Those that hold something to write back.
    cdef list loaded_counters, open_tallies

    def __cinit__(self, writer, plugin, encoding):
        self.twin = PythonTranscoder(writer, plugin, encoding)
        self.writer, self.tracker, self.buffer = writer, writer.transactions, writer.buffer
        self.pglogical, self.utf8 = plugin == "pglogical", codecs.lookup(encoding).name == "utf-8"
        self.bindings, self.counters, self.tallies = {}, {}, {}
        self.loaded_counters, self.open_tallies = [], []
        self.filler = Filler()

    def bind(self, relation_id, route):
        self.unbind(relation_id)
        self.twin.bind(relation_id, route)
        # Only the twin notes which rows a change has replaced.
        if route is not None and route.watched and not route.is_plain:
            return
        binding = Binding() if route is None else self.binding_for(route)
        if binding is not None:
            self.bindings[relation_id] = binding

    def unbind(self, relation_id):
        self.twin.unbind(relation_id)
        self.bindings.pop(relation_id, None)
        self.recent = None

    def feed(self, frames, Py_ssize_t start, int64_t now_us, bint stop_at_commit=False):
        cdef Py_ssize_t index = start, end = len(frames)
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

    def write_copy_rows(self, route, rows, str marker, int64_t now_us):
        self.prepare_copy(route)
        cdef Binding binding = self.copy_binding
        cdef Py_ssize_t index = 0, end = len(rows)
        if binding is None:
            return self.twin.write_copy_rows(route, rows, marker, now_us)
        while index < end:
            index = self.copy_fused(binding, rows, index, marker, now_us)
            self.twin.write_copy_rows(route, rows[index : index + 1], marker, now_us)
            index += 1

    def copy_keys(self, route, rows):
        self.prepare_copy(route)
        if self.copy_key is None:
            self.copy_key = compiled_template(key_template(route.keys), self.utf8)
        cdef Template template = self.copy_key
        cdef bytes formats = copy_formats_of(route)
        cdef list keys = []
        cdef Py_buffer view
        cdef Reader reader
        for row in rows:
            PyObject_GetBuffer(row, &view, PyBUF_SIMPLE)
            try:
                reader = reader_of(view.buf, view.len)
                if template is not None and read_copy_row(&reader, &self.filler.new, formats):
                    keys.append(self.filler.fill(template))
                    continue
            except (ValueError, TextValuesNeeded):
                pass
            finally:
                PyBuffer_Release(&view)
            keys += self.twin.copy_keys(route, [row])
        return keys

    cdef int prepare_copy(self, object route) except -1:
        if route is not self.copy_route:
            self.copy_binding, self.copy_key, self.copy_route = self.binding_for(route), None, route
        return 0

    cdef Binding binding_for(self, object route):
        """None for a route that only the twin can follow."""
        cdef Binding binding = Binding()
        cdef Output output
        binding.table, binding.outputs, binding.copy_formats = route.table, [], copy_formats_of(route)
        binding.largest_record = INT64_MAX if route.dead_letters_above is None else route.dead_letters_above
        binding.needs_whole_rows = route.watched or route.reread is not None
        for given in route.outputs:
            output, to = Output(), given.to
            output.plan = plan_of(given.encoder)
            if output.plan is None or not to.topic or to.partitions < 1:
                return None
            output.utf8, output.identity = self.utf8, output.plan.identity
            output.topic, output.partitions = to.topic, to.partitions
            output.total, output.collection = self.counter(to.counters.total), self.counter(to.counters.collection)
            output.tallies = self.tallies.setdefault(to.topic, [])
            output.tallies.extend([None] * (to.partitions - len(output.tallies)))
            output.usual, output.variants = [None] * (2 * <int>CASES), {}
            binding.outputs.append(output)
        return binding

    cdef Counter counter(self, str name):
        if name is None:
            return None
        cdef Counter counter = self.counters.setdefault(name, Counter())
        counter.name = name
        return counter

    cdef Py_ssize_t feed_fused(self, frames, Py_ssize_t start, int64_t now_us, bint stop_at_commit) except -1:
        """Returns the index of the first frame that it declined or did not reach."""
        cdef Py_ssize_t index
        cdef Py_buffer view
        cdef Reader reader
        cdef int outcome
        self.load(now_us)
        try:
            for index in range(start, len(frames)):
                PyObject_GetBuffer(frames[index], &view, PyBUF_SIMPLE)
                try:
                    reader = reader_of(view.buf, view.len)
                    outcome = self.try_frame(&reader, self.pglogical)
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

    cdef Py_ssize_t copy_fused(self, Binding binding, rows, Py_ssize_t start, str marker, int64_t now_us) except -1:
        """Returns the index of the first row that it declined, or the end."""
        cdef Filler filler = self.filler
        cdef Py_ssize_t index
        cdef Py_buffer view
        cdef Reader reader
        self.load(now_us)
        if not (self.in_transaction or self.in_snapshot) or filler.at.commit_lsn < 0 or marker == "false":
            return start
        filler.lsn = NO_LSN if marker == "incremental" else filler.at.commit_lsn
        try:
            for index in range(start, len(rows)):
                PyObject_GetBuffer(rows[index], &view, PyBUF_SIMPLE)
                try:
                    reader = reader_of(view.buf, view.len)
                    if not (read_copy_row(&reader, &filler.new, binding.copy_formats) and self.write(binding, READ, marker)):
                        return index
                except (ValueError, TextValuesNeeded):
                    return index
                finally:
                    PyBuffer_Release(&view)
            return len(rows)
        finally:
            self.store()

    cdef int load(self, int64_t now_us) except -1:
        cdef Filler filler = self.filler
        tracker = self.tracker
        self.in_transaction, self.in_snapshot = tracker.transaction is not None, tracker.snapshot is not None
        if self.in_transaction or self.in_snapshot:
            at = tracker.transaction or tracker.snapshot
            filler.at = Transaction(at.commit_lsn, at.commit_time, at.xid)
        filler.previous_lsn, filler.origin, filler.now_us = tracker.end_lsn, tracker.origin, now_us
        self.total_order, self.topic_orders, self.xids = tracker.total_order, tracker.topic_orders, tracker.xids
        self.origin_may_follow, self.muted = tracker.origin_may_follow, tracker.muted
        self.began = self.committed = False
        filler.forget_shared()
        return 0

    cdef int store(self) except -1:
        cdef Filler filler = self.filler
        cdef Counter counter
        cdef Tally tally
        tracker = self.tracker
        if self.committed:
            tracker.last_transaction = Begin(self.last.commit_lsn, self.last.commit_time, self.last.xid)
            tracker.transaction, tracker.end_lsn = None, filler.previous_lsn
        if self.began and self.in_transaction:
            tracker.transaction = Begin(filler.at.commit_lsn, filler.at.commit_time, filler.at.xid)
        for counter in self.loaded_counters:
            if counter.value:
                self.topic_orders[counter.name] = counter.value
        self.unload_counters()
        tracker.total_order, tracker.topic_orders = self.total_order, self.topic_orders
        tracker.origin_may_follow, tracker.origin, tracker.muted = self.origin_may_follow, filler.origin, self.muted
        for tally in self.open_tallies:
            tally.settle()
        self.open_tallies.clear()
        if filler.scratch.capacity > KEPT_CAPACITY:
            release(&filler.scratch)
        return 0

    cdef inline int64_t loaded(self, Counter counter) except -1:
        if not counter.is_loaded:
            counter.value = 0 if self.began else self.topic_orders.get(counter.name, 0)
            self.loaded_counters.append(counter)
            counter.is_loaded = True
        return counter.value

    cdef int unload_counters(self) except -1:
        while self.loaded_counters:
            (<Counter>self.loaded_counters.pop()).is_loaded = False
        return 0

    cdef int try_frame(self, Reader* frame, bint pglogical) except -1:
        expect(frame, c'w')
        self.filler.lsn = read_lsn(frame)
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
        if kind in b"IUD" and self.in_transaction and self.try_change(frame, kind, pglogical):
            self.origin_may_follow = False
            return HANDLED
        return DECLINED

    cdef int try_begin(self, Reader* frame) except -1:
        cdef int64_t commit_lsn = read_lsn(frame)
        cdef int64_t commit_time = read_commit_time(frame)
        cdef int64_t xid = read_u32(frame)
        if not finished(frame) or self.in_transaction or self.in_snapshot:
            return DECLINED
        self.filler.at = Transaction(commit_lsn, commit_time, xid)
        self.filler.forget_transaction()
        self.unload_counters()
        self.total_order = 0
        # Nothing is written to it before `store`.
        if not self.began:
            self.topic_orders = {}
        self.began = self.in_transaction = self.origin_may_follow = True
        return HANDLED

    cdef int try_commit(self, Reader* frame) except -1:
        cdef Filler filler = self.filler
        cdef int64_t commit_lsn = read_lsn(frame)
        cdef int64_t end_lsn = read_lsn(frame)
        read_commit_time(frame)
        if not finished(frame) or not self.in_transaction or commit_lsn != filler.at.commit_lsn:
            return DECLINED
        self.last = filler.at
        self.committed = True
        self.xids.append(filler.at.xid)
        filler.previous_lsn, filler.origin = end_lsn, None
        self.in_transaction = self.origin_may_follow = self.muted = False
        return COMMITTED

    cdef inline Binding bound_to(self, uint32_t relation_id):
        if self.recent is None or relation_id != self.recent_id:
            self.recent, self.recent_id = self.bindings.get(relation_id), relation_id
        return self.recent

    cdef bint try_change(self, Reader* frame, uint8_t kind, bint pglogical) except -1:
        cdef Binding binding = self.bound_to(read_u32(frame))
        cdef Row* old = NULL
        cdef Row* new = NULL
        cdef bint key_only = kind != c'I' and accept(frame, c'K')
        cdef Output output
        cdef int index
        if binding is None:
            return False
        if key_only or (kind != c'I' and accept(frame, c'O')):
            old = &self.filler.old
            if not read_tuple(frame, old, pglogical) or old.has_unchanged:
                return False
        if kind != c'D':
            new = &self.filler.new
            if not accept(frame, c'N') or not read_tuple(frame, new, pglogical):
                return False
        if not finished(frame) or not (old or new):
            return False
        if binding.outputs is None:
            return True

        cdef int width = len(binding.copy_formats)
        if (old and old.width != width) or (new and new.width != width):
            return False
        if self.muted:
            return True
        if self.filler.at.xid == 0 or (new != NULL and new.has_unchanged and binding.needs_whole_rows):
            return False
        if not new:
            return self.write(binding, DELETE if key_only else DELETE_WITH_OLD_ROW, "false")
        if not old:
            return self.write(binding, CREATE if kind == c'I' else UPDATE, "false")
        for index in range(width if new.has_unchanged else 0):
            if new.cells[index].kind == c'u' and has_data(&old.cells[index]):
                new.cells[index] = old.cells[index]
        for output in binding.outputs:
            if output.identity_changed(old, new, key_only):
                return False
        return self.write(binding, UPDATE if key_only else UPDATE_WITH_OLD_ROW, "false")

    cdef bint write(self, Binding binding, Case case, str marker) except -1:
        cdef Filler filler = self.filler
        cdef Output output
        cdef Program program
        cdef Record record
        for output in binding.outputs:
            program = output.program = output.program_for(case, marker, filler)
            if program.records is None:
                return False
            filler.total_order = (self.total_order if output.total is None else self.loaded(output.total)) + 1
            filler.topic_order = self.loaded(output.collection) + 1
            filler.overflow = filler.before_overflow = None
            if program.checks is not None:
                filler.fill(program.checks)
            for record in program.records:
                record.fill(filler)
                if record.size > binding.largest_record:
                    return False
            if not program.holds_overflow and (filler.overflow or filler.before_overflow):
                return False

        # The row is sound; from here on the state changes.
        for output in binding.outputs:
            for record in output.program.records:
                self.tally(binding, output, record.key).append(record)
                if record.operation >= 0:
                    output.collection.value += 1
                    if output.total is None:
                        self.total_order += 1
                    else:
                        output.total.value += 1
        return True

    cdef inline Tally tally(self, Binding binding, Output output, bytes key):
        cdef Py_ssize_t partition = 0 if key is None else (murmur2(key) & INT32_MAX) % output.partitions
        cdef Tally tally = <Tally>output.tallies[partition]
        # Where tables share a topic, a batch ends when another table's record follows it.
        if tally is None or tally.table is not binding.table:
            tally = Tally(binding.table, self.buffer.batch(binding.table, output.topic, partition))
            output.tallies[partition] = tally
            self.open_tallies.append(tally)
        return tally
