/* ${name}: a program for ${platform}, exported by xdsl-streamhal.
 * Link with ${name}.o and ${libraries}. */
#ifndef STREAMHAL_EXPORT_${name}_H
#define STREAMHAL_EXPORT_${name}_H

#include <stddef.h>
#include <stdint.h>

/* Tensors are DLPack's. Its own header is used if it was included before, or can be found. */
#if !defined(DLPACK_DLPACK_H_) && defined(__has_include)
#if __has_include("dlpack.h")
#include "dlpack.h"
#elif __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_
typedef enum { kDLCPU = 1 } DLDeviceType;
typedef enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLComplex = 5, kDLBool = 6 } DLDataTypeCode;
typedef struct { DLDeviceType device_type; int32_t device_id; } DLDevice;
typedef struct { uint8_t code, bits; uint16_t lanes; } DLDataType;
typedef struct {
  void *data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} DLTensor;
#endif

${arena}

/* The size of the weights, ${weights}. */
#define ${NAME}_WEIGHTS_SIZE ((size_t)${weights_size})

/* An instance has its own globals, memory and threads. One thread at a time may use it. */
typedef struct ${name} ${name};

/* A field that is zero has its default. */
typedef struct ${name}_options {
  /* ${threads} */
  int threads;
  /* In place of malloc and free. Any alignment will do. */
  void *(*allocate)(void *context, size_t bytes);
  void (*deallocate)(void *context, void *memory);
  void *allocator_context;
  /* In place of any allocator. It holds the instance and all that the instance allocates, outputs included. */
  void *arena;
  size_t arena_size;
  /* The contents of ${name}.weights. They are only read, and must stay until the instance is destroyed. */
  const void *weights;
  size_t weights_size;
} ${name}_options;

/* Makes an instance and returns 0. `options` may be NULL. After a failure, ${name}_error(*program) says why. */
int ${name}_create(const ${name}_options *options, ${name} **program);

/* The latest error, as "file:line:column: error: cause". It is valid until the next call on the instance. */
const char *${name}_error(const ${name} *program);

/* Frees an output, and zeroes its DLTensor. A zeroed one is ignored. */
void ${name}_release(${name} *program, DLTensor *output);

/* Frees an instance, whose outputs must have been released. It ignores NULL and what a failed create gave. */
void ${name}_destroy(${name} *program);

/* Each function below returns 0 and fills `outputs`, or returns 1 and zeroes them; the instance stays usable.
 * Inputs are contiguous tensors on the CPU, and are never changed. A scalar has rank 0, and ? stands for any size.
 * Outputs are the caller's until it releases them. */
${functions}
#ifdef __cplusplus
}
#endif

#endif
