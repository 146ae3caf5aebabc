/* Uses two exports, `net` of service.mlir and `grow` of growing.mlir, rightly and wrongly. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "grow.h"
#include "net.h"

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define HOLDS(tensor, ...) CHECK(!memcmp((tensor).data, (int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__})))
#define FAILS(call, text) CHECK((call) && strstr(net_error(program), text))

static int64_t four = 4;
static int outstanding, permitted;

static DLTensor integers(int32_t *data, int rank, int64_t *shape) {
  return (DLTensor){data, {kDLCPU, 0}, rank, {kDLInt, 32, 1}, shape, NULL, 0};
}

static void *counted_allocate(void *context, size_t bytes) {
  if (permitted-- <= 0) return NULL;
  ++*(int *)context;
  return (char *)malloc(bytes + 1) + 1;
}

static void counted_deallocate(void *context, void *memory) {
  --*(int *)context;
  free((char *)memory - 1);
}

static void wrong_inputs(net *program) {
  int32_t x[8] = {0};
  int64_t three = 3, two = 2;
  DLTensor output, wrong[6];
  for (int i = 0; i < 6; ++i) wrong[i] = integers(x, 1, &four);
  wrong[0].shape = &three;
  wrong[1].dtype.code = kDLFloat;
  wrong[2].ndim = 0;
  wrong[3].strides = &two;
  wrong[4].data = NULL;
  wrong[5].device.device_type = (DLDeviceType)2;
  const char *causes[] = {"shape", "dtype", "rank", "contiguous", "NULL", "CPU"};
  for (int i = 0; i < 6; ++i) {
    DLTensor inputs[] = {integers(x, 1, &four), wrong[i]};
    FAILS(net_divide(program, inputs, &output), "service.mlir:4:1: error: input 1 of @divide must be 4xi32, but");
    CHECK(strstr(net_error(program), causes[i]) && !output.data);
    net_release(program, &output);
  }
  FAILS(net_divide(program, NULL, &output), "NULL");
}

/* Twelve calls, of which nine fail. */
static void one_round(net *program, int earlier) {
  int32_t x[] = {0, 6, 12, -18, 0}, y[] = {3, 0, 2, 9}, at = 4, n = earlier + 1;
  DLTensor inputs[] = {integers(x, 1, &four), integers(y, 1, &four)}, outputs[3];
  inputs[0].byte_offset = sizeof *x;
  FAILS(net_divide(program, inputs, outputs), "service.mlir:5:16: note: this may divide by zero");
  y[1] = 12;
  CHECK(!net_divide(program, inputs, outputs));
  HOLDS(outputs[0], 1 + 2 * n, 2 + n, 3 - 9 * n, 4);
  memset(outputs[0].data, 0xFF, 16); /* The global must not notice. */
  net_release(program, outputs);

  wrong_inputs(program);

  inputs[1] = integers(&at, 0, NULL);
  FAILS(net_pick(program, inputs, outputs), "service.mlir:14:14: error: ");
  at = 2;
  CHECK(!net_pick(program, inputs, outputs) && outputs[0].ndim == 0);
  HOLDS(outputs[0], -18);
  net_release(program, outputs);

  CHECK(!net_poke(program, inputs, outputs) && outputs[0].shape[0] == 4 && outputs[0].strides[0] == 1);
  HOLDS(outputs[0], 6, 9, -18, 0);
  memset(outputs[1].data, 0, 16);
  HOLDS(outputs[2], 36, 144, 324, 0);
  HOLDS(inputs[0], 0, 6, 12, -18, 0);
  for (int i = 0; i < 3; ++i) net_release(program, outputs + i);
}

