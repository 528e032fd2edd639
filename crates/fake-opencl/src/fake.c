// The OpenCL calls that are traced or made to fail. lib.rs writes the request files, and defines the upper-case texts.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *handle;

enum {
  OUT_OF_RESOURCES = -5,
  BUILD_PROGRAM_FAILURE = -11,
  EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = -14,
  INVALID_VALUE = -30,
  LOCAL = 1,
  DEVICE_TYPE_GPU = 1 << 2,
  QUEUE_PROFILING_ENABLE = 1 << 1,
  MEM_ALLOC_HOST_PTR = 1 << 4,
  DEVICE_TYPE = 0x1000,
  DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
  DEVICE_IMAGE2D_MAX_WIDTH = 0x1011,
  DEVICE_IMAGE2D_MAX_HEIGHT = 0x1012,
  DEVICE_IMAGE_SUPPORT = 0x1016,
  DEVICE_LOCAL_MEM_TYPE = 0x1022,
  DEVICE_LOCAL_MEM_SIZE = 0x1023,
  DEVICE_NAME = 0x102B,
  DEVICE_VERSION = 0x102F,
  DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
  DEVICE_IMAGE_MAX_BUFFER_SIZE = 0x1040,
  PROGRAM_BINARIES = 0x1166,
  PROGRAM_BUILD_LOG = 0x1183,
  KERNEL_WORK_GROUP_SIZE = 0x11B0,
  KERNEL_LOCAL_MEM_SIZE = 0x11B2,
  EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
  // Not OpenCL's: what `inject` gives for a failed event.
  FAIL_EVENT = 1,
};

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int32_t clEnqueueMarkerWithWaitList(handle queue, uint32_t waits, const handle *wait_for, handle *event);
int32_t clRetainEvent(handle event);

// Only the latest failed event is remembered. It is never released, so no other event takes its address.
static _Atomic(handle) failed_event;
static _Thread_local handle failed_program;

static const char *beside_library(const char *name) {
  static _Thread_local char path[PATH_MAX];
  Dl_info library;
  dladdr((void *)beside_library, &library);
  int folder = (int)(strrchr(library.dli_fname, '/') - library.dli_fname);
  snprintf(path, sizeof path, "%.*s/%s", folder, library.dli_fname, name);
  return path;
}

// How many fields of the file were read.
static int scan(const char *name, const char *format, ...) {
  FILE *file = fopen(beside_library(name), "re");
  if (!file) return 0;
  va_list fields;
  va_start(fields, format);
  int count = vfscanf(file, format, fields);
  va_end(fields);
  fclose(file);
  return count;
}

static void record(const char *name, size_t value) {
  FILE *file = fopen(beside_library(name), "ae");
  if (!file) return;
  fprintf(file, "%zu\n", value);
  fclose(file);
}

// `call` is one of lib.rs's `Call`.
static void trace(const char *call) {
  FILE *file = fopen(beside_library("calls"), "ae");
  if (!file) return;
  fprintf(file, "%s\n", call);
  fclose(file);
}

// Does what was asked for at this site. Zero means that the call should go ahead.
static int32_t inject(const char *site) {
  char how_often[16], action[16];
  int32_t status;
  if (scan(site, "%15s %15s %d", how_often, action, &status) != 3) return 0;
  // Of the threads and processes that saw the request, only one can remove it.
  if (!strcmp(how_often, "once") && unlink(beside_library(site))) return 0;
  record("injected", 1);

  if (!strcmp(action, "Status")) return status;
  if (!strcmp(action, "FailedEvent")) return FAIL_EVENT;
  if (!strcmp(action, "BuildFailure")) return BUILD_PROGRAM_FAILURE;
  fprintf(stderr, "%s\n", LAST_WORDS);
  if (!strcmp(action, "Abort")) abort();
  if (!strcmp(action, "Exit")) exit(EXIT_STATUS);
  if (!strcmp(action, "Segfault")) *(volatile int *)0 = 0;
  for (;;) pause();
}

// Answers a `clGet...Info` call.
static int32_t answer(const void *reply, size_t bytes, size_t room, void *value, size_t *size) {
  if (value && room < bytes) return INVALID_VALUE;
  if (value) memcpy(value, reply, bytes);
  if (size) *size = bytes;
  return 0;
}
#define ANSWER(type, reply) answer(&(type){reply}, sizeof(type), room, value, size)
#define ANSWER_TEXT(text) answer(text, sizeof(text), room, value, size)

int32_t clGetPlatformIDs(uint32_t room, handle *platforms, uint32_t *count) {
  int32_t fault = inject("Start");
  int32_t status = fault ? fault : REAL(clGetPlatformIDs)(room, platforms, count);
  // As the loader in NVIDIA's toolkit does.
  char *drivers = getenv("OCL_ICD_FILENAMES"), *separator = drivers ? strchr(drivers, ':') : NULL;
  if (separator) *separator = 0;
  return status;
}

