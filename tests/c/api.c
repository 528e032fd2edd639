// api CASE MODEL.tsm DEVICE: one case of the C interface.
//
// The model takes `x`, n x 3 floats, and `ids`, k integers. It gives `y`, which is 2x, and `rows`, which is x[ids].
#define _POSIX_C_SOURCE 200809L
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *path, *device;
static const DLDataType F32 = {kDLFloat, 32, 1}, I64 = {kDLInt, 64, 1};

typedef struct {
    float x[12];
    int64_t x_shape[2], ids[2], ids_shape[1];
    DLTensor inputs[2];
    const DLTensor *outputs;
} Call;

static void prepare(Call *call) {
    *call = (Call){.x = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, .x_shape = {4, 3}, .ids = {3, 1}, .ids_shape = {2}};
    call->inputs[0] = (DLTensor){call->x, {kDLCPU, 0}, 2, F32, call->x_shape, NULL, 0};
    call->inputs[1] = (DLTensor){call->ids, {kDLCPU, 0}, 1, I64, call->ids_shape, NULL, 0};
}

static TensmithStatus run(TensmithModel *model, Call *call) {
    return tensmith_model_run(model, call->inputs, 2, &call->outputs);
}

static int holds(const DLTensor *tensor, int64_t rows, const float *values) {
    return tensor->ndim == 2 && tensor->shape[0] == rows && tensor->shape[1] == 3 && tensor->strides[0] == 3 &&
           tensor->strides[1] == 1 && tensor->device.device_type == kDLCPU && !memcmp(&tensor->dtype, &F32, 4) &&
           (rows == 0 || !memcmp(tensor->data, values, (size_t)rows * 12));
}

static void runs_right(TensmithModel *model) {
    Call call;
    prepare(&call);
    OK(run(model, &call));
    CHECK(holds(&call.outputs[0], 4, (float[]){0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22}));
    CHECK(holds(&call.outputs[1], 2, (float[]){9, 10, 11, 3, 4, 5}));
}

static void ports(TensmithModel *model) {
    CHECK(tensmith_model_input_count(model) == 2 && tensmith_model_output_count(model) == 2);
    CHECK(!tensmith_model_input(model, 2) && !tensmith_model_output(model, 2));
    const TensmithPort *x = tensmith_model_input(model, 0), *rows = tensmith_model_output(model, 1);
    CHECK(!strcmp(x->name, "x") && x->ndim == 2 && x->shape[0] == -1 && x->shape[1] == 3);
    CHECK(!strcmp(x->shape_names[0], "n") && !x->shape_names[1] && !memcmp(&x->dtype, &F32, 4));
    CHECK(!memcmp(&tensmith_model_input(model, 1)->dtype, &I64, 4));
    CHECK(!strcmp(rows->name, "rows") && !strcmp(rows->shape_names[0], "k"));
    CHECK(!strncmp(tensmith_model_device(model), device, strlen(device)) && !tensmith_model_warning(model, 0));
    CHECK(!strcmp(tensmith_model_device_name(model), tensmith_model_target(model)));
}

static void strides(TensmithModel *model) {
    struct {
        int64_t strides[2];
        uint64_t first;
        float rows[6];
    } cases[] = {
        {{1, 4}, 0, {3, 7, 11, 1, 5, 9}}, // Transposed
        {{-3, 1}, 9, {0, 1, 2, 6, 7, 8}}, // Upside down
        {{3, -1}, 2, {11, 10, 9, 5, 4, 3}},
        {{0, 2}, 1, {1, 3, 5, 1, 3, 5}}, // Broadcast
        {{3, 1}, 0, {9, 10, 11, 3, 4, 5}},
    };
    Call call;
    prepare(&call);
    char unaligned[sizeof call.x + 1];
    call.inputs[0].data = memcpy(unaligned + 1, call.x, sizeof call.x);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        call.inputs[0].strides = cases[i].strides;
        call.inputs[0].byte_offset = 4 * cases[i].first;
        OK(run(model, &call));
        CHECK(holds(&call.outputs[1], 2, cases[i].rows));
    }
}

