#include "cli/options.h"

#include "cli/escapes.h"
#include "cli/foreign/foreign.h"
#include "common/failure.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool next_name(const char **names, sb_text *name) {
    *names += strspn(*names, ", ");
    *name = (sb_text){*names, strcspn(*names, ",")};
    *names += name->length;
    return name->length != 0;
}

static bool name_matches(sb_text listed, sb_text name) {
    for (size_t i = 0; i < listed.length; i++) {
        if (listed.bytes[i] == '*')
            return true;
        if (i == name.length ||
            (listed.bytes[i] != name.bytes[i] && !(i > 1 && listed.bytes[i] == '-' && name.bytes[i] == '_')))
            return false;
    }
    return listed.length == name.length;
}

bool names_include(const char *names, sb_text name) {
    for (sb_text listed; next_name(&names, &listed);)
        if (name_matches(listed, name))
            return true;
    return false;
}

bool flag_has_name(const cli_flag *flag, const char *name, size_t length) {
    return names_include(flag->names, (sb_text){name, length});
}

sb_text flag_name(const char *argument) {
    return (sb_text){argument, strcspn(argument, "=")};
}

const cli_flag *find_flag(const cli_command *command, sb_text name) {
    for (const cli_flag *flag = next_flag(command, NULL); flag; flag = next_flag(command, flag))
        if (names_include(flag->names, name))
            return flag;
    return NULL;
}

/* Reads one integer and moves past it. */
static bool take_integer(const cli_flag *flag, const char **text, int64_t *value) {
    char *end;
    *value = strtoll(*text, &end, 10);
    const bool found = end != *text;
    *text = end;
    return found && (flag->kind == FLAG_IDS || ((double)*value >= flag->low && (double)*value <= flag->high));
}

/* Without a list to fill, it only checks the form. */
static bool read_list(const cli_flag *flag, const char *text, number_list *list) {
    for (size_t count = 0;; text++) {
        int64_t value;
        if (!take_integer(flag, &text, &value) || (list && count == MOST_LIST_ITEMS))
            return false;
        if (list) {
            list->items[count] = (uint32_t)value;
            list->count = ++count;
        }
        if (*text != ',')
            return !*text;
    }
}

static void set_integer(const cli_flag *flag, void *field, int64_t value) {
    if (flag->bytes == sizeof(uint32_t))
        *(uint32_t *)field = (uint32_t)value;
    else
        *(int64_t *)field = value;
}

static bool read_integer(const cli_flag *flag, const char *text, void *field) {
    int64_t value;
    const bool is_valid = take_integer(flag, &text, &value) && !*text;
    set_integer(flag, field, value);
    return is_valid;
}

static bool read_real(const cli_flag *flag, const char *text, float *field) {
    char *end;
    const double value = strtod(text, &end);
    *field = (float)value;
    return end != text && !*end && value >= flag->low && value <= flag->high;
}

/* A unit is needed, since other programs take a bare number for bytes, MiB or GiB. */
static bool read_bytes(const char *text, uint64_t *field) {
    static const char units[] = "KMGT";
    char *end;
    const double value = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (!unit || (end[1] && strcasecmp(end + 1, "B") != 0 && strcasecmp(end + 1, "iB") != 0))
        return false;
    const double bytes = value * (double)((uint64_t)1024 << 10 * (unit - units));
    *field = bytes >= 1 && bytes < 0x1p62 ? (uint64_t)bytes : 0;
    return *field;
}

static bool read_seed(const char *text, seed_choice *seed) {
    char *end;
    errno = 0;
    *seed = (seed_choice){.given = strcmp(text, "-1") != 0, .value = strtoull(text, &end, 10)};
    return !seed->given || (isdigit((unsigned char)*text) && !*end && !errno);
}

static bool read_choice(const cli_flag *flag, const char *text, void *field) {
    int64_t place = 1;
    for (const char *word = flag->value_name; *word; word += strspn(word, "|"), place++) {
        set_integer(flag, field, place);
        const size_t length = strcspn(word, "|");
        if (length == strlen(text) && !strncasecmp(word, text, length))
            return true;
        word += length;
    }
    return false;
}

static bool append_text(const char *text, text_list *list) {
    if (list->count == MOST_LIST_ITEMS)
        return false;
    list->items[list->count++] = text;
    return true;
}

void *flag_value(const cli_flag *flag, cli_options *options) {
    return (char *)(flag->is_own ? options->own : options) + flag->offset;
}

static bool store(const cli_flag *flag, const char *text, cli_options *options) {
    void *field = flag_value(flag, options);
    switch (flag->kind) {
    case FLAG_SWITCH:
        *(bool *)field = true;
        return !text;
    case FLAG_TEXT:
    case FLAG_IDS:
        *(const char **)field = text;
        return flag->kind == FLAG_TEXT || !*text || read_list(flag, text, NULL);
    case FLAG_TEXTS:
        return append_text(text, field);
    case FLAG_INTEGER:
        return read_integer(flag, text, field);
    case FLAG_CHOICE:
        return read_choice(flag, text, field);
    case FLAG_REAL:
        return read_real(flag, text, field);
    case FLAG_BYTES:
        return read_bytes(text, field);
    case FLAG_SEED:
        return read_seed(text, field);
    case FLAG_LIST:
        return read_list(flag, text, field);
    }
    return false;
}

