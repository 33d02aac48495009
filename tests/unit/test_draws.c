/* The checker holds the scalar back end's sampling to the host's, and catches a back end that draws wrongly.
 */
#include "backend/backends.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static sb_status draw_half(void *executable, const sb_draws *draws, sb_error *error) {
    sb_draws half = *draws;
    half.count /= 2;
    return sb_backend_scalar.draw(executable, &half, error);
}

static sb_status check_backend(const sb_backend *backend, const char *filter) {
    sb_device device = {.backend = backend, .traits.samples = true, .threads = 1};
    const samebits_check_options options = {.size = sizeof options, .filter = filter};
    return samebits_device_check(&device, &options, NULL);
}

static void the_scalar_back_end_draws_as_the_host_does(void **state) {
    (void)state;
    assert_int_equal(check_backend(&sb_backend_scalar, "draw width=7 "), SAMEBITS_OK);
    assert_int_equal(check_backend(&sb_backend_scalar, "draw width=513 "), SAMEBITS_OK);
    assert_int_equal(check_backend(&sb_backend_scalar, "draw width=4099 "), SAMEBITS_OK);
}

static void a_wrong_token_is_caught(void **state) {
    (void)state;
    sb_backend backend = sb_backend_scalar;
    backend.draw = draw_half;
    assert_int_equal(check_backend(&backend, "draw width=7 flat"), SAMEBITS_ERROR_DEVICE);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_scalar_back_end_draws_as_the_host_does),
                                       cmocka_unit_test(a_wrong_token_is_caught)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
