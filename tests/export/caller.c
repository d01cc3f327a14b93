// caller LIBRARY SYMBOL SIZE...: calls a function from one float32 tensor to another.
// The elements come from standard input and go to standard output.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static size_t count(const TVMScriptTensor *tensor) {
  size_t total = 1;
  for (int i = 0; i < tensor->ndim; i++) total *= (size_t)tensor->shape[i];
  return total;
}

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  if (!library) return fputs(dlerror(), stderr), 2;
  TVMScriptFunction *function;
  const char *(*last_error)(void);
  *(void **)&function = dlsym(library, argv[2]);
  *(void **)&last_error = dlsym(library, "TVMScriptLastError");

  int64_t shape[8];
  TVMScriptTensor x = {NULL, 1, 0, argc - 3, {kTVMScriptFloat, 32, 1}, shape, NULL, 0};
  for (int i = 0; i < x.ndim; i++) shape[i] = atoi(argv[i + 3]);
  x.data = malloc(4 * count(&x));
  if (fread(x.data, 4, count(&x), stdin) != count(&x)) return 2;

  TVMScriptAny argument = TVMScriptBorrow(&x), result;
  if (function(NULL, &argument, 1, &result)) return fputs(last_error(), stderr), 1;
  dlclose(library);
  const TVMScriptTensor *y = TVMScriptAsTensor(&result);
  fwrite(y->data, 4, count(y), stdout);
  return 0;
}
