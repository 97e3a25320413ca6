/* What every generated program shares: tables, the frame's bytes, and the calls from Python.
 *
 * The program defines STATE and the counts used below, includes this file, and then defines the
 * five functions that are only declared here. One thread at a time may pass packets to a switch.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef unsigned long long u64;
typedef unsigned __int128 u128;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef long long i64;
typedef __int128 i128;

/* A function that fails returns -1, with a Python exception set or with `run->undefined`. */
#define TRY(step) do { if (__builtin_expect((step) < 0, 0)) return -1; } while (0)
#define INLINE static inline __attribute__((always_inline))
#define MIN_OF(a, b) ({ __auto_type a_ = (a); __auto_type b_ = (b); a_ < b_ ? a_ : b_; })
#define MAX_OF(a, b) ({ __auto_type a_ = (a); __auto_type b_ = (b); a_ > b_ ? a_ : b_; })

#define ARGUMENT_WORDS (ARGUMENT_COUNT * WORDS_EACH)

typedef struct { STATE } State;

typedef struct {
    i64 action;
    u64 arguments[ARGUMENT_WORDS];
    u64 *counts;      /* Packets and bytes. */
    PyObject *object; /* The table's own row. */
} Row;

/* The entries that share a mask, in a hash table whose slots each hold a key and then a Row. */
typedef struct {
    u64 *slots;
    u32 last_slot, range_count;
    u64 mask[KEY_WORDS];
    u64 *ranges; /* Each is a mask, a low end and a high end. */
} Group;

/* A copy of one of Python's tables. The first group that matches wins. */
typedef struct {
    Py_ssize_t group_count;
    Group *groups, only_group; /* A large fabric waits on memory, so one group is kept here. */
    Row default_row;
    PyObject *image; /* It keeps the rows alive. */
} Table;

typedef struct {
    PyObject_HEAD
    PyObject *given; /* The arguments of `build`, from which the next six are borrowed. */
    PyObject *tables, *services, *hashes, *random, *log_drop, *hollow;
    Py_buffer cells, changed; /* The second has a byte for each table. */
    u32 drop_port;
    Table copies[TABLE_COUNT + 1];
} Switch;

typedef struct {
    PyObject_HEAD
    PyObject *data;
    State state;
} Packet;

/* One packet's passage through one stage. */
typedef struct {
    Switch *owner;
    u64 *cells;
    const u8 *data; /* A hollow frame has fewer bytes than its length. The rest read as zeros. */
    u64 size;
    double now;
    u64 port, drop_port, reinjected, received, now_us, enqueued_us, waited_us, depth_in, depth_out;
    u64 out_port, priority, dropped, limit, offset;
    const Row *entry, *row; /* What the latest lookup hit, and what holds its action. */
    Row member;
    u128 result;
    int undefined;
    u8 *buffer;
    u64 bits, capacity;
    u8 first_buffer[512];
} Run;

static int run_parser(Run *run, const State *brought, State *state);
static int run_ingress(Run *run, const State *brought, State *state);
static int run_egress(Run *run, const State *state, State *after);
static PyObject *get_slot(const State *state, Py_ssize_t slot);
static void set_slot(State *state, Py_ssize_t slot, u128 value);

static PyObject *HEAD, *ACTION, *ARGUMENTS, *COUNTS;

/* ---- Numbers ---- */

INLINE u64 shift_left_u64(u64 value, u64 count) { return count < 64 ? value << count : 0; }
INLINE u128 shift_left_u128(u128 value, u64 count) { return count < 128 ? value << count : 0; }
INLINE u64 shift_right_u64(u64 value, u64 count) { return count < 64 ? value >> count : 0; }
INLINE u128 shift_right_u128(u128 value, u64 count) { return count < 128 ? value >> count : 0; }
INLINE i64 shift_right_i64(i64 value, u64 count) { return value >> (count < 64 ? count : 63); }
INLINE i128 shift_right_i128(i128 value, u64 count) { return value >> (count < 128 ? count : 127); }

