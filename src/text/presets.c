#include "text/presets.h"

#include "base/sizes.h"
#include "text/keys.h"

/* Spelled as in the models' tokenizer.json files, by which they are recognised. */
#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SIGNS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define WORDS(digits) CONTRACTION "|" LEAD "\\p{L}+|" digits "|" SIGNS "[\\r\\n]*|" SPACES
#define CASED_WORDS(suffix, digits)                                                                          \
    LEAD UPPER "*" LOWER "+" suffix "|" LEAD UPPER "+" LOWER "*" suffix "|" digits "|" SIGNS                 \
               "[\\r\\n/]*|" SPACES

static const char LLAMA3[] = WORDS("\\p{N}{1,3}");
static const char QWEN2[] = WORDS("\\p{N}");
static const char TEKKEN[] = CASED_WORDS("", "\\p{N}");
static const char GPT4O[] = CASED_WORDS(CONTRACTION "?", "\\p{N}{1,3}");
static const char GPT2[] = SB_PATTERN_GPT2;

static const sb_preset PRESETS[] = {
    {"default", .patterns = {"[\\p{P}$+<=>^~|]+", GPT2, SB_PATTERN_DIGITS, "[0-9][0-9][0-9]"}},
    {"gpt-2", .patterns = {GPT2}},
    {"gpt2", .patterns = {GPT2}},
    {"phi-2", .patterns = {GPT2}},
    {"roberta-bpe", .patterns = {GPT2}},
    {"olmo", .patterns = {GPT2}, .nfc = true},
    {"mpt", .patterns = {GPT2}, .nfc = true},
    {"smollm", .patterns = {SB_PATTERN_DIGIT, GPT2}},
    {"starcoder", .patterns = {SB_PATTERN_DIGIT, GPT2}},
    {"refact", .patterns = {SB_PATTERN_DIGIT, GPT2}},
    {"llama-bpe", .patterns = {LLAMA3}, .whole_words = true, .add_bos = true},
    {"llama3", .patterns = {LLAMA3}, .whole_words = true, .add_bos = true},
    {"llama-v3", .patterns = {LLAMA3}, .whole_words = true, .add_bos = true},
    {"falcon3", .patterns = {LLAMA3}, .whole_words = true, .add_bos = true},
    {"dbrx", .patterns = {LLAMA3}},
    {"smaug-bpe", .patterns = {LLAMA3}},
    {"qwen2", .patterns = {QWEN2}, .nfc = true},
    {"deepseek-r1-qwen", .patterns = {QWEN2}, .nfc = true},
    {"stablelm2", .patterns = {QWEN2}},
    {"tekken", .patterns = {TEKKEN}, .whole_words = true, .add_bos = true},
    {"pixtral", .patterns = {TEKKEN}, .whole_words = true, .add_bos = true},
    {"gpt-4o", .patterns = {GPT4O}},
};

sb_status sb_preset_choose(const sb_source *source, const sb_preset **preset, sb_error *error) {
    sb_text name = {"", 0};
    SB_TRY(sb_source_text(source, SB_KEY_PRE_TOKENIZER, SB_OPTIONAL, &name, error));
    *preset = &PRESETS[0];
    if (!name.length || (sb_text_equals(name, SB_PRESET_CUSTOM) && sb_source_value(source, SB_KEY_PATTERNS)))
        return SAMEBITS_OK;
    char supported[400] = "";
    for (size_t i = 0; i < SB_COUNT(PRESETS); i++) {
        *preset = &PRESETS[i];
        if (sb_text_equals(name, PRESETS[i].name))
            return SAMEBITS_OK;
        sb_list_append(supported, sizeof supported, PRESETS[i].name);
    }
    return SB_FAIL(error, UNSUPPORTED, "%s: the pre-tokenizer \"%.*s\" is not supported; these are: %s",
                   sb_source_path(source), SB_QUOTED(name), supported);
}

sb_patterns sb_preset_patterns(const sb_preset *preset) {
    sb_patterns patterns = {0};
    for (size_t i = 0; i < SB_COUNT(preset->patterns) && preset->patterns[i]; i++)
        patterns.items[patterns.count++] = sb_text_of(preset->patterns[i]);
    return patterns;
}

static bool has_patterns(const sb_preset *preset, const sb_patterns *patterns) {
    const sb_patterns own = sb_preset_patterns(preset);
    bool same = own.count == patterns->count;
    for (size_t i = 0; same && i < own.count; i++)
        same = sb_text_same(own.items[i], patterns->items[i]);
    return same;
}

const sb_preset *sb_preset_match(const sb_patterns *patterns, bool whole_words, bool nfc) {
    const sb_preset *best = NULL;
    int best_agreement = -1;
    for (size_t i = 0; i < SB_COUNT(PRESETS); i++) {
        const int agreement = 2 * (PRESETS[i].whole_words == whole_words) + (PRESETS[i].nfc == nfc);
        if (agreement > best_agreement && has_patterns(&PRESETS[i], patterns)) {
            best = &PRESETS[i];
            best_agreement = agreement;
        }
    }
    return best;
}
