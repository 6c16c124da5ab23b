// Lets a C++ compiler build CUDA kernels. A block's threads are coroutines that yield at a barrier.
#include <math.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define atomicExch(place, value) std::exchange(*(place), value)
#define atomicOr(place, value) std::exchange(*(place), *(place) | (value))
#define __mul64hi(a, b) (long long)((__int128)(a) * (b) >> 64)

static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, threads[256];
static char stacks[256][64 << 10];
static bool is_running[256];
static void** given;

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

template <class... T, size_t... I>
static void apply(void (*kernel)(T...), std::index_sequence<I...>) { kernel(*(T*)given[I]...); }
template <class... T>
static void apply(void (*kernel)(T...)) { apply(kernel, std::index_sequence_for<T...>()); }

static void run(void (*thread)(), unsigned blocks, unsigned size) {
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    for (unsigned n = 0; n < size; n++) {
      getcontext(&threads[n]);
      threads[n].uc_stack = {stacks[n], 0, sizeof stacks[n]};
      threads[n].uc_link = &scheduler;
      makecontext(&threads[n], thread, 0);
      is_running[n] = true;
    }
    for (bool has_any = true; std::exchange(has_any, false);)
      for (threadIdx.x = 0; threadIdx.x < size; threadIdx.x++)
        if (is_running[threadIdx.x]) has_any = true, swapcontext(&scheduler, &threads[threadIdx.x]);
  }
}

#define LAUNCHER(kernel)                                                          \
  extern "C" void launch_##kernel(unsigned blocks, unsigned size, void** words) { \
    given = words;                                                                \
    run([] { apply(kernel), is_running[threadIdx.x] = false; }, blocks, size);    \
  }