INLINE u64 undefined(Run *run) {
    run->undefined = 1;
    return 0;
}

static PyObject *box_with(u128 value, const char *sign) {
    char text[40];
    snprintf(text, sizeof text, "%s%llx%016llx", sign, (u64)(value >> 64), (u64)value);
    return PyLong_FromString(text, NULL, 16);
}

static PyObject *box(u128 value) {
    return value >> 64 ? box_with(value, "") : PyLong_FromUnsignedLongLong(value);
}

static PyObject *box_signed(i128 value) {
    return value < 0 ? box_with(-(u128)value, "-") : box(value);
}

/* Writes a number's lowest words, the lowest first. */
static int unbox(PyObject *number, u64 *words, int count) {
    PyObject *rest = Py_NewRef(number), *width = PyLong_FromLong(64);
    for (int n = 0; n < count && rest && !PyErr_Occurred(); n++) {
        words[n] = PyLong_AsUnsignedLongLongMask(rest);
        if (n + 1 < count && !PyErr_Occurred()) Py_SETREF(rest, PyNumber_Rshift(rest, width));
    }
    Py_XDECREF(rest);
    Py_DECREF(width);
    return PyErr_Occurred() ? -1 : 0;
}

/* Takes what a call to Python has returned, which is a number or None. */
static int keep_result(Run *run, PyObject *result) {
    if (!result) return -1;
    run->result = result == Py_None ? 0 : PyLong_AsUnsignedLongLongMask(result);
    Py_DECREF(result);
    return PyErr_Occurred() ? -1 : 0;
}

static int call(Run *run, int service, PyObject *arguments) {
    if (!arguments) return -1;
    PyObject *function = PyTuple_GET_ITEM(run->owner->services, service);
    PyObject *result = PyObject_Call(function, arguments, NULL);
    Py_DECREF(arguments);
    return keep_result(run, result);
}

INLINE int draw(Run *run, double count) {
    PyObject *drawn = PyObject_CallNoArgs(run->owner->random);
    if (!drawn) return -1;
    double share = PyFloat_AsDouble(drawn), scaled = share * count;
    Py_DECREF(drawn);
    run->result = scaled < 0x1p63 ? (u128)(i64)scaled : (u128)scaled;
    return share < 0 ? -1 : 0;
}

/* ---- The frame, and the buffer that the deparser and hashes fill ---- */

INLINE u64 big_endian(u64 word) {
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? word : __builtin_bswap64(word);
}

static u128 bytes_near_the_end(const Run *run, u64 offset, u64 count) {
    u128 value = 0;
    for (u64 at = offset; at < offset + count; at++) {
        value = value << 8 | (at < run->size ? run->data[at] : 0);
    }
    return value;
}

INLINE u128 bytes_at(const Run *run, u64 offset, u64 count) {
    u64 words[2];
    if (offset + sizeof words > run->size) return bytes_near_the_end(run, offset, count);
    memcpy(words, run->data + offset, sizeof words);
    if (count <= 8) return shift_right_u64(big_endian(words[0]), 64 - 8 * count);
    return ((u128)big_endian(words[0]) << 64 | big_endian(words[1])) >> (128 - 8 * count);
}

static int grow(Run *run, u64 needed) {
    u8 *larger = PyMem_Malloc(run->capacity = 2 * needed);
    if (!larger) return PyErr_NoMemory(), -1;
    memcpy(larger, run->buffer, (run->bits + 7) / 8);
    if (run->buffer != run->first_buffer) PyMem_Free(run->buffer);
    run->buffer = larger;
    return 0;
}

/* Makes room for so many more bytes, and for a whole word to be written at the last of them. */
INLINE int reserve(Run *run, u64 count) {
    u64 needed = run->bits / 8 + count + 16;
    return needed > run->capacity ? grow(run, needed) : 0;
}

INLINE int clear(Run *run) { return run->bits = 0; }

