/* Calls net_main on the tensors of the file `in`, and writes its outputs to `out`. With static sizes it uses an arena.
 * A tensor is its dtype, its rank, 8 sizes and its byte count as 64-bit numbers, and then its bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

enum { DTYPE, RANK, SIZES, BYTES = SIZES + 8, WORDS, MOST_TENSORS = 16 };

int main(void) {
  static DLTensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
  static int64_t heads[MOST_TENSORS][WORDS];
  FILE *file = fopen("in", "rb");
  for (int i = 0; fread(heads[i], 8, WORDS, file) == WORDS; ++i) {
    inputs[i] = (DLTensor){malloc(heads[i][BYTES] + 1), {kDLCPU, 0}, heads[i][RANK], {0}, heads[i] + SIZES, NULL, 0};
    memcpy(&inputs[i].dtype, heads[i] + DTYPE, sizeof(DLDataType));
    if (fread(inputs[i].data, 1, heads[i][BYTES], file) != (size_t)heads[i][BYTES]) return 3;
  }
  net *program;
  net_options options = {.threads = THREADS};
#ifdef NET_ARENA_SIZE_WITH
#define NET_ARENA_SIZE_FOR(threads) NET_ARENA_SIZE_WITH(threads, heads[0][BYTES])
#endif
#ifdef NET_ARENA_SIZE_FOR
  options.arena_size = NET_ARENA_SIZE_FOR(THREADS);
  options.arena = (char *)malloc(options.arena_size + 1) + 1;
#endif
  if (net_create(&options, &program) || net_main(program, inputs, outputs)) return puts(net_error(program)), 1;
  file = fopen("out", "wb");
  for (DLTensor *output = outputs; output->shape; ++output) {
    int64_t head[WORDS] = {0, output->ndim}, count = 1;
    memcpy(head + DTYPE, &output->dtype, sizeof(DLDataType));
    for (int d = 0; d < output->ndim; ++d) count *= head[SIZES + d] = output->shape[d];
    head[BYTES] = (count * output->dtype.bits + 7) / 8;
    fwrite(head, 8, WORDS, file);
    fwrite(output->data, 1, head[BYTES], file);
    net_release(program, output);
  }
  net_destroy(program);
  return fclose(file);
}
