/* Named in LD_AUDIT, this makes the loader find no cuDNN, cuBLAS or NVRTC, by name or by path. */
#define _GNU_SOURCE
#include <link.h>
#include <string.h>

unsigned la_version(unsigned version) {
  return version;
}

char* la_objsearch(const char* name, uintptr_t* cookie, unsigned flag) {
  (void)cookie;
  (void)flag;
  return strstr(name, "libcudnn") || strstr(name, "libcublas") || strstr(name, "libnvrtc") ? NULL
                                                                                           : (char*)name;
}