INLINE int pad(Run *run) {
    run->bits += -run->bits % 8;
    return 0;
}

static void put_unaligned(u8 *at, int used, u64 word) {
    at[0] |= word >> (56 + used);
    word = big_endian(word << (8 - used));
    memcpy(at + 1, &word, sizeof word);
}

INLINE int put(Run *run, u64 value, int width) {
    TRY(reserve(run, 0));
    u8 *at = run->buffer + run->bits / 8;
    u64 word = value << (64 - width), swapped = big_endian(word), bits = run->bits;
    if (bits % 8) put_unaligned(at, bits % 8, word);
    else memcpy(at, &swapped, sizeof swapped);
    run->bits = bits + width;
    return 0;
}

static int copy(Run *run, u64 offset, u64 count) {
    if (run->bits % 8 || offset + count > run->size) {
        for (u64 n = 0; n < count; n++) TRY(put(run, bytes_near_the_end(run, offset + n, 1), 8));
        return 0;
    }
    TRY(reserve(run, count));
    memcpy(run->buffer + run->bits / 8, run->data + offset, count);
    run->bits += 8 * count;
    return 0;
}

static int hash(Run *run, int algorithm) {
    PyObject *input = PyBytes_FromStringAndSize((char *)run->buffer, run->bits / 8);
    if (!input) return -1;
    PyObject *result = PyObject_CallOneArg(PyTuple_GET_ITEM(run->owner->hashes, algorithm), input);
    Py_DECREF(input);
    return keep_result(run, result);
}

/* The deparsed headers and the payload, as `rebuilt` in externs.py makes them. */
static PyObject *rebuilt(const Run *run) {
    u64 head = run->bits / 8;
    u64 rest = run->size > run->offset ? run->size - run->offset : 0;
    u64 payload = run->received > run->offset ? run->received - run->offset : 0;
    u64 length = MIN_OF(head + payload, run->limit), size = MIN_OF(head + rest, length);
    PyObject *data = PyBytes_FromStringAndSize(NULL, size);
    if (!data) return NULL;
    memcpy(PyBytes_AS_STRING(data), run->buffer, MIN_OF(head, size));
    if (size > head) memcpy(PyBytes_AS_STRING(data) + head, run->data + run->offset, size - head);
    if (size == length) return data;
    PyObject *arguments[] = {data, PyLong_FromUnsignedLongLong(length)};
    PyObject *frame = arguments[1] ? PyObject_Vectorcall(run->owner->hollow, arguments, 2, NULL) : 0;
    Py_DECREF(data);
    Py_XDECREF(arguments[1]);
    return frame;
}

/* ---- Tables ---- */

#define ROW_WORDS (sizeof(Row) / sizeof(u64))
#define EMPTY (-2) /* As a slot's action. */

/* Returns the slot that holds this key once it is masked, or the empty one where it would go. */
INLINE u64 *find_slot(const Group *group, const u64 *key, int words) {
    u64 mixed = 0;
    for (int n = 0; n < words; n++) {
        u128 product = (u128)(mixed ^ (key[n] & group->mask[n])) * 0x9E3779B97F4A7C15ull;
        mixed = (u64)product ^ (u64)(product >> 64);
    }
    for (u64 at = mixed ^ mixed >> 32;; at++) {
        u64 *slot = group->slots + (at & group->last_slot) * (words + ROW_WORDS), differs = 0;
        for (int n = 0; n < words; n++) differs |= slot[n] ^ (key[n] & group->mask[n]);
        if (!differs || ((Row *)(slot + words))->action == EMPTY) return slot;
    }
}

static int compare(const u64 *key, const u64 *mask, const u64 *other, int words) {
    for (int n = words - 1; n >= 0; n--) {
        if ((key[n] & mask[n]) != other[n]) return (key[n] & mask[n]) < other[n] ? -1 : 1;
    }
    return 0;
}

