// Lets a host compiler build the kernels that `-t cuda` prints, and runs their threads as coroutines.
// A thread runs until it must wait, so a missing barrier shows on every run.
#pragma once

#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)

using std::cos, std::fmax, std::fmin, std::isfinite, std::isinf, std::isnan, std::sin;

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct Dimensions { unsigned x, y, z; };
static Dimensions threadIdx, blockIdx, blockDim, gridDim;
alignas(16) static unsigned char dynamic_shared[227 * 1024];

namespace host {

constexpr unsigned max_threads = 1024, warp_size = 32, stack_bytes = 1 << 18;

struct Thread { ucontext_t context; bool is_done; unsigned long long offered; };
struct Barrier { unsigned waiting, generation; };

static Thread threads[max_threads];
static Barrier block_barrier;
static std::map<unsigned, Barrier> barriers_by_mask[max_threads / warp_size];
static ucontext_t scheduler;
static unsigned current, thread_count;
static bool has_progressed;
static void (*body)(void**);
static void** arguments;

inline void wait(Barrier& barrier, unsigned count) {
  const unsigned generation = barrier.generation;
  has_progressed = true;
  if (++barrier.waiting == count) barrier = {0, generation + 1};
  while (barrier.generation == generation) swapcontext(&threads[current].context, &scheduler);
}

// As on a GPU, the lanes of a mask wait for each other, and must all name that mask.
inline void wait_for_lanes(unsigned mask) {
  if (!(mask >> current % warp_size & 1)) fprintf(stderr, "thread %u is not in its mask %x\n", current, mask);
  wait(barriers_by_mask[current / warp_size][mask], __builtin_popcount(mask));
}

inline unsigned long long& offer_of(unsigned lane) { return threads[current - current % warp_size + lane % warp_size].offered; }

template <typename T>
T take_from(unsigned mask, T value, unsigned lane) {
  if (!(mask >> lane % warp_size & 1)) fprintf(stderr, "lane %u is not in the mask %x\n", lane % warp_size, mask);
  memcpy(&offer_of(current), &value, sizeof(T));
  wait_for_lanes(mask);
  memcpy(&value, &offer_of(lane), sizeof(T));
  wait_for_lanes(mask);
  return value;
}

inline unsigned vote(unsigned mask, bool is_set) {
  offer_of(current) = is_set;
  wait_for_lanes(mask);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < warp_size; ++lane) votes |= (mask >> lane & offer_of(lane) & 1) << lane;
  wait_for_lanes(mask);
  return votes;
}

// D = A * B + C for mma.sync.aligned.m16n8k16.row.col, after "Matrix Fragments for mma.m16n8k16 with floating point
// type" in the PTX manual. With groupID = lane >> 2 and threadID_in_group = lane % 4, a lane holds:
//   a_i at row groupID (+ 8 for i = 2, 3, 6, 7) and column threadID_in_group * 2 + (i & 1) (+ 8 for i >= 4)
//   b_i at row threadID_in_group * 2 + (i & 1) (+ 8 for i >= 2) and column groupID
//   c_i at row groupID (+ 8 for i >= 2) and column threadID_in_group * 2 + (i & 1)
// Each register of A and B holds two elements, the first in its low half.
inline void mma(float* c, const unsigned (&registers)[6], float (*decode)(unsigned short)) {
  static struct { double a[16][16], b[16][8]; } of_warp[max_threads / warp_size];
  auto& [a, b] = of_warp[current / warp_size];
  const unsigned group = current % warp_size >> 2, in_group = current % 4;
  const auto element = [&](unsigned i) { return decode(registers[i / 2] >> i % 2 * 16); };
  for (unsigned i = 0; i < 8; ++i) a[group + (i & 2) * 4][in_group * 2 + (i & 1) + (i & 4) * 2] = element(i);
  for (unsigned i = 0; i < 4; ++i) b[in_group * 2 + (i & 1) + (i & 2) * 4][group] = element(8 + i);
  wait_for_lanes(~0u);
  for (unsigned i = 0; i < 4; ++i) {
    double sum = c[i];
    for (unsigned k = 0; k < 16; ++k) sum += a[group + (i & 2) * 4][k] * b[k][in_group * 2 + (i & 1)];
    c[i] = sum;
  }
  wait_for_lanes(~0u);
}