static void instances_keep_their_own_state(void) {
  static char arena[NET_ARENA_SIZE];
  net_options options[] = {
      {.threads = THREADS},
      {.arena = arena, .arena_size = sizeof arena},
      {.allocate = counted_allocate, .deallocate = counted_deallocate, .allocator_context = &outstanding},
  };
  net *programs[3];
  permitted = 1 << 30;
  for (int i = 0; i < 3; ++i) CHECK(!net_create(options + i, programs + i));
  for (int round = 0; round < ROUNDS; ++round)
    for (int i = 0; i < 3; ++i) one_round(programs[i], round);
  CHECK(outstanding > 0);
  for (int i = 0; i < 3; ++i) net_destroy(programs[i]);
  CHECK(outstanding == 0);
}

static void each_allocation_may_fail(void) {
  net_options options = {.allocate = counted_allocate, .deallocate = counted_deallocate, .allocator_context = &outstanding};
  int32_t x[] = {1, 2, 3, 4};
  DLTensor input = integers(x, 1, &four), outputs[3];
  for (int limit = 0, failed = 1; failed; ++limit) {
    net *program;
    permitted = limit;
    failed = net_create(&options, &program) || net_poke(program, &input, outputs);
    CHECK(failed ? strstr(net_error(program), "out of memory") != NULL : limit > 3);
    for (int i = 0; i < 3 * !failed; ++i) net_release(program, outputs + i);
    net_destroy(program);
    CHECK(outstanding == 0);
  }
}

static void wrong_options(void) {
  char bytes[NET_WEIGHTS_SIZE] = {0};
  net *program;
  FAILS(net_create(&(net_options){.arena = bytes, .arena_size = 64}, &program), "too small");
  FAILS(net_create(&(net_options){.threads = -1}, &program), "threads");
  FAILS(net_create(&(net_options){.allocate = counted_allocate}, &program), "deallocate");
  FAILS(net_create(&(net_options){.weights = bytes, .weights_size = sizeof bytes}, &program), "weights");
  FAILS(net_poke(program, NULL, NULL), "weights");
  net_destroy(program);
  net_destroy(NULL);
}

/* Outputs of random sizes are released in random order, so the arena fills up and has gaps. */
static void a_full_arena(void) {
  enum { HELD = 8, MOST = 2000 };
  static char arena[24000];
  static int32_t x[MOST];
  DLTensor held[HELD] = {0};
  int failures = 0;
  grow *program;
  for (int i = 0; i < MOST; ++i) x[i] = i;
  CHECK(!grow_create(&(grow_options){.arena = arena, .arena_size = sizeof arena}, &program));
  for (int call = 0; call < 300 + HELD; ++call) {
    DLTensor *output = held + (call < 300 ? rand() : call) % HELD;
    for (int i = 0; output->data && i < output->shape[0]; ++i) CHECK(((int32_t *)output->data)[i] == 2 * i);
    grow_release(program, output);
    int64_t size = rand() % MOST;
    DLTensor input = integers(x, 1, &size);
    if (call < 300 && grow_twice(program, &input, output)) {
      CHECK(strstr(grow_error(program), "growing.mlir:") && strstr(grow_error(program), "the arena is full"));
      ++failures;
    }
  }
  CHECK(failures > 10 && failures < 200);
  int64_t size = MOST;
  DLTensor input = integers(x, 1, &size);
  CHECK(!grow_twice(program, &input, held) && !grow_twice(program, &input, held + 1));
  grow_destroy(program);
}

/* Work that is large enough to start the threads, which must end with their instance. */
static void threads_come_and_go(void) {
  int64_t size = 200000;
  DLTensor input = integers(calloc(size, 4), 1, &size), output;
  ((int32_t *)input.data)[size - 1] = 21;
  for (int i = 0; i < 3; ++i) {
    grow *program;
    CHECK(!grow_create(&(grow_options){.threads = THREADS}, &program) && !grow_twice(program, &input, &output));
    CHECK(((int32_t *)output.data)[size - 1] == 42);
    grow_release(program, &output);
    grow_destroy(program);
  }
  free(input.data);
}

int main(void) {
  instances_keep_their_own_state();
  each_allocation_may_fail();
  wrong_options();
  a_full_arena();
  threads_come_and_go();
  puts("done");
  return 0;
}