static int in_ranges(const Group *group, const u64 *key, int words) {
    for (Py_ssize_t n = 0; n < group->range_count; n++) {
        const u64 *mask = group->ranges + 3 * n * words;
        if (compare(key, mask, mask + words, words) < 0) return 0;
        if (compare(key, mask, mask + 2 * words, words) > 0) return 0;
    }
    return 1;
}

static int load_action(Row *row, PyObject *object) {
    PyObject *action = PyObject_GetAttr(object, ACTION);
    PyObject *arguments = action ? PyObject_GetAttr(object, ARGUMENTS) : NULL;
    if (arguments) row->action = PyLong_AsLong(action);
    Py_ssize_t count = arguments ? MIN_OF(PyTuple_Size(arguments), ARGUMENT_COUNT) : 0;
    for (Py_ssize_t n = 0; n < count && !PyErr_Occurred(); n++) {
        unbox(PyTuple_GET_ITEM(arguments, n), row->arguments + n * WORDS_EACH, WORDS_EACH);
    }
    Py_XDECREF(action);
    Py_XDECREF(arguments);
    return PyErr_Occurred() ? -1 : 0;
}

/* Returns the address of a row's counts, which stay put while it lives. */
static u64 *counts_of(PyObject *row) {
    Py_buffer view;
    PyObject *attribute = PyObject_GetAttr(row, COUNTS);
    int failed = !attribute || PyObject_GetBuffer(attribute, &view, PyBUF_WRITABLE) < 0;
    Py_XDECREF(attribute);
    if (failed) return NULL;
    void *address = view.buf;
    PyBuffer_Release(&view);
    return address;
}

static int load_group(Group *group, PyObject *given, int words) {
    PyObject *mask, *ranges, *rows;
    if (!PyArg_ParseTuple(given, "OO!O!", &mask, &PyTuple_Type, &ranges, &PyList_Type, &rows)) {
        return -1;
    }
    u64 slots = 2, stride = words + ROW_WORDS, key[words];
    while (slots < 2 * (u64)PyList_GET_SIZE(rows)) slots *= 2;
    group->last_slot = slots - 1;
    group->range_count = PyTuple_GET_SIZE(ranges);
    group->ranges = PyMem_Calloc(3 * group->range_count * words, sizeof(u64));
    group->slots = PyMem_Calloc(slots * stride, sizeof(u64));
    if (!group->ranges || !group->slots) return PyErr_NoMemory(), -1;
    for (u64 n = 0; n < slots; n++) ((Row *)(group->slots + n * stride + words))->action = EMPTY;

    TRY(unbox(mask, group->mask, words));
    for (Py_ssize_t n = 0; n < 3 * group->range_count; n++) {
        PyObject *part = PyTuple_GetItem(PyTuple_GET_ITEM(ranges, n / 3), n % 3);
        TRY(part ? unbox(part, group->ranges + n * words, words) : -1);
    }
    for (Py_ssize_t n = 0; n < PyList_GET_SIZE(rows); n++) {
        PyObject *value, *object;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(rows, n), "OO", &value, &object)) return -1;
        TRY(unbox(value, key, words));
        u64 *slot = memcpy(find_slot(group, key, words), key, sizeof key);
        Row *row = (Row *)(slot + words);
        row->object = object;
        TRY((row->counts = counts_of(object)) ? load_action(row, object) : -1);
    }
    return 0;
}

static void forget(Table *table) {
    for (Py_ssize_t n = 0; n < table->group_count; n++) {
        PyMem_Free(table->groups[n].ranges);
        PyMem_Free(table->groups[n].slots);
    }
    if (table->groups != &table->only_group) PyMem_Free(table->groups);
    table->only_group = (Group){NULL};
    table->groups = NULL;
    table->group_count = 0;
    Py_CLEAR(table->image);
}

