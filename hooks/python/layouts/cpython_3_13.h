// Where CPython 3.13 keeps things.
#pragma once

#include "hooks/python/layouts/layout.h"

namespace whoholds::hooks::python {

inline constexpr Layout kCPython313 = {
    .minor = 13,
    .has_init_frames = true,

    .thread_frame = 72,
    .thread_exception = 120,
    .thread_dict = 128,
    .thread_id = 152,
    .thread_context = 208 - kSavedByShortLong,
    .handled_value = 0,
    .handled_previous = 8,

    .frame_previous = 8,
    .frame_code = 0,
    .frame_function = 16,
    .frame_globals = 24,
    .frame_locals = 40,
    .frame_position = 56,
    .frame_stack_top = 64,
    .frame_owner = 70,
    .frame_variables = 72,
    .first_marker_owner = 3,
    .frame_object_back = 16,
    .frame_object_frame = 24,
    .generator_state = 67,
    .generator_frame = 72,
    .first_finished_state = 1,

    .code_first_line = 68,
    .code_variable_names = 96,
    .code_file = 112,
    .code_name = 120,
    .code_qualified_name = 128,
    .code_lines = 136,
    .code_constants = 24,
    .code_names = 32,
    .code_handlers = 40,
    .code_instructions = 200,

    .ascii_text = 40,
    .wide_text = 56,
    .tuple_items = 24,
    .exception_traceback = 40,
    .exception_context = 48,
    .exception_cause = 56,
    .type_shared_keys = 880,
    .inline_values_valid = 3,
    .values_items = 8,

    .frozen_list = 80,
    .collecting = 176,
    .survivors = 208,
};

}  // namespace whoholds::hooks::python
