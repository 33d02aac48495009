/* Quantizes a matrix and multiplies by it. It prints the same bits on every device: pass a device's name. */
#include <samebits.h>
#include <stdio.h>

enum { ROWS = 2, INPUTS = 64, OUTPUTS = 3 };

int main(int count, char **arguments) {
    float values[OUTPUTS * INPUTS], input[ROWS * INPUTS], output[ROWS * OUTPUTS];
    for (int i = 0; i < OUTPUTS * INPUTS; i++)
        values[i] = (float)(i % 7 - 3) / 8;
    for (int i = 0; i < ROWS * INPUTS; i++)
        input[i] = (float)(i % 5 - 2);
    const float bias[OUTPUTS] = {1, 2, 3};
    char weights[sizeof values]; /* more than samebits_weights_row_bytes asks for */

    const samebits_device_options wanted = {.size = sizeof wanted, .name = count > 1 ? arguments[1] : NULL};
    const samebits_linear_options layer = {.size = sizeof layer,
                                           .encoding = "q8_0",
                                           .input_width = INPUTS,
                                           .output_width = OUTPUTS,
                                           .weights = weights,
                                           .bias = bias,
                                           .activation = SAMEBITS_ACTIVATION_GELU_ERF};
    const samebits_linear_call call = {.size = sizeof call, .rows = ROWS, .input = input, .output = output};
    samebits_error error;
    samebits_device *device = NULL;
    samebits_linear *linear = NULL;
    const bool failed =
        samebits_weights_encode("q8_0", values, OUTPUTS, INPUTS, weights, NULL, NULL, &error) ||
        samebits_device_open(&wanted, &device, &error) ||
        samebits_linear_create(device, &layer, &linear, &error) || samebits_linear_run(linear, &call, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    for (int i = 0; !failed && i < ROWS * OUTPUTS; i++)
        printf("%.9g%c", output[i], (i + 1) % OUTPUTS ? ' ' : '\n');
    samebits_linear_free(linear);
    samebits_device_close(device);
    return failed;
}