static int load_table(Table *table, PyObject *source, int words) {
    PyObject *default_row, *groups;
    forget(table);
    if (!(table->image = PyObject_CallMethod(source, "image", NULL))) return -1;
    if (!PyArg_ParseTuple(table->image, "OO!", &default_row, &PyList_Type, &groups)) return -1;
    TRY(load_action(&table->default_row, default_row));
    Py_ssize_t count = PyList_GET_SIZE(groups);
    table->groups = count > 1 ? PyMem_Calloc(count, sizeof(Group)) : &table->only_group;
    if (!table->groups) return PyErr_NoMemory(), -1;
    while (table->group_count < count) {
        Py_ssize_t n = table->group_count++;
        TRY(load_group(&table->groups[n], PyList_GET_ITEM(groups, n), words));
    }
    return 0;
}

static int reload(Switch *owner, int number, int words) {
    char *changed = (char *)owner->changed.buf + number;
    *changed = 0; /* First, since another thread may write while the copy is made. */
    int status = load_table(&owner->copies[number], PyTuple_GET_ITEM(owner->tables, number), words);
    if (status < 0) *changed = 1;
    return status;
}

INLINE int lookup(Run *run, int number, const u64 *key, int words) {
    Table *table = &run->owner->copies[number];
    if (((char *)run->owner->changed.buf)[number]) TRY(reload(run->owner, number, words));
    for (const Group *group = table->groups; group < table->groups + table->group_count; group++) {
        const Row *row = (Row *)(find_slot(group, key, words) + words);
        if (row->action != EMPTY && (!group->range_count || in_ranges(group, key, words))) {
            run->entry = run->row = row;
            return 0;
        }
    }
    run->entry = NULL;
    run->row = &table->default_row;
    return 0;
}

INLINE u128 argument(const Run *run, int position) {
    const u64 *words = run->row->arguments + position * WORDS_EACH;
    return WORDS_EACH > 1 ? (u128)words[1] << 64 | words[0] : words[0];
}

INLINE int count_hit(Run *run, u64 length) {
    run->entry->counts[0] += 1;
    run->entry->counts[1] += length;
    return 0;
}

static int time_hit(Run *run, u64 length) {
    return keep_result(run, PyObject_CallMethod(run->entry->object, "time", "dK", run->now, length));
}

static int choose_member(Run *run, int number, u64 digest) {
    PyObject *table = PyTuple_GET_ITEM(run->owner->tables, number);
    PyObject *chosen = PyObject_CallMethod(run->entry->object, "choose", "OK", table, digest);
    if (!chosen) return -1;
    int status = load_action(&run->member, chosen);
    Py_DECREF(chosen);
    run->row = &run->member;
    run->result = run->member.action;
    return status;
}

/* ---- A queued packet. To Python it is a list of its variables, if the program replicates. ---- */

static PyTypeObject PacketType;

static Packet *new_packet(PyObject *data) {
    Packet *packet = PyObject_New(Packet, &PacketType);
    if (packet) packet->data = Py_NewRef(data);
    return packet;
}

static void packet_dealloc(PyObject *self) {
    Py_DECREF(((Packet *)self)->data);
    PyObject_Free(self);
}

static PyObject *packet_copy(PyObject *self, PyObject *unused) {
    Packet *twin = new_packet(((Packet *)self)->data);
    if (twin) twin->state = ((Packet *)self)->state;
    return (PyObject *)twin;
}

static PyObject *no_such_slot(void) { return PyErr_Format(PyExc_IndexError, "no such variable"); }

static PyObject *packet_get(PyObject *self, Py_ssize_t slot) {
    return get_slot(&((Packet *)self)->state, slot);
}

static int packet_set(PyObject *self, Py_ssize_t slot, PyObject *value) {
    u64 words[2];
    if (!value) return no_such_slot(), -1;
    TRY(unbox(value, words, 2));
    set_slot(&((Packet *)self)->state, slot, (u128)words[1] << 64 | words[0]);
    return 0;
}

static PyTypeObject PacketType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "p4_program.Packet",
    .tp_basicsize = sizeof(Packet),
    .tp_dealloc = packet_dealloc,
    .tp_as_sequence = &(PySequenceMethods){.sq_item = packet_get, .sq_ass_item = packet_set},
    .tp_methods = (PyMethodDef[]){{"copy", packet_copy, METH_NOARGS}, {NULL}},
};

