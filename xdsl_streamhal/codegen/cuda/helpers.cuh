// Each paragraph goes into the output if that uses a name from its first line.

// i8
using i8 = signed char;

// i16
using i16 = short;

// i64
using i64 = long long;

// u8
using u8 = unsigned char;

// u16
using u16 = unsigned short;

// u32
using u32 = unsigned;

// u64
using u64 = unsigned long long;

// infinity
constexpr float infinity = __builtin_bit_cast(float, 0x7f800000);

// not_a_number
constexpr float not_a_number = __builtin_bit_cast(float, 0x7fc00000);

// bit_cast
template <typename To, typename From>
__device__ __forceinline__ To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// f16 from_f16 to_f16
struct f16 { u16 bits; };
#ifdef __CUDACC__
__device__ __forceinline__ float from_f16(f16 x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y; }
__device__ __forceinline__ f16 to_f16(float x) { f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y; }
__device__ __forceinline__ f16 to_f16(double x) { f16 y; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(y.bits) : "d"(x)); return y; }
#else
inline float from_f16(f16 x) { return bit_cast<_Float16>(x); }
inline f16 to_f16(double x) { return bit_cast<f16>(_Float16(x)); }
#endif

// bf16 from_bf16 to_bf16
struct bf16 { u16 bits; };
__device__ __forceinline__ float from_bf16(bf16 x) { return bit_cast<float>(u32(x.bits) << 16); }
__device__ __forceinline__ bf16 to_bf16(float x) {
  const u32 bits = bit_cast<u32>(x);
  return {u16(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

// to_odd
// Cut off, with the last bit set if anything was lost. Rounding that again to fewer bits is as good as rounding once.
template <typename Bits, typename T>
__device__ __forceinline__ T to_odd(T nearest, double lost) {
  const Bits bits = bit_cast<Bits>(nearest);
  return lost < 0 || lost > 0 ? bit_cast<T>((bits - ((lost < 0) != (bits >> (8 * sizeof(T) - 1)))) | 1) : nearest;
}

// odd_float
__device__ __forceinline__ float odd_float(double x) { return to_odd<u32>(float(x), x - float(x)); }

// odd_double
template <typename T>
__device__ __forceinline__ double odd_double(T x) {
  return double(fabs(double(x)) < 0x1p53 ? x : (x & ~T(0x7ff)) | (x & 0x7ff ? 0x800 : 0));
}

// odd_fma
__device__ __forceinline__ double odd_fma(double a, double b, double c) {
  const double product = a * b, total = product + c, added = total - product;
  return to_odd<u64>(total, (product - (total - added)) + (c - added));
}

// maximum
template <typename T>
__device__ __forceinline__ T maximum(T a, T b) { return a != a || b != b ? a + b : fmax(a, b); }

// minimum
template <typename T>
__device__ __forceinline__ T minimum(T a, T b) { return a != a || b != b ? a + b : fmin(a, b); }

// floor_divide
template <typename T>
__device__ __forceinline__ T floor_divide(T a, T b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

// ceil_divide
template <typename T>
__device__ __forceinline__ T ceil_divide(T a, T b) { return a / b + (a % b != 0 && (a < 0) == (b < 0)); }

// modulo
__device__ __forceinline__ i64 modulo(i64 a, i64 b) { return a - floor_divide(a, b) * b; }

// integer_power
__device__ __forceinline__ u64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  u64 power = 1, factor = base;
  for (u64 bits = exponent; bits; bits >>= 1, factor *= factor) power *= bits & 1 ? factor : 1;
  return power;
}

// inside
__device__ __forceinline__ bool inside(i64 index, i64 size) { return u64(index) < u64(size); }

// Word Chunk
template <int Bytes> struct Word { using type = u8; };
template <> struct Word<2> { using type = u16; };
template <> struct Word<4> { using type = u32; };
template <> struct Word<8> { using type = uint2; };
template <> struct Word<16> { using type = uint4; };
// The widest access, of at most 128 bits, into which N elements divide.
template <int N, typename T>
using Chunk = typename Word<(N * sizeof(T)) % 16 ? (N & -N) * sizeof(T) : 16>::type;

// load
template <int N, typename T>
__device__ __forceinline__ void load(T* values, const T* aligned) {
  #pragma unroll
  for (int i = 0; i < N; i += sizeof(Chunk<N, T>) / sizeof(T)) {
    const Chunk<N, T> chunk = *reinterpret_cast<const Chunk<N, T>*>(aligned + i);
    memcpy(values + i, &chunk, sizeof(chunk));
  }
}

// store_chunk
template <typename T>
__device__ __forceinline__ void store_chunk(T* to, T chunk) { *to = chunk; }
#ifdef __CUDACC__
// The compiler takes a plain assignment of a vector apart, and does not always put it together again.
__device__ __forceinline__ void store_chunk(uint2* to, uint2 v) {
  if (__isGlobal(to)) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};"
                 :: "l"(__cvta_generic_to_global(to)), "r"(v.x), "r"(v.y) : "memory");
  } else if (__isShared(to)) {
    asm volatile("st.shared.v2.u32 [%0], {%1, %2};"
                 :: "l"(__cvta_generic_to_shared(to)), "r"(v.x), "r"(v.y) : "memory");
  } else {
    *to = v;
  }
}
__device__ __forceinline__ void store_chunk(uint4* to, uint4 v) {
  if (__isGlobal(to)) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 :: "l"(__cvta_generic_to_global(to)), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
  } else if (__isShared(to)) {
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};"
                 :: "l"(__cvta_generic_to_shared(to)), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
  } else {
    *to = v;
  }
}
#endif

