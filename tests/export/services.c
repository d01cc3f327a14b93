// Uses each function of services.txt, linked in, and prints what it sees.
#include <stdio.h>

static float elements[] = {1, 2, 3, 4, 5, 6};
static int64_t shape[] = {2, 3};
static TVMScriptTensor x = {elements, 1, 0, 2, {kTVMScriptFloat, 32, 1}, shape, NULL, 0};

static void show(const TVMScriptAny *value) {
  const TVMScriptTensor *tensor = TVMScriptAsTensor(value);
  const TVMScriptList *list = TVMScriptAsList(value);
  if (tensor)
    for (int i = 0; i < tensor->shape[0] * tensor->shape[1]; i++)
      printf(" %g", ((const float *)tensor->data)[i]);
  else if (value->type_index == kTVMScriptAnyInt)
    printf(" int %d", (int)value->value.integer);
  for (int i = 0; list && i < list->count; i++)
    if (value->type_index == kTVMScriptAnyShape)
      printf(" size %d", (int)((const int64_t *)list->items)[i]);
    else
      show((const TVMScriptAny *)list->items + i);
}

static void report(const char *label, int32_t status, TVMScriptAny *result) {
  printf("%s:", label);
  if (status) printf(" %s: %s", TVMScriptLastErrorKind(), TVMScriptLastError());
  show(result);
  TVMScriptRelease(result);
  printf("\n");
}

static int32_t shift(void *context, const TVMScriptAny *args, int32_t count, TVMScriptAny *out) {
  const TVMScriptTensor *in = TVMScriptAsTensor(args);
  if (!context) {
    TVMScriptSetError("KeyError", "no context");
    return -1;
  }
  if (TVMScriptNewTensor(in->dtype, in->ndim, in->shape, out)) return -1;
  float step = *(float *)context + (count > 1 ? (float)args[1].value.integer : 0);
  for (int i = 0; i < 6; i++)
    ((float *)TVMScriptAsTensor(out)->data)[i] = ((float *)in->data)[i] + step;
  return 0;
}

int main(void) {
  TVMScriptAny args[2] = {TVMScriptBorrow(&x), {kTVMScriptAnyInt, 0, {9}}}, out, function;
  float step = 100;
  report("main", __tvm_ffi_main(NULL, args, 1, &out), &out);
  report("wrong", __tvm_ffi_main(NULL, args + 1, 1, &out), &out);
  report("parts", __tvm_ffi_parts(NULL, args, 2, &out), &out);
  report("tuple", TVMScriptNewTuple(args, 2, &out), &out);
  report("retained", TVMScriptRetain(args, &out), &out);
  report("unregistered", __tvm_ffi_calls_out(NULL, args, 1, &out), &out);
  TVMScriptRegister("export.f", shift, NULL);
  report("failing", __tvm_ffi_calls_out(NULL, args, 1, &out), &out);
  TVMScriptRegister("export.f", shift, &step);
  report("callback", __tvm_ffi_calls_out(NULL, args, 1, &out), &out);
  __tvm_ffi_adder(NULL, args, 1, &function);
  report("closure", TVMScriptCall(&function, args, 1, &out), &out);
  TVMScriptRelease(&function);
  TVMScriptFind("export.f", &function);
  TVMScriptAny pair[2] = {function, args[0]};
  report("apply", __tvm_ffi_apply(NULL, pair, 2, &out), &out);
  TVMScriptRelease(&function);
  report("talks", __tvm_ffi_talks(NULL, args, 2, &out), &out);
  __tvm_ffi_double(NULL, args, 1, &out);
  report("double", 0, args);
  return 0;
}