static bool refuse_value(const cli_flag *flag, const char *name, const char *text, samebits_error *error) {
    static const char *const wanted[] = {
        [FLAG_SWITCH] = "no value",
        [FLAG_TEXT] = "a text",
        [FLAG_TEXTS] = "at most 32 values",
        [FLAG_IDS] = "integers separated by commas",
        [FLAG_INTEGER] = "an integer",
        [FLAG_REAL] = "a number",
        [FLAG_BYTES] = "a size with its unit, as 8G or 7500M",
        [FLAG_SEED] = "-1 or an unsigned 64-bit integer",
        [FLAG_LIST] = "a short comma-separated list of integers",
    };
    const int length = (int)strcspn(name, "=");
    if (flag->low == flag->high)
        return FAIL(error, ARGUMENT, "%.*s takes %s, not '%.80s'", length, name,
                    flag->kind == FLAG_CHOICE ? flag->value_name : wanted[flag->kind], text);
    return FAIL(error, ARGUMENT, "%.*s takes %s from %.16g to %.16g, not '%.80s'", length, name,
                wanted[flag->kind], flag->low, flag->high, text);
}

bool set_flag(flag_reader *reader, const char *name, const char *text) {
    const cli_flag *flag = find_flag(reader->command, flag_name(name));
    reader->options->given |= flag->mark;
    return store(flag, text, reader->options) || refuse_value(flag, reader->flag, text, reader->error);
}

char *keep_text(flag_reader *reader, char *text) {
    cli_options *options = reader->options;
    if (text && sb_reserve(&options->kept, &options->kept_capacity, options->kept_count + 1, sizeof(char *),
                           reader->error))
        return options->kept[options->kept_count++] = text;
    free(text);
    return NULL;
}

/* Reads one flag with its value, and moves past them. */
static bool take_flag(flag_reader *reader) {
    const char *typed = reader->flag = *reader->next++;
    const sb_text name = flag_name(typed);
    const cli_flag *flag = find_flag(reader->command, name);
    bool is_taken = false;
    const bool is_valid = foreign_take(reader, flag != NULL, &is_taken);
    if (is_taken)
        return is_valid;
    if (!flag)
        return refuse_unknown_flag(reader->command, name, reader->error);
    const char *text = typed[name.length] ? typed + name.length + 1 : NULL;
    if (!text && flag->kind != FLAG_SWITCH) {
        text = *reader->next++;
        if (!text)
            return FAIL(reader->error, ARGUMENT, "%s needs a value", typed);
    }
    return set_flag(reader, typed, text);
}

/* Ollama takes the model and the prompt without flags. */
static bool refuse_argument(const flag_reader *reader) {
    const cli_options *options = reader->options;
    const char *advice = "";
    if (reader->next == reader->arguments && find_flag(reader->command, sb_text_of("-m")))
        advice = " (a model needs -m before it)";
    else if (!options->prompt && (reader->command->bit & (FOR_RUN | FOR_CHAT | FOR_EMBED)))
        advice = " (a prompt needs -p before it)";
    return FAIL(reader->error, ARGUMENT, "unexpected argument '%.80s'%s", *reader->next, advice);
}

static bool check_model(const cli_command *command, const cli_options *options, samebits_error *error) {
    const bool needs_model = command->bit & TAKING_A_MODEL & ~(unsigned)FOR_BENCH;
    return !needs_model || options->model || FAIL(error, ARGUMENT, "name a model with -m");
}

bool options_parse(const cli_command *command, char **arguments, cli_options *options,
                   samebits_error *error) {
    size_t count = 0;
    while (arguments[count])
        count++;
    *options = (cli_options){.loading.size = sizeof options->loading,
                             .files = sb_allocate(count + 1, sizeof(char *), error),
                             .own = sb_allocate(command->own_bytes, 1, error)};
    if (!options->files || !options->own)
        return false;
    for (const cli_flag *flag = next_flag(command, NULL); flag; flag = next_flag(command, flag))
        if (flag->preset)
            store(flag, flag->preset, options);
    flag_reader reader = {command, options, error, arguments, .next = arguments};
    for (bool flags_ended = false; *reader.next;) {
        const char *argument = *reader.next;
        const bool is_flag = !flags_ended && *argument == '-';
        if (is_flag && !strcmp(argument, "--")) {
            flags_ended = true;
            reader.next++;
        } else if ((command->bit & WITH_FILES) && (!is_flag || !strcmp(argument, "-"))) {
            options->files[options->file_count++] = *reader.next++;
        } else if (is_flag) {
            if (!take_flag(&reader))
                return false;
        } else if ((command->bit & (FOR_CONVERT | FOR_INFO)) && !options->model) {
            options->model = *reader.next++;
        } else {
            return refuse_argument(&reader);
        }
    }
    return options->help || options->instead ||
           (foreign_finish(&reader) && check_model(command, options, error) && escapes_apply(&reader) &&
            (!command->check || command->check(options, error)));
}

void options_free(cli_options *options) {
    for (size_t i = 0; i < options->kept_count; i++)
        free(options->kept[i]);
    free(options->kept);
    free(options->files);
    free(options->own);
}

bool has_no_argument(const cli_options *options, samebits_error *error) {
    return !options->file_count || FAIL(error, ARGUMENT, "unexpected argument '%.80s'", options->files[0]);
}

sb_text last_part(sb_text path) {
    while (path.length > 1 && path.bytes[path.length - 1] == '/')
        path.length--;
    size_t start = path.length;
    while (start && path.bytes[start - 1] != '/')
        start--;
    return sb_text_slice(path, start, path.length);
}

const char *program_or_none(const char *name) {
    return *name && strcmp(name, "none") != 0 ? name : NULL;
}