// store
template <int N, typename T>
__device__ __forceinline__ void store(T* aligned, const T* values) {
  #pragma unroll
  for (int i = 0; i < N; i += sizeof(Chunk<N, T>) / sizeof(T)) {
    Chunk<N, T> chunk;
    memcpy(&chunk, values + i, sizeof(chunk));
    store_chunk(reinterpret_cast<Chunk<N, T>*>(aligned + i), chunk);
  }
}

// is_whole
// Whether one test shows that N elements can move in chunks. No mask is a full one.
template <int N, typename T>
__device__ __forceinline__ bool is_whole(const T* memory, const bool* mask) {
  bool whole = reinterpret_cast<u64>(memory) % sizeof(Chunk<N, T>) == 0;
  #pragma unroll
  for (int i = 0; i < N; ++i) whole &= !mask || mask[i];
  return whole;
}

// dynamic_shared
#ifdef __CUDACC__
extern __shared__ __align__(16) u8 dynamic_shared[];
#endif

// pack
template <typename T>
__device__ __forceinline__ u32 pack(T low, T high) { return low.bits | u32(high.bits) << 16; }

// mma_f32_f16
#ifdef __CUDACC__
__device__ __forceinline__ void mma_f32_f16(float* c, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
#endif

// mma_f32_bf16
#ifdef __CUDACC__
__device__ __forceinline__ void mma_f32_bf16(float* c, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
#endif

// mma_f16_f16
#ifdef __CUDACC__
__device__ __forceinline__ void mma_f16_f16(f16* c, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  u32 top = pack(c[0], c[1]), bottom = pack(c[2], c[3]);
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
               : "+r"(top), "+r"(bottom) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
  c[0].bits = top, c[1].bits = top >> 16, c[2].bits = bottom, c[3].bits = bottom >> 16;
}
#endif

// load_checked
template <int N, typename T>
__device__ __forceinline__ void load_checked(T* values, const T* memory, const bool* mask = nullptr, T padding = {}) {
  if (is_whole<N>(memory, mask)) return load<N>(values, memory);
  #pragma unroll
  for (int i = 0; i < N; ++i) values[i] = !mask || mask[i] ? memory[i] : padding;
}

// store_checked
template <int N, typename T>
__device__ __forceinline__ void store_checked(T* memory, const T* values, const bool* mask = nullptr) {
  if (is_whole<N>(memory, mask)) return store<N>(memory, values);
  #pragma unroll
  for (int i = 0; i < N; ++i) if (!mask || mask[i]) memory[i] = values[i];
}