int32_t clGetDeviceInfo(handle device, uint32_t name, size_t room, void *value, size_t *size) {
  size_t max_group, side, line;
  char model[64];
  uint32_t shares_memory;
  if (name == DEVICE_VERSION && scan("version", "%63[^\n]", model) == 1) {
    return answer(model, strlen(model) + 1, room, value, size);
  }
  if (scan("images", "%zu %zu", &side, &line) == 2) {
    switch (name) {
    case DEVICE_IMAGE_SUPPORT: return ANSWER(uint32_t, side > 0);
    case DEVICE_IMAGE2D_MAX_WIDTH:
    case DEVICE_IMAGE2D_MAX_HEIGHT: return ANSWER(size_t, side);
    case DEVICE_IMAGE_MAX_BUFFER_SIZE: return ANSWER(size_t, line);
    }
  }
  if (scan("gpu", "%zu %u %63[^\n]", &max_group, &shares_memory, model) == 3) {
    switch (name) {
    case DEVICE_NAME: return answer(model, strlen(model) + 1, room, value, size);
    case DEVICE_HOST_UNIFIED_MEMORY: return ANSWER(uint32_t, shares_memory);
    case DEVICE_TYPE: return ANSWER(uint64_t, DEVICE_TYPE_GPU);
    case DEVICE_MAX_WORK_GROUP_SIZE: return ANSWER(size_t, max_group);
    case DEVICE_LOCAL_MEM_TYPE: return ANSWER(uint32_t, LOCAL);
    case DEVICE_LOCAL_MEM_SIZE: return ANSWER(uint64_t, 32 << 10);
    }
  }
  return REAL(clGetDeviceInfo)(device, name, room, value, size);
}

handle clCreateCommandQueue(handle context, handle device, uint64_t properties, int32_t *status) {
  if (properties & QUEUE_PROFILING_ENABLE) trace("ProfilingQueue");
  return REAL(clCreateCommandQueue)(context, device, properties, status);
}

static void *refuse(int32_t fault, int32_t *status) {
  if (status) *status = fault;
  return NULL;
}

handle clCreateBuffer(handle context, uint64_t flags, size_t size, void *host, int32_t *status) {
  int32_t fault = inject("Allocate");
  if (flags & MEM_ALLOC_HOST_PTR) trace("HostBuffer");
  return fault ? refuse(fault, status) : REAL(clCreateBuffer)(context, flags, size, host, status);
}

handle clCreateImage(handle context, uint64_t flags, const void *format, const void *shape, void *host,
                     int32_t *status) {
  int32_t fault = inject("Image");
  trace("Image");
  return fault ? refuse(fault, status) : REAL(clCreateImage)(context, flags, format, shape, host, status);
}

void *clEnqueueMapBuffer(handle queue, handle buffer, uint32_t blocking, uint64_t flags, size_t offset, size_t size,
                         uint32_t waits, const handle *wait_for, handle *event, int32_t *status) {
  int32_t fault = inject("Map");
  if (fault) return refuse(fault, status);
  trace("Map");
  return REAL(clEnqueueMapBuffer)(queue, buffer, blocking, flags, offset, size, waits, wait_for, event, status);
}

int32_t clEnqueueUnmapMemObject(handle queue, handle buffer, void *mapping, uint32_t waits, const handle *wait_for,
                                handle *event) {
  trace("Unmap");
  return REAL(clEnqueueUnmapMemObject)(queue, buffer, mapping, waits, wait_for, event);
}

int32_t clEnqueueWriteBuffer(handle queue, handle buffer, uint32_t blocking, size_t offset, size_t size,
                             const void *from, uint32_t waits, const handle *wait_for, handle *event) {
  trace("Copy");
  return REAL(clEnqueueWriteBuffer)(queue, buffer, blocking, offset, size, from, waits, wait_for, event);
}

int32_t clEnqueueReadBuffer(handle queue, handle buffer, uint32_t blocking, size_t offset, size_t size, void *to,
                            uint32_t waits, const handle *wait_for, handle *event) {
  trace("Copy");
  return REAL(clEnqueueReadBuffer)(queue, buffer, blocking, offset, size, to, waits, wait_for, event);
}

int32_t clFlush(handle queue) {
  trace("Flush");
  return REAL(clFlush)(queue);
}

handle clCreateProgramWithSource(handle context, uint32_t count, const char **strings, const size_t *lengths,
                                 int32_t *status) {
  trace("Source");
  return REAL(clCreateProgramWithSource)(context, count, strings, lengths, status);
}

handle clCreateKernel(handle program, const char *name, int32_t *status) {
  trace("Kernel");
  return REAL(clCreateKernel)(program, name, status);
}

int32_t clGetProgramInfo(handle program, uint32_t name, size_t room, void *value, size_t *size) {
  if (name == PROGRAM_BINARIES) trace("Binary");
  return REAL(clGetProgramInfo)(program, name, room, value, size);
}

