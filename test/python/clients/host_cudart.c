// The part of libcudart that Polygraphy calls, on host memory. With it, its
// runner can drive the host target.

#include <stdlib.h>
#include <string.h>

int cudaMalloc(void **pointer, size_t size) {
  *pointer = malloc(size);
  return size && !*pointer;
}

int cudaFree(void *pointer) {
  free(pointer);
  return 0;
}

int cudaMemcpy(void *target, const void *source, size_t size, int kind) {
  memmove(target, source, size);
  return 0;
}

int cudaMemcpyAsync(void *target, const void *source, size_t size, int kind,
                    void *stream) {
  return cudaMemcpy(target, source, size, kind);
}

int cudaStreamCreate(void **stream) {
  *stream = (void *)1;
  return 0;
}

int cudaStreamSynchronize(void *stream) { return 0; }
int cudaStreamDestroy(void *stream) { return 0; }
