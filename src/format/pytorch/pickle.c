#include "format/pytorch/pickle.h"

#include "base/memory.h"

#include <stdlib.h>

/* A tensor takes about 60 steps. The limit bounds the memory that a damaged file can ask for. */
#define MOST_STEPS (1U << 22)

/* These are the opcodes that protocols 2 to 5 use for tensors and plain data, by Python's names. */
/* clang-format off */
enum {
    MARK = '(', EMPTY_TUPLE = ')', STOP = '.', BINFLOAT = 'G', BININT = 'J', BININT1 = 'K', BININT2 = 'M',
    NONE = 'N', BINPERSID = 'Q', REDUCE = 'R', BINSTRING = 'T', SHORT_BINSTRING = 'U', BINUNICODE = 'X',
    EMPTY_LIST = ']', APPEND = 'a', BUILD = 'b', GLOBAL = 'c', APPENDS = 'e', BINGET = 'h', LONG_BINGET = 'j',
    BINPUT = 'q', LONG_BINPUT = 'r', SETITEM = 's', TUPLE = 't', SETITEMS = 'u', EMPTY_DICT = '}',
    PROTO = 0x80, NEWOBJ = 0x81, TUPLE1 = 0x85, TUPLE2 = 0x86, TUPLE3 = 0x87, NEWTRUE = 0x88, NEWFALSE = 0x89,
    LONG1 = 0x8a, SHORT_BINUNICODE = 0x8c, STACK_GLOBAL = 0x93, MEMOIZE = 0x94, FRAME = 0x95
};
/* clang-format on */

typedef struct machine {
    sb_pickle *pickle;
    sb_cursor *cursor;
    const char *path;
    sb_error *error;
} machine;

static sb_status check(const machine *self, bool is_sound) {
    return is_sound && !self->cursor->overran
               ? SAMEBITS_OK
               : SB_FAIL(self->error, FILE, "%s is damaged: its pickle is malformed; download it again",
                         self->path);
}

static sb_status append(const machine *self, sb_indices *list, size_t index) {
    SB_TRY_MEMORY(sb_reserve(&list->items, &list->capacity, list->count + 1, sizeof index, self->error));
    list->items[list->count++] = index;
    return SAMEBITS_OK;
}

static sb_status push(const machine *self, sb_pickled value) {
    sb_pickle *pickle = self->pickle;
    SB_TRY_MEMORY(sb_reserve(&pickle->values, &pickle->value_capacity, pickle->value_count + 1, sizeof value,
                             self->error));
    pickle->values[pickle->value_count] = value;
    return append(self, &pickle->stack, pickle->value_count++);
}

static sb_status push_integer(const machine *self, size_t bytes, bool is_signed) {
    if (bytes > sizeof(uint64_t)) {
        sb_take_bytes(self->cursor, bytes);
        return push(self, (sb_pickled){.kind = SB_PICKLED_OTHER});
    }
    const uint64_t sign = is_signed && bytes ? UINT64_C(1) << (8 * bytes - 1) : 0;
    const uint64_t number = (sb_take_number(self->cursor, bytes) ^ sign) - sign;
    return push(self, (sb_pickled){SB_PICKLED_INTEGER, .integer = (int64_t)number});
}

static sb_status push_text(const machine *self, size_t length_bytes) {
    const uint64_t length = sb_take_number(self->cursor, length_bytes);
    return push(self, (sb_pickled){SB_PICKLED_TEXT, .text = sb_take_bytes(self->cursor, length)});
}

static sb_status push_line(const machine *self) {
    const sb_text rest = self->cursor->rest;
    const char *end = memchr(rest.bytes, '\n', rest.length);
    SB_TRY(check(self, end != NULL));
    const sb_text line = sb_take_bytes(self->cursor, (size_t)(end - rest.bytes) + 1);
    return push(self, (sb_pickled){SB_PICKLED_TEXT, .text = {line.bytes, line.length - 1}});
}

/* Replaces the top of the stack with a value that has it as members. */
static sb_status gather(const machine *self, sb_pickled_kind kind, size_t count) {
    sb_pickle *pickle = self->pickle;
    SB_TRY(check(self, count <= pickle->stack.count));
    pickle->stack.count -= count;
    for (size_t i = 0; i < count; i++)
        SB_TRY(append(self, &pickle->members, pickle->stack.items[pickle->stack.count + i]));
    return push(self, (sb_pickled){kind, .first = pickle->members.count - count, .count = count});
}

/* Moves the top of the stack into the container under it. An item of a list is its own key. */
static sb_status insert(const machine *self, size_t count, size_t each) {
    sb_pickle *pickle = self->pickle;
    SB_TRY(check(self, count < pickle->stack.count && count % each == 0));
    SB_TRY_MEMORY(sb_reserve(&pickle->entries, &pickle->entry_capacity, pickle->entry_count + count + 1,
                             sizeof *pickle->entries, self->error));
    pickle->stack.count -= count;
    const size_t *items = pickle->stack.items + pickle->stack.count;
    for (size_t i = 0; i < count; i += each)
        pickle->entries[pickle->entry_count++] = (sb_pickled_entry){items[-1], items[i], items[i + each - 1]};
    return SAMEBITS_OK;
}

/* Gives more than any stack holds if there is no such mark. */
static size_t count_since_mark(sb_pickle *pickle) {
    const size_t mark = pickle->marks.count ? pickle->marks.items[--pickle->marks.count] : SIZE_MAX;
    return mark <= pickle->stack.count ? pickle->stack.count - mark : SIZE_MAX;
}

