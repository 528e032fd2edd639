// A preloaded library that acts out a mount's options, for machines that let no test mount anything.
// A folder has the options written in the file beside it whose name adds ".mount": ro, noexec or size=Nk.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

struct mount {
  int read_only, no_exec;
  // -1 for no limit.
  long free_kib;
};

static struct mount mount_of(const char *path) {
  char folder[PATH_MAX], name[PATH_MAX + 8], option[32] = "";
  snprintf(folder, sizeof folder, "%s", path);
  for (char *slash; !*option && (slash = strrchr(folder, '/')); *slash = 0) {
    snprintf(name, sizeof name, "%s.mount", folder);
    FILE *file = fopen(name, "re");
    if (!file) continue;
    if (fscanf(file, "%31s", option) != 1) *option = 0;
    fclose(file);
  }
  struct mount mount = {!strcmp(option, "ro"), !strcmp(option, "noexec"), -1};
  sscanf(option, "size=%ldk", &mount.free_kib);
  return mount;
}

static int fail(int cause) {
  errno = cause;
  return -1;
}

int mkdir(const char *path, mode_t mode) {
  return mount_of(path).read_only && access(path, F_OK) ? fail(EROFS) : REAL(mkdir)(path, mode);
}

// Rust's standard library opens every file through this one.
int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if ((flags & O_ACCMODE) != O_RDONLY && mount_of(path).read_only) return fail(EROFS);
  return REAL(open64)(path, flags, mode);
}

ssize_t write(int file, const void *bytes, size_t count) {
  char link[32], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0 && mount_of(path).free_kib == 0) return fail(ENOSPC);
  return REAL(write)(file, bytes, count);
}

int statvfs(const char *path, struct statvfs *system) {
  struct mount mount = mount_of(path);
  if (REAL(statvfs)(path, system)) return -1;
  if (mount.no_exec) system->f_flag |= ST_NOEXEC;
  if (mount.free_kib >= 0) system->f_bavail = mount.free_kib * 1024 / system->f_frsize;
  return 0;
}
