// Prints what CPython's headers say about the fields that hooks/python/layouts/free_threaded.h
// sets. A build with the GIL has the same headers, so any interpreter from 3.13 on serves.

#define Py_GIL_DISABLED 1
#define Py_BUILD_CORE
#define NDEBUG
#include <Python.h>
#include <internal/pycore_frame.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_stackref.h>
#endif

#include "print.h"

typedef __typeof__(*((PyThreadState*)0)->current_frame) Frame;

// The constants of common.h that hold once the longer header is taken off.
#define MOVED(name, type, field) VALUE(name, offsetof(type, field) - (sizeof(PyObject) - 16))

static uint32_t StateOf(PyASCIIObject text) {
  uint32_t state;
  memcpy(&state, &text.state, sizeof(state));
  return state;
}

int main(void) {
  VALUE(minor, PY_MINOR_VERSION);
  VALUE(longer_header, sizeof(PyObject) - 16);
  MOVED(kObjectType, PyObject, ob_type);
  MOVED(kObjectLength, PyVarObject, ob_size);
  MOVED(kBytesData, PyBytesObject, ob_sval);
  MOVED(kTextState, PyASCIIObject, state);
  const int shift = __builtin_ctz(StateOf((PyASCIIObject){.state.kind = 1})) - 2;
  VALUE(text_flags_shift, shift);
  VALUE(kTextIsCompact, StateOf((PyASCIIObject){.state.compact = 1}) >> shift);
  VALUE(kTextIsAscii, StateOf((PyASCIIObject){.state.ascii = 1}) >> shift);
  VALUE(ascii_text, sizeof(PyASCIIObject));
  VALUE(wide_text, sizeof(PyCompactUnicodeObject));

  OFFSET(thread_frame, PyThreadState, current_frame);
  OFFSET(frame_previous, Frame, previous);
  OFFSET(frame_code, Frame, f_executable);
  OFFSET(frame_position, Frame, instr_ptr);
  OFFSET(frame_owner, Frame, owner);
  OFFSET(code_first_line, PyCodeObject, co_firstlineno);
  OFFSET(code_file, PyCodeObject, co_filename);
  OFFSET(code_name, PyCodeObject, co_name);
  OFFSET(code_qualified_name, PyCodeObject, co_qualname);
  OFFSET(code_lines, PyCodeObject, co_linetable);
  OFFSET(code_instructions, PyCodeObject, co_code_adaptive);
#if PY_MINOR_VERSION == 13
  VALUE(first_marker_owner, FRAME_OWNED_BY_CSTACK);
  EMPTY(code_copies);
  EMPTY(frame_copy_index);
#else
  VALUE(first_marker_owner, FRAME_OWNED_BY_INTERPRETER);
  _Static_assert(Py_TAG_BITS <= 3, "kReferenceTagBits");
  OFFSET(code_copies, PyCodeObject, co_tlbc);
  OFFSET(kCopiesItems, _PyCodeArray, entries);
  OFFSET(frame_copy_index, Frame, tlbc_index);
#endif
}
