// PoCL's prefetch() does nothing.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define fetch_soon(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#else
#define fetch_soon(address)
#endif
