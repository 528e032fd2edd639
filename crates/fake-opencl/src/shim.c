// A library in the manner of libOpenCL-pixel.so: it exports no OpenCL function, and has none to give until it is on.

#include <dlfcn.h>
#include <stddef.h>

static void *driver;

void enableOpenCL(void) { driver = dlopen(DRIVER, RTLD_NOW); }

void *loadOpenCLPointer(const char *name) { return driver ? dlsym(driver, name) : NULL; }