/* ---- The functions that `build` returns ---- */

static void begin(Run *run, Switch *owner, PyObject *data, PyObject *port, PyObject *now) {
    run->owner = owner;
    run->cells = owner->cells.buf;
    run->data = (u8 *)PyBytes_AS_STRING(data);
    run->size = run->received = PyBytes_GET_SIZE(data);
    run->port = (u32)PyLong_AsUnsignedLongMask(port);
    run->drop_port = owner->drop_port;
    run->now = PyFloat_AsDouble(now);
    run->now_us = (i64)(run->now * 1e6);
    run->buffer = run->first_buffer;
    run->capacity = sizeof run->first_buffer;
    run->reinjected = run->undefined = run->bits = 0;
}

/* Returns 1 if the stage reached what is undefined, so that its packet must be dropped. */
static int end(Run *run, int status, int stage) {
    if (run->buffer != run->first_buffer) PyMem_Free(run->buffer);
    if (status == 0 || !run->undefined) return status;
    PyObject *result = PyObject_CallFunction(run->owner->log_drop, "i", stage);
    Py_XDECREF(result);
    return result ? 1 : -1;
}

/* Makes a tuple that takes over these references, any of which may be NULL after an error. */
static PyObject *tuple_of(int count, PyObject **items) {
    PyObject *tuple = PyTuple_New(count);
    for (int n = 0; n < count; n++) {
        if (!items[n]) Py_CLEAR(tuple);
        if (tuple) PyTuple_SET_ITEM(tuple, n, items[n]);
        else Py_XDECREF(items[n]);
    }
    return tuple;
}

#define TUPLE(...) \
    tuple_of(sizeof (PyObject *[]){__VA_ARGS__} / sizeof(PyObject *), (PyObject *[]){__VA_ARGS__})

static PyObject *wrong_arguments(void) {
    return PyErr_Format(PyExc_TypeError, "these are not the arguments of this stage");
}

static PyObject *arrive(Switch *self, PyObject *const *given, Py_ssize_t count, int only_parse) {
    if (count < 3) return wrong_arguments();
    PyObject *frame = given[0], *brought = count > 3 && given[3] != Py_None ? given[3] : NULL;
    PyObject *data = PyBytes_Check(frame) ? Py_NewRef(frame) : PyObject_GetAttr(frame, HEAD);
    if (!data) return NULL;
    int fits = PyBytes_Check(data) && (!brought || Py_IS_TYPE(brought, &PacketType));
    Packet *packet = fits ? new_packet(data) : (Packet *)wrong_arguments();
    Py_DECREF(data);
    if (!packet) return NULL;

    Run run;
    begin(&run, self, data, given[1], given[2]);
    if (data != frame) run.received = (u32)PyObject_Length(frame);
    run.reinjected = brought != NULL;
    const State *metadata = brought ? &((Packet *)brought)->state : NULL;
    int status = PyErr_Occurred() ? -1
                 : only_parse     ? run_parser(&run, metadata, &packet->state)
                                  : run_ingress(&run, metadata, &packet->state);
    if ((status = end(&run, status, 0)) || (!REPLICATES && run.dropped)) {
        Py_DECREF(packet);
        return status < 0 ? NULL : PyTuple_New(0);
    }
    if (REPLICATES) return (PyObject *)packet;
    PyObject *queued = TUPLE(box(run.out_port), box(run.priority), (PyObject *)packet);
    return TUPLE(queued);
}

static PyObject *parse(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    return arrive((Switch *)self, given, count, 1);
}

static PyObject *ingress(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    return arrive((Switch *)self, given, count, 0);
}

