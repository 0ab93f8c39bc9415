// The control plane makes small objects that workers free, which glibc's allocator does slowly.
#include <mimalloc-new-delete.h>
