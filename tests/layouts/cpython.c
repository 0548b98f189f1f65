// Prints what CPython's headers say about each name in layout.h and common.h of
// hooks/python/layouts/. It is C because the internal headers are not valid C++.

#define Py_BUILD_CORE
#define NDEBUG
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_moduleobject.h>
#include <internal/pycore_object.h>
#include <opcode.h>
#include <structmember.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_stackref.h>
#endif

#include "print.h"

#define TYPE_OF(type, field) __typeof__(((type*)0)->field)
#define SAME_TYPE(a, b) __builtin_types_compatible_p(a, b)
#define SAME_OFFSET(a, a_field, b, b_field) \
  _Static_assert(offsetof(a, a_field) == offsetof(b, b_field), #a " and " #b " are read alike")

static void Threads(void) {
#if PY_MINOR_VERSION == 10
  OFFSET(thread_frame, PyThreadState, frame);
  EMPTY(cframe_frame);
#elif PY_MINOR_VERSION <= 12
  OFFSET(thread_frame, PyThreadState, cframe);
  OFFSET(cframe_frame, _PyCFrame, current_frame);
#else
  OFFSET(thread_frame, PyThreadState, current_frame);
  EMPTY(cframe_frame);
#endif
  OFFSET(thread_exception, PyThreadState, exc_info);
  OFFSET(thread_dict, PyThreadState, dict);
  OFFSET(thread_id, PyThreadState, thread_id);
  OFFSET(thread_context, PyThreadState, context);
  OFFSET(handled_value, _PyErr_StackItem, exc_value);
  OFFSET(handled_previous, _PyErr_StackItem, previous_item);
#if PY_MINOR_VERSION == 10
  OFFSET(handled_traceback, _PyErr_StackItem, exc_traceback);
#else
  EMPTY(handled_traceback);
#endif
}

#if PY_MINOR_VERSION == 10
typedef TYPE_OF(PyThreadState, frame[0]) Frame;
#define FRAME_POSITION f_lasti
#elif PY_MINOR_VERSION <= 12
typedef TYPE_OF(_PyCFrame, current_frame[0]) Frame;
#define FRAME_POSITION prev_instr
#else
typedef TYPE_OF(PyThreadState, current_frame[0]) Frame;
#define FRAME_POSITION instr_ptr
#endif

static void Frames(void) {
  VALUE(frames_are_objects, SAME_TYPE(Frame, PyFrameObject));
  VALUE(position_is_index, SAME_TYPE(TYPE_OF(Frame, FRAME_POSITION), int));
#ifdef EXIT_INIT_CHECK  // The instruction that such a frame runs.
  VALUE(has_init_frames, 1);
#else
  VALUE(has_init_frames, 0);
#endif
  OFFSET(frame_position, Frame, FRAME_POSITION);
  OFFSET(frame_globals, Frame, f_globals);
  OFFSET(frame_locals, Frame, f_locals);
  OFFSET(frame_object_back, PyFrameObject, f_back);
#if PY_MINOR_VERSION == 10
  OFFSET(frame_previous, Frame, f_back);
  OFFSET(frame_variables, Frame, f_localsplus);
  EMPTY(frame_function);
  EMPTY(frame_owner);
  EMPTY(frame_object_frame);
  EMPTY(generator_state);
  EMPTY(generator_frame);
  UNUSED(kOwnedByGenerator);
  EMPTY(first_finished_state);
#else
  OFFSET(frame_previous, Frame, previous);
  OFFSET(frame_variables, Frame, localsplus);
  OFFSET(frame_owner, Frame, owner);
  OFFSET(frame_object_frame, PyFrameObject, f_frame);
  OFFSET(generator_state, PyGenObject, gi_frame_state);
  OFFSET(generator_frame, PyGenObject, gi_iframe);
  SAME_OFFSET(PyGenObject, gi_frame_state, PyCoroObject, cr_frame_state);
  SAME_OFFSET(PyGenObject, gi_frame_state, PyAsyncGenObject, ag_frame_state);
  SAME_OFFSET(PyGenObject, gi_iframe, PyCoroObject, cr_iframe);
  SAME_OFFSET(PyGenObject, gi_iframe, PyAsyncGenObject, ag_iframe);
  VALUE(kOwnedByGenerator, FRAME_OWNED_BY_GENERATOR);
#if PY_MINOR_VERSION <= 14
  VALUE(first_finished_state, FRAME_COMPLETED);
#else
  VALUE(first_finished_state, FRAME_CLEARED);
#endif
#endif
#if PY_MINOR_VERSION == 11
  OFFSET(frame_function, Frame, f_func);
  OFFSET(frame_is_entry, Frame, is_entry);
#else
  EMPTY(frame_is_entry);
#endif
#if PY_MINOR_VERSION >= 12
  OFFSET(frame_function, Frame, f_funcobj);
#endif
#if PY_MINOR_VERSION <= 12
  OFFSET(frame_code, Frame, f_code);
#else
  OFFSET(frame_code, Frame, f_executable);
#endif
#if PY_MINOR_VERSION >= 11 && PY_MINOR_VERSION <= 13
  OFFSET(frame_stack_top, Frame, stacktop);
#else
  EMPTY(frame_stack_top);
#endif
#if PY_MINOR_VERSION <= 11
  EMPTY(first_marker_owner);
#elif PY_MINOR_VERSION <= 13
  VALUE(first_marker_owner, FRAME_OWNED_BY_CSTACK);
#else
  VALUE(first_marker_owner, FRAME_OWNED_BY_INTERPRETER);
#endif
#if PY_MINOR_VERSION <= 13
  UNUSED(kReferenceTagBits);
  UNUSED(kBorrowedTag);
  UNUSED(kIntegerTag);
#else
  VALUE(kReferenceTagBits, Py_TAG_BITS);
  VALUE(kBorrowedTag, Py_TAG_REFCNT);
  VALUE(kIntegerTag, Py_INT_TAG);
#endif
}

static void Functions(void) {
  OFFSET(code_first_line, PyCodeObject, co_firstlineno);
  OFFSET(code_file, PyCodeObject, co_filename);
  OFFSET(code_name, PyCodeObject, co_name);
  OFFSET(code_lines, PyCodeObject, co_linetable);
  OFFSET(code_constants, PyCodeObject, co_consts);
  OFFSET(code_names, PyCodeObject, co_names);
#if PY_MINOR_VERSION == 10
  OFFSET(code_bytes, PyCodeObject, co_code);
  EMPTY(code_handlers);
  OFFSET(code_variable_names, PyCodeObject, co_varnames);
  OFFSET(code_cell_names, PyCodeObject, co_cellvars);
  OFFSET(code_free_names, PyCodeObject, co_freevars);
  EMPTY(code_instructions);
  EMPTY(code_qualified_name);
#else
  OFFSET(code_variable_names, PyCodeObject, co_localsplusnames);
  EMPTY(code_cell_names);
  EMPTY(code_free_names);
  OFFSET(code_handlers, PyCodeObject, co_exceptiontable);
  EMPTY(code_bytes);
  OFFSET(code_instructions, PyCodeObject, co_code_adaptive);
  OFFSET(code_qualified_name, PyCodeObject, co_qualname);
#endif
  VALUE(kInstruction, sizeof(_Py_CODEUNIT));
  OFFSET(kFunctionName, PyFunctionObject, func_name);
  OFFSET(kFunctionQualifiedName, PyFunctionObject, func_qualname);
  OFFSET(kFunctionCode, PyFunctionObject, func_code);
  OFFSET(kFunctionDefaults, PyFunctionObject, func_defaults);
  OFFSET(kFunctionKeywordDefaults, PyFunctionObject, func_kwdefaults);
  OFFSET(kFunctionClosure, PyFunctionObject, func_closure);
  OFFSET(kCellContents, PyCellObject, ob_ref);
  OFFSET(kBuiltinFunctionSelf, PyCFunctionObject, m_self);
  OFFSET(kBuiltinFunctionCall, PyCFunctionObject, vectorcall);
  OFFSET(kMethodName, PyMethodDef, ml_name);
  OFFSET(kMethodFunction, PyMethodDef, ml_meth);
  OFFSET(kMethodFlags, PyMethodDef, ml_flags);
  VALUE(kMethod, sizeof(PyMethodDef));
  VALUE(kTakesArguments, METH_VARARGS);
  VALUE(kTakesKeywords, METH_KEYWORDS);
}

static void Modules(void) {
  OFFSET(kModuleDict, PyModuleObject, md_dict);
  OFFSET(kModuleDefinitionMethods, PyModuleDef, m_methods);
  OFFSET(kBuiltinModuleMake, struct _inittab, initfunc);
  VALUE(kBuiltinModule, sizeof(struct _inittab));
}

static void Types(void) {
#ifdef _PyObject_HEAD_EXTRA
  VALUE(tracing_moves_fields, 1);
#else
  VALUE(tracing_moves_fields, 0);
#endif
  OFFSET(kObjectReferences, PyObject, ob_refcnt);
  OFFSET(kObjectType, PyObject, ob_type);
  VALUE(kObject, sizeof(PyObject));
  OFFSET(kTypeName, PyTypeObject, tp_name);
  OFFSET(kTypeBasicSize, PyTypeObject, tp_basicsize);
  OFFSET(kTypeFlags, PyTypeObject, tp_flags);
  OFFSET(kTypeTraverse, PyTypeObject, tp_traverse);
  OFFSET(kTypeMembers, PyTypeObject, tp_members);
  OFFSET(kTypeGetters, PyTypeObject, tp_getset);
  OFFSET(kTypeBase, PyTypeObject, tp_base);
  OFFSET(kTypeDict, PyTypeObject, tp_dict);
  OFFSET(kTypeIsCollectable, PyTypeObject, tp_is_gc);
  OFFSET(kTypeResolutionOrder, PyTypeObject, tp_mro);
  OFFSET(kMemberName, PyMemberDef, name);
  OFFSET(kMemberType, PyMemberDef, type);
  OFFSET(kMemberOffset, PyMemberDef, offset);
  VALUE(kMember, sizeof(PyMemberDef));
  VALUE(kObjectMember, T_OBJECT);
  VALUE(kRequiredObjectMember, T_OBJECT_EX);
  OFFSET(kGetterName, PyGetSetDef, name);
  VALUE(kGetter, sizeof(PyGetSetDef));
  VALUE(kImmutableType, Py_TPFLAGS_IMMUTABLETYPE);
  VALUE(kHeapType, Py_TPFLAGS_HEAPTYPE);
  VALUE(kCollectable, Py_TPFLAGS_HAVE_GC);
  VALUE(kIntFamily, Py_TPFLAGS_LONG_SUBCLASS);
  VALUE(kListFamily, Py_TPFLAGS_LIST_SUBCLASS);
  VALUE(kTupleFamily, Py_TPFLAGS_TUPLE_SUBCLASS);
  VALUE(kBytesFamily, Py_TPFLAGS_BYTES_SUBCLASS);
  VALUE(kTextFamily, Py_TPFLAGS_UNICODE_SUBCLASS);
  VALUE(kDictFamily, Py_TPFLAGS_DICT_SUBCLASS);
  VALUE(kExceptionFamily, Py_TPFLAGS_BASE_EXC_SUBCLASS);
  VALUE(kTypeFamily, Py_TPFLAGS_TYPE_SUBCLASS);
}

// The headers give some of these only as functions, which are asked about a made-up instance.
static void Attributes(void) {
  PyObject room[4] = {0};
  PyObject* instance = &room[3];
#if PY_MINOR_VERSION == 11
  VALUE(values_pointer, (char*)instance - (char*)_PyObject_ValuesPointer(instance));
  VALUE(values_pointer_is_tagged, 0);
#elif PY_MINOR_VERSION == 12
  PyDictOrValues tagged = {.values = (char*)instance - 1};
  VALUE(values_pointer, (char*)instance - (char*)_PyObject_DictOrValuesPointer(instance));
  VALUE(values_pointer_is_tagged,
        _PyDictOrValues_IsValues(tagged) && (void*)_PyDictOrValues_GetValues(tagged) == instance);
#else
  EMPTY(values_pointer);
  VALUE(values_pointer_is_tagged, 0);
#endif
#ifdef Py_TPFLAGS_INLINE_VALUES
  PyTypeObject type = {.tp_basicsize = sizeof(PyObject)};
  instance->ob_type = &type;
  const char* valid = (char*)&_PyObject_InlineValues(instance)->valid;
  VALUE(inline_values_valid, valid - (char*)instance - type.tp_basicsize);
  VALUE(kInlineValues, Py_TPFLAGS_INLINE_VALUES);
#else
  EMPTY(inline_values_valid);
  UNUSED(kInlineValues);
#endif
#ifdef Py_TPFLAGS_MANAGED_DICT
  VALUE(kManagedDict, Py_TPFLAGS_MANAGED_DICT);
  OFFSET(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
  OFFSET(values_items, PyDictValues, values);
  OFFSET(kKeysLog2IndexBytes, PyDictKeysObject, dk_log2_index_bytes);
  OFFSET(kKeysCount, PyDictKeysObject, dk_nentries);
  OFFSET(kKeysIndex, PyDictKeysObject, dk_indices);
  OFFSET(kKeyEntryName, PyDictUnicodeEntry, me_key);
  VALUE(kKeyEntry, sizeof(PyDictUnicodeEntry));
#else
  UNUSED(kManagedDict);
  EMPTY(type_shared_keys);
  EMPTY(values_items);
  UNUSED(kKeysLog2IndexBytes);
  UNUSED(kKeysCount);
  UNUSED(kKeysIndex);
  UNUSED(kKeyEntryName);
  UNUSED(kKeyEntry);
#endif
}

static uint32_t StateOf(PyASCIIObject text) {
  uint32_t state;
  memcpy(&state, &text.state, sizeof(state));
  return state;
}

static void Containers(void) {
  OFFSET(kObjectLength, PyVarObject, ob_size);
  SAME_OFFSET(PyVarObject, ob_size, PyASCIIObject, length);
  SAME_OFFSET(PyVarObject, ob_size, PyDictObject, ma_used);
  VALUE(ascii_text, sizeof(PyASCIIObject));
  VALUE(wide_text, sizeof(PyCompactUnicodeObject));
  _Static_assert(offsetof(PyUnicodeObject, data) == sizeof(PyCompactUnicodeObject), "wide_text");
  OFFSET(kTextState, PyASCIIObject, state);
  VALUE(kTextWidthBits, StateOf((PyASCIIObject){.state.kind = 7}));
  VALUE(kTextIsCompact, StateOf((PyASCIIObject){.state.compact = 1}));
  VALUE(kTextIsAscii, StateOf((PyASCIIObject){.state.ascii = 1}));
  OFFSET(kBytesData, PyBytesObject, ob_sval);
  OFFSET(kByteArrayCapacity, PyByteArrayObject, ob_alloc);
  OFFSET(kByteArrayData, PyByteArrayObject, ob_bytes);
  OFFSET(kMemoryViewData, PyMemoryViewObject, view.buf);
  OFFSET(kMemoryViewLength, PyMemoryViewObject, view.len);
  OFFSET(tuple_items, PyTupleObject, ob_item);
  OFFSET(kListItems, PyListObject, ob_item);
  OFFSET(kListCapacity, PyListObject, allocated);
  OFFSET(kSetMask, PySetObject, mask);
  OFFSET(kSetTable, PySetObject, table);
  VALUE(kSetEntry, sizeof(setentry));
  OFFSET(kDictKeys, PyDictObject, ma_keys);
}

static void Exceptions(void) {
  OFFSET(kExceptionArguments, PyBaseExceptionObject, args);
  OFFSET(exception_traceback, PyBaseExceptionObject, traceback);
  OFFSET(exception_context, PyBaseExceptionObject, context);
  OFFSET(exception_cause, PyBaseExceptionObject, cause);
  OFFSET(kTracebackNext, PyTracebackObject, tb_next);
  OFFSET(kTracebackFrame, PyTracebackObject, tb_frame);
}

static void Collector(void) {
  typedef struct _gc_runtime_state State;
#if PY_MINOR_VERSION == 14 && PY_MICRO_VERSION < 5
  const size_t youngest = offsetof(State, young);
#else
  const size_t youngest = offsetof(State, generations);
#endif
  VALUE(frozen_list, offsetof(State, permanent_generation) - youngest);
  VALUE(collecting, offsetof(State, collecting) - youngest);
#if PY_MINOR_VERSION == 14
  EMPTY(survivors);
#else
  VALUE(survivors, offsetof(State, long_lived_pending) - youngest);
#endif
  VALUE(kGenerations, NUM_GENERATIONS);
  VALUE(kGeneration, sizeof(struct gc_generation));
  OFFSET(kGenerationCount, struct gc_generation, count);
  VALUE(kLink, sizeof(PyGC_Head));
  OFFSET(kLinkPrevious, PyGC_Head, _gc_prev);
  VALUE(kLinkFlagBits, ~_PyGC_PREV_MASK);
}

int main(void) {
  VALUE(minor, PY_MINOR_VERSION);
  VALUE(is_free_threaded, 0);
  VALUE(longer_header, 0);
  VALUE(text_flags_shift, 0);
  EMPTY(code_copies);
  UNUSED(kCopiesItems);
  EMPTY(frame_copy_index);
  Threads();
  Frames();
  Functions();
  Modules();
  Types();
  Attributes();
  Containers();
  Exceptions();
  Collector();
}
