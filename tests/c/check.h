// What the C test programs share.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensmith.h>

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "%s:%d: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, tensmith_last_error());     \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)
#define OK(call) CHECK((call) == TENSMITH_STATUS_OK)
#define FAILS(call, status, text) CHECK((call) == TENSMITH_STATUS_##status && strstr(tensmith_last_error(), text))

static inline TensmithModel *open_on(const char *path, const char *device) {
    TensmithOptions *options;
    TensmithModel *model;
    OK(tensmith_options_create(&options));
    OK(tensmith_options_set_device(options, device));
    OK(tensmith_model_open(path, options, &model));
    tensmith_options_destroy(options);
    return model;
}

// The result is aligned to 64.
static inline unsigned char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    CHECK(file && fseek(file, 0, SEEK_END) == 0);
    *size = (size_t)ftell(file);
    rewind(file);
    unsigned char *bytes = aligned_alloc(64, *size / 64 * 64 + 64);
    CHECK(bytes && fread(bytes, 1, *size, file) == *size);
    fclose(file);
    return bytes;
}