int32_t clBuildProgram(handle program, uint32_t count, const handle *devices, const char *options, void *notify,
                       void *data) {
  int32_t fault = inject("Build");
  failed_program = fault == BUILD_PROGRAM_FAILURE ? program : NULL;
  return fault ? fault : REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

int32_t clGetProgramBuildInfo(handle program, handle device, uint32_t name, size_t room, void *value, size_t *size) {
  if (program == failed_program && name == PROGRAM_BUILD_LOG) return ANSWER_TEXT(BUILD_LOG);
  return REAL(clGetProgramBuildInfo)(program, device, name, room, value, size);
}

struct group_limit {
  size_t items;
  int32_t status;
  int admitted;
};

static struct group_limit group_limit(void) {
  struct group_limit limit = {SIZE_MAX, 0, 0};
  scan("groups", "%zu %d %d", &limit.items, &limit.status, &limit.admitted);
  return limit;
}

int32_t clGetKernelWorkGroupInfo(handle kernel, handle device, uint32_t name, size_t room, void *value, size_t *size) {
  struct group_limit limit = group_limit();
  if (name == KERNEL_WORK_GROUP_SIZE && limit.admitted) return ANSWER(size_t, limit.items);
  size_t local;
  if (name == KERNEL_LOCAL_MEM_SIZE && scan("local", "%zu", &local) == 1) return ANSWER(uint64_t, local);
  return REAL(clGetKernelWorkGroupInfo)(kernel, device, name, room, value, size);
}

// A marker stands in for the command, so that the event is one that the real driver knows.
static int32_t fail_event(handle queue, handle *event) {
  int32_t status = clEnqueueMarkerWithWaitList(queue, 0, NULL, event);
  if (!status && event && !clRetainEvent(*event)) failed_event = *event;
  return status;
}

int32_t clEnqueueNDRangeKernel(handle queue, handle kernel, uint32_t rank, const size_t *offset, const size_t *global,
                               const size_t *local, uint32_t waits, const handle *wait_for, handle *event) {
  size_t group = 1;
  for (uint32_t axis = 0; local && axis < rank; axis++) group *= local[axis];
  struct group_limit limit = group_limit();
  if (group > limit.items) {
    record("injected", 1);
    return limit.status == FAIL_EVENT ? fail_event(queue, event) : limit.status;
  }

  int32_t fault = inject("Launch");
  if (fault) return fault == FAIL_EVENT ? fail_event(queue, event) : fault;
  record("launched", group);
  trace("Launch");
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits, wait_for, event);
}

// An extension's functions are reached by address, so the real ones are kept from when they were asked for.
static handle (*_Atomic real_record)(uint32_t, const handle *, const void *, int32_t *);
static int32_t (*_Atomic real_replay)(uint32_t, handle *, handle, uint32_t, const handle *, handle *);
static _Thread_local handle recorded_queue;

static handle fake_record(uint32_t count, const handle *queues, const void *properties, int32_t *status) {
  int32_t fault = inject("Record");
  if (fault) return refuse(fault, status);
  trace("Record");
  recorded_queue = queues[0];
  return real_record(count, queues, properties, status);
}

static int32_t fake_replay(uint32_t count, handle *queues, handle recording, uint32_t waits, const handle *wait_for,
                           handle *event) {
  int32_t fault = inject("Replay");
  if (fault) return fault == FAIL_EVENT ? fail_event(recorded_queue, event) : fault;
  trace("Replay");
  return real_replay(count, queues, recording, waits, wait_for, event);
}

void *clGetExtensionFunctionAddressForPlatform(handle platform, const char *name) {
  void *real = REAL(clGetExtensionFunctionAddressForPlatform)(platform, name);
  if (real && !strcmp(name, "clCreateCommandBufferKHR")) return real_record = real, fake_record;
  if (real && !strcmp(name, "clEnqueueCommandBufferKHR")) return real_replay = real, fake_replay;
  return real;
}

static handle last_awaited;

int32_t clGetEventInfo(handle event, uint32_t name, size_t room, void *value, size_t *size) {
  int32_t late;
  if (name == EVENT_COMMAND_EXECUTION_STATUS && event != last_awaited && scan("late", "%d", &late) == 1) {
    return ANSWER(int32_t, late);
  }
  if (event == failed_event && name == EVENT_COMMAND_EXECUTION_STATUS) return ANSWER(int32_t, OUT_OF_RESOURCES);
  return REAL(clGetEventInfo)(event, name, room, value, size);
}

int32_t clWaitForEvents(uint32_t count, const handle *events) {
  trace("Wait");
  if (count) last_awaited = events[0];
  int32_t status = REAL(clWaitForEvents)(count, events);
  for (uint32_t i = 0; !status && i < count; i++) {
    if (events[i] == failed_event) status = EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
  }
  return status;
}
