; A Python function (METH_FASTCALL) that calls a packed function with the GIL released.
;
; Its `self` is the tuple (address, general, finish). It passes writable C-contiguous arrays, ints
; and floats itself, and leaves any other call to `general(*args)`. Unless the call gives None,
; `finish(status, address of the result)` converts the result or raises.

%Any = type { i32, i32, i64 }
%DLTensor = type { ptr, i32, i32, i32, i32, ptr, ptr, i64 }
; Py_buffer: buf, obj, len, itemsize, readonly, ndim, format, shape, strides, suboffsets, internal.
%View = type { ptr, ptr, i64, i64, i32, i32, ptr, ptr, ptr, ptr, ptr }

declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyLong_AsVoidPtr(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyObject_Type(ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare i32 @PyObject_GetBuffer(ptr, ptr, i32)
declare void @PyBuffer_Release(ptr)
declare void @PyErr_Clear()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)

; Python fills these in: the objects ndarray, int, float and None, and the dtype of each format.
@known_objects = global [4 x ptr] zeroinitializer
@dtype_of_format = global [256 x i32] zeroinitializer
@finish_format = private constant [3 x i8] c"in\00"

define internal ptr @known(i64 %place) alwaysinline {
  %at = getelementptr ptr, ptr @known_objects, i64 %place
  %object = load ptr, ptr %at
  ret ptr %object
}

; Fill `%any`, and say whether that could be done. `%view` is to be released either way.
define internal i1 @convert(ptr %object, ptr %any, ptr %tensor, ptr %view) alwaysinline {
entry:
  %overflow_at = alloca i32
  %payload = getelementptr i8, ptr %any, i64 8
  %owner_at = getelementptr %View, ptr %view, i64 0, i32 1
  store ptr null, ptr %owner_at
  %type = call ptr @PyObject_Type(ptr %object)
  call void @Py_DecRef(ptr %type)
  %ndarray = call ptr @known(i64 0)
  %is_array = icmp eq ptr %type, %ndarray
  br i1 %is_array, label %array, label %not_array
array:
  ; PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE
  %status = call i32 @PyObject_GetBuffer(ptr %object, ptr %view, i32 61)
  %refused = icmp ne i32 %status, 0
  br i1 %refused, label %clear, label %describe
clear:
  call void @PyErr_Clear()
  store ptr null, ptr %owner_at
  ret i1 false
describe:
  ; A misaligned or byte-swapped array's format starts with a sign, which has no dtype.
  %seen = load %View, ptr %view
  %format = extractvalue %View %seen, 6
  %letter = load i8, ptr %format
  %place = zext i8 %letter to i64
  %dtype_at = getelementptr i32, ptr @dtype_of_format, i64 %place
  %dtype = load i32, ptr %dtype_at
  %data = extractvalue %View %seen, 0
  %ndim = extractvalue %View %seen, 5
  %shape = extractvalue %View %seen, 7
  %t0 = insertvalue %DLTensor { ptr null, i32 1, i32 0, i32 0, i32 0, ptr null, ptr null, i64 0 }, ptr %data, 0
  %t1 = insertvalue %DLTensor %t0, i32 %ndim, 3
  %t2 = insertvalue %DLTensor %t1, i32 %dtype, 4
  %t3 = insertvalue %DLTensor %t2, ptr %shape, 5
  store %DLTensor %t3, ptr %tensor
  store i64 7, ptr %any
  store ptr %tensor, ptr %payload
  %plain = icmp ne i32 %dtype, 0
  ret i1 %plain
not_array:
  %int = call ptr @known(i64 1)
  %is_int = icmp eq ptr %type, %int
  br i1 %is_int, label %integer, label %not_integer
integer:
  %whole = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow_at)
  store i64 1, ptr %any
  store i64 %whole, ptr %payload
  %overflow = load i32, ptr %overflow_at
  %fits = icmp eq i32 %overflow, 0
  ret i1 %fits
not_integer:
  %float = call ptr @known(i64 2)
  %is_float = icmp eq ptr %type, %float
  br i1 %is_float, label %real, label %other
real:
  %number = call double @PyFloat_AsDouble(ptr %object)
  store i64 3, ptr %any
  store double %number, ptr %payload
  ret i1 true
other:
  ret i1 false
}

define internal void @release_views(ptr %views, i64 %count) alwaysinline {
entry:
  br label %next
next:
  %place = phi i64 [0, %entry], [%after, %release]
  %more = icmp slt i64 %place, %count
  br i1 %more, label %release, label %done
release:
  %view = getelementptr %View, ptr %views, i64 %place
  call void @PyBuffer_Release(ptr %view)
  %after = add i64 %place, 1
  br label %next
done:
  ret void
}

define ptr @fast_call(ptr %self, ptr %args, i64 %count) nounwind {
entry:
  %result = alloca %Any
  %many = icmp sgt i64 %count, 256
  br i1 %many, label %general, label %prepare
prepare:
  %anys = alloca %Any, i64 %count
  %tensors = alloca %DLTensor, i64 %count
  %views = alloca %View, i64 %count
  br label %next
next:
  %place = phi i64 [0, %prepare], [%after, %convert]
  %more = icmp slt i64 %place, %count
  br i1 %more, label %convert, label %call
convert:
  %object_at = getelementptr ptr, ptr %args, i64 %place
  %object = load ptr, ptr %object_at
  %any = getelementptr %Any, ptr %anys, i64 %place
  %tensor = getelementptr %DLTensor, ptr %tensors, i64 %place
  %view = getelementptr %View, ptr %views, i64 %place
  %converted = call i1 @convert(ptr %object, ptr %any, ptr %tensor, ptr %view)
  %after = add i64 %place, 1
  br i1 %converted, label %next, label %give_up
give_up:
  call void @release_views(ptr %views, i64 %after)
  br label %general
general:
  %function = call ptr @PyTuple_GetItem(ptr %self, i64 1)
  %answer = call ptr @PyObject_Vectorcall(ptr %function, ptr %args, i64 %count, ptr null)
  ret ptr %answer
call:
  %address = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %code = call ptr @PyLong_AsVoidPtr(ptr %address)
  %narrow = trunc i64 %count to i32
  store %Any zeroinitializer, ptr %result
  %thread = call ptr @PyEval_SaveThread()
  %status = call i32 %code(ptr null, ptr %anys, i32 %narrow, ptr %result)
  call void @PyEval_RestoreThread(ptr %thread)
  call void @release_views(ptr %views, i64 %count)
  %index = load i32, ptr %result
  %outcome = or i32 %status, %index
  %nothing = icmp eq i32 %outcome, 0
  br i1 %nothing, label %none, label %finish
none:
  %singleton = call ptr @known(i64 3)
  call void @Py_IncRef(ptr %singleton)
  ret ptr %singleton
finish:
  %finisher = call ptr @PyTuple_GetItem(ptr %self, i64 2)
  %finished = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %finisher, ptr @finish_format, i32 %status, ptr %result)
  ret ptr %finished
}