static PyObject *egress(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    if (count != 6 || !Py_IS_TYPE(given[0], &PacketType)) return wrong_arguments();
    Packet *packet = (Packet *)given[0];
    PyObject *after = REPLICATES ? (PyObject *)new_packet(packet->data) : PyTuple_New(0);
    if (!after) return NULL;

    Run run;
    begin(&run, (Switch *)self, packet->data, given[1], given[5]);
    double enqueued_at = PyFloat_AsDouble(given[2]);
    run.enqueued_us = (i64)(enqueued_at * 1e6);
    run.waited_us = (i64)((run.now - enqueued_at) * 1e6);
    run.depth_in = (u32)PyLong_AsUnsignedLongMask(given[3]);
    run.depth_out = (u32)PyLong_AsUnsignedLongMask(given[4]);
    State *kept = REPLICATES ? &((Packet *)after)->state : NULL;
    int status = PyErr_Occurred() ? -1 : run_egress(&run, &packet->state, kept);
    PyObject *frame = status < 0 ? NULL : run.dropped ? Py_NewRef(Py_None) : rebuilt(&run);
    if (end(&run, status, 1) <= 0) return TUPLE(frame, after);
    Py_DECREF(after);
    return Py_BuildValue("O()", Py_None);
}

static int switch_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((Switch *)self)->given);
    return 0;
}

static void switch_dealloc(PyObject *object) {
    Switch *self = (Switch *)object;
    PyObject_GC_UnTrack(self);
    for (int n = 0; n < TABLE_COUNT; n++) forget(&self->copies[n]);
    PyBuffer_Release(&self->cells);
    PyBuffer_Release(&self->changed);
    Py_XDECREF(self->given);
    PyObject_GC_Del(self);
}

static PyTypeObject SwitchType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "p4_program.Switch",
    .tp_basicsize = sizeof(Switch),
    .tp_flags = Py_TPFLAGS_HAVE_GC,
    .tp_dealloc = switch_dealloc,
    .tp_traverse = switch_traverse,
};

static int attach(Switch *self, PyObject *given) {
    self->given = Py_NewRef(given);
    if (!PyArg_ParseTuple(given, "w*w*O!O!O!OOOI", &self->cells, &self->changed, &PyTuple_Type,
                          &self->tables, &PyTuple_Type, &self->services, &PyTuple_Type, &self->hashes,
                          &self->random, &self->log_drop, &self->hollow, &self->drop_port)) {
        return -1;
    }
    int fits = self->cells.len >= 8 * (i64)CELL_COUNT && self->changed.len == TABLE_COUNT &&
               PyTuple_GET_SIZE(self->tables) == TABLE_COUNT &&
               PyTuple_GET_SIZE(self->services) == SERVICE_COUNT;
    return fits ? 0 : (wrong_arguments(), -1);
}

static PyObject *build(PyObject *module, PyObject *given) {
    static PyMethodDef stages[] = {
        {"parse", (PyCFunction)parse, METH_FASTCALL},
        {"ingress", (PyCFunction)ingress, METH_FASTCALL},
        {"egress", (PyCFunction)egress, METH_FASTCALL},
    };
    PyObject *self = PyType_GenericAlloc(&SwitchType, 0), *functions[3] = {NULL};
    if (self && attach((Switch *)self, given) == 0) {
        for (int n = 0; n < 3; n++) functions[n] = PyCFunction_New(&stages[n], self);
    }
    Py_XDECREF(self);
    return tuple_of(3, functions);
}

PyMODINIT_FUNC PyInit_p4_program(void) {
    static PyMethodDef functions[] = {{"build", build, METH_VARARGS}, {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "p4_program", .m_methods = functions};
    HEAD = PyUnicode_InternFromString("head");
    ACTION = PyUnicode_InternFromString("action");
    ARGUMENTS = PyUnicode_InternFromString("arguments");
    COUNTS = PyUnicode_InternFromString("counts");
    if (PyErr_Occurred() || PyType_Ready(&PacketType) < 0 || PyType_Ready(&SwitchType) < 0) {
        return NULL;
    }
    return PyModuleDef_Init(&module);
}