static void shapes(TensmithModel *model) {
    Call call;
    prepare(&call);
    call.x_shape[0] = call.ids_shape[0] = 0;
    call.inputs[0].data = call.inputs[1].data = NULL;
    OK(run(model, &call));
    CHECK(holds(&call.outputs[0], 0, NULL) && holds(&call.outputs[1], 0, NULL));
    runs_right(model);

    // Each output is the next input.
    prepare(&call);
    for (int round = 0; round < 3; round++) {
        OK(run(model, &call));
        call.inputs[0] = call.outputs[0];
    }
    CHECK(holds(&call.outputs[1], 2, (float[]){36, 40, 44, 12, 16, 20}));
}

static void bad_inputs(TensmithModel *model) {
    Call call;
#define REFUSES(change, status, text)                                                                                  \
    prepare(&call), change, call.outputs = call.inputs;                                                                \
    FAILS(run(model, &call), status, text);                                                                            \
    CHECK(!call.outputs);                                                                                              \
    runs_right(model)
    REFUSES(call.x_shape[1] = 1 << 30, INPUT, "input \"x\" has shape 4x1073741824, but the model takes n x 3");
    REFUSES(call.inputs[1].dtype.bits = 32, INPUT, "has dtype i32, but the model takes i64\n  help: convert");
    REFUSES(call.inputs[0].dtype.lanes = 4, INPUT, "4 lanes");
    REFUSES(call.inputs[0].dtype.code = 4, INPUT, "DLPack code 4");
    REFUSES(call.inputs[0].device.device_type = kDLCUDA, INPUT, "expected host memory");
    REFUSES(call.inputs[0].ndim = -1, INPUT, "has -1 axes");
    REFUSES(call.inputs[0].ndim = 17, INPUT, "has 17 axes");
    REFUSES(call.inputs[0].shape = NULL, INPUT, "null shape");
    REFUSES(call.inputs[0].data = NULL, INPUT, "null data");
    REFUSES(call.x_shape[0] = -4, INPUT, "an extent of -4");
    REFUSES(call.x_shape[0] = INT64_MAX, LIMIT, "larger than the limit");
    REFUSES(call.ids[0] = 4, INPUT, "out of range");
    FAILS(tensmith_model_run(model, call.inputs, 1, &call.outputs), INPUT, "takes 2 inputs, but 1 were given");
}

static void misuse(TensmithModel *model) {
    Call call;
    prepare(&call);
    double seconds[3] = {0, 0, -1};
    FAILS(tensmith_model_time(model, 2, seconds), USAGE, "until its inputs are set");
    FAILS(run(NULL, &call), USAGE, "`model` is null");
    FAILS(tensmith_model_run(model, NULL, 2, &call.outputs), USAGE, "`inputs` is null");
    FAILS(tensmith_model_run(model, call.inputs, 2, NULL), USAGE, "`outputs` is null");
    runs_right(model);
    FAILS(tensmith_model_time(model, SIZE_MAX, seconds), USAGE, "expected 1 to");
    FAILS(tensmith_model_time(model, 1, NULL), USAGE, "`seconds` is null");
    OK(tensmith_model_time(model, 2, seconds));
    CHECK(seconds[0] > 0 && seconds[1] > 0 && seconds[2] == -1);

    TensmithOptions *options;
    TensmithModel *other = model;
    FAILS(tensmith_model_open("absent.tsm", NULL, &other), ARTIFACT, "cannot read absent.tsm");
    CHECK(!other && !tensmith_model_input_count(NULL) && !tensmith_model_target(NULL) && !tensmith_model_input(NULL, 0));
    FAILS(tensmith_model_open(NULL, NULL, &other), USAGE, "`path` is null");
    FAILS(tensmith_model_open(path, NULL, NULL), USAGE, "`model` is null");
    FAILS(tensmith_model_open_memory(NULL, 9, NULL, &other), USAGE, "`bytes` is null");
    FAILS(tensmith_options_set_threads(NULL, 1), USAGE, "`options` is null");
    OK(tensmith_options_create(&options));
    FAILS(tensmith_options_set_device(options, "gpu"), USAGE, "unknown device \"gpu\"");
    FAILS(tensmith_options_set_cache(options, ""), USAGE, "empty");
    OK(tensmith_options_set_device(options, "opencl:99"));
    FAILS(tensmith_model_open(path, options, &other), DEVICE, "\n  help: ");
    OK(tensmith_options_set_threads(options, 5000));
    FAILS(tensmith_model_open(path, options, &other), USAGE, "5000 threads");
    tensmith_options_destroy(options);
    tensmith_options_destroy(NULL);
    tensmith_model_close(NULL);
}