/* Python numbers what it remembers in order, from 0, or in Python 2 from 1. */
static sb_status remember(const machine *self, uint64_t number) {
    sb_pickle *pickle = self->pickle;
    SB_TRY(check(self, pickle->stack.count && number <= pickle->memo.count + 1));
    const size_t top = pickle->stack.items[pickle->stack.count - 1];
    while (pickle->memo.count <= number)
        SB_TRY(append(self, &pickle->memo, top));
    pickle->memo.items[number] = top;
    return SAMEBITS_OK;
}

static sb_status recall(const machine *self, uint64_t number) {
    SB_TRY(check(self, number < self->pickle->memo.count));
    return append(self, &self->pickle->stack, self->pickle->memo.items[number]);
}

static sb_status step(const machine *self, unsigned opcode) {
    sb_pickle *pickle = self->pickle;
    switch (opcode) {
    case PROTO:
    case FRAME:
        sb_take_bytes(self->cursor, opcode == PROTO ? 1 : 8);
        return SAMEBITS_OK;
    case NONE:
        return push(self, (sb_pickled){.kind = SB_PICKLED_NONE});
    case NEWTRUE:
    case NEWFALSE:
        return push(self, (sb_pickled){SB_PICKLED_INTEGER, .integer = opcode == NEWTRUE});
    case BININT1:
    case BININT2:
        return push_integer(self, opcode == BININT1 ? 1 : 2, false);
    case BININT:
    case LONG1:
        return push_integer(self, opcode == BININT ? 4 : (size_t)sb_take_number(self->cursor, 1), true);
    case BINFLOAT:
        sb_take_bytes(self->cursor, 8);
        return push(self, (sb_pickled){.kind = SB_PICKLED_OTHER});
    case SHORT_BINSTRING:
    case SHORT_BINUNICODE:
        return push_text(self, 1);
    case BINSTRING:
    case BINUNICODE:
        return push_text(self, 4);
    case EMPTY_LIST:
    case EMPTY_DICT:
        return push(self, (sb_pickled){.kind = SB_PICKLED_CONTAINER});
    case MARK:
        return append(self, &pickle->marks, pickle->stack.count);
    case EMPTY_TUPLE:
    case TUPLE:
        return gather(self, SB_PICKLED_TUPLE, opcode == TUPLE ? count_since_mark(pickle) : 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return gather(self, SB_PICKLED_TUPLE, opcode - TUPLE1 + 1);
    case APPEND:
    case APPENDS:
        return insert(self, opcode == APPEND ? 1 : count_since_mark(pickle), 1);
    case SETITEM:
    case SETITEMS:
        return insert(self, opcode == SETITEM ? 2 : count_since_mark(pickle), 2);
    case GLOBAL:
        SB_TRY(push_line(self));
        SB_TRY(push_line(self));
        return gather(self, SB_PICKLED_GLOBAL, 2);
    case STACK_GLOBAL:
        return gather(self, SB_PICKLED_GLOBAL, 2);
    case REDUCE:
    case NEWOBJ:
        return gather(self, SB_PICKLED_CALL, 2);
    case BINPERSID:
        return gather(self, SB_PICKLED_PERSISTENT, 1);
    case BUILD: /* It sets attributes, such as the versions of a state dict's modules. */
        SB_TRY(check(self, pickle->stack.count >= 2));
        pickle->stack.count--;
        return SAMEBITS_OK;
    case BINPUT:
    case LONG_BINPUT:
        return remember(self, sb_take_number(self->cursor, opcode == BINPUT ? 1 : 4));
    case MEMOIZE:
        return remember(self, pickle->memo.count);
    case BINGET:
    case LONG_BINGET:
        return recall(self, sb_take_number(self->cursor, opcode == BINGET ? 1 : 4));
    default:
        SB_TRY(check(self, true));
        return SB_FAIL(
            self->error, FILE,
            "%s is damaged, or holds more than weights (pickle opcode %#x); download it again, or save "
            "the weights as safetensors",
            self->path, opcode);
    }
}

sb_status sb_pickle_read(sb_pickle *pickle, sb_cursor *cursor, const char *path, size_t *root,
                         sb_error *error) {
    const machine self = {pickle, cursor, path, error};
    pickle->stack.count = pickle->marks.count = pickle->memo.count = 0;
    for (unsigned opcode, steps = 0; (opcode = (unsigned)sb_take_number(cursor, 1)) != STOP; steps++) {
        if (steps == MOST_STEPS)
            return SB_FAIL(error, UNSUPPORTED,
                           "%s: its pickle has over %u steps, or some 100,000 tensors; save the weights in "
                           "shards, or as safetensors",
                           path, MOST_STEPS);
        SB_TRY(step(&self, opcode));
    }
    SB_TRY(check(&self, pickle->stack.count == 1));
    *root = pickle->stack.items[0];
    return SAMEBITS_OK;
}

void sb_pickle_free(sb_pickle *pickle) {
    free(pickle->values);
    free(pickle->entries);
    free(pickle->members.items);
    free(pickle->stack.items);
    free(pickle->marks.items);
    free(pickle->memo.items);
}

const sb_pickled *sb_pickled_member(const sb_pickle *pickle, const sb_pickled *value, size_t index) {
    static const sb_pickled none = {.kind = SB_PICKLED_NONE};
    return index < value->count ? &pickle->values[pickle->members.items[value->first + index]] : &none;
}
