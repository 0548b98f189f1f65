// Where CPython 3.10 keeps things.
#pragma once

#include "hooks/python/layouts/layout.h"

namespace whoholds::hooks::python {

inline constexpr Layout kCPython310 = {
    .minor = 10,
    .frames_are_objects = true,
    .position_is_index = true,
    .tracing_moves_fields = true,

    .thread_frame = 24,
    .thread_exception = 144,
    .thread_dict = 152,
    .thread_id = 176,
    .thread_context = 240 - kSavedByShortLong,
    .handled_value = 8,
    .handled_traceback = 16,
    .handled_previous = 24,

    .frame_previous = 24,
    .frame_code = 32,
    .frame_globals = 48,
    .frame_locals = 56,
    .frame_position = 96,
    .frame_variables = 352,
    .frame_object_back = 24,

    .code_first_line = 40,
    .code_variable_names = 72,
    .code_cell_names = 88,
    .code_free_names = 80,
    .code_file = 104,
    .code_name = 112,
    .code_lines = 120,
    .code_constants = 56,
    .code_names = 64,
    .code_bytes = 48,

    .ascii_text = 48,
    .wide_text = 72,
    .tuple_items = 24,
    .exception_traceback = 32,
    .exception_context = 40,
    .exception_cause = 48,

    .frozen_list = 80,
    .collecting = 176,
    .survivors = 208,
};

}  // namespace whoholds::hooks::python