static void memory(TensmithModel *first) {
    size_t size;
    unsigned char *bytes = read_file(path, &size);
    TensmithModel *copied, *in_place;
    CHECK(setenv("TENSMITH_DEVICE", device, 1) == 0);
    OK(tensmith_model_open_in_place(bytes, size, NULL, &in_place));
    runs_right(in_place);
    tensmith_model_close(in_place);

    memmove(bytes + 4, bytes, size);
    FAILS(tensmith_model_open_in_place(bytes + 4, size, NULL, &in_place), USAGE, "not a multiple of 64\n  help: align");
    OK(tensmith_model_open_memory(bytes + 4, size, NULL, &copied));
    free(memset(bytes, 0, size));
    runs_right(copied);
    CHECK(!strcmp(tensmith_model_device(copied), tensmith_model_device(first)));
    tensmith_model_close(copied);
    runs_right(first);
}

// The device does not exist, so any other status would mean that a driver was asked.
static void damage(TensmithModel *model) {
    size_t size;
    unsigned char *bytes = read_file(path, &size);
    CHECK(setenv("TENSMITH_DEVICE", "opencl:99", 1) == 0);
    FAILS(tensmith_model_open_in_place(bytes, size, NULL, &model), DEVICE, "");
    for (size_t at = 0; at < size; at++) {
        FAILS(tensmith_model_open_in_place(bytes, at, NULL, &model), ARTIFACT, "cut short");
        bytes[at] ^= 0xff;
        FAILS(tensmith_model_open_in_place(bytes, size, NULL, &model), ARTIFACT, "damaged");
        bytes[at] ^= 0xff;
    }
    free(bytes);
}

static void *own_model(void *unused) {
    for (int round = 0; round < 3; round++) {
        TensmithModel *model = open_on(path, device);
        for (int i = 0; i < 50; i++) runs_right(model);
        tensmith_model_close(model);
    }
    return unused;
}

static atomic_int has_collided;

static void *shared_model(void *model) {
    Call call;
    prepare(&call);
    while (!has_collided) {
        TensmithStatus status = run(model, &call);
        if (status == TENSMITH_STATUS_OK) continue;
        FAILS(status, USAGE, "another thread is running this model");
        has_collided = 1;
    }
    return NULL;
}

static void threads(TensmithModel *model) {
    void *(*work[])(void *) = {own_model, own_model, own_model, shared_model, shared_model};
    pthread_t started[5];
    for (int i = 0; i < 5; i++) CHECK(pthread_create(&started[i], NULL, work[i], model) == 0);
    for (int i = 0; i < 5; i++) CHECK(pthread_join(started[i], NULL) == 0);
    CHECK(!strcmp(tensmith_last_error(), ""));
    runs_right(model);
}

static void forked(TensmithModel *model) {
    runs_right(model);
    pid_t child = fork();
    if (child == 0) {
        Call call;
        prepare(&call);
        if (!strcmp(device, "cpu")) runs_right(model);
        else FAILS(run(model, &call), LOST, "after fork");
        tensmith_model_close(model);
        _exit(0);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    runs_right(model);
}

static long resident_kib(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

// The least that malloc gives is 16 bytes, so one leak a run would be 1,562 KiB.
static void growth(TensmithModel *model) {
    for (int i = 0; i < 1000; i++) runs_right(model);
    long before = resident_kib();
    for (int i = 0; i < 100000; i++) runs_right(model);
    long grown = resident_kib() - before;
    printf("grew by %ld KiB\n", grown);
    CHECK(grown <= 256);
}

int main(int count, char **words) {
    CHECK(count == 4);
    path = words[2], device = words[3];
    TensmithModel *model = open_on(path, device);
#define CASE(name) if (!strcmp(words[1], #name)) name(model); else
    CASE(ports) CASE(strides) CASE(shapes) CASE(bad_inputs) CASE(misuse) CASE(memory) CASE(damage) CASE(threads)
    CASE(forked) CASE(growth) CHECK(!"the case is known");
    tensmith_model_close(model);
}
