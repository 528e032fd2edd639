// run MODEL.tsm DEVICE FOLDER: runs any artifact once, and prints the target that it took.
//
// It reads FOLDER/in0, in1, ... and writes out0, out1, ... Each holds a shape, as 64-bit integers, and then elements.
#include "check.h"

int main(int count, char **words) {
    CHECK(count == 4);
    TensmithModel *model = open_on(words[1], words[2]);
    char path[4096];

    size_t input_count = tensmith_model_input_count(model), size;
    DLTensor *inputs = calloc(input_count, sizeof *inputs);
    for (size_t i = 0; i < input_count; i++) {
        const TensmithPort *port = tensmith_model_input(model, i);
        snprintf(path, sizeof path, "%s/in%zu", words[3], i);
        void *bytes = read_file(path, &size);
        inputs[i] = (DLTensor){bytes, {kDLCPU, 0}, port->ndim, port->dtype, bytes, NULL, 8 * (uint64_t)port->ndim};
    }
    const DLTensor *outputs;
    OK(tensmith_model_run(model, inputs, input_count, &outputs));

    for (size_t i = 0; i < tensmith_model_output_count(model); i++) {
        const DLTensor *output = &outputs[i];
        snprintf(path, sizeof path, "%s/out%zu", words[3], i);
        FILE *file = fopen(path, "wb");
        CHECK(file);
        size = output->dtype.bits / 8;
        for (int axis = 0; axis < output->ndim; axis++) {
            CHECK(fwrite(&output->shape[axis], 8, 1, file) == 1);
            size *= (size_t)output->shape[axis];
        }
        CHECK((size == 0 || fwrite(output->data, size, 1, file) == 1) && fclose(file) == 0);
    }
    puts(tensmith_model_target(model));
    for (size_t i = 0; tensmith_model_warning(model, i); i++) printf("warning: %s\n", tensmith_model_warning(model, i));
    tensmith_model_close(model);
}
