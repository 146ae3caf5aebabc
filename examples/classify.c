/* Calls the export of make_onnx_model.py's model. It reads rows of 64 floats, and writes 10 floats for each. */
#include <stdio.h>

#include "net.h"

int main(void) {
  static float x[100][64];
  int64_t shape[] = {(int64_t)fread(x, sizeof x[0], 100, stdin), 64};
  DLTensor input = {.data = x, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  DLTensor output;

  net *program;
  if (net_create(NULL, &program) || net_classify(program, &input, &output)) {
    fprintf(stderr, "%s\n", net_error(program));
    return 1;
  }
  fwrite(output.data, sizeof(float), output.shape[0] * output.shape[1], stdout);
  net_release(program, &output);
  net_destroy(program);
  return 0;
}
