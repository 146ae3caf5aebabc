/* Names the shape of four signals. All memory is one static arena. */
#include <stdio.h>

#include "net.h"

enum { SAMPLES = 32, CLASSES = 4 };
static const char *const NAMES[CLASSES] = {"sine", "square", "sawtooth", "triangle"};
static char arena[NET_ARENA_SIZE];

static float signal_at(int shape, float phase) {
  float half = phase < 0.5f ? phase : phase - 0.5f, sign = phase < 0.5f ? 1.0f : -1.0f;
  switch (shape) {
    case 0: return sign * 16 * half * (0.5f - half); /* Two parabolas are close to a sine. */
    case 1: return sign;
    case 2: return 2 * phase - 1;
    default: return sign * (1 - 4 * half);
  }
}

int main(void) {
  net *program;
  net_options options = {.arena = arena, .arena_size = sizeof arena};
  if (net_create(&options, &program)) return puts(net_error(program)), 1;

  for (int shape = 0; shape < CLASSES; ++shape) {
    float samples[SAMPLES];
    for (int i = 0; i < SAMPLES; ++i) samples[i] = signal_at(shape, (float)i / SAMPLES);

    int64_t size = SAMPLES;
    DLTensor input = {samples, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, NULL, 0}, output;
    if (net_classify(program, &input, &output)) return puts(net_error(program)), 1;

    const float *shares = output.data;
    int best = 0;
    for (int i = 1; i < CLASSES; ++i) best = shares[i] > shares[best] ? i : best;
    printf("a %s is a %s (%d%%)\n", NAMES[shape], NAMES[best], (int)(100 * shares[best]));
    net_release(program, &output);
  }
  net_destroy(program);
  return 0;
}