inline float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline float from_bfloat(unsigned short bits) { return __builtin_bit_cast(float, unsigned(bits) << 16); }

// False if threads wait for others that never come.
inline bool run_block(char* stacks) {
  for (unsigned id = 0; id < thread_count; ++id) {
    Thread& thread = threads[id];
    getcontext(&thread.context);
    thread.context.uc_stack = {stacks + size_t(id) * stack_bytes, 0, stack_bytes};
    thread.context.uc_link = &scheduler;
    thread.is_done = false;
    makecontext(&thread.context, +[] { body(arguments); threads[current].is_done = has_progressed = true; }, 0);
  }
  unsigned running;
  do {
    running = 0, has_progressed = false;
    for (current = 0; current < thread_count; ++current) {
      threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y, current / blockDim.x / blockDim.y};
      if (!threads[current].is_done) swapcontext(&scheduler, &threads[current].context);
      running += !threads[current].is_done;
    }
  } while (running && has_progressed);
  return !running;
}

inline bool run_grid(void (*kernel)(void**), const unsigned* grid, const unsigned* block, void** values) {
  gridDim = {grid[0], grid[1], grid[2]}, blockDim = {block[0], block[1], block[2]};
  body = kernel, arguments = values, thread_count = block[0] * block[1] * block[2];
  char* stacks = static_cast<char*>(malloc(size_t(thread_count) * stack_bytes));
  bool has_finished = true;
  for (unsigned id = 0; id < grid[0] * grid[1] * grid[2] && has_finished; ++id) {
    blockIdx = {id % grid[0], id / grid[0] % grid[1], id / grid[0] / grid[1]};
    has_finished = run_block(stacks);
  }
  free(stacks);
  return has_finished;
}

template <typename... Parameters, size_t... Positions>
void call(void (*kernel)(Parameters...), void** values, std::index_sequence<Positions...>) {
  kernel(*static_cast<Parameters*>(values[Positions])...);
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...), void** values) {
  call(kernel, values, std::index_sequence_for<Parameters...>{});
}

}  // namespace host

// As for cuLaunchKernel, each value is a pointer to a parameter.
#define LAUNCHER(kernel)                                                                           \
  extern "C" bool launch_##kernel(const unsigned* grid, const unsigned* block, void** values) {    \
    return host::run_grid([](void** values) { host::call(kernel, values); }, grid, block, values); \
  }

inline void __syncthreads() { host::wait(host::block_barrier, host::thread_count); }
inline unsigned __ballot_sync(unsigned mask, bool is_set) { return host::vote(mask, is_set); }
template <typename T> T __shfl_sync(unsigned mask, T value, int lane) { return host::take_from(mask, value, lane); }
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int bits) { return host::take_from(mask, value, host::current ^ bits); }
inline void __trap() { fprintf(stderr, "thread %u traps\n", host::current); }
template <typename... Words> void mma_f32_f16(float* c, Words... words) { host::mma(c, {words...}, host::from_half); }
template <typename... Words> void mma_f32_bf16(float* c, Words... words) { host::mma(c, {words...}, host::from_bfloat); }
template <typename Half, typename... Words>
void mma_f16_f16(Half* c, Words... words) {
  float sums[4];
  for (int i = 0; i < 4; ++i) sums[i] = host::from_half(c[i].bits);
  mma_f32_f16(sums, words...);
  for (int i = 0; i < 4; ++i) c[i].bits = __builtin_bit_cast(unsigned short, _Float16(sums[i]));
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
