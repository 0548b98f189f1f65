// Where CPython 3.11 keeps things.
#pragma once

#include "hooks/python/layouts/layout.h"

namespace whoholds::hooks::python {

inline constexpr Layout kCPython311 = {
    .minor = 11,
    .tracing_moves_fields = true,

    .thread_frame = 56,
    .cframe_frame = 8,
    .thread_exception = 120,
    .thread_dict = 128,
    .thread_id = 152,
    .thread_context = 224 - kSavedByShortLong,
    .handled_value = 0,
    .handled_previous = 8,

    .frame_previous = 48,
    .frame_code = 32,
    .frame_function = 0,
    .frame_globals = 8,
    .frame_locals = 24,
    .frame_position = 56,
    .frame_stack_top = 64,
    .frame_is_entry = 68,
    .frame_owner = 69,
    .frame_variables = 72,
    .frame_object_back = 16,
    .frame_object_frame = 24,
    .generator_state = 75,
    .generator_frame = 80,
    .first_finished_state = 1,

    .code_first_line = 72,
    .code_variable_names = 96,
    .code_file = 112,
    .code_name = 120,
    .code_qualified_name = 128,
    .code_lines = 136,
    .code_constants = 24,
    .code_names = 32,
    .code_handlers = 40,
    .code_instructions = 184,

    .ascii_text = 48,
    .wide_text = 72,
    .tuple_items = 24,
    .exception_traceback = 40,
    .exception_context = 48,
    .exception_cause = 56,
    .type_shared_keys = 872,
    .values_pointer = 32,
    .values_items = 0,

    .frozen_list = 80,
    .collecting = 176,
    .survivors = 208,
};

}  // namespace whoholds::hooks::python
