// What differs between CPython's minor versions. tests/e2e/versions/test_python_layouts.py holds
// every field against a version's own headers.
#pragma once

#include <cstdint>
#include <optional>

namespace whoholds::hooks::python {

// C's long, which has 32 bits on Windows.
using Long = long;

// There, a thread's id shares a word with its neighbour, and the later fields move up by one.
inline constexpr uint16_t kSavedByShortLong = sizeof(Long) == 4 ? 8 : 0;

// In bytes from the start of the structure.
using Offset = uint16_t;
// Empty in a version that has no such field.
using OptionalOffset = std::optional<Offset>;

struct Layout {
  int minor;

  // Each frame is a Python object, holds a reference to its globals, and has a C call of its own.
  bool frames_are_objects = false;
  // A frame's position counts instructions. Otherwise it points at one.
  bool position_is_index = false;
  // The interpreter puts a frame of its own around some calls of __init__.
  bool has_init_frames = false;
  // A build with Py_TRACE_REFS has a longer object header, and so other offsets.
  bool tracing_moves_fields = false;

  // Without the GIL there is no moment at which objects stand still, so only stacks are read.
  bool is_free_threaded = false;
  Offset longer_header = 0;      // By so much the fields of common.h come later in an object.
  uint8_t text_flags_shift = 0;  // And by so many bits those of a str's state.

  // PyThreadState
  Offset thread_frame;               // The current frame, or the _PyCFrame that points to it.
  OptionalOffset cframe_frame = {};  // The current frame, in that _PyCFrame.
  Offset thread_exception;           // The innermost _PyErr_StackItem.
  Offset thread_dict;
  Offset thread_id;
  Offset thread_context;

  // _PyErr_StackItem: an exception that is being handled.
  Offset handled_value;
  OptionalOffset handled_traceback = {};
  Offset handled_previous;

  // _PyInterpreterFrame, or PyFrameObject where frames are objects.
  Offset frame_previous;
  Offset frame_code;
  OptionalOffset frame_function = {};
  Offset frame_globals;
  Offset frame_locals;
  Offset frame_position;
  OptionalOffset frame_stack_top = {};  // How many variables and temporaries there are.
  OptionalOffset frame_is_entry = {};   // Whether C called this frame.
  OptionalOffset frame_owner = {};
  Offset frame_variables;
  OptionalOffset frame_copy_index = {};  // Which of `code_copies` it runs.
  // A frame with this owner or a higher one runs no code. It marks where C called the next frame.
  std::optional<uint8_t> first_marker_owner = {};

  // PyFrameObject
  Offset frame_object_back;
  OptionalOffset frame_object_frame = {};

  // PyGenObject, PyCoroObject and PyAsyncGenObject, where the frame is a part of them.
  OptionalOffset generator_state = {};
  OptionalOffset generator_frame = {};
  std::optional<int8_t> first_finished_state = {};

  // PyCodeObject
  Offset code_first_line;
  Offset code_variable_names;  // Of all variables, unless the next two have some of them.
  OptionalOffset code_cell_names = {};
  OptionalOffset code_free_names = {};
  Offset code_file;
  Offset code_name;
  OptionalOffset code_qualified_name = {};
  Offset code_lines;
  Offset code_constants;
  Offset code_names;
  OptionalOffset code_handlers = {};  // The table of exceptions.
  OptionalOffset code_bytes = {};     // A bytes object, where the instructions are no part of it.
  OptionalOffset code_instructions = {};
  OptionalOffset code_copies = {};  // Of the instructions, where each thread runs its own.

  // Where the characters begin in a compact str.
  Offset ascii_text;
  Offset wide_text;  // A str that is not compact has a pointer to them here.

  // PyTupleObject
  Offset tuple_items;

  // PyBaseExceptionObject
  Offset exception_traceback;
  Offset exception_context;
  Offset exception_cause;

  // An instance may keep its attributes in a PyDictValues until somebody asks for its __dict__.
  // Their names are then in its class, a PyHeapTypeObject.
  OptionalOffset type_shared_keys = {};
  OptionalOffset values_pointer = {};  // So many bytes before the instance.
  // That word may hold the __dict__ instead. It is then even, and otherwise one short.
  bool values_pointer_is_tagged = false;
  OptionalOffset inline_values_valid = {};  // In a PyDictValues that follows the instance.
  OptionalOffset values_items = {};

  // The collector's state, counted from its youngest generation.
  Offset frozen_list;
  Offset collecting;
  OptionalOffset survivors = {};  // Of the middle generation, since the last full collection.
};

}  // namespace whoholds::hooks::python
