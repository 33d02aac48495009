/* Draws a small picture, and saves it as a PNG file. The seed fixes the pixels on every device. */
#include <samebits/image.h>
#include <stdio.h>

int main(int count, char **arguments) {
    if (count != 4) {
        fprintf(stderr, "usage: %s PIPELINE TEXT OUT.png\n", arguments[0]);
        return 2;
    }
    samebits_error error;
    samebits_device *device = NULL;
    samebits_diffuser *diffuser = NULL;
    samebits_picture *picture = NULL;
    const samebits_diffuser_options options = {.size = sizeof options, .folder = arguments[1]};
    const samebits_picture_request request = {
        .size = sizeof request, .prompt = arguments[2], .width = 256, .height = 256, .seed = 1};
    samebits_picture_output output = {.size = sizeof output};

    bool failed = samebits_device_open(NULL, &device, &error) ||
                  samebits_diffuser_open(device, &options, &diffuser, &error) ||
                  samebits_diffuser_submit(diffuser, &request, &picture, &error);
    while (!failed && !output.finish)
        failed = samebits_diffuser_step(diffuser, &error) || samebits_picture_read(picture, &output, &error);
    failed = failed || samebits_picture_write_png(picture, arguments[3], &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);

    samebits_diffuser_close(diffuser);
    samebits_device_close(device);
    return failed;
}
