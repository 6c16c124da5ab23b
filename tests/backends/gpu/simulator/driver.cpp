// Stands in for libcuda and libcublas. The device's memory is the host's, and a module is the path
// of a shared library that was built from the kernels' source with `kernels.h`.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

namespace {
enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
const size_t CAPACITY = 256 << 20;
thread_local int contexts;
std::map<char*, size_t> blocks;
size_t used;

int check(char* address, size_t size) {
  if (!contexts) return INVALID_CONTEXT;
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return INVALID_VALUE;
  auto [start, length] = *--after;
  return address + size <= start + length ? SUCCESS : INVALID_VALUE;
}

int move(char* on_device, void* target, const void* source, size_t size) {
  int status = check(on_device, size);
  if (!status) memmove(target, source, size);
  return status;
}

template <class T>
int gemm(int ta, int tb, int m, int n, int k, T* alpha, T* a, int lda, long long sa, T* b, int ldb,
         long long sb, T* beta, T* c, int ldc, long long sc, int batch) {
  if (!contexts || *beta || lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m) return 7;
  for (; batch--; a += sa, b += sb, c += sc)
    for (int i = 0; i < m; i++)
      for (int j = 0; j < n; j++) {
        double sum = 0;
        for (int l = 0; l < k; l++)
          sum += (ta ? a[l + i * lda] : a[i + l * lda]) * (tb ? b[j + l * ldb] : b[l + j * ldb]);
        c[i + j * ldc] = *alpha * sum;
      }
  return SUCCESS;
}
}  // namespace

extern "C" {
int cuInit(unsigned flags) { return flags ? INVALID_VALUE : SUCCESS; }
int cuDriverGetVersion(int* version) { return *version = 99000, SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = 1, SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceGetName(char* name, int size, int) { return strncpy(name, "Simulator", size), SUCCESS; }
int cuDeviceGetAttribute(int* value, int which, int) { return *value = which == 75 ? 9 : 0, SUCCESS; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &used, SUCCESS; }
int cuCtxPushCurrent(void* context) { return context == &used ? (contexts++, SUCCESS) : INVALID_CONTEXT; }
int cuCtxPopCurrent(void** context) { return *context = &used, contexts--, SUCCESS; }
int cuStreamSynchronize(void*) { return contexts ? SUCCESS : INVALID_CONTEXT; }

int cuPointerGetAttribute(int* value, int which, char* address) {
  return *value = 0, which == 9 ? check(address, 1) : INVALID_VALUE;
}

int cuMemAlloc(char** address, size_t size) {
  if (!contexts) return INVALID_CONTEXT;
  if (used + size > CAPACITY) return OUT_OF_MEMORY;
  *address = (char*)memset(aligned_alloc(256, size + 256 - size % 256), 0x5a, size);
  used += blocks[*address] = size;
  return SUCCESS;
}

int cuMemFree(char* address) {
  if (!contexts || !blocks.count(address)) return INVALID_VALUE;
  used -= blocks.extract(address).mapped();
  return free(address), SUCCESS;
}

int cuMemcpyHtoD(char* target, char* source, size_t size) { return move(target, target, source, size); }
int cuMemcpyDtoH(char* target, char* source, size_t size) { return move(source, target, source, size); }
int cuMemcpyDtoD(char* target, char* source, size_t size) {
  return check(source, size) ?: move(target, target, source, size);
}
int cuMemsetD8(char* target, unsigned char value, size_t size) {
  return check(target, size) ?: (memset(target, value, size), SUCCESS);
}

int cuModuleLoadData(void** module, const char* path) {
  return contexts && (*module = dlopen(path, RTLD_NOW)) ? SUCCESS : INVALID_VALUE;
}
int cuModuleGetFunction(void** function, void* module, const char* name) {
  return (*function = dlsym(module, (std::string("launch_") + name).c_str())) ? SUCCESS : NOT_FOUND;
}
int cuLaunchKernel(void (*launch)(unsigned, unsigned, void**), unsigned x, unsigned y, unsigned z,
                   unsigned bx, unsigned by, unsigned bz, unsigned shared, void* stream,
                   void** parameters, void** extra) {
  if (!contexts || !x || y * z * by * bz != 1 || shared || stream || extra) return INVALID_VALUE;
  return launch(x, bx, parameters), SUCCESS;
}

int cuGetProcAddress_v2(const char* name, void** found, int, unsigned long long, int*) {
  return *found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name), SUCCESS;
}

int cublasCreate_v2(void** handle) { return *handle = &used, contexts ? SUCCESS : 1; }
#define GEMM(name, T)                                                                            \
  int name(void*, int ta, int tb, int m, int n, int k, T* alpha, T* a, int lda, long long sa,    \
           T* b, int ldb, long long sb, T* beta, T* c, int ldc, long long sc, int batch) {       \
    return gemm(ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, batch); \
  }
GEMM(cublasSgemmStridedBatched, float)
GEMM(cublasDgemmStridedBatched, double)
}
