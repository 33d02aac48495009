/* Stands in for Nettle's SHA-256 (FIPS 180-4), which a cross compiler lacks. */
#include <math.h>
#include <nettle/sha2.h>
#include <string.h>

static uint32_t rotate(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

/* The constants are the first fraction bits of the roots of the first primes. */
static void roots_of_primes(double (*root)(double), uint32_t *words, size_t count) {
    for (uint32_t number = 2; count; number++) {
        uint32_t divisor = 2;
        while (number % divisor)
            divisor++;
        if (divisor == number) {
            *words++ = (uint32_t)(fmod(root(number), 1) * 0x1p32);
            count--;
        }
    }
}

static uint32_t round_constants[64], first_state[8];

__attribute__((constructor)) static void make_constants(void) {
    roots_of_primes(cbrt, round_constants, 64);
    roots_of_primes(sqrt, first_state, 8);
}

/* The variables have names, since an array of them would be moved through memory in each round. */
static void compress(uint32_t *state, const uint8_t *block) {
    uint32_t w[64];
    for (int i = 0; i < 16; i++, block += 4)
        w[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6],
             h = state[7];
#pragma GCC unroll 64
    for (int i = 0; i < 64; i++) {
        if (i >= 16)
            w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
                   (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
        const uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) +
                               round_constants[i] + w[i];
        const uint32_t second =
            (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first;
        d = c, c = b, b = a, a = first + second;
    }
    const uint32_t sums[] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++)
        state[i] += sums[i];
}

void sha256_init(struct sha256_ctx *context) {
    *context = (struct sha256_ctx){0};
    for (int i = 0; i < 8; i++)
        context->state[i] = first_state[i];
}

void sha256_update(struct sha256_ctx *context, size_t length, const uint8_t *data) {
    for (size_t taken; length; data += taken, length -= taken) {
        const size_t held = (size_t)(context->count % 64);
        taken = length < 64 - held ? length : 64 - held;
        memcpy(context->block + held, data, taken);
        context->count += taken;
        if (context->count % 64 == 0)
            compress(context->state, context->block);
    }
}

void sha256_digest(struct sha256_ctx *context, size_t length, uint8_t *digest) {
    const uint64_t bits = 8 * context->count;
    for (uint8_t padding = 0x80; padding || context->count % 64 != 56; padding = 0)
        sha256_update(context, 1, &padding);
    for (int shift = 56; shift >= 0; shift -= 8)
        sha256_update(context, 1, &(uint8_t){(uint8_t)(bits >> shift)});
    for (size_t i = 0; i < length; i++)
        digest[i] = (uint8_t)(context->state[i / 4] >> (24 - 8 * (i % 4)));
}
